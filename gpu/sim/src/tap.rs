//! The private line from the HIP stand-in to the SDK stand-in, in place of rocprofiler-register.
//!
//! Both ends come from one compilation, so Rust types may cross it, but neither frees the other's.

use std::ffi::CStr;

/// The SDK's entry point. It starts the tools and returns a `&'static Tap`.
pub const ATTACH: &CStr = c"streamgate_sim_attach";

pub type Attach = extern "C" fn(devices: u32) -> *const Tap;

pub struct Tap {
    /// A call begins. `arguments` is its parameter list laid out as a C struct.
    pub enter: fn(name: &'static CStr, arguments: &[u8]),
    pub exit: fn(status: u32),
    /// Who is queueing work on this thread, or `None` if no tool wants to hear of it.
    pub origin: fn() -> Option<Origin>,
    pub kernel_loaded: fn(id: u64, name: &CStr),
    pub finished: fn(&Finished),
}

#[derive(Clone, Copy)]
pub struct Origin {
    pub correlation: u64,
    pub thread: u64,
}

/// Work that a queue or a copy engine has done. Like the real SDK, it knows nothing of streams.
pub struct Finished {
    pub origin: Origin,
    pub device: u32,
    pub start: u64,
    pub end: u64,
    pub work: Work,
}

#[derive(Clone, Copy)]
pub enum Work {
    Dispatch { queue: u64, kernel: u64, blocks: u32, block: u32 },
    Copy { to_device: bool, to: usize, from: usize, bytes: usize },
}
