//! Loads profiling tools as rocprofiler-register does, or else as the HSA runtime does.

use std::{
    env,
    ffi::{CStr, CString, c_void},
    mem, ptr,
    sync::OnceLock,
};

use streamgate_gpu::loader;

use super::kernel::BLIT_KERNELS;
use crate::{
    Release,
    bridge::{self, Bridge},
    hsa, release,
};

/// The bridge to the SDK stand-in, or `None` if no SDK tool is present. The first HIP call decides
/// which.
pub fn bridge() -> Option<&'static Bridge> {
    static BRIDGE: OnceLock<Option<&'static Bridge>> = OnceLock::new();
    *BRIDGE.get_or_init(|| {
        let bridge = attach();
        if bridge.is_none() {
            load_hsa_tools();
        }
        bridge
    })
}

/// Loads the libraries in `HSA_TOOLS_LIB`. They get no table of HSA functions, because no tool that
/// is loaded this way reads it.
fn load_hsa_tools() {
    type OnLoad = unsafe extern "C" fn(*const c_void, u64, u64, *const c_void) -> bool;
    for name in env::var("HSA_TOOLS_LIB").unwrap_or_default().split_whitespace() {
        let name = CString::new(name).expect("an environment value has no NUL");
        // SAFETY: the user asked for this library to be loaded as a tool, whose entry has this type.
        unsafe {
            let library = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY);
            let entry =
                if library.is_null() { library } else { libc::dlsym(library, c"OnLoad".as_ptr()) };
            mem::transmute::<*mut c_void, Option<OnLoad>>(entry)
                .map(|entry| entry(ptr::null(), 0, 0, ptr::null()));
        }
    }
}

fn attach() -> Option<&'static Bridge> {
    let wanted = loader::bound_file("rocprofiler_configure").is_some()
        || env::var_os("ROCP_TOOL_LIBRARIES").is_some();
    if !wanted || env::var("ROCPROFILER_REGISTER_ENABLED").is_ok_and(|value| value == "0") {
        return None;
    }
    let soname = match release() {
        Release::Six => "librocprofiler-sdk.so.0",
        Release::Seven => "librocprofiler-sdk.so.1",
    };
    if let Err(error) =
        loader::load(loader::bound_file("streamgate_simulator")?.with_file_name(soname))
    {
        eprintln!("simulated HIP: no tool will be loaded: {error}");
        return None;
    }
    // SAFETY: the SDK stand-in exports both symbols with these types. A tool that intercepts
    // `rocprofiler_set_api_table` keeps its type.
    let bridge = unsafe {
        let find = |name: &CStr| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        let set_table = mem::transmute::<*mut c_void, Option<bridge::SetApiTable>>(find(
            c"rocprofiler_set_api_table",
        ))?;
        if set_table(c"hsa".as_ptr(), 0, 0, &mut ptr::from_ref(&*hsa::TABLE), 1) != 0 {
            return None;
        }
        mem::transmute::<*mut c_void, Option<bridge::GetBridge>>(find(bridge::GET_BRIDGE))?()
    };
    for (id, name) in BLIT_KERNELS {
        (bridge.kernel_loaded)(id, name);
    }
    Some(bridge)
}
