//! What each call does with the handle of a destroyed stream.
//!
//! HIP 6 validates the handle. HIP 7 mostly reads the freed object; the simulator does what 7.2.4
//! was seen to do then, and does it every time.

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

/// The call's status, which may be success although nothing was done. Or it never returns.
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

/// A real page fault, so that a debugger or a program's own handler sees what it would on HIP 7.
fn fault() -> ! {
    // SAFETY: the page is ours and unreadable, so the read traps and nothing follows it.
    unsafe {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        libc::mmap(ptr::null_mut(), 1, libc::PROT_NONE, flags, -1, 0).cast::<u8>().read_volatile();
    }
    std::process::abort()
}
