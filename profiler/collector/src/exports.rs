//! The C functions that switch tracing on. The program calls them itself, or the runtime does when
//! it loads the collector as a tool.
//!
//! Functions that can fail return null, or a message that lives as long as the process.

use std::{
    ffi::{CStr, CString, OsStr, c_char, c_int},
    fs::{self, File},
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    ptr,
    sync::{Mutex, OnceLock},
};

use streamgate_gpu::{Api, loader};
use streamgate_trace::{Attribution, spool};

use crate::{
    calls, clock, cupti, hook,
    recording::lock,
    sdk, session,
    source::{Result, Source, is_allowed},
};

static SOURCE: OnceLock<Result<&'static dyn Source>> = OnceLock::new();
/// The path of the trace that the program asked for.
static TRACE: Mutex<Option<PathBuf>> = Mutex::new(None);

fn choose_source() -> Result<&'static dyn Source> {
    if loader::bound_file(Api::Hip.key_symbols()[0]).is_none() {
        return cupti::source();
    }
    match [is_allowed("sdk"), is_allowed("hook")] {
        [true, true] => sdk::source()
            .or_else(|no_sdk| hook::source().map_err(|no_hook| format!("{no_sdk}; and {no_hook}"))),
        [true, false] => sdk::source(),
        [false, true] => hook::source(),
        [false, false] => Err("STREAMGATE_TRACE_SOURCE must be `sdk` or `hook`".into()),
    }
}

fn message(result: Result<()>) -> *const c_char {
    result.err().map_or(ptr::null(), |text| {
        CString::new(text.replace('\0', "")).unwrap_or_default().into_raw()
    })
}

/// Starts tracing into `path`. The runtime must have been initialised.
#[unsafe(no_mangle)]
unsafe extern "C" fn streamgate_trace_start(
    path: *const c_char,
    rank: u32,
    world_size: u32,
) -> *const c_char {
    // SAFETY: the caller passes a C string.
    let path = PathBuf::from(OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()));
    message(SOURCE.get_or_init(choose_source).clone().and_then(|source| {
        session::start(source, &path.with_extension("spool"), rank, world_size)?;
        *lock(&TRACE) = Some(path);
        Ok(())
    }))
}

/// Stops tracing and writes the trace. The program must have waited for its GPU work.
#[unsafe(no_mangle)]
extern "C" fn streamgate_trace_stop() -> *const c_char {
    let path = lock(&TRACE).take();
    message(path.ok_or("tracing has not started".into()).and_then(|path| {
        session::stop()?;
        let recorded = path.with_extension("spool");
        let convert =
            || spool::convert(File::open(&recorded)?, Attribution::ByStream, File::create(&path)?);
        convert()
            .and_then(|_| fs::remove_file(&recorded))
            .map_err(|error| format!("cannot write {}: {error}", path.display()))
    }))
}

/// Opens a named range on this thread.
#[unsafe(no_mangle)]
unsafe extern "C" fn streamgate_trace_push(name: *const c_char) {
    if let Some(Ok(source)) = SOURCE.get() {
        // SAFETY: the caller passes a C string.
        calls::push_annotation(unsafe { loader::owned_string(name) }, clock::now(*source));
    }
}

/// Closes this thread's innermost range.
#[unsafe(no_mangle)]
extern "C" fn streamgate_trace_pop() {
    if let Some(Ok(source)) = SOURCE.get() {
        calls::pop_annotation(clock::now(*source));
    }
}

/// The entry point that the CUDA driver calls inside `cuInit`, if `CUDA_INJECTION64_PATH` names
/// this library.
#[unsafe(no_mangle)]
#[allow(non_snake_case)]
extern "C" fn InitializeInjection() -> c_int {
    session::attach(cupti::source());
    1
}

/// The entry point that the HSA runtime calls inside HIP's first call, if `HSA_TOOLS_LIB` names
/// this library and rocprofiler-sdk has not attached. The arguments are not needed.
#[unsafe(no_mangle)]
#[allow(non_snake_case)]
extern "C" fn OnLoad() -> bool {
    if is_allowed("hook") {
        hook::attach();
    } else {
        session::attach(sdk::source());
    }
    true
}

/// Interposes on `_exit`, which Python's forked workers use and which runs no exit handlers.
#[unsafe(no_mangle)]
extern "C" fn collector__exit(status: c_int) -> ! {
    session::end_on_exit();
    loop {
        // SAFETY: the system call takes no pointers, and ends the process.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}

/// Interposes on `_Exit`, which is standard C's name for `_exit`.
#[unsafe(no_mangle)]
#[allow(non_snake_case)]
extern "C" fn collector__Exit(status: c_int) -> ! {
    collector__exit(status)
}
