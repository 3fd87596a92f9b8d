//! The harness's side of the sanitizer and the guard: switching them on, and reading their logs.

mod config;
mod counters;
mod logs;
mod order;
mod suppressions;
mod symbols;
mod wording;

pub use config::SanitizerConfig;
pub use logs::{LogReader, SanitizerReport};
