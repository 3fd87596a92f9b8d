//! Workloads as data: a list of steps on named streams, and the one interpreter that runs them.
//!
//! A [`Scenario`] is compiled before it runs. The compiler proves the scenario valid, so that any
//! failure is the stack's, and works out what every array must hold.

mod builtin;
mod compile;
mod format;
mod generate;
mod heap;
mod interpreter;
mod order;
mod probes;
mod program;
mod replacement;
mod shrink;
mod state;
mod timeouts;
mod worker;

pub use builtin::{Load, builtin};
pub use compile::Invalid;
pub use format::{Control, ParseError, Scenario};
pub(crate) use interpreter::interpret;
