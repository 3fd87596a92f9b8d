//! Finds the real functions that the sanitizer intercepts.

use std::{
    ffi::{CStr, CString, c_char, c_void},
    mem,
    sync::atomic::{AtomicUsize, Ordering},
};

/// Under Python these are loaded, but are not in the global scope.
const SONAMES: [(&str, &[&CStr]); 3] = [
    ("nccl", &[c"librccl.so.1", c"libnccl.so.2", c"librccl.so"]),
    ("cu", &[c"libcuda.so.1"]),
    ("", &[c"libamdhip64.so.7", c"libamdhip64.so.6", c"libamdhip64.so"]),
];

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// It takes no lock and allocates nothing, since an allocator's start-up can call `dlsym`.
pub extern "C" fn real_dlsym() -> Dlsym {
    static REAL: AtomicUsize = AtomicUsize::new(0);
    if REAL.load(Ordering::Relaxed) == 0 {
        // SAFETY: both strings are literals. Every glibc for x86-64 has this version.
        let real =
            unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr()) };
        REAL.store(real as usize, Ordering::Relaxed);
    }
    // SAFETY: that is its type.
    unsafe { mem::transmute::<usize, Option<Dlsym>>(REAL.load(Ordering::Relaxed)) }
        .expect("glibc has dlsym")
}

/// The function that a call would reach without us.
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
        // Leaves `dlerror` as a plain look-up would: empty, or naming the symbol.
        found.inspect(|_| _ = libc::dlerror()).or_else(|| within(libc::RTLD_NEXT))
    }
}
