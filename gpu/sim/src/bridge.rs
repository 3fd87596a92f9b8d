//! The private interface through which the HIP stand-in reports to the SDK stand-in. The real
//! libraries use tables of intercepted functions for this.
//!
//! Both libraries come from one compilation, so they can exchange Rust types. Neither frees the
//! other's memory.

use std::ffi::{CStr, c_char, c_int};

use crate::hsa;

/// The type of `rocprofiler_set_api_table`, through which a library hands the SDK its function
/// tables.
pub type SetApiTable =
    unsafe extern "C" fn(*const c_char, u64, u64, *mut *const hsa::ApiTable, u64) -> c_int;

pub const GET_BRIDGE: &CStr = c"streamgate_sim_bridge";

pub type GetBridge = extern "C" fn() -> &'static Bridge;

/// The SDK stand-in's functions that the HIP stand-in calls.
pub struct Bridge {
    /// Reports the start of a HIP call. `arguments` is its parameter list, laid out as a C struct.
    pub enter: fn(name: &'static CStr, arguments: &[u8]),
    pub exit: fn(status: u32),
    /// Reports that the calling thread has queued work on a device. Returns `None` if no tool is
    /// tracing.
    pub queued: fn(device: u32, Work) -> Option<Origin>,
    pub kernel_loaded: fn(id: u64, name: &CStr),
    pub finished: fn(&Finished),
}

/// The call and the thread that the SDK attributes a piece of work to.
#[derive(Clone, Copy)]
pub struct Origin {
    pub correlation: u64,
    pub thread: u64,
    /// The number of the dispatch, or of the copy.
    pub sequence: u64,
    /// One bit for each context that was started when the work was queued. Those contexts get the
    /// record, even if they stop first.
    pub contexts: u64,
}

/// Work that a queue or a copy engine has completed. As in the real SDK, it has no stream.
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
    /// A copy by a copy engine. A side whose GPU is `None` is in host memory.
    Copy {
        to_gpu: Option<u32>,
        from_gpu: Option<u32>,
        to: usize,
        from: usize,
        bytes: usize,
    },
}
