//! Finds the functions of AMD's libraries that the hooks stand in front of.

use std::{
    ffi::{CStr, CString, c_int, c_void},
    mem,
};

use crate::log;

pub unsafe fn hsa_function<F: Copy>(name: &CStr) -> F {
    // SAFETY: the caller gives the function's type.
    unsafe { real_function("libhsa-runtime64", name) }
}

/// Finds a library's own function. `RTLD_NEXT` is not enough, because it misses a library that a
/// plugin loaded, as under Python.
pub unsafe fn real_function<F: Copy>(library: &str, name: &CStr) -> F {
    // SAFETY: the strings are C strings, and the caller gives the function's type.
    unsafe {
        let find =
            |handle| Some(libc::dlsym(handle, name.as_ptr())).filter(|found| !found.is_null());
        let open = |path: CString| libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let found = find(libc::RTLD_NEXT).or_else(|| {
            loaded_path(library).map(open).filter(|handle| !handle.is_null()).and_then(find)
        });
        mem::transmute_copy(
            &found
                .unwrap_or_else(|| log::exit_unsupported(&format!("a process without {library}"))),
        )
    }
}

/// The path of the first loaded library whose file name starts with `prefix`.
fn loaded_path(prefix: &str) -> Option<CString> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid entry, and `all` is the vector below.
        unsafe { (*all.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).into()) };
        0
    }
    let mut all = Vec::<CString>::new();
    // SAFETY: the callback is given the vector that it expects.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut all).cast()) };
    all.into_iter().find(|path| {
        let name = path.to_bytes().rsplit(|&byte| byte == b'/').next();
        name.is_some_and(|name| name.starts_with(prefix.as_bytes()))
    })
}
