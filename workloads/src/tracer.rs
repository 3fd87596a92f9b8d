//! Starts and stops the preloaded collector, and annotates its trace.

use std::{
    ffi::{CString, c_char},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use streamgate_gpu::loader;

use crate::error::{Error, Result};

/// An error message from the collector, or null for success.
type Message = *const c_char;

#[derive(Clone, Copy)]
pub struct Tracer {
    stop: extern "C" fn() -> Message,
    push: unsafe extern "C" fn(*const c_char),
    pop: extern "C" fn(),
}

/// Looks up one of the collector's exports.
///
/// # Safety
/// `T` must be the function's type in the collector.
unsafe fn function<T: Copy>(name: &str) -> Result<T> {
    // SAFETY: the caller guarantees the type, and a preloaded library is never unloaded.
    let found = unsafe { loader::global_scope().get::<T>(name).map(|symbol| *symbol) };
    found.map_err(|_| Error::Harness("the collector is not loaded".into()))
}

fn outcome(message: Message) -> Result<()> {
    if message.is_null() {
        return Ok(());
    }
    // SAFETY: the collector returns a string that it never frees.
    Err(Error::Harness(unsafe { loader::owned_string(message) }))
}

fn c_string(bytes: &[u8]) -> CString {
    CString::new(bytes).expect("paths and annotations hold no NUL")
}

impl Tracer {
    pub fn start(path: &Path, rank: u32, ranks: u32) -> Result<Self> {
        // SAFETY: the types are those of the collector's exports.
        unsafe {
            let start: unsafe extern "C" fn(*const c_char, u32, u32) -> Message =
                function("streamgate_trace_start")?;
            outcome(start(c_string(path.as_os_str().as_bytes()).as_ptr(), rank, ranks))?;
            Ok(Self {
                stop: function("streamgate_trace_stop")?,
                push: function("streamgate_trace_push")?,
                pop: function("streamgate_trace_pop")?,
            })
        }
    }

    pub fn annotate<T>(&self, name: &str, work: impl FnOnce() -> T) -> T {
        // SAFETY: the collector copies the string.
        unsafe { (self.push)(c_string(name.as_bytes()).as_ptr()) };
        let result = work();
        (self.pop)();
        result
    }

    pub fn stop(self) -> Result<()> {
        outcome((self.stop)())
    }
}
