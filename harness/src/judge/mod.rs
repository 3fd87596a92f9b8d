//! Turns what a job's processes reported, and how they ended, into an outcome.

mod attempts;
mod command;
pub mod cost;
mod job;
mod judgement;
mod loader_logs;
mod ranks;
pub mod row_work;
pub mod rows;
mod sanitizer;
mod swap;

pub use attempts::run;
pub use judgement::{Judgement, Problem, Signature};
