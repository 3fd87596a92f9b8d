//! What a process tells the harness. It passes between two parts of one release.
//!
//! `PID-N.log` has one [`Entry`] to a line. `PID-N.counts` is a table of 64-bit counters, a row for
//! each module and a column for each [`Count`], and then [`TALLIES`] more. The process keeps it mapped,
//! so that no crash loses it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Kind;

/// The folder for both files.
pub const FOLDER_VARIABLE: &str = "STREAMGATE_SANITIZER_LOG";
/// Turns the sanitizer on. Its value is how many destroyed streams stay in quarantine.
pub const SANITIZE_VARIABLE: &str = "STREAMGATE_SANITIZE";
/// Turns the guard on.
pub const GUARD_VARIABLE: &str = "STREAMGATE_GUARD";
/// The rows of the table. Further modules share the last.
pub const MODULES: usize = 256;
/// Its columns.
pub const COUNTS: usize = Count::Habits as usize + 1;
/// The counters after the table. Each is that of a suspect, but for [`UNLOGGED`].
pub const TALLIES: usize = 1024;
/// The tally of findings that are not in the log.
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
    /// Streams that the guard kept alive, and those of them that it has destroyed since.
    Kept,
    Released,
    /// Not a count, but the bits of [`crate::Habits`].
    Habits,
}

/// One line of the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Entry {
    /// The file whose calls a row of the table counts.
    Module { row: usize, path: PathBuf },
    Finding {
        kind: Kind,
        /// False if the library may keep order by means that cannot be seen.
        is_certain: bool,
        /// For a suspect: it is a finding only if this tally is above zero in the end.
        tally: Option<usize>,
        message: String,
        /// Each with its role: `use`, `create`, `destroy` or `earlier`.
        stacks: Vec<(String, Stack)>,
    },
}

/// A call, and how it was reached.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Stack {
    pub call: String,
    /// Return addresses, each as a file and an address in it.
    pub frames: Vec<(PathBuf, u64)>,
}
