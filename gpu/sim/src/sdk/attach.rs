//! Finds the tools in the process, starts them, and ends them at exit.

use std::{
    env,
    ffi::{CString, c_void},
    mem, ptr,
};

use parking_lot::Mutex;

use super::{layout::*, services::SERVICES, tracing::TAP};
use crate::{Release, release, tap};

/// Each started tool's `ConfigureResult`.
static TOOLS: Mutex<Vec<usize>> = Mutex::new(Vec::new());

#[unsafe(no_mangle)]
extern "C" fn streamgate_sim_attach(devices: u32) -> *const tap::Tap {
    SERVICES.write().devices = devices;
    for (priority, configure) in (0..).zip(find_tools()) {
        // SAFETY: a library that exports this name promises the SDK's tool interface.
        unsafe { start(mem::transmute::<*mut c_void, Configure>(configure), priority) };
    }
    // SAFETY: this library is never unloaded.
    unsafe { libc::atexit(finish) };
    &TAP
}
const _: tap::Attach = streamgate_sim_attach;

fn find_tools() -> Vec<*mut c_void> {
    let listed = env::var("ROCP_TOOL_LIBRARIES").unwrap_or_default();
    let libraries = listed.split(':').filter(|path| !path.is_empty()).map(|path| {
        let name = CString::new(path).expect("an environment value has no NUL");
        // SAFETY: the user asked for this library to be loaded.
        let library = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY) };
        assert!(!library.is_null(), "cannot load {path}, which ROCP_TOOL_LIBRARIES lists");
        library
    });
    let mut tools = Vec::new();
    for library in libraries.chain([libc::RTLD_DEFAULT]) {
        // SAFETY: the handle is open.
        let tool = unsafe { libc::dlsym(library, c"rocprofiler_configure".as_ptr()) };
        if !tool.is_null() && !tools.contains(&tool) {
            tools.push(tool);
        }
    }
    tools
}

unsafe fn start(configure: Configure, priority: u32) {
    let id = ClientIdV0 { name: ptr::null(), handle: priority };
    let client = Box::leak(Box::new(ClientIdV1 { size: size_of::<ClientIdV1>(), id }));
    let (version, text, client) = match release() {
        Release::Six => (500, c"0.5.0", (&raw mut client.id).cast()),
        Release::Seven => (10_100, c"1.1.0", (&raw mut *client).cast()),
    };
    // SAFETY: the caller's promise; a tool's result lives as long as the tool.
    let Some(tool) = (unsafe { configure(version, text.as_ptr(), priority, client).as_ref() })
    else {
        return;
    };
    SERVICES.write().configurable = true;
    // SAFETY: as above. The first argument would let a tool end itself early, which is not modelled.
    let status =
        tool.initialise.map_or(0, |initialise| unsafe { initialise(ptr::null(), tool.data) });
    SERVICES.write().configurable = false;
    if status == 0 {
        TOOLS.lock().push(&raw const *tool as usize);
    }
}

extern "C" fn finish() {
    let buffers = SERVICES.read().buffers.clone();
    buffers.iter().for_each(|buffer| buffer.flush());
    SERVICES.write().contexts.iter_mut().for_each(|context| context.started = false);
    for tool in mem::take(&mut *TOOLS.lock()) {
        // SAFETY: `start` stored a pointer that lives as long as the tool.
        unsafe {
            let tool = &*(tool as *const ConfigureResult);
            tool.finalise.inspect(|finalise| finalise(tool.data));
        }
    }
}
