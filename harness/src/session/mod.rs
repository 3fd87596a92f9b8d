//! One run of many cells: their controls, their progress, and the results as they grow.

mod cells;
mod resume;
mod saving;
mod state;

pub use state::{Session, summarise};
