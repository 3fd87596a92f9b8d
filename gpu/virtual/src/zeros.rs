//! Fills and copies that leave untouched memory untouched.
//!
//! For each communicator, RCCL clears a 100 MB topology for every rank, copies it, and sends it to its
//! peers. Nearly all of it stays zero. Reading a fresh page takes no memory, so zeros are written only
//! where there are none yet. Whoever reads the memory cannot tell the difference.

use std::{ffi::c_int, hint::black_box};

const PAGE_BYTES: usize = 4096;
/// The unit that is compared, and written if it differs.
const BLOCK_BYTES: usize = 16 << 10;
static ZEROS: [u8; BLOCK_BYTES] = [0; BLOCK_BYTES];

unsafe extern "C" {
    fn __memset_chk(to: *mut u8, byte: c_int, bytes: usize, room: usize) -> *mut u8;
}

/// The C library's `memset`, under a name that this library does not replace.
///
/// # Safety
/// The range must be writable.
#[inline(always)]
pub unsafe fn plain_fill(to: *mut u8, byte: c_int, bytes: usize) -> *mut u8 {
    // SAFETY: the caller meets this function's safety requirements. If the compiler could see that
    // the room suffices, it would call `memset` instead.
    unsafe { __memset_chk(to, byte, bytes, black_box(bytes)) }
}

/// The C library's `memcpy`, under a name that this library does not replace.
///
/// # Safety
/// `from` must be readable, and `to` writable.
#[inline(always)]
pub unsafe fn plain_copy(to: *mut u8, from: *const u8, bytes: usize) -> *mut u8 {
    // SAFETY: the caller meets this function's safety requirements.
    unsafe { libc::memmove(to.cast(), from.cast(), bytes).cast() }
}

/// Lets the kernel serve reads of the range's fresh pages with one fault for each 2 MiB.
pub fn prepare(start: *const u8, bytes: usize) {
    let before = start.align_offset(PAGE_BYTES);
    let whole = bytes.saturating_sub(before) / PAGE_BYTES * PAGE_BYTES;
    // SAFETY: this advice changes no contents, and the caller's errno is restored.
    unsafe {
        let errno = *libc::__errno_location();
        libc::madvise(start.wrapping_add(before).cast_mut().cast(), whole, libc::MADV_HUGEPAGE);
        *libc::__errno_location() = errno;
    }
}

/// Each block's offset and size.
fn blocks(bytes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..bytes).step_by(BLOCK_BYTES).map(move |offset| (offset, BLOCK_BYTES.min(bytes - offset)))
}

unsafe fn is_zero(block: *const u8, bytes: usize) -> bool {
    // SAFETY: the caller's block is readable, and no longer than `ZEROS`.
    unsafe { libc::memcmp(block.cast(), ZEROS.as_ptr().cast(), bytes) == 0 }
}

/// Sets a range to zero.
///
/// # Safety
/// The range must be writable.
pub unsafe fn clear(to: *mut u8, bytes: usize) {
    prepare(to, bytes);
    for (offset, bytes) in blocks(bytes) {
        // SAFETY: the block is part of the caller's range.
        unsafe {
            if !is_zero(to.add(offset), bytes) {
                plain_fill(to.add(offset), 0, bytes);
            }
        }
    }
}

/// Copies a range.
///
/// # Safety
/// `from` must be readable and `to` writable, and they must not overlap.
pub unsafe fn copy(to: *mut u8, from: *const u8, bytes: usize) {
    for (offset, bytes) in blocks(bytes) {
        // SAFETY: the blocks are parts of the caller's ranges.
        unsafe {
            let (to, from) = (to.add(offset), from.add(offset));
            if !(is_zero(from, bytes) && is_zero(to, bytes)) {
                plain_copy(to, from, bytes);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use memmap2::MmapMut;

    use super::*;

    /// A length that ends in a partial block.
    const BYTES: usize = 5 * BLOCK_BYTES + 77;

    fn marked(places: &[usize]) -> Vec<u8> {
        Vec::from_iter((0..BYTES + 2).map(|place| u8::from(places.contains(&place))))
    }

    #[test]
    fn every_byte_of_the_range_is_written_and_no_other() {
        let mut to = marked(&[0, 1, 2 * BLOCK_BYTES, BYTES, BYTES + 1]);
        let from = marked(&[BLOCK_BYTES, 4 * BLOCK_BYTES + 1]);
        // SAFETY: both ranges lie inside their vectors.
        unsafe { copy(to.as_mut_ptr().add(1), from.as_ptr().add(1), BYTES) };
        assert!(to == marked(&[0, BLOCK_BYTES, 4 * BLOCK_BYTES + 1, BYTES + 1]));
        to[BYTES] = 1;
        // SAFETY: the range lies inside the vector.
        unsafe { clear(to.as_mut_ptr().add(1), BYTES) };
        assert!(to == marked(&[0, BYTES + 1]));
    }

    #[test]
    fn zeros_are_not_written_over_zeros() {
        let read_only = MmapMut::map_anon(BYTES).unwrap().make_read_only().unwrap();
        let to = read_only.as_ptr().cast_mut();
        // SAFETY: the ranges are readable. A write would end the test with SIGSEGV.
        unsafe {
            clear(to, BYTES);
            copy(to, marked(&[]).as_ptr(), BYTES);
        }
        assert!(read_only[..] == marked(&[])[..BYTES]);
    }
}
