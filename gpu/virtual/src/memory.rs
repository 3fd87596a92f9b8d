//! The device's address space.
//!
//! A device address is the same as a host address, except for registered host memory, to which the
//! runtime gives a second, unmapped address. Every address in a packet goes through
//! [`host_address`].

use std::{collections::BTreeMap, ptr, slice};

use parking_lot::RwLock;

struct Alias {
    bytes: u64,
    host: u64,
    allocation: u64,
}

/// The registered host memory, keyed by its device address.
static ALIASES: RwLock<BTreeMap<u64, Alias>> = RwLock::new(BTreeMap::new());

pub fn add_alias(allocation: u64, device: u64, host: u64, bytes: u64) {
    ALIASES.write().insert(device, Alias { bytes, host, allocation });
}

pub fn remove_alias(allocation: u64) {
    ALIASES.write().retain(|_, alias| alias.allocation != allocation);
}

pub fn host_address(device: u64) -> u64 {
    match ALIASES.read().range(..=device).next_back() {
        Some((start, alias)) if device - start < alias.bytes => alias.host + (device - start),
        _ => device,
    }
}

pub fn pointer<T>(device: u64) -> *mut T {
    host_address(device) as *mut T
}

/// Copies between two device addresses.
///
/// # Safety
/// Both ranges must be memory that the runtime has given the device.
pub unsafe fn copy(to: u64, from: u64, bytes: u64) {
    // SAFETY: the caller meets this function's safety requirements.
    unsafe { pointer::<u8>(to).copy_from(pointer(from), bytes as usize) }
}

/// Exchanges the contents of two ranges.
///
/// # Safety
/// Both ranges must be memory that the runtime has given the device, and they must not overlap.
pub unsafe fn swap(one: u64, other: u64, bytes: u64) {
    // SAFETY: the caller meets this function's safety requirements.
    unsafe { ptr::swap_nonoverlapping(pointer::<u8>(one), pointer(other), bytes as usize) }
}

/// Where a pitched block starts, and the distances in bytes between its rows and its slices.
#[derive(Clone, Copy)]
pub struct Pitched {
    pub start: u64,
    pub row_pitch: u64,
    pub slice_pitch: u64,
}

impl Pitched {
    pub fn row(self, row: u64, slice: u64) -> u64 {
        self.start + row * self.row_pitch + slice * self.slice_pitch
    }
}

/// Copies a block whose width is given in bytes.
///
/// # Safety
/// Every row of both blocks must be memory that the runtime has given the device.
pub unsafe fn copy_pitched(to: Pitched, from: Pitched, [width, rows, slices]: [u64; 3]) {
    for slice in 0..slices {
        for row in 0..rows {
            // SAFETY: the caller meets this function's safety requirements.
            unsafe { copy(to.row(row, slice), from.row(row, slice), width) };
        }
    }
}

/// Repeats `pattern` over a range.
///
/// # Safety
/// The range must be memory that the runtime has given the device.
pub unsafe fn fill(to: u64, bytes: u64, pattern: &[u8]) {
    if bytes == 0 {
        return;
    }
    // SAFETY: the caller meets this function's safety requirements.
    let range = unsafe { slice::from_raw_parts_mut(pointer::<u8>(to), bytes as usize) };
    // Each step doubles the filled part, so a large fill is a few copies.
    let mut filled = pattern.len().min(range.len());
    range[..filled].copy_from_slice(&pattern[..filled]);
    while 0 < filled && filled < range.len() {
        let more = filled.min(range.len() - filled);
        range.copy_within(..more, filled);
        filled += more;
    }
}

/// Returns a copy of the bytes at a device address.
///
/// # Safety
/// The range must be memory that the runtime has given the device.
pub unsafe fn read(from: u64, bytes: u64) -> Vec<u8> {
    // SAFETY: the caller meets this function's safety requirements.
    unsafe { slice::from_raw_parts(pointer(from), bytes as usize) }.to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_covers_its_range_until_it_is_freed() {
        add_alias(7, 0x1000, 0x9000, 0x100);
        assert_eq!(
            [0xfff, 0x1000, 0x10ff, 0x1100].map(host_address),
            [0xfff, 0x9000, 0x90ff, 0x1100]
        );
        remove_alias(7);
        assert_eq!(host_address(0x1000), 0x1000);
    }
}
