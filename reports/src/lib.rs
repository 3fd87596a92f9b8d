//! The results of a run, and every way to show them. Each report is a view of one list of cells.
#![forbid(unsafe_code)]

mod folder;
mod html;
mod junit;
mod markdown;
pub mod sanitized;
mod schema;
mod terminal;
mod verdict;
mod view;

pub use folder::{Error, load, save};
pub use schema::{
    Cell, Cost, Evidence, Library, Observation, Outcome, Results, RowCount, RowShare,
};
pub use terminal::{callers, cell_line, terminal};
pub use verdict::Verdict;
pub use view::version_key;
