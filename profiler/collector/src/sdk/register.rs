//! Stands between rocprofiler-register and the SDK.
//!
//! Once it sees a tool, rocprofiler-register aborts the program if it cannot load the SDK, and
//! PyTorch's wheels bring the one without the other. It prefers an entry point that is already in
//! the process. So this one loads the SDK itself, and declines if there is none, after which the
//! HSA runtime loads us for the tracer hook.

use std::{
    env,
    ffi::{CStr, OsString, c_char, c_int, c_void},
    mem,
    sync::OnceLock,
};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use streamgate_gpu::loader;

const ENTRY: &CStr = c"rocprofiler_set_api_table";
const FILE_NAMES: [&str; 3] =
    ["librocprofiler-sdk.so", "librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0"];
const DECLINED: c_int = 1;

type SetApiTable = unsafe extern "C" fn(*const c_char, u64, u64, *mut *mut c_void, u64) -> c_int;

/// The SDK that is loaded, the one that the user names, the one of the caller's own tree, or any.
fn find() -> Option<SetApiTable> {
    // SAFETY: the symbol has this type in every SDK, and the library is never unloaded.
    unsafe {
        let loaded = mem::transmute::<*mut c_void, Option<SetApiTable>>(libc::dlsym(
            libc::RTLD_NEXT,
            ENTRY.as_ptr(),
        ));
        loaded.or_else(|| {
            let beside = register_file()
                .into_iter()
                .flat_map(|file| FILE_NAMES.map(|name| file.with_file_name(name).into()));
            let mut candidates = env::var_os("ROCPROFILER_REGISTER_LIBRARY")
                .into_iter()
                .chain(beside)
                .chain([OsString::from(FILE_NAMES[0])]);
            let sdk = candidates
                .find_map(|name| Library::open(Some(name), RTLD_LAZY | RTLD_GLOBAL).ok())?;
            Box::leak(Box::new(sdk)).get::<SetApiTable>(ENTRY).ok().map(|entry| *entry)
        })
    }
}

fn register_file() -> Option<std::path::PathBuf> {
    let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
    let is_register = |path: &&std::path::Path| {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with("librocprofiler-register"))
    };
    loader::mapped_files(&maps).find(is_register).map(Into::into)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_set_api_table(
    name: *const c_char,
    version: u64,
    instance: u64,
    tables: *mut *mut c_void,
    count: u64,
) -> c_int {
    static SDK: OnceLock<Option<SetApiTable>> = OnceLock::new();
    // Loading the SDK can bring us here again, so it is not done inside the cell.
    let sdk = SDK.get().copied().unwrap_or_else(|| {
        let found = crate::exports::allows("sdk").then(find).flatten();
        *SDK.get_or_init(|| found)
    });
    // SAFETY: the caller's own arguments, for the function that it meant.
    sdk.map_or(DECLINED, |entry| unsafe { entry(name, version, instance, tables, count) })
}
