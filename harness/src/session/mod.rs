//! One run of many cells: their controls, their progress, and the results as they grow.

mod cells;
mod resume;
mod saving;
mod shard;
mod state;

pub use shard::{Judged, SHARD_NOTE, SavedShard};
pub use state::{Session, empty_results, summarise};
