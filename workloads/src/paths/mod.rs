//! Launch-path probes. A probe is two calls of one communicator on two streams, and a point in a
//! space of dimensions: each call's collective, size, stream and so on.
//!
//! A [`Family`] covers the pairs of values in a part of that space. Its probes run in one set of
//! processes, and the sanitizer's clocks check each one's order. A failure is narrowed to a
//! [`Condition`], and written as a scenario in which a hold shows it.

mod condition;
mod cover;
mod family;
mod listed;
mod narrow;
mod plan;
mod probe;
mod run;
mod steps;
mod values;
mod wording;

pub use condition::{Condition, Failure, Outcome};
pub use family::Family;
pub use listed::FULL_NODE;
pub use plan::Plan;
pub use probe::Probe;
pub use run::{Probing, Report, Selection};
pub use wording::{GridEntry, grid_columns};
