//! Lets all processes share one copy of a large code object's instructions.
//!
//! The HSA loader copies a code object twice, to the host's memory and then to the device's. It is given
//! one whose instructions read as zeros, which take no memory to copy. When it has finished, the
//! instructions are mapped from the bundle's file.

use std::{fs::File, io, os::fd::AsRawFd, slice};

use object::{
    LittleEndian as Le,
    elf::FileHeader64,
    read::elf::{FileHeader, SectionHeader},
};
use parking_lot::RwLock;

use crate::zeros;

const PAGE_BYTES: usize = 4096;

/// A code object in a bundle's file.
#[derive(Clone, Copy)]
pub struct Stored {
    pub file: &'static File,
    /// The code object's place in the file, which is on a page boundary.
    pub offset: usize,
    pub whole: &'static [u8],
}

/// The whole pages of a code object's `.text` section.
#[derive(Clone, Copy)]
struct Pages {
    stored: Stored,
    /// Where they start in the code object, and at which address before it is relocated.
    offset: usize,
    address: u64,
    bytes: usize,
}

/// The address of each code object that the loader was given, and the pages that it lacked.
static DEFERRED: RwLock<Vec<(u64, Pages)>> = RwLock::new(Vec::new());

/// Makes a private mapping of a part of a file, or of zeros. The kernel chooses the address if `at` is 0.
///
/// # Safety
/// Nothing may rely on what was at the address.
unsafe fn map(at: u64, bytes: usize, part: Option<(&File, usize)>) -> io::Result<u64> {
    let (kind, file, offset) = match part {
        Some((file, offset)) => (0, file.as_raw_fd(), offset as i64),
        None => (libc::MAP_ANONYMOUS, -1, 0),
    };
    let flags = libc::MAP_PRIVATE | kind | if at == 0 { 0 } else { libc::MAP_FIXED };
    // SAFETY: the caller meets this function's safety requirements.
    match unsafe {
        libc::mmap(at as _, bytes, libc::PROT_READ | libc::PROT_WRITE, flags, file, offset)
    } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        mapped => Ok(mapped as u64),
    }
}

impl Stored {
    fn instruction_pages(self) -> Option<Pages> {
        let sections = FileHeader64::<Le>::parse(self.whole).ok()?.sections(Le, self.whole).ok()?;
        let (_, text) = sections.section_by_name(Le, b".text")?;
        let (start, bytes) = (text.sh_offset(Le) as usize, text.data(Le, self.whole).ok()?.len());
        let offset = start.next_multiple_of(PAGE_BYTES);
        let address = text.sh_addr(Le) + (offset - start) as u64;
        let bytes = (start + bytes).saturating_sub(offset) / PAGE_BYTES * PAGE_BYTES;
        (bytes > 0 && address.is_multiple_of(PAGE_BYTES as u64)).then_some(Pages {
            stored: self,
            offset,
            address,
            bytes,
        })
    }

    /// A view of the code object in which the instructions are zeros until [`map_instructions`].
    pub fn with_instructions_deferred(self) -> Option<&'static [u8]> {
        let pages = self.instruction_pages()?;
        // SAFETY: the second mapping replaces a part of the first, which is new and never unmapped.
        unsafe {
            let view = map(0, self.whole.len(), Some((self.file, self.offset))).ok()?;
            let hole = map(view + pages.offset as u64, pages.bytes, None).ok()?;
            zeros::prepare(hole as _, pages.bytes);
            DEFERRED.write().push((view, pages));
            Some(slice::from_raw_parts(view as _, self.whole.len()))
        }
    }
}

pub fn is_any_deferred() -> bool {
    !DEFERRED.read().is_empty()
}

/// If the code object at `elf` lacks its instructions, maps them into the loaded copy. The code object
/// gets them too, since a profiler may read it.
///
/// # Safety
/// The loader must have placed that code object at its own addresses plus `delta`.
pub unsafe fn map_instructions(elf: u64, delta: u64) -> io::Result<()> {
    let Some(&(_, pages)) = DEFERRED.read().iter().find(|&&(view, _)| view == elf) else {
        return Ok(());
    };
    let part = Some((pages.stored.file, pages.stored.offset + pages.offset));
    // SAFETY: both ranges hold the zeros that stand for these pages, or the pages themselves.
    [pages.address.wrapping_add(delta), elf + pages.offset as u64]
        .into_iter()
        .try_for_each(|at| unsafe { map(at, pages.bytes, part) }.map(drop))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;
    use crate::{bundle::plain, memory, testing::reserve};

    #[test]
    fn instructions_are_zeros_until_they_are_mapped_into_the_loaded_copy_and_the_view() {
        let objects = plain::code_objects(streamgate_kernels::amd_bundle()).unwrap();
        let (_, whole) = objects.into_iter().find(|(id, _)| id.contains("gfx942")).unwrap();
        let file = Box::leak(Box::new(tempfile::tempfile().unwrap()));
        file.write_all_at(whole, PAGE_BYTES as u64).unwrap();
        let stored = Stored { file, offset: PAGE_BYTES, whole };
        let Pages { offset, address, bytes, .. } = stored.instruction_pages().unwrap();

        let view = stored.with_instructions_deferred().unwrap().as_ptr() as u64;
        let mut wanted = whole.to_vec();
        wanted[offset..][..bytes].fill(0);
        let delta = reserve((address as usize + bytes) / PAGE_BYTES);
        // SAFETY: the view is as long as the code object, and the reservation holds the pages.
        unsafe {
            assert!(wanted != whole && memory::read(view, whole.len() as u64) == wanted);
            map_instructions(view + 1, 1).expect("another code object is left alone");
            map_instructions(view, delta).unwrap();
            assert!(memory::read(view, whole.len() as u64) == whole);
            assert!(memory::read(delta + address, bytes as u64) == whole[offset..][..bytes]);
        }
    }
}
