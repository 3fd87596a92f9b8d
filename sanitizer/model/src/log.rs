//! The files through which a sanitized process reports to the harness. Both sides are always of the
//! same release.
//!
//! `PID-N.log` has one [`Entry`] on each line. `PID-N.counts` is a table of 64-bit counters, with a
//! row for each module and a column for each [`Count`], followed by [`FINDING_COUNTERS`] more. The
//! process keeps that file mapped, so that the counts survive a crash.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Kind;

/// The environment variable that names the folder for both files.
pub const FOLDER_VARIABLE: &str = "STREAMGATE_SANITIZER_LOG";
/// The environment variable that turns the sanitizer on. Its value is the number of destroyed
/// streams to keep in quarantine.
pub const SANITIZE_VARIABLE: &str = "STREAMGATE_SANITIZE";
/// The environment variable that turns the guard on.
pub const GUARD_VARIABLE: &str = "STREAMGATE_GUARD";
/// The number of rows in the table. Any further modules share the last row.
pub const MODULES: usize = 256;
/// The number of columns in the table.
pub const COUNTS: usize = Count::Habits as usize + 1;
/// The number of counters after the table. Each belongs to one provisional finding, except for
/// [`UNLOGGED`].
pub const FINDING_COUNTERS: usize = 1024;
/// An alias, for compatibility with release 0.1.0, of [`FINDING_COUNTERS`].
#[doc(hidden)]
pub const TALLIES: usize = FINDING_COUNTERS;
/// The index of the counter for findings that could not be written to the log.
pub const UNLOGGED: usize = 0;

/// What is counted for each calling module.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Count {
    Calls,
    Launches,
    Records,
    Waits,
    EventsMade,
    /// The streams that the guard kept alive.
    Kept,
    /// The kept streams that the guard has since destroyed.
    Released,
    /// The bits of the module's [`crate::Behaviours`]. This column is not a count.
    Habits,
}

/// One line of the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Entry {
    /// Names the file whose calls a row of the table counts.
    Module { row: usize, path: PathBuf },
    Finding {
        kind: Kind,
        /// Whether the finding is certain. It is not if the library may keep order by means that
        /// the sanitizer cannot see.
        is_certain: bool,
        /// For a provisional finding, the index of its counter. The finding is reported only if
        /// that counter ends above zero.
        tally: Option<usize>,
        message: String,
        /// The call stacks involved, each with its role: `use`, `create`, `destroy` or `earlier`.
        stacks: Vec<(String, Stack)>,
    },
}

/// A call and its call stack.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Stack {
    pub call: String,
    /// Return addresses, each as a file and an address in it.
    pub frames: Vec<(PathBuf, u64)>,
}
