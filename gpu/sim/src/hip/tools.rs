//! Loads the SDK stand-in when a tool asks for it, by the rules of rocprofiler-register.

use std::{env, mem, sync::OnceLock};

use streamgate_gpu::loader;

use super::{module::BLIT_KERNELS, state};
use crate::{
    Release, release,
    tap::{self, Tap},
};

/// The line to the SDK. The first call into HIP decides whether there is one.
pub fn tap() -> Option<&'static Tap> {
    static TAP: OnceLock<Option<&'static Tap>> = OnceLock::new();
    *TAP.get_or_init(attach)
}

fn attach() -> Option<&'static Tap> {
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
    // SAFETY: the symbol has this type in the SDK stand-in, and returns a static.
    let tap = unsafe {
        let attach = libc::dlsym(libc::RTLD_DEFAULT, tap::ATTACH.as_ptr());
        mem::transmute::<*mut libc::c_void, Option<tap::Attach>>(attach)?(state::device_count())
            .as_ref()?
    };
    for (id, name) in BLIT_KERNELS {
        (tap.kernel_loaded)(id, name);
    }
    Some(tap)
}
