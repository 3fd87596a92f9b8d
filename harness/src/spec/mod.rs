//! A cell's typed specification. Its id, its command line, its replay and the hash that `--resume`
//! compares are all derived from it.

mod arguments;
mod inputs;
mod request;
mod saved;
#[cfg(test)]
pub mod tests;
mod types;

pub use arguments::shell_line;
pub use inputs::{InputFiles, Snapshot};
pub use saved::{SavedSpec, restore_secret};
pub use types::{CaseSpec, CellSpec, LibrarySpec, StackSpec};
