//! Interposes on the call by which rocprofiler-register hands the runtime's API tables to the SDK.
//!
//! Once it sees a tool, rocprofiler-register aborts the program if it cannot load the SDK, and
//! PyTorch's wheels ship rocprofiler-register without the SDK. But rocprofiler-register prefers an
//! entry point that is already in the process. So the collector exports that entry point and loads
//! the SDK itself. If there is no SDK it declines, and the HSA runtime then loads the collector for
//! the tracer hook.

use std::{
    env,
    ffi::{CStr, OsString, c_char, c_int, c_void},
    fs, mem,
    path::{Path, PathBuf},
    slice,
    sync::{Mutex, OnceLock},
};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use streamgate_gpu::loader;

use super::{forks, hsa::CoreTable};
use crate::{recording::lock, source::is_allowed};

const ENTRY: &CStr = c"rocprofiler_set_api_table";
const FILE_NAMES: [&str; 3] =
    ["librocprofiler-sdk.so", "librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0"];
const ACCEPTED: c_int = 0;
const DECLINED: c_int = 1;
/// HIP hands this table over as soon as a library with kernels in it is loaded.
const COMPILER_TABLE: &CStr = c"hip_compiler";

type SetApiTable = unsafe extern "C" fn(*const c_char, u64, u64, *mut *mut c_void, u64) -> c_int;

/// The arguments of a call that has not been passed on yet.
struct Deferred {
    version: u64,
    instance: u64,
    tables: Vec<usize>,
}

static DEFERRED: Mutex<Vec<Deferred>> = Mutex::new(Vec::new());

fn mapped_file(name_start: &str) -> Option<PathBuf> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let is_wanted = |path: &&Path| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(name_start))
    };
    loader::mapped_files(&maps).find(is_wanted).map(Into::into)
}

/// Looks up a function of the SDK that is already loaded. An SDK that came with Kineto is not in
/// the global scope.
///
/// # Safety
/// `F` must be the function's type.
pub unsafe fn of_loaded_sdk<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: the caller promises the type. Nothing new is loaded, and the handle is never closed.
    unsafe {
        let global = libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
        if !global.is_null() {
            return Some(mem::transmute_copy(&global));
        }
        let file = mapped_file(FILE_NAMES[0])?;
        let sdk = Library::open(Some(file), RTLD_LAZY | libc::RTLD_NOLOAD).ok()?;
        Box::leak(Box::new(sdk)).get::<F>(name).ok().map(|function| *function)
    }
}

/// Finds the SDK's entry point. The candidates are, in order: an SDK that is loaded, the one that
/// the user names, the one beside rocprofiler-register, and any on the library path.
fn find() -> Option<SetApiTable> {
    // SAFETY: the symbol has this type in every SDK, and the library is never unloaded.
    unsafe {
        of_loaded_sdk(ENTRY).or_else(|| {
            let beside = mapped_file("librocprofiler-register")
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

/// Interposes on `rocprofiler_set_api_table`.
///
/// The first table starts the SDK, which then finds only the tools that are loaded. PyTorch loads
/// libraries with kernels before it loads Kineto, so the compiler's table is deferred until the
/// next table comes. It is not deferred if the user has named tools, since those would have started
/// the SDK here.
#[unsafe(no_mangle)]
unsafe extern "C" fn collector_rocprofiler_set_api_table(
    name: *const c_char,
    version: u64,
    instance: u64,
    tables: *mut *mut c_void,
    count: u64,
) -> c_int {
    static SDK: OnceLock<Option<SetApiTable>> = OnceLock::new();
    // SAFETY: the caller passes a C string.
    let library = unsafe { CStr::from_ptr(name) };
    let may_wait = SDK.get().is_none() && env::var_os("ROCP_TOOL_LIBRARIES").is_none();
    if library == COMPILER_TABLE && may_wait {
        // SAFETY: the caller passes `count` pointers, to tables that last as long as HIP.
        let tables = unsafe { slice::from_raw_parts(tables.cast(), count as usize) }.to_vec();
        lock(&DEFERRED).push(Deferred { version, instance, tables });
        return ACCEPTED;
    }
    // Loading the SDK can call this function again, so it is not done inside the `OnceLock`.
    let sdk = SDK.get().copied().unwrap_or_else(|| {
        let found = is_allowed("sdk").then(find).flatten();
        *SDK.get_or_init(|| found)
    });
    let Some(entry) = sdk else { return DECLINED };
    let deferred = mem::take(&mut *lock(&DEFERRED));
    // SAFETY: the callers' arguments are passed unchanged to the SDK. HSA passes exactly one table,
    // as it starts.
    unsafe {
        for Deferred { version, instance, mut tables } in deferred {
            let (first, count) = (tables.as_mut_ptr().cast(), tables.len() as u64);
            entry(COMPILER_TABLE.as_ptr(), version, instance, first, count);
        }
        if library == c"hsa" {
            CoreTable::of(*tables).into_iter().for_each(forks::guard_signals);
        }
        entry(name, version, instance, tables, count)
    }
}
