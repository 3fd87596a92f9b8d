//! The results of a run, and every report that shows them. Each report is a view of one list of
//! cells. A cell is one case run on one set of libraries.
#![forbid(unsafe_code)]

mod atomic;
mod changes;
mod charts;
mod folder;
pub mod gate;
mod host;
mod html;
mod junit;
pub mod latency;
mod markdown;
mod page_table;
pub mod paths;
pub mod perf;
mod run_verdict;
pub mod sanitized;
mod schema;
mod spreadsheet;
pub mod statistics;
mod terminal;
mod text;
#[doc(hidden)]
pub mod trace_diff;
pub mod trace_rows;
mod verdict;
mod view;

pub use atomic::{create_atomically, remove_drafts, write_atomically};
pub use changes::Changes;
pub use charts::Timeline;
pub use folder::{Error, has_results, load, save, save_reports, save_results};
pub use schema::{
    Cell, Cost, Evidence, Host, Kernels, Level, Library, Observation, Outcome, Results, RowCount,
    RowShare,
};
pub use terminal::{callers, cell_line, comparison, terminal};
pub use text::counted;
pub use verdict::Verdict;
pub use view::version_key;
