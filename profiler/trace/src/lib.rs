//! GPU traces: their model and file formats, the rules that give work a row, and the checks on
//! rows. A row is one line of a trace viewer's timeline, and should hold the work of one stream.
//!
//! Nothing here calls a GPU library.
#![forbid(unsafe_code)]

mod arrows;
mod attribution;
mod check;
pub mod diff;
mod launches;
mod links;
mod model;
#[cfg(feature = "read")]
mod read;
#[doc(hidden)]
pub mod recording;
#[cfg(feature = "read")]
mod repair;
pub mod spool;
mod write;

pub use attribution::Attribution;
#[doc(hidden)]
pub use check::check_recorded;
pub use check::{
    Check, Example, Finding, OVERLAP_TOLERANCE, Options, Overlaps, Placement, Report, Severity,
    check, check_ranks, join_branches,
};
pub use diff::{Change, Difference, diff};
pub use launches::{Issued, LaunchRecord, StreamRecord, WorkKind};
pub use model::{
    Annotation, ArrowEnd, ArrowKind, Call, Format, GpuEvent, GpuKind, Label, Name, Row, Span, Trace,
};
#[cfg(feature = "read")]
pub use read::{Keep, ReadError};
#[cfg(feature = "read")]
pub use repair::{Repair, RepairError};
