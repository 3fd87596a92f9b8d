//! What is under test: a runtime, a collective library and an environment.

mod library;
mod matrix;
mod platform;
mod runtime;
mod swap;
mod tree;

pub use library::{Library, is_stand_in};
pub use matrix::StackMatrix;
pub use platform::{Platform, Stack};
pub use runtime::{Runtime, VirtualDevice};
pub use swap::{Client, Swap};
