//! Finds the real functions that the sanitizer intercepts.

use std::{
    ffi::{CStr, CString, c_char, c_void},
    mem,
    sync::atomic::{AtomicUsize, Ordering},
};

/// The libraries to search, by function prefix. Under Python they are loaded, but not in the global
/// scope.
const SONAMES: [(&str, &[&CStr]); 4] = [
    ("hsa", &[c"libhsa-runtime64.so.1", c"libhsa-runtime64.so"]),
    ("nccl", &[c"librccl.so.1", c"libnccl.so.2", c"librccl.so"]),
    ("cu", &[c"libcuda.so.1"]),
    ("", &[c"libamdhip64.so.7", c"libamdhip64.so.6", c"libamdhip64.so"]),
];

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// Returns glibc's `dlsym`. This takes no lock and allocates nothing, because an allocator's
/// start-up can call `dlsym`.
pub extern "C" fn real_dlsym() -> Dlsym {
    static REAL: AtomicUsize = AtomicUsize::new(0);
    if REAL.load(Ordering::Relaxed) == 0 {
        // SAFETY: both strings are literals. Every glibc for x86-64 has this version.
        let real =
            unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr()) };
        REAL.store(real as usize, Ordering::Relaxed);
    }
    // SAFETY: the value is the address of `dlsym`, which has this type, or zero for `None`.
    unsafe { mem::transmute::<usize, Option<Dlsym>>(REAL.load(Ordering::Relaxed)) }
        .expect("glibc has dlsym")
}

/// The address that a call to `name` would reach without the sanitizer.
pub fn find(name: &str) -> Option<usize> {
    let (symbol, (_, sonames)) = (
        CString::new(name).ok()?,
        SONAMES.into_iter().find(|(prefix, _)| name.starts_with(prefix))?,
    );
    // SAFETY: the strings are valid, and nothing is loaded that was not there.
    unsafe {
        let within = |library| {
            Some(real_dlsym()(library, symbol.as_ptr()) as usize).filter(|&found| found != 0)
        };
        let loaded = sonames
            .iter()
            .map(|soname| libc::dlopen(soname.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD));
        let found = within(libc::RTLD_NEXT)
            .or_else(|| loaded.filter(|library| !library.is_null()).find_map(within));
        // Leave `dlerror` as a plain look-up would: empty on success, and naming the symbol on
        // failure.
        found.inspect(|_| _ = libc::dlerror()).or_else(|| within(libc::RTLD_NEXT))
    }
}

/// The function called `name`, as [`find`] finds it.
///
/// # Safety
/// `F` must be the function's pointer type.
pub unsafe fn function<F: Copy>(name: &str) -> Option<F> {
    // SAFETY: the caller meets this function's safety requirements.
    find(name).map(|address| unsafe { mem::transmute_copy(&address) })
}

/// As [`function`], but it prefers the library that holds `neighbour`, since a process can have two.
///
/// # Safety
/// `F` must be the function's pointer type.
pub unsafe fn function_beside<F: Copy>(neighbour: usize, name: &CStr) -> Option<F> {
    // SAFETY: the strings are valid, nothing is loaded that was not there, and the caller gives the type.
    unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        let library = (libc::dladdr(neighbour as _, &mut info) != 0)
            .then(|| libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD))
            .filter(|library| !library.is_null());
        let found = library
            .map(|library| real_dlsym()(library, name.as_ptr()))
            .filter(|found| !found.is_null());
        found.map(|found| mem::transmute_copy(&found)).or_else(|| function(name.to_str().ok()?))
    }
}

/// The symbol called `name` in the program or in a global library.
///
/// # Safety
/// `F` must be the symbol's pointer type.
pub unsafe fn global<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: the name is a C string, and the caller gives the type.
    unsafe {
        let found = real_dlsym()(libc::RTLD_DEFAULT, name.as_ptr());
        libc::dlerror();
        (!found.is_null()).then(|| mem::transmute_copy(&found))
    }
}
