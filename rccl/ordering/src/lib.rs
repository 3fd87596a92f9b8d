//! How RCCL has kept one communicator's collectives in order across streams, as pure logic.
//!
//! [`Ordering::launch`] decides which records and waits surround a kernel. A [`Device`] makes them.
#![forbid(unsafe_code)]

mod launch;
mod variant;

pub use launch::{Device, Event, Ordering, Stream};
pub use variant::{Inexpressible, Runtime, UnknownVariant, Variant};
