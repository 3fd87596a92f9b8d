//! The preloaded library behind `sanitize` and `guard`.
//!
//! It stands in front of every HIP, CUDA driver and NCCL call that takes a stream or an event,
//! whether the caller is linked to it or looks it up. Its symbols have no versions, so that they
//! capture references to any.

mod arguments;
mod call;
mod collective;
mod dispatch;
mod frame;
mod lifetime;
mod log;
mod lookup;
mod modules;
mod process;
mod report;
mod resolve;
mod role;
mod slots;
mod stubs;
#[rustfmt::skip]
mod table;
mod trampoline;

pub use lookup::wrap;
