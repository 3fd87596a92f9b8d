//! The private line from the HIP stand-in to the SDK stand-in, in place of their tables of functions.
//!
//! Both ends come from one compilation, so Rust types may cross it, but neither frees the other's.

use std::ffi::{CStr, c_char, c_int};

use crate::hsa;

/// What rocprofiler-register calls to hand the SDK a library's tables.
pub type SetApiTable =
    unsafe extern "C" fn(*const c_char, u64, u64, *mut *const hsa::ApiTable, u64) -> c_int;

pub const GET_TAP: &CStr = c"streamgate_sim_tap";

pub type GetTap = extern "C" fn() -> &'static Tap;

pub struct Tap {
    /// A call begins. `arguments` is its parameter list laid out as a C struct.
    pub enter: fn(name: &'static CStr, arguments: &[u8]),
    pub exit: fn(status: u32),
    /// Shows the SDK work for a device, as this thread's. `None` means that no tool wants to hear of it.
    pub queued: fn(device: u32, Work) -> Option<Origin>,
    pub kernel_loaded: fn(id: u64, name: &CStr),
    pub finished: fn(&Finished),
}

#[derive(Clone, Copy)]
pub struct Origin {
    pub correlation: u64,
    pub thread: u64,
    /// The number of the dispatch, or of the copy.
    pub sequence: u64,
    /// A bit for the id of each context that was started. Those get the record, even if they stop first.
    pub contexts: u64,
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
    Dispatch {
        queue: u64,
        kernel: u64,
        blocks: u32,
        block: u32,
    },
    /// An end with no GPU is in host memory.
    Copy {
        to_gpu: Option<u32>,
        from_gpu: Option<u32>,
        to: usize,
        from: usize,
        bytes: usize,
    },
}
