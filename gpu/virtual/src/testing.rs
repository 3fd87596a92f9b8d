//! Helpers for the unit tests. A host address is also a device address, so test buffers are plain
//! arrays.

use std::{thread, time::Duration};

use crate::queue::{Ring, Stop};

pub fn address<T>(values: &mut [T]) -> u64 {
    values.as_mut_ptr() as u64
}

/// Reserves addresses that cannot be accessed until something is mapped there.
pub fn reserve(pages: usize) -> u64 {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the kernel chooses the address.
    unsafe { libc::mmap(std::ptr::null_mut(), pages * 4096, libc::PROT_NONE, flags, -1, 0) as u64 }
}

/// Bytes that count up from zero, so that each byte's value is its original offset.
pub fn counting<const BYTES: usize>() -> [u8; BYTES] {
    std::array::from_fn(|index| index as u8)
}

/// A ring on which a packet that would have to wait returns [`Stop::Closed`] at once.
pub fn closing_ring() -> Ring {
    Ring {
        base: 0,
        bytes: 0,
        written: 0,
        read: 0,
        closing: true.into(),
        is_in_packet: false.into(),
    }
}

pub fn unsupported<T>(what: &str) -> Result<T, Stop> {
    Err(Stop::Unsupported(what.into()))
}

/// Whether the condition comes to hold. After 20 s or more, the test fails and does not hang.
pub fn eventually(holds: impl Fn() -> bool) -> bool {
    (0..20_000).any(|_| {
        thread::sleep(Duration::from_millis(1));
        holds()
    })
}
