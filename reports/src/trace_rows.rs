//! What each row of a trace holds, as a cell stores it and as `trace diff` prints it.

use serde::{Deserialize, Serialize};

/// The rows of one rank's trace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceRows {
    /// The rank's number, or the file's name if it has none. Empty for a trace that stands alone.
    pub name: String,
    /// Whether the rows are numbered as roctracer numbers them.
    pub roctracer_numbering: Parity,
    /// The rows that hold GPU work.
    pub rows: Vec<RowWork>,
}

/// The work on one row.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct RowWork {
    pub device: String,
    pub row: String,
    pub compute_kernels: u64,
    pub rccl_kernels: u64,
    pub copies: u64,
    pub memsets: u64,
}

/// How a trace's numbering compares with roctracer's, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Parity {
    /// The default stream is row 0, and the other streams count up from 1.
    Matches,
    /// The same, with unused numbers. roctracer leaves those for streams that did no work.
    MatchesWithGaps,
    /// The default stream is not alone on row 0, or the rows are not streams.
    Differs,
}
