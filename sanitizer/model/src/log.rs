//! The files through which a sanitized process reports to the harness. Both sides are always of the
//! same release.
//!
//! `PID-N.log` has one [`Entry`] on each line. `PID-N.counts` is a table of 64-bit counters, with a
//! row for each module and a column for each [`Count`], followed by [`FINDING_COUNTERS`] more. The
//! process keeps that file mapped, so that the counts survive a crash. A process with several
//! communicators also maps `PID-N.order`, a ring of its latest [`IssuedCollective`]s.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Kind;

/// The environment variable that names the folder for both files.
pub const FOLDER_VARIABLE: &str = "STREAMGATE_SANITIZER_LOG";
/// The environment variable that turns the sanitizer on. Its value is the number of destroyed
/// streams to keep in quarantine.
pub const SANITIZE_VARIABLE: &str = "STREAMGATE_SANITIZE";
/// The environment variable that adds the checks of memory and of the order between communicators.
pub const RACES_VARIABLE: &str = "STREAMGATE_SANITIZE_RACES";
/// The environment variable that turns the guard on.
pub const GUARD_VARIABLE: &str = "STREAMGATE_GUARD";
/// The number of rows in the table. Any further modules share the last row.
pub const MODULES: usize = 256;
/// The number of columns in the table.
pub const COUNTS: usize = Count::Habits as usize + 1;
/// The number of counters after the table. After [`UNLOGGED`] and one for each [`Coverage`], each
/// belongs to one finding.
pub const FINDING_COUNTERS: usize = 4096;
/// An alias, for compatibility with release 0.1.0, of [`FINDING_COUNTERS`].
#[doc(hidden)]
pub const TALLIES: usize = FINDING_COUNTERS;
/// The index of the counter for findings that could not be written to the log.
pub const UNLOGGED: usize = 0;

/// The number of entries in the ring of collectives.
pub const ORDER_ENTRIES: usize = 4096;

/// What was checked for races, and what was not. Each value is the index of a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Coverage {
    /// Copies, memsets, and stream-ordered allocations and frees.
    Transfers = UNLOGGED as isize + 1,
    Collectives,
    /// Kernels whose arguments were read.
    InferredKernels,
    /// Kernels whose accesses the virtual device saw.
    ExecutedKernels,
    /// Kernels in all.
    Kernels,
    Graphs,
    /// Copies and collectives whose ranges are not wholly known.
    OtherWork,
    /// Above zero if unfinished work had to be forgotten.
    Overflows,
    /// Warnings that were not logged, because there were too many different ones.
    DroppedWarnings,
}

/// A collective as one rank issued it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IssuedCollective {
    /// Identifies the issuing thread and the communicator's device, within the process.
    pub issuer: u64,
    /// The number of the call's group. Later groups have higher numbers.
    pub group: u64,
    /// Identifies the communicator, alike on all its ranks.
    pub communicator: u64,
    /// How many collectives the communicator has had, with this one.
    pub number: u64,
    /// The `id` of an [`Entry::Site`].
    pub site: u32,
    /// The issuer's rank in the communicator.
    pub rank: u32,
}

impl IssuedCollective {
    /// The entry's stored form. The last word is a checksum, since the harness reads while the
    /// process writes.
    pub fn to_words(self) -> [u64; 6] {
        let ids = u64::from(self.site) << 32 | u64::from(self.rank);
        let mut words = [self.issuer, self.group, self.communicator, self.number, ids, 0];
        words[5] =
            words.iter().fold(1, |sum: u64, word| (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        words
    }

    /// Returns `None` for an entry that is unused or half written.
    pub fn from_words(words: [u64; 6]) -> Option<Self> {
        let [issuer, group, communicator, number, ids, _] = words;
        let entry = Self {
            issuer,
            group,
            communicator,
            number,
            site: (ids >> 32) as u32,
            rank: ids as u32,
        };
        (entry.to_words() == words).then_some(entry)
    }
}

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
        /// The call stacks involved, each with its role: `use`, `create`, `allocate`, `destroy` or `earlier`.
        stacks: Vec<(String, Stack)>,
    },
    /// A finding, and the index of the counter of how often it was made.
    Counted { counter: usize, finding: Box<Entry> },
    /// A frame of a Python program. A [`Stack`] refers to it by an empty path and its `id`.
    PythonLine { id: u64, function: String, file: String, line: u32 },
    /// A place that issues collectives.
    Site { id: u32, stack: Stack },
}

/// A call and its call stack.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Stack {
    pub call: String,
    /// Return addresses, each as a file and an address in it.
    pub frames: Vec<(PathBuf, u64)>,
}
