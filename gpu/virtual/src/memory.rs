//! The device's address space.
//!
//! A device address is the same as a host address, except for registered host memory, to which the
//! runtime gives a second, unmapped address. Every address in a packet goes through
//! [`host_address`].

use std::{collections::BTreeMap, ptr, slice};

use parking_lot::{RwLock, RwLockReadGuard};
use streamgate_interpreter::Region;

struct Mapping {
    region: Region,
    allocation: u64,
    /// Virtual memory is mapped once for each GPU.
    count: u32,
}

/// All memory that a kernel may access, keyed by its device address.
static MAPPINGS: RwLock<BTreeMap<u64, Mapping>> = RwLock::new(BTreeMap::new());

/// Records that `bytes` of an allocation are at `device`, and for the CPU at `host`.
pub fn map(allocation: u64, device: u64, host: u64, bytes: u64) {
    let (mut mappings, region) = (MAPPINGS.write(), Region { start: device, bytes, host });
    let same =
        mappings.get(&device).filter(|old| (old.allocation, old.region) == (allocation, region));
    let count = same.map_or(1, |old| old.count + 1);
    mappings.insert(device, Mapping { region, allocation, count });
}

/// Undoes one call of [`map`].
pub fn unmap(device: u64) {
    let mut mappings = MAPPINGS.write();
    match mappings.get_mut(&device) {
        Some(mapping) if mapping.count > 1 => mapping.count -= 1,
        _ => drop(mappings.remove(&device)),
    }
}

pub fn unmap_all(allocation: u64) {
    MAPPINGS.write().retain(|_, mapping| mapping.allocation != allocation);
}

/// The mappings, which cannot change while this exists. Its thread must call nothing else of this
/// module meanwhile.
pub struct Mappings(RwLockReadGuard<'static, BTreeMap<u64, Mapping>>);

impl Mappings {
    pub fn hold() -> Self {
        Self(MAPPINGS.read())
    }

    fn region_at(&self, address: u64) -> Option<Region> {
        let (_, mapping) = self.0.range(..=address).next_back()?;
        mapping.region.contains(address, 1).then_some(mapping.region)
    }

    /// The mapping that holds `address`, together with the next if that continues it. One access can
    /// span two pieces of virtual memory.
    pub fn joined_region(&self, address: u64) -> Option<Region> {
        let first = self.region_at(address)?;
        let next = self.0.get(&(first.start + first.bytes)).map(|next| next.region);
        let next = next.filter(|next| next.host == first.host + first.bytes);
        Some(Region { bytes: first.bytes + next.map_or(0, |next| next.bytes), ..first })
    }
}

pub fn host_address(device: u64) -> u64 {
    Mappings::hold()
        .region_at(device)
        .map_or(device, |region| region.host + (device - region.start))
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
#[cfg(test)]
pub unsafe fn read(from: u64, bytes: u64) -> Vec<u8> {
    // SAFETY: the caller meets this function's safety requirements.
    unsafe { slice::from_raw_parts(pointer(from), bytes as usize) }.to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_covers_its_range_until_it_is_freed() {
        map(7, 0x1000, 0x9000, 0x100);
        assert_eq!(
            [0xfff, 0x1000, 0x10ff, 0x1100].map(host_address),
            [0xfff, 0x9000, 0x90ff, 0x1100]
        );
        unmap_all(7);
        assert_eq!(host_address(0x1000), 0x1000);
    }

    #[test]
    fn virtual_memory_lasts_until_every_gpu_has_unmapped_it_and_neighbours_are_joined() {
        let bytes_at = |address| Mappings::hold().joined_region(address).map(|region| region.bytes);
        [0x2000, 0x2000, 0x2100].into_iter().for_each(|address| map(8, address, address, 0x100));
        map(9, 0x2200, 0x9000, 0x100);
        assert_eq!([0x1fff, 0x20ff, 0x2100].map(bytes_at), [None, Some(0x200), Some(0x100)]);
        unmap(0x2000);
        assert_eq!(bytes_at(0x2000), Some(0x200));
        unmap(0x2000);
        assert_eq!(bytes_at(0x2000), None);
    }
}
