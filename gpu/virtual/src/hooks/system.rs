//! Replaces `ioctl` and `mmap` on the driver's open files. Calls on other files pass through.
//!
//! Each hook makes the system call itself, because allocators call `mmap` before `dlsym` is usable.

use std::{
    ffi::{c_int, c_long, c_ulong, c_void},
    mem::MaybeUninit,
    sync::OnceLock,
};

use crate::{buffers, ipc, kfd};

const LARGE_MAPPING_BYTES: usize = 32 << 20;

/// One empty file serves as every device node. Its device and inode numbers identify its
/// descriptors.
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
    // SAFETY: the call takes no pointers.
    unsafe { libc::fcntl(original, libc::F_DUPFD_CLOEXEC, 0) }
}

fn is_device(file: c_int) -> bool {
    file >= 0
        && DEVICE.get().is_some_and(|&(_, device)| device.is_some() && identity(file) == device)
}

hooks! {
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
        if offset as u64 == ipc::MAP_OFFSET {
            return at as c_long;
        }
        let (access, placement) = (libc::PROT_READ | libc::PROT_WRITE, flags & libc::MAP_FIXED);
        match buffers::backing(offset as u64) {
            Some((file, offset)) => map(access, placement | libc::MAP_SHARED, file, offset as i64),
            None => {
                let mapped = map(access, placement | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1, 0);
                // Page faults are most of the cost of loading a large code object.
                if mapped != -1 && bytes >= LARGE_MAPPING_BYTES {
                    libc::madvise(mapped as *mut c_void, bytes, libc::MADV_HUGEPAGE);
                }
                mapped
            }
        }
    }
}

fn fail(errno: c_int) -> c_int {
    // SAFETY: every thread has an errno.
    unsafe { *libc::__errno_location() = errno };
    -1
}
