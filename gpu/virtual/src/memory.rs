//! The device's address space.
//!
//! It is the process's own, except for registered host memory, to which the runtime gives a second
//! address with nothing behind it. Every address in a packet goes through [`host_address`].

use std::collections::BTreeMap;

use parking_lot::RwLock;

struct Alias {
    bytes: u64,
    host: u64,
    allocation: u64,
}

/// By device address.
static ALIASES: RwLock<BTreeMap<u64, Alias>> = RwLock::new(BTreeMap::new());

pub fn add_alias(allocation: u64, device: u64, host: u64, bytes: u64) {
    ALIASES.write().insert(device, Alias { bytes, host, allocation });
}

pub fn forget(allocation: u64) {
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

/// # Safety
/// Both ranges must be memory that the runtime has given the device.
pub unsafe fn copy(to: u64, from: u64, bytes: u64) {
    // SAFETY: the caller's promise.
    unsafe { pointer::<u8>(to).copy_from(pointer(from), bytes as usize) }
}

/// Repeats `pattern` over a range.
///
/// # Safety
/// As for [`copy`].
pub unsafe fn fill(to: u64, bytes: u64, pattern: &[u8]) {
    // SAFETY: the caller's promise.
    let range = unsafe { std::slice::from_raw_parts_mut(pointer::<u8>(to), bytes as usize) };
    range
        .chunks_mut(pattern.len().max(1))
        .for_each(|piece| piece.copy_from_slice(&pattern[..piece.len()]));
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
        forget(7);
        assert_eq!(host_address(0x1000), 0x1000);
    }
}
