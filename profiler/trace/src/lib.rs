//! GPU traces: their model and file formats, the rules that give work a row, and the checks on
//! rows. A row is one line of a trace viewer's timeline, and should hold the work of one stream.
//!
//! Nothing here calls a GPU library.
#![forbid(unsafe_code)]

mod arrows;
mod attribution;
mod check;
pub mod diff;
mod events;
mod launches;
mod links;
mod model;
#[cfg(feature = "read")]
mod packed;
#[cfg(feature = "read")]
mod read;
#[doc(hidden)]
pub mod recording;
#[cfg(feature = "read")]
mod repair;
pub mod spool;
mod work;
mod write;

pub use attribution::Attribution;
pub use check::{
    Check, Example, Finding, OVERLAP_TOLERANCE, Options, Overlaps, Placement, Report, Severity,
    check, check_ranks, join_branches,
};
#[doc(hidden)]
pub use check::{check_recorded, counted};
pub use diff::{Change, Difference, diff};
pub use launches::{Issued, LaunchRecord, StreamRecord, WorkKind};
pub use model::{
    Annotation, ArrowEnd, ArrowKind, Call, Format, GpuEvent, GpuKind, Label, Name, Row, Span, Trace,
};
#[cfg(feature = "read")]
pub use read::{Keep, ReadError};
#[cfg(feature = "read")]
pub use repair::{Repair, RepairError};
#[cfg(feature = "read")]
#[doc(hidden)]
pub use {packed::PackedTrace, read::ROCPROF_TABLES};
