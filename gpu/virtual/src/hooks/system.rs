//! The C library's calls, for the paths and files that belong to the driver. All else passes through.
//!
//! Where it can, a hook makes the system call itself: allocators call `mmap` before `dlsym` is usable.

use std::{
    ffi::{CStr, CString, c_char, c_int, c_long, c_ulong, c_void},
    mem::{self, MaybeUninit},
    os::unix::ffi::OsStringExt,
    path::PathBuf,
    sync::OnceLock,
};

use crate::{kfd, topology};

/// One empty file stands for every device node. Its descriptors are known by its identity.
static DEVICE: OnceLock<(c_int, Option<(u64, u64)>)> = OnceLock::new();

fn identity(file: c_int) -> Option<(u64, u64)> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: the kernel fills `status` when it returns 0.
    unsafe {
        (libc::syscall(libc::SYS_fstat, file, status.as_mut_ptr()) == 0)
            .then(|| (status.assume_init().st_dev, status.assume_init().st_ino))
    }
}

pub fn open_device() -> c_int {
    let &(original, _) = DEVICE.get_or_init(|| {
        // SAFETY: the name is a C string.
        let file =
            unsafe { libc::memfd_create(c"streamgate-virtual-device".as_ptr(), libc::MFD_CLOEXEC) };
        (file, identity(file))
    });
    // SAFETY: no pointers.
    unsafe { libc::fcntl(original, libc::F_DUPFD_CLOEXEC, 0) }
}

fn is_device(file: c_int) -> bool {
    file >= 0
        && DEVICE.get().is_some_and(|&(_, device)| device.is_some() && identity(file) == device)
}

unsafe fn bytes<'a>(path: *const c_char) -> &'a [u8] {
    if path.is_null() {
        return &[];
    }
    // SAFETY: see the parent module's contract.
    unsafe { CStr::from_ptr(path) }.to_bytes()
}

fn is_device_node(path: &[u8]) -> bool {
    path == b"/dev/kfd" || path.starts_with(b"/dev/dri/renderD")
}

/// Calls `real` with the path, or with what `map` puts in its place.
unsafe fn with_path<T>(
    path: *const c_char,
    map: fn(&[u8]) -> Option<PathBuf>,
    real: impl FnOnce(*const c_char) -> T,
) -> T {
    // SAFETY: see the parent module's contract.
    let other = map(unsafe { bytes(path) })
        .and_then(|other| CString::new(other.into_os_string().into_vec()).ok());
    real(other.as_ref().map_or(path, |other| other.as_ptr()))
}

/// The C library's own function, in the version that has been its default on x86-64 since 2002.
unsafe fn next<F: Copy>(name: &CStr, version: &CStr) -> F {
    // SAFETY: the caller gives the function's type.
    unsafe { mem::transmute_copy(&libc::dlvsym(libc::RTLD_NEXT, name.as_ptr(), version.as_ptr())) }
}

/// Defines each hook under all its names. On x86-64, a variadic call passes its arguments as any other does.
macro_rules! hooks {
    ($(fn [$($name:ident),+] $arguments:tt -> $result:ty $body:block)*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name $arguments -> $result {
            #[allow(unused_unsafe, clippy::macro_metavars_in_unsafe)]
            // SAFETY: see the parent module's contract.
            unsafe { $body }
        }
    )+)*};
}
pub(super) use hooks;

hooks! {
    fn [virtual_open, virtual_open64](path: *const c_char, flags: c_int, mode: c_int) -> c_int {
        if is_device_node(bytes(path)) {
            return open_device();
        }
        with_path(path, topology::redirect, |path| libc::openat(libc::AT_FDCWD, path, flags, mode))
    }

    fn [virtual_access](path: *const c_char, mode: c_int) -> c_int {
        if is_device_node(bytes(path)) {
            return 0;
        }
        with_path(path, topology::redirect, |path| libc::syscall(libc::SYS_access, path, mode) as c_int)
    }

    fn [virtual_stat](path: *const c_char, status: *mut libc::stat) -> c_int {
        with_path(path, topology::redirect, |path| libc::syscall(libc::SYS_stat, path, status) as c_int)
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
        with_path(path, topology::pci_device, |path| real(path, out))
    }

    fn [virtual_ioctl](file: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
        if (request >> 8) as u8 != b'K' || !is_device(file) {
            return libc::syscall(libc::SYS_ioctl, file, request, argument) as c_int;
        }
        kfd::ioctl(request, argument).map_or_else(fail, |()| 0)
    }

    // Device memory, doorbells and signal pages all become ordinary memory that the queues can reach.
    fn [virtual_mmap, virtual_mmap64](at: *mut c_void, bytes: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> c_long {
        let map = |access: c_int, flags: c_int, file: c_int, offset: i64| {
            libc::syscall(libc::SYS_mmap, at, bytes, c_long::from(access), c_long::from(flags), c_long::from(file), offset)
        };
        if flags & libc::MAP_ANONYMOUS != 0 || !is_device(file) {
            return map(access, flags, file, offset);
        }
        map(libc::PROT_READ | libc::PROT_WRITE, flags & libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1, 0)
    }
}

fn fail(errno: c_int) -> c_int {
    // SAFETY: every thread has an errno.
    unsafe { *libc::__errno_location() = errno };
    -1
}
