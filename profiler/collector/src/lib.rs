//! The collector: a preloaded library that records which stream each piece of GPU work came from.
//!
//! On ROCm it is a rocprofiler-sdk tool, or uses HIP's tracer hook; on CUDA it uses CUPTI. Every source
//! takes the stream when the call is entered, because a GPU record can arrive before the call returns.

mod calls;
mod clock;
mod cupti;
mod exports;
mod hook;
mod recording;
mod sdk;
mod session;
mod signature;

/// Why tracing cannot go on, in words for the user.
type Result<T> = std::result::Result<T, String>;

/// A vendor's tracing interface, which feeds [`recording`].
trait Source: Sync {
    fn name(&self) -> String;
    /// The time on the clock of the source's records.
    fn now(&self) -> i64;
    fn start(&self) -> Result<()>;
    /// Delivers the records of all work that has finished.
    fn flush(&self) -> Result<()>;
    /// Asks the runtime for the records of finished work that it has not given to the source yet.
    fn release_held_records(&self) {}
    /// Delivers what is left, and then no more.
    fn stop(&self) -> Result<()>;
    /// How much work is queued that [`recording::expect_work`] has not been told of.
    fn unannounced(&self) -> u64 {
        0
    }
    /// Whether the source has an exit handler of its own, which calls [`session::finish`].
    fn ends_recording_at_exit(&self) -> bool {
        false
    }
}

/// Calls a function of a generated table whose status 0 means success. Must stand in an unsafe block.
macro_rules! call {
    ($table:expr, $function:ident($($argument:expr),* $(,)?)) => {
        match $table.$function.as_ref().map(|function| function($($argument),*)) {
            Ok(0) => Ok(()),
            Ok(status) => Err(format!("{} returned {status}", stringify!($function))),
            Err(_) => Err(format!("no loaded library exports {}", stringify!($function))),
        }
    };
}
use call;

/// Reads a field at a byte offset.
///
/// # Safety
/// There must be a `T` at that place.
unsafe fn field<T>(base: *const std::ffi::c_void, offset: u32) -> T {
    // SAFETY: the caller's promise.
    unsafe { base.byte_add(offset as usize).cast::<T>().read_unaligned() }
}
