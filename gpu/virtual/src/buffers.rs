//! Device memory.
//!
//! One buffer can be mapped at several addresses and in several processes, and neighbouring mappings
//! must form one range. Each buffer is therefore a part of one sparse file, which is mapped at the device address itself.

use std::{
    collections::BTreeMap,
    ffi::{CStr, c_int},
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

/// A range of the file. Each process that shares it holds a read lock on the range, so the last one
/// to release it knows that it is the last.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub offset: u64,
    pub bytes: u64,
}

impl Buffer {
    fn lock(self, file: &File, kind: c_int) -> bool {
        let range = libc::flock {
            l_type: kind as i16,
            l_whence: libc::SEEK_SET as i16,
            l_start: self.offset as i64,
            l_len: self.bytes as i64,
            l_pid: 0,
        };
        // SAFETY: the call only reads the local variable that it is given.
        unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &range) == 0 }
    }

    pub fn retain(self, file: &File) -> bool {
        self.lock(file, libc::F_RDLCK)
    }

    /// Gives the memory back to the system, unless another open file retains it.
    pub fn release(self, file: &File) {
        if self.lock(file, libc::F_UNLCK) && self.lock(file, libc::F_WRLCK) {
            let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
            // SAFETY: the call takes no pointers.
            unsafe {
                libc::fallocate(file.as_raw_fd(), mode, self.offset as i64, self.bytes as i64)
            };
            self.lock(file, libc::F_UNLCK);
        }
    }

    /// Maps the range at `address`.
    ///
    /// # Safety
    /// The addresses must be reserved for this, since whatever was there is replaced.
    pub unsafe fn map(self, file: c_int, address: u64) -> io::Result<()> {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_FIXED);
        // SAFETY: the caller meets this function's safety requirements.
        let mapped = unsafe {
            libc::mmap(address as _, self.bytes as usize, access, flags, file, self.offset as i64)
        };
        checked(mapped as i64).map(drop)
    }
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

/// The name of the files that [`memory_file`] makes.
pub const FILE_NAME: &CStr = c"streamgate-virtual-buffer";

fn memory_file() -> io::Result<File> {
    // SAFETY: the name is a C string, and nothing else owns the new descriptor.
    unsafe {
        let file = libc::memfd_create(FILE_NAME.as_ptr(), libc::MFD_CLOEXEC);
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

/// Frees a buffer's memory, unless another process still uses it. Allocations of other kinds are ignored.
pub fn free(allocation: u64) {
    let mut store = STORE.lock();
    if let (Some(buffer), Some(file)) = (store.by_allocation.remove(&allocation), &store.file) {
        buffer.release(file);
    }
}

/// A buffer and the descriptor of its file. The buffer is retained for this process.
pub fn share(allocation: u64) -> Option<(Buffer, c_int)> {
    let store = STORE.lock();
    let (buffer, file) = (*store.by_allocation.get(&allocation)?, store.file.as_ref()?);
    buffer.retain(file).then_some((buffer, file.as_raw_fd()))
}

/// Adds at most a page of data to the file, and returns its offset there.
pub fn append(data: &[u8]) -> io::Result<u64> {
    let mut store = STORE.lock();
    let offset = store.length;
    store.file.as_ref().ok_or(io::ErrorKind::NotFound)?.write_all_at(data, offset)?;
    store.length += PAGE_BYTES;
    Ok(offset)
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
    // SAFETY: the caller meets this function's safety requirements.
    unsafe { Buffer { offset: start + offset, bytes: length }.map(file, address) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{memory, testing::reserve};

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
