//! Runs one case on one stack, and stores the result as a cell.

mod case;
mod control;
mod needs;
mod planned;
mod record;
mod rows;
mod run;
mod runner;

pub use case::{Case, Selected, Work};
pub use control::{Control, apply_control};
pub use needs::{Layout, LibraryUse, Needs};
pub use planned::{FinishedCell, PlannedCell};
pub use record::libraries;
pub use rows::judge_rows;
pub use run::CellRun;
pub use runner::JobRunner;
