//! Compares two traces, whatever numbers their rows and devices have.
//!
//! Two versions of one recording are compared event by event. Two runs are compared by how much
//! work of each name lies on each row.

mod arrows;
mod compare;
mod difference;
mod pairing;
mod work;

pub use compare::diff;
#[doc(hidden)]
pub use compare::{Comparison, Renumbering, compare};
pub use difference::{Change, Difference};
#[doc(hidden)]
pub use {crate::work::Work, work::default_stream_rows};
