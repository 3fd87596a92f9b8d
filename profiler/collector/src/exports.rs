//! The functions with which a program brackets what it wants traced, and names ranges in it.
//!
//! Those that can fail return null, or a message that lives as long as the process.

use std::{
    ffi::{CStr, CString, OsStr, c_char},
    fs::File,
    os::unix::ffi::OsStrExt,
    ptr,
    sync::OnceLock,
    thread,
    time::{Duration, Instant},
};

use streamgate_gpu::{Api, loader};

use crate::{Result, Source, cupti, hook, recording, sdk};

/// Completion is reported on another thread, so records can trail the work that a program waited for.
const LONGEST_TRAIL: Duration = Duration::from_secs(3);

static SOURCE: OnceLock<Result<&'static dyn Source>> = OnceLock::new();

fn source() -> Result<&'static dyn Source> {
    SOURCE.get_or_init(choose_source).clone()
}

fn choose_source() -> Result<&'static dyn Source> {
    if loader::bound_file(Api::Hip.key_symbols()[0]).is_none() {
        return cupti::source();
    }
    match std::env::var("STREAMGATE_TRACE_SOURCE").as_deref() {
        Ok("sdk") => sdk::source(),
        Ok("hook") => hook::source(),
        Ok(other) => {
            Err(format!("STREAMGATE_TRACE_SOURCE is `{other}`, and must be `sdk` or `hook`"))
        }
        Err(_) => sdk::source()
            .or_else(|no_sdk| hook::source().map_err(|no_hook| format!("{no_sdk}; and {no_hook}"))),
    }
}

fn message(result: Result<()>) -> *const c_char {
    result.err().map_or(ptr::null(), |text| {
        CString::new(text.replace('\0', "")).unwrap_or_default().into_raw()
    })
}

/// Starts tracing. The runtime must have been initialised.
#[unsafe(no_mangle)]
extern "C" fn streamgate_trace_start() -> *const c_char {
    message(source().and_then(|source| {
        if !recording::begin(source.name()) {
            return Err("tracing has started already".into());
        }
        source.start().inspect_err(|_| drop(recording::finish()))
    }))
}

/// Stops tracing and writes the trace to `path`. The program must have waited for its GPU work.
#[unsafe(no_mangle)]
unsafe extern "C" fn streamgate_trace_stop(
    path: *const c_char,
    rank: u32,
    world_size: u32,
) -> *const c_char {
    // SAFETY: the caller passes a C string.
    let path = OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes());
    message(source().and_then(|source| {
        let start = Instant::now();
        source.flush()?;
        while !recording::is_complete() && start.elapsed() < LONGEST_TRAIL {
            thread::sleep(Duration::from_millis(2));
            source.flush()?;
        }
        source.stop()?;
        let mut trace = recording::finish().ok_or("tracing has not started")?;
        trace.rank = Some((rank, world_size));
        File::create(path)
            .and_then(|file| trace.write(file))
            .map_err(|error| format!("cannot write {}: {error}", path.display()))
    }))
}

/// Opens a named range on this thread.
#[unsafe(no_mangle)]
unsafe extern "C" fn streamgate_trace_push(name: *const c_char) {
    if let Some(Ok(source)) = SOURCE.get() {
        // SAFETY: the caller passes a C string.
        recording::push_annotation(unsafe { loader::owned_string(name) }, source.now());
    }
}

/// Closes this thread's innermost range.
#[unsafe(no_mangle)]
extern "C" fn streamgate_trace_pop() {
    if let Some(Ok(source)) = SOURCE.get() {
        recording::pop_annotation(source.now());
    }
}
