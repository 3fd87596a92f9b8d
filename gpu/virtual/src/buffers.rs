//! Allocations that have no address until they are mapped, as `hipMemCreate` and HIP's pools make.
//!
//! One buffer can be mapped at several addresses, and neighbouring mappings must form one range.
//! Each buffer is therefore a part of one sparse file, which is mapped at the device address itself.

use std::{
    collections::BTreeMap,
    ffi::c_int,
    fs::File,
    io,
    mem::ManuallyDrop,
    os::{
        fd::{AsRawFd, FromRawFd, IntoRawFd},
        unix::fs::FileExt,
    },
    process,
};

use parking_lot::Mutex;

/// Offsets in the device file from this one up refer to buffers, so that the runtime can `mmap`
/// them.
const FIRST_MAP_OFFSET: u64 = 1 << 56;
const PAGE_BYTES: u64 = 4096;

#[derive(Clone, Copy)]
struct Buffer {
    offset: u64,
    bytes: u64,
}

struct Store {
    file: Option<File>,
    /// The file's length. The file only grows, and a freed buffer leaves a hole.
    length: u64,
    by_allocation: BTreeMap<u64, Buffer>,
}

static STORE: Mutex<Store> =
    Mutex::new(Store { file: None, length: 0, by_allocation: BTreeMap::new() });

fn checked(status: i64) -> io::Result<i64> {
    if status == -1 { Err(io::Error::last_os_error()) } else { Ok(status) }
}

fn memory_file() -> io::Result<File> {
    // SAFETY: the name is a C string, and nothing else owns the new descriptor.
    unsafe {
        let file = libc::memfd_create(c"streamgate-virtual-buffer".as_ptr(), libc::MFD_CLOEXEC);
        checked(file.into()).map(|_| File::from_raw_fd(file))
    }
}

pub fn create(allocation: u64, bytes: u64) -> io::Result<()> {
    let store = &mut *STORE.lock();
    let buffer = Buffer { offset: store.length, bytes: bytes.next_multiple_of(PAGE_BYTES) };
    let file = match &mut store.file {
        Some(file) => file,
        none => none.insert(memory_file()?),
    };
    file.set_len(buffer.offset + buffer.bytes)?;
    store.length += buffer.bytes;
    store.by_allocation.insert(allocation, buffer);
    Ok(())
}

/// Frees a buffer's memory. Allocations of other kinds are ignored.
pub fn free(allocation: u64) {
    let mut store = STORE.lock();
    if let (Some(buffer), Some(file)) = (store.by_allocation.remove(&allocation), &store.file) {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: the call takes no pointers.
        unsafe {
            libc::fallocate(file.as_raw_fd(), mode, buffer.offset as i64, buffer.bytes as i64)
        };
    }
}

/// The size of a buffer, or `None` if the allocation is not one.
pub fn bytes(allocation: u64) -> Option<u64> {
    STORE.lock().by_allocation.get(&allocation).map(|buffer| buffer.bytes)
}

/// Creates a descriptor to serve as a buffer's dma-buf. Its file holds the ids of the process and
/// the buffer.
pub fn export(allocation: u64) -> io::Result<c_int> {
    let file = memory_file()?;
    file.write_all_at([process::id().into(), allocation].map(u64::to_le_bytes).as_flattened(), 0)?;
    Ok(file.into_raw_fd())
}

/// The allocation behind a descriptor, if this process exported it.
///
/// # Safety
/// The descriptor must be open.
pub unsafe fn import(descriptor: c_int) -> Option<u64> {
    // SAFETY: the caller guarantees that the descriptor is open, and `ManuallyDrop` keeps it open.
    let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
    let mut words = [[0; 8]; 2];
    file.read_exact_at(words.as_flattened_mut(), 0).ok()?;
    let [exporter, allocation] = words.map(u64::from_le_bytes);
    (exporter == u64::from(process::id())).then_some(allocation)
}

/// The offset in the device's file at which the runtime can map a buffer for the CPU.
pub fn map_offset(allocation: u64) -> Option<u64> {
    STORE.lock().by_allocation.get(&allocation).map(|buffer| FIRST_MAP_OFFSET + buffer.offset)
}

/// Translates an offset in the device file to the backing file and an offset in that, if it refers
/// to a buffer.
pub fn backing(map_offset: u64) -> Option<(c_int, u64)> {
    let offset = map_offset.checked_sub(FIRST_MAP_OFFSET)?;
    Some((STORE.lock().file.as_ref()?.as_raw_fd(), offset))
}

/// Maps part of a buffer at a device address.
///
/// # Safety
/// The range must be one that the runtime has reserved, since whatever was there is replaced.
pub unsafe fn map(allocation: u64, offset: u64, length: u64, address: u64) -> io::Result<()> {
    let fits = bytes(allocation).is_some_and(|bytes| offset <= bytes && length <= bytes - offset);
    let (file, start) = map_offset(allocation)
        .filter(|_| fits)
        .and_then(backing)
        .ok_or(io::Error::from_raw_os_error(libc::EINVAL))?;
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_FIXED);
    // SAFETY: the caller meets this function's safety requirements.
    let mapped = unsafe {
        libc::mmap(address as _, length as usize, access, flags, file, (start + offset) as i64)
    };
    checked(mapped as i64).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory;

    fn reserve(pages: usize) -> u64 {
        let (bytes, flags) = (pages * PAGE_BYTES as usize, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the kernel chooses the address.
        unsafe { libc::mmap(std::ptr::null_mut(), bytes, libc::PROT_NONE, flags, -1, 0) as u64 }
    }

    #[test]
    fn neighbouring_buffers_form_one_range_and_keep_their_bytes_at_another_address() {
        let (joined, elsewhere) = (reserve(2), reserve(1));
        create(101, PAGE_BYTES).and(create(102, 2 * PAGE_BYTES)).unwrap();
        // SAFETY: every range is in a reservation of this test.
        unsafe {
            map(102, PAGE_BYTES, PAGE_BYTES, joined)
                .and(map(101, 0, PAGE_BYTES, joined + PAGE_BYTES))
                .unwrap();
            memory::fill(joined + PAGE_BYTES - 2, 4, &[1, 2, 3, 4]);
            map(101, 0, PAGE_BYTES, elsewhere).unwrap();
            assert_eq!(memory::read(elsewhere, 3), [3, 4, 0]);
            assert!(map(101, 0, 2 * PAGE_BYTES, joined).is_err());
            free(101);
            assert!(map(101, 0, PAGE_BYTES, joined).is_err());
            assert_eq!(memory::read(joined + PAGE_BYTES - 2, 4), [1, 2, 0, 0]);
        }
    }

    #[test]
    fn only_this_processs_own_export_can_be_imported() {
        // SAFETY: the export is a new descriptor, which stays open while it is imported.
        unsafe {
            let file = File::from_raw_fd(export(103).unwrap());
            assert_eq!(import(file.as_raw_fd()), Some(103));
            file.write_all_at(&(process::id() + 1).to_le_bytes(), 0).unwrap();
            assert_eq!(import(file.as_raw_fd()), None);
        }
    }
}
