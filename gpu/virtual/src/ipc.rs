//! The driver's IPC handles, with which a process maps another's device memory.
//!
//! A handle names the exporter's buffer file, which the importer opens through `/proc`.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    os::{fd::AsRawFd, unix::fs::FileExt},
    process,
};

use parking_lot::Mutex;

use crate::{
    buffers::{self, Buffer},
    memory,
};

/// The offset in the device file at which the runtime is told to map imported memory. [`import`] has
/// already mapped it, but the runtime records the memory's GPU only if it is given an offset.
pub const MAP_OFFSET: u64 = 1 << 55;

/// The sixteen bytes of a handle that the driver defines.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Handle {
    process: u32,
    descriptor: i32,
    /// Where the exporter's file holds a record of three words: the buffer's offset, its size and
    /// the runtime's flags for it.
    record: u64,
}

/// The file and the range of each imported allocation.
static IMPORTS: Mutex<BTreeMap<u64, (File, Buffer)>> = Mutex::new(BTreeMap::new());

/// Makes a handle, or returns `None` if the allocation is not device memory.
pub fn export(allocation: u64, flags: u32) -> Option<Handle> {
    let (buffer, descriptor) = buffers::share(allocation)?;
    let words = [buffer.offset, buffer.bytes, flags.into()].map(u64::to_le_bytes);
    let record = buffers::append(words.as_flattened()).ok()?;
    Some(Handle { process: process::id(), descriptor, record })
}

/// Maps the memory that `handle` names at `address`, and returns the exporter's flags.
///
/// # Safety
/// The runtime must have reserved the addresses, since whatever was there is replaced.
pub unsafe fn import(allocation: u64, handle: Handle, address: u64) -> io::Result<u32> {
    let path = format!("/proc/{}/fd/{}", handle.process, handle.descriptor);
    // A damaged handle, or one whose exporter has ended, can name any file.
    if !fs::read_link(&path)?.to_string_lossy().contains(&*buffers::FILE_NAME.to_string_lossy()) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let file = File::options().read(true).write(true).open(path)?;
    let mut words = [[0; 8]; 3];
    file.read_exact_at(words.as_flattened_mut(), handle.record)?;
    let [offset, bytes, flags] = words.map(u64::from_le_bytes);
    let buffer = Buffer { offset, bytes };
    // SAFETY: the caller meets this function's safety requirements.
    unsafe { buffer.map(file.as_raw_fd(), address) }?;
    buffer.retain(&file);
    memory::map(allocation, address, address, bytes);
    IMPORTS.lock().insert(allocation, (file, buffer));
    Ok(flags as u32)
}

/// Releases an imported allocation. Allocations of other kinds are ignored.
pub fn close(allocation: u64) {
    if let Some((file, buffer)) = IMPORTS.lock().remove(&allocation) {
        buffer.release(&file);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::reserve;

    #[test]
    fn imported_memory_is_shared_and_lasts_until_its_last_user_frees_it() {
        let (own, imported) = (reserve(1), reserve(1));
        buffers::create(201, 4096).unwrap();
        // SAFETY: every range is in a reservation of this test.
        unsafe {
            buffers::map(201, 0, 4096, own).unwrap();
            assert_eq!(import(202, export(201, 0x41).unwrap(), imported).unwrap(), 0x41);
            memory::fill(own, 2, &[7, 8]);
            buffers::free(201);
            assert_eq!(memory::read(imported, 2), [7, 8]);
            close(202);
            assert_eq!(memory::read(imported, 2), [0, 0]);
        }
    }

    #[test]
    fn only_device_memory_is_exported_and_only_a_buffer_file_is_imported() {
        assert!(export(203, 0).is_none());
        let other = tempfile::tempfile().unwrap();
        other.set_len(4096).unwrap();
        let handle = Handle { process: process::id(), descriptor: other.as_raw_fd(), record: 0 };
        // SAFETY: the range is a reservation of this test.
        let refused = unsafe { import(204, handle, reserve(1)) }.unwrap_err();
        assert_eq!(refused.kind(), io::ErrorKind::InvalidInput);
    }
}
