//! The simulator: stand-ins for libamdhip64 and librocprofiler-sdk, with the real C ABI.
//!
//! Queues are threads and kernels are the host build of the real ones. The harness links this crate
//! four times, once for each library of ROCm 6 and of ROCm 7, by choosing which symbols to export.

mod bridge;
mod hip;
mod hsa;
mod sdk;

use std::ffi::c_char;

/// The major ROCm release that a library stands in for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Release {
    Six,
    Seven,
}

fn release() -> Release {
    unsafe extern "C" {
        /// A string that the link step defines: `6` or `7`.
        safe static streamgate_flavor: c_char;
    }
    if streamgate_flavor as u8 == b'6' { Release::Six } else { Release::Seven }
}

/// The time in nanoseconds, on the clock that rocprofiler-sdk uses.
fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to the local variable that it is given.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
