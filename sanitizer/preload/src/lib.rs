//! The preloaded library behind `sanitize` and `guard`.
//!
//! The library intercepts every HIP, CUDA driver and NCCL call that takes a stream or an event,
//! whether the caller links to the function or looks it up. Its symbols are unversioned, so that
//! they match references to any version.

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
mod query;
mod report;
mod resolve;
mod role;
mod slots;
mod stubs;
#[rustfmt::skip]
mod table;
mod trampoline;

pub use lookup::wrap;
