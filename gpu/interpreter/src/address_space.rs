//! Finds the host memory behind an address, and checks that it is there.

use crate::{
    accesses::Accesses,
    device::{Device, LDS_APERTURE, Region},
    stop::Cause,
};

const REMEMBERED: usize = 8;

/// The memory that one workgroup can reach, except for scratch memory. It lasts for one call of the
/// interpreter, because the device can unmap memory between calls.
pub struct AddressSpace<'a> {
    pub device: &'a dyn Device,
    /// What the kernel has accessed, if that is recorded.
    pub accesses: Option<Box<Accesses>>,
    /// The regions that were used last. The oldest is replaced first.
    regions: [Region; REMEMBERED],
    lookups: usize,
    lds: Region,
}

impl<'a> AddressSpace<'a> {
    pub fn new(device: &'a dyn Device) -> Self {
        Self {
            device,
            accesses: None,
            regions: Default::default(),
            lookups: 0,
            lds: Region::default(),
        }
    }

    /// Selects the workgroup's LDS.
    ///
    /// # Safety
    /// Until another is selected, nothing else may use or free `lds` while this space is used.
    pub unsafe fn set_lds(&mut self, lds: &mut [u64]) {
        let (bytes, host) = (size_of_val(lds) as u64, lds.as_mut_ptr() as u64);
        self.lds = Region { start: LDS_APERTURE, bytes, host };
    }

    /// The region that holds all `bytes` from a flat address.
    #[inline]
    pub fn flat(&mut self, address: u64, bytes: u64) -> Result<Region, Cause> {
        if address >> 32 != LDS_APERTURE >> 32 {
            return self.global(address, bytes);
        }
        self.lds
            .contains(address, bytes)
            .then_some(self.lds)
            .ok_or(Cause::BeyondLds(address as u32))
    }

    /// The region that holds all `bytes` from a global address.
    #[inline]
    pub fn global(&mut self, address: u64, bytes: u64) -> Result<Region, Cause> {
        match self.regions.iter().find(|region| region.contains(address, bytes)) {
            Some(region) => Ok(*region),
            None => self.look_up(address, bytes),
        }
    }

    #[cold]
    fn look_up(&mut self, address: u64, bytes: u64) -> Result<Region, Cause> {
        let region = self.device.region(address).filter(|region| region.contains(address, 1));
        let region = region.ok_or(Cause::Unmapped(address))?;
        if !region.contains(address, bytes) {
            return Err(Cause::Unmapped(region.start + region.bytes));
        }
        self.regions[self.lookups % REMEMBERED] = region;
        self.lookups += 1;
        Ok(region)
    }

    /// Fills `words` from global memory.
    pub fn read(&mut self, address: u64, words: &mut [u32]) -> Result<(), Cause> {
        let from = self.global(address, size_of_val(words) as u64)?.pointer(address);
        // An aligned pair of words is read at once, since another agent may be writing it.
        let (pairs, rest) = words.as_chunks_mut::<2>();
        // SAFETY: the region holds all the words.
        unsafe {
            for (index, pair) in pairs.iter_mut().enumerate() {
                let both = load::<u64>(from.add(8 * index));
                *pair = [both as u32, (both >> 32) as u32];
            }
            rest.iter_mut().for_each(|word| *word = load(from.add(8 * pairs.len())));
        }
        Ok(())
    }
}

#[repr(C, packed)]
#[derive(Clone, Copy)]
struct Unaligned<T: Copy>(T);

/// Loads a value with one instruction, in program order with other such accesses. That is atomic on
/// x86-64 if the address is aligned, and needs no alignment otherwise.
///
/// # Safety
/// The bytes must be readable, and any bits must be a valid `T`.
#[inline(always)]
pub unsafe fn load<T: Copy>(from: *const u8) -> T {
    // SAFETY: the caller meets this function's safety requirements.
    unsafe { from.cast::<Unaligned<T>>().read_volatile().0 }
}

/// The counterpart of [`load`].
///
/// # Safety
/// The bytes must be writable.
#[inline(always)]
pub unsafe fn store<T: Copy>(to: *mut u8, value: T) {
    // SAFETY: the caller meets this function's safety requirements.
    unsafe { to.cast::<Unaligned<T>>().write_volatile(Unaligned(value)) }
}
