//! The spool: what the collector writes while a program runs, and how that becomes a trace.
//!
//! A spool is a header and then records of one size, appended as they come, so that whatever a
//! crash leaves can be read. rocprofiler-sdk, HIP's tracer hook and CUPTI all lead to the same
//! [`Record`].

mod convert;
mod peers;
mod record;

pub use convert::{Summary, convert, count_unproved};
pub use record::{Direction, Header, MAGIC, RECORD_BYTES, Record};
