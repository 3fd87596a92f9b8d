//! GPU traces, the launch records that they are judged against, and the checks between the two.
//!
//! Nothing here calls a GPU library.
#![forbid(unsafe_code)]

mod attribution;
mod kineto;
mod launches;
mod model;
mod rows;

pub use attribution::Attribution;
pub use kineto::ReadError;
pub use launches::{Issued, LaunchRecord, StreamRecord, WorkKind};
pub use model::{Annotation, Call, GpuEvent, GpuKind, Row, Span, Trace};
pub use rows::{Check, Finding, Placement, RowReport, check_rows};
