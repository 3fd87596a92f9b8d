//! Finds the tools in the process, starts them, and ends them at exit.

use std::{
    env,
    ffi::{CStr, CString, c_char, c_int, c_void},
    fs, mem,
    os::unix::ffi::OsStrExt,
    ptr,
    sync::{
        OnceLock,
        atomic::{AtomicI32, Ordering::SeqCst},
    },
};

use parking_lot::Mutex;
use streamgate_gpu::loader;

use super::{
    layout::*,
    services::SERVICES,
    tracing::{BRIDGE, UNFINISHED},
};
use crate::{Release, bridge, hsa, release};

const NOT_STARTED: i32 = 0;
const STARTING: i32 = -1;
const STARTED: i32 = 1;

static STATUS: AtomicI32 = AtomicI32::new(NOT_STARTED);
/// The address of each started tool's `ConfigureResult`.
static TOOLS: Mutex<Vec<usize>> = Mutex::new(Vec::new());
/// HSA's signal wait. Like the real SDK, this one copies the function before any tool can replace
/// it.
static WAIT: OnceLock<hsa::Wait> = OnceLock::new();

#[unsafe(no_mangle)]
extern "C" fn streamgate_sim_bridge() -> &'static bridge::Bridge {
    &BRIDGE
}
const _: bridge::GetBridge = streamgate_sim_bridge;

/// Receives a library's function tables. The first call starts the SDK and its tools.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_set_api_table(
    name: *const c_char,
    version: u64,
    instance: u64,
    tables: *mut *const hsa::ApiTable,
    count: u64,
) -> c_int {
    start_tools(None);
    // SAFETY: the caller passes a C string and that library's tables, and a tool registered each
    // callback.
    unsafe {
        if CStr::from_ptr(name) == c"hsa" {
            WAIT.get_or_init(|| (**tables).wait_function());
            let callbacks = SERVICES.read().table_callbacks.clone();
            for (callback, data) in callbacks {
                callback(TABLE_HSA, version, instance, tables.cast(), count, data as _);
            }
        }
    }
    0
}
const _: bridge::SetApiTable = rocprofiler_set_api_table;

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_is_initialized(status: &mut c_int) -> u32 {
    *status = STATUS.load(SeqCst);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_force_configure(configure: *mut c_void) -> u32 {
    if start_tools(Some(configure)) { SUCCESS } else { CONFIGURATION_LOCKED }
}

/// Finds and starts the tools. Only the first call does so, and later calls return false.
fn start_tools(forced: Option<*mut c_void>) -> bool {
    if STATUS.compare_exchange(NOT_STARTED, STARTING, SeqCst, SeqCst).is_err() {
        return false;
    }
    // SAFETY: this library is never unloaded.
    unsafe { libc::atexit(finish) };
    for (priority, configure) in (0..).zip(find_tools(forced)) {
        // SAFETY: a library that exports this name promises the SDK's tool interface.
        unsafe { start(mem::transmute::<*mut c_void, Configure>(configure), priority) };
    }
    STATUS.store(STARTED, SeqCst);
    true
}

/// Returns each tool's configure function: `forced`, then those of `ROCP_TOOL_LIBRARIES`, then
/// those of all loaded libraries.
fn find_tools(forced: Option<*mut c_void>) -> Vec<*mut c_void> {
    let open = |path: &[u8], flags| {
        let name = CString::new(path).expect("a path has no NUL");
        // SAFETY: the library is loaded already, or the user asked for it.
        unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | flags) }
    };
    let listed = env::var("ROCP_TOOL_LIBRARIES").unwrap_or_default();
    let listed = listed.split(':').filter(|path| !path.is_empty()).map(|path| {
        let library = open(path.as_bytes(), 0);
        assert!(!library.is_null(), "cannot load {path}, which ROCP_TOOL_LIBRARIES lists");
        library
    });
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let loaded = loader::mapped_files(&maps)
        .filter(|file| file.to_string_lossy().contains(".so"))
        .map(|file| open(file.as_os_str().as_bytes(), libc::RTLD_NOLOAD))
        .filter(|library| !library.is_null());
    let mut tools = Vec::from_iter(forced);
    for library in listed.chain([libc::RTLD_DEFAULT]).chain(loaded) {
        // SAFETY: the handle is open.
        let tool = unsafe { libc::dlsym(library, c"rocprofiler_configure".as_ptr()) };
        if !tool.is_null() && !tools.contains(&tool) {
            tools.push(tool);
        }
    }
    tools
}

/// Configures and initialises one tool.
///
/// # Safety
/// `configure` must be a tool's `rocprofiler_configure`.
unsafe fn start(configure: Configure, priority: u32) {
    let id = ClientIdV0 { name: ptr::null(), handle: priority };
    let client = Box::leak(Box::new(ClientIdV1 { size: size_of::<ClientIdV1>(), id }));
    let (version, text, client) = match release() {
        Release::Six => (500, c"0.5.0", (&raw mut client.id).cast()),
        Release::Seven => (10_100, c"1.1.0", (&raw mut *client).cast()),
    };
    // SAFETY: `configure` is a tool's entry point, and its result lives as long as the tool.
    let Some(tool) = (unsafe { configure(version, text.as_ptr(), priority, client).as_ref() })
    else {
        return;
    };
    SERVICES.write().configurable = true;
    // SAFETY: the tool supplied this function and its data. The first argument is the function that
    // finalises a tool early, which here finalises every tool.
    let status =
        tool.initialise.map_or(0, |initialise| unsafe { initialise(finish as _, tool.data) });
    SERVICES.write().configurable = false;
    if status == 0 {
        TOOLS.lock().push(&raw const *tool as usize);
    }
}

/// Waits for all traced work and finalises the tools, which must flush their own buffers. A forked
/// child runs this too, with its parent's count of unfinished work and its parent's records.
extern "C" fn finish() {
    let await_work = || WAIT.get().map(|wait| wait(&UNFINISHED, 0, 0, u64::MAX, 0));
    await_work();
    SERVICES.write().contexts.iter_mut().for_each(|context| context.started = false);
    await_work();
    for tool in mem::take(&mut *TOOLS.lock()) {
        // SAFETY: `start` stored a pointer that lives as long as the tool.
        unsafe {
            let tool = &*(tool as *const ConfigureResult);
            tool.finalise.inspect(|finalise| finalise(tool.data));
        }
    }
}
