//! Replaces the C library's calls that take a path. The driver's paths are redirected, and others
//! pass through.
//!
//! glibc exports each call under several names. Which one a library imports depends on the glibc
//! that it was built with, on its large-file setting and on `_FORTIFY_SOURCE`.

use std::{
    ffi::{CStr, CString, c_char, c_int, c_uint},
    mem,
    os::unix::ffi::OsStringExt,
    path::PathBuf,
};

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW};

use super::system::open_device;
use crate::topology;

unsafe fn bytes<'a>(path: *const c_char) -> &'a [u8] {
    if path.is_null() {
        return &[];
    }
    // SAFETY: the caller's pointers are valid for the real function.
    unsafe { CStr::from_ptr(path) }.to_bytes()
}

fn is_device_node(path: &[u8]) -> bool {
    path == b"/dev/kfd" || path.starts_with(b"/dev/dri/renderD")
}

/// The file whose status and permissions are reported for one of the driver's paths.
fn file_to_inspect(path: &[u8]) -> Option<PathBuf> {
    if is_device_node(path) { Some("/dev/null".into()) } else { topology::redirect(path) }
}

/// Calls `real` with the path, or with what `map` puts in its place.
unsafe fn with_path<T>(
    path: *const c_char,
    map: fn(&[u8]) -> Option<PathBuf>,
    real: impl FnOnce(*const c_char) -> T,
) -> T {
    // SAFETY: the caller's pointers are valid for the real function.
    let other = map(unsafe { bytes(path) })
        .and_then(|other| CString::new(other.into_os_string().into_vec()).ok());
    real(other.as_ref().map_or(path, |other| other.as_ptr()))
}

/// Finds the C library's own function, at the given symbol version.
unsafe fn next<F: Copy>(name: &CStr, version: &CStr) -> F {
    // SAFETY: the caller gives the function's type.
    unsafe { mem::transmute_copy(&libc::dlvsym(libc::RTLD_NEXT, name.as_ptr(), version.as_ptr())) }
}

hooks! {
    fn [virtual_openat, virtual_openat64](folder: c_int, path: *const c_char, flags: c_int, mode: c_int) -> c_int {
        if is_device_node(bytes(path)) {
            return open_device();
        }
        with_path(path, topology::redirect, |path| libc::syscall(libc::SYS_openat, folder, path, flags, mode) as c_int)
    }
    fn [virtual_open, virtual_open64](path: *const c_char, flags: c_int, mode: c_int) -> c_int {
        virtual_openat(AT_FDCWD, path, flags, mode)
    }
    fn [virtual___openat_2, virtual___openat64_2](folder: c_int, path: *const c_char, flags: c_int) -> c_int {
        virtual_openat(folder, path, flags, 0)
    }
    fn [virtual___open_2, virtual___open64_2](path: *const c_char, flags: c_int) -> c_int {
        virtual_openat(AT_FDCWD, path, flags, 0)
    }

    fn [virtual_access](path: *const c_char, mode: c_int) -> c_int {
        with_path(path, file_to_inspect, |path| libc::syscall(libc::SYS_access, path, mode) as c_int)
    }
    fn [virtual_faccessat](folder: c_int, path: *const c_char, mode: c_int, flags: c_int) -> c_int {
        let real: unsafe extern "C" fn(c_int, *const c_char, c_int, c_int) -> c_int = next(c"faccessat", c"GLIBC_2.4");
        with_path(path, file_to_inspect, |path| real(folder, path, mode, flags))
    }
    fn [virtual_euidaccess, virtual_eaccess](path: *const c_char, mode: c_int) -> c_int {
        virtual_faccessat(AT_FDCWD, path, mode, libc::AT_EACCESS)
    }

    fn [virtual_fstatat, virtual_fstatat64](folder: c_int, path: *const c_char, status: *mut libc::stat, flags: c_int) -> c_int {
        with_path(path, file_to_inspect, |path| libc::syscall(libc::SYS_newfstatat, folder, path, status, flags) as c_int)
    }
    fn [virtual_stat, virtual_stat64](path: *const c_char, status: *mut libc::stat) -> c_int {
        virtual_fstatat(AT_FDCWD, path, status, 0)
    }
    fn [virtual_lstat, virtual_lstat64](path: *const c_char, status: *mut libc::stat) -> c_int {
        virtual_fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW)
    }
    fn [virtual_statx](folder: c_int, path: *const c_char, flags: c_int, mask: c_uint, status: *mut libc::statx) -> c_int {
        with_path(path, file_to_inspect, |path| libc::syscall(libc::SYS_statx, folder, path, flags, mask, status) as c_int)
    }

    // Before glibc 2.33, these calls also took the version of `struct stat`. x86-64 has only one.
    fn [virtual___fxstatat, virtual___fxstatat64](_version: c_int, folder: c_int, path: *const c_char, status: *mut libc::stat, flags: c_int) -> c_int {
        virtual_fstatat(folder, path, status, flags)
    }
    fn [virtual___xstat, virtual___xstat64](_version: c_int, path: *const c_char, status: *mut libc::stat) -> c_int {
        virtual_stat(path, status)
    }
    fn [virtual___lxstat, virtual___lxstat64](_version: c_int, path: *const c_char, status: *mut libc::stat) -> c_int {
        virtual_lstat(path, status)
    }

    fn [virtual_fopen, virtual_fopen64](path: *const c_char, mode: *const c_char) -> *mut libc::FILE {
        let real: unsafe extern "C" fn(*const c_char, *const c_char) -> *mut libc::FILE = next(c"fopen", c"GLIBC_2.2.5");
        with_path(path, topology::redirect, |path| real(path, mode))
    }

    fn [virtual_opendir](path: *const c_char) -> *mut libc::DIR {
        let real: unsafe extern "C" fn(*const c_char) -> *mut libc::DIR = next(c"opendir", c"GLIBC_2.2.5");
        with_path(path, topology::redirect, |path| real(path))
    }

    fn [virtual_realpath](path: *const c_char, out: *mut c_char) -> *mut c_char {
        let real: unsafe extern "C" fn(*const c_char, *mut c_char) -> *mut c_char = next(c"realpath", c"GLIBC_2.3");
        with_path(path, |path| topology::pci_device(path).or_else(|| topology::redirect(path)), |path| real(path, out))
    }
}
