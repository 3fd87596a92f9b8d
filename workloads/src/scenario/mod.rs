//! Workloads as data: a list of steps on named streams, and the one interpreter that runs them.
//!
//! A [`Scenario`] is compiled before it runs. The compiler proves the scenario valid, so that any
//! failure is the stack's, and works out what every array must hold.

mod builtin;
mod clocks;
mod communicators;
mod compile;
mod explore;
mod format;
mod generate;
mod heap;
mod interpreter;
mod issuer;
mod order;
mod probes;
mod program;
mod replacement;
mod session;
mod shrink;
mod state;
pub(crate) mod step;
mod threads;
mod timeouts;
mod worker;

pub use builtin::{Load, builtin};
pub(crate) use clocks::{Fault, FaultKind};
pub use compile::Invalid;
pub use explore::Exploration;
pub(crate) use format::NULL_STREAM;
pub use format::{Control, ParseError, Scenario};
pub(crate) use session::interpret;
pub(crate) use state::Session;
