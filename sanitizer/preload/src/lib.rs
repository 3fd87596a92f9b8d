//! The preloaded library behind `sanitize`, `guard` and `record`.
//!
//! The library intercepts every HIP, CUDA driver and NCCL call that takes a stream or an event or makes memory,
//! whether the caller links to the function or looks it up. Its symbols are unversioned, so that
//! they match references to any version.

mod arguments;
mod call;
mod collective;
mod communicators;
mod dispatch;
mod failure;
mod frame;
mod group_memory;
mod host_function;
mod in_runtime;
mod journal;
mod kernels;
mod layouts;
mod leaks;
mod lifetime;
mod log;
mod lookup;
mod memory;
mod modules;
mod operands;
mod process;
mod python;
mod query;
mod ranges;
mod recorder;
mod recorder_state;
mod report;
mod resolve;
mod role;
mod slots;
mod stacks;
mod stubs;
#[rustfmt::skip]
mod table;
mod threads;
mod trampoline;

pub use lookup::wrap;
