//! The virtual device: a preloaded stand-in for `/dev/kfd`, on which AMD's real libraries run.
//!
//! The device presents a synthetic topology, answers the driver's ioctls, and runs AQL and SDMA
//! queues on threads. A dispatched kernel's machine code is interpreted, unless it is one of
//! streamgate's own, whose host build is faster.

mod aql;
mod backoff;
mod buffers;
mod bundle;
mod config;
mod dispatch;
mod dispatch_packet;
mod events;
mod hooks;
mod interpret;
mod ipc;
mod kfd;
mod log;
mod memory;
mod queue;
mod sdma;
mod stuck;
#[cfg(test)]
mod testing;
mod topology;
mod waiters;
mod watch;
mod zeros;

/// The time in nanoseconds, on the clock that the driver reports as the system's.
fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to the local variable that it is given.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The rate of the GPU's clock. It equals the rate of the clock that the kernels' host builds read.
const GPU_KILOHERTZ: u32 = streamgate_kernels::args::SG_HOST_TICKS_PER_MS;

fn gpu_clock(nanoseconds: u64) -> u64 {
    nanoseconds / (1_000_000 / u64::from(GPU_KILOHERTZ))
}
