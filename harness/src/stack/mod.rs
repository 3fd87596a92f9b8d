//! What is under test: a runtime, a collective library and an environment.

mod builds;
mod library;
mod matrix;
mod names;
mod platform;
mod runtime;
mod swap;
mod tree;

pub use library::{Library, is_stand_in};
pub use matrix::{StackMatrix, check_names};
pub use names::{NAME_SEPARATOR, stack_name};
pub use platform::{Platform, Stack};
pub use runtime::{Runtime, VirtualDevice};
pub use swap::{Client, Swap};
