//! What each call does with the handle of a destroyed stream.
//!
//! HIP 6 validates the handle. Most calls of HIP 7 read the freed object, and for those the
//! simulator always does what HIP 7.2.4 was seen to do.

use std::ptr;

use streamgate_gpu::bindings::hip::*;

use super::handle::StreamHandle;
use crate::{Release, release};

#[derive(Clone, Copy, Debug)]
pub enum Call {
    Record,
    Query,
    Copy,
    Synchronize,
    Destroy,
    Wait,
    Launch,
    GetId,
    GetDevice,
    IsCapturing,
}

/// The status that `call` returns for a destroyed stream, which may be success although nothing was
/// done. Where HIP 7 crashes, this function crashes too.
pub fn outcome(call: Call, handle: StreamHandle) -> hipError_t {
    match (release(), call) {
        (Release::Six, Call::Wait) | (_, Call::GetId) => hipErrorInvalidHandle,
        (Release::Six, Call::Launch) => hipErrorInvalidValue,
        (Release::Six, _) | (Release::Seven, Call::Launch | Call::GetDevice) => {
            hipErrorContextIsDestroyed
        }
        (Release::Seven, Call::Synchronize | Call::Destroy | Call::Wait | Call::IsCapturing) => {
            hipSuccess
        }
        (Release::Seven, Call::Record | Call::Query | Call::Copy) => {
            eprintln!("simulated HIP 7: {call:?} reads destroyed stream {:#x}", handle.0);
            fault()
        }
    }
}

/// Causes a real page fault, so that a debugger or a signal handler sees what it would on HIP 7.
fn fault() -> ! {
    // SAFETY: the new page is unreadable, so the read traps without touching any other memory.
    unsafe {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        libc::mmap(ptr::null_mut(), 1, libc::PROT_NONE, flags, -1, 0).cast::<u8>().read_volatile();
    }
    std::process::abort()
}
