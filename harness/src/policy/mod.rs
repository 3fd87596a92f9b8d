//! A release policy: how its file is read, and how it is applied to a run.

mod commands;
mod file;
mod flags;
mod rulings;

pub use file::{Policy, PolicyStack};
