//! What the reports show of the comparison of two runs.

use super::table::{Table, Text};

pub struct ChangesView {
    pub headline: Text,
    /// One line on each run: its start and its verdict.
    pub old_run: String,
    pub new_run: String,
    /// A sentence that stands in for the table of changed libraries, if nothing changed.
    pub remark: Option<String>,
    pub tables: Vec<Table>,
    pub failures: Vec<NewFailure>,
}

/// A cell that newly fails, with what is needed to look into it.
pub struct NewFailure {
    pub status: Text,
    pub title: String,
    pub lines: Vec<String>,
    pub repro: String,
}
