//! A source is a vendor's tracing interface: rocprofiler-sdk, HIP's tracer hook or CUPTI.

use std::env;

/// Why tracing cannot go on, in words for the user.
pub type Result<T> = std::result::Result<T, String>;

/// A vendor's tracing interface, which feeds [`crate::recording`].
pub trait Source: Sync {
    fn name(&self) -> String;
    /// The time on the clock of the source's records.
    fn now(&self) -> i64;
    fn start(&self) -> Result<()>;
    /// Delivers the records of all work that has finished.
    fn flush(&self) -> Result<()>;
    /// Asks the runtime for the records of finished work that it has not given to the source yet.
    fn release_held_records(&self) {}
    /// Delivers the remaining records, and then stops tracing.
    fn stop(&self) -> Result<()>;
    /// Counts the queued work that [`crate::recording::expect_work`] has not been called for.
    fn unannounced(&self) -> u64 {
        0
    }
    /// Whether the source has an exit handler of its own, which calls [`crate::session::finish`].
    fn ends_recording_at_exit(&self) -> bool {
        false
    }
}

/// Whether `STREAMGATE_TRACE_SOURCE` allows the ROCm source with this name: `sdk` or `hook`.
pub fn is_allowed(source: &str) -> bool {
    env::var_os("STREAMGATE_TRACE_SOURCE").is_none_or(|chosen| chosen == source)
}
