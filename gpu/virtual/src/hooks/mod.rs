//! The functions that the device takes the place of. `virtual.map` gives them their real names.
//!
//! Every pointer that a caller passes must be valid for the real function; each unsafe block in
//! these modules relies on that alone.
#![allow(non_snake_case)]

mod system;
mod vendor;
