//! The ways in which RCCL's versions keep one communicator's collectives in order across streams,
//! as pure logic.
//!
//! [`Ordering::launch`] decides which event records and waits surround a kernel, and a [`Device`]
//! makes those calls. An "edge" is the resulting dependency between two launches.
#![forbid(unsafe_code)]

mod launch;
mod variant;

pub use launch::{Device, Event, Ordering, Stream};
pub use variant::{Inexpressible, Runtime, UnknownVariant, Variant};
