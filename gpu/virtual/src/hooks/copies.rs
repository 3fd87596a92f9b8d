//! Replaces `memset` and `memcpy`, so that a very large one does not write zeros over zeros.
//!
//! This library's own calls come here too, so a small one must go straight to the C library.

use std::ffi::c_int;

use crate::zeros;

const LARGE_BYTES: usize = 64 << 20;

hooks! {
    fn [virtual_memset](to: *mut u8, byte: c_int, bytes: usize) -> *mut u8 {
        if bytes < LARGE_BYTES || byte != 0 {
            return zeros::plain_fill(to, byte, bytes);
        }
        zeros::clear(to, bytes);
        to
    }

    // A program that was linked before glibc 2.14 may pass ranges that overlap.
    fn [virtual_memcpy](to: *mut u8, from: *const u8, bytes: usize) -> *mut u8 {
        if bytes < LARGE_BYTES || to.addr().abs_diff(from.addr()) < bytes {
            return zeros::plain_copy(to, from, bytes);
        }
        zeros::copy(to, from, bytes);
        to
    }
}
