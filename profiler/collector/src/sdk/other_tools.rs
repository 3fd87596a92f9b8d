//! Warns the user when the program's own profiler, such as Kineto, cannot work beside the
//! collector.
//!
//! The SDK looks for tools once, when it starts. Kineto assumes that a started SDK has found it,
//! and ignores the error when it starts a context that it never made. Kineto's profile is then
//! empty.

use std::{process, sync::Once};

use super::{bindings::*, register};
use crate::source::is_allowed;

type StartContext = unsafe extern "C" fn(rocprofiler_context_id_t) -> rocprofiler_status_t;

/// Interposes on other tools' calls of `rocprofiler_start_context`. The collector itself calls the
/// SDK directly.
#[unsafe(no_mangle)]
extern "C" fn collector_rocprofiler_start_context(
    context: rocprofiler_context_id_t,
) -> rocprofiler_status_t {
    static WARNED: Once = Once::new();
    // SAFETY: the function has this type in every SDK, and takes no pointer.
    let status = unsafe {
        register::of_loaded_sdk::<StartContext>(c"rocprofiler_start_context")
            .map_or(ROCPROFILER_STATUS_ERROR_CONTEXT_NOT_FOUND, |start| start(context))
    };
    let cause = if !is_allowed("sdk") {
        "tracing with HIP's tracer hook turns rocprofiler-sdk off. Leave out `--source hook`"
    } else if status == ROCPROFILER_STATUS_ERROR_CONTEXT_NOT_FOUND {
        "rocprofiler-sdk had started before that profiler was loaded. Load it before the first HIP \
         call, as by importing torch first, or name its library in ROCP_TOOL_LIBRARIES"
    } else {
        return status;
    };
    WARNED.call_once(|| {
        eprintln!(
            "streamgate: the program's own profiler will record no GPU work in process {}: {cause}.",
            process::id()
        )
    });
    status
}
