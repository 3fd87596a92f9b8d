//! What the interpreter needs from its user.

/// A flat address in the 4 GiB from here refers to the workgroup's LDS.
pub const LDS_APERTURE: u64 = 1 << 48;
/// A flat address in the 4 GiB from here refers to the work-item's scratch memory.
pub const SCRATCH_APERTURE: u64 = 2 << 48;

/// A range of device addresses, and the host memory behind it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Region {
    /// The first device address.
    pub start: u64,
    /// The range's length.
    pub bytes: u64,
    /// The host address of the first byte.
    pub host: u64,
}

impl Region {
    /// Whether all `bytes` from `address` are in the range.
    pub fn contains(&self, address: u64, bytes: u64) -> bool {
        let offset = address.wrapping_sub(self.start);
        offset < self.bytes && bytes <= self.bytes - offset
    }

    /// The host address of a device address.
    pub(crate) fn pointer(&self, address: u64) -> *mut u8 {
        self.host.wrapping_add(address.wrapping_sub(self.start)) as *mut u8
    }
}

/// The memory, the clock and the interrupts of the GPU that a kernel runs on.
///
/// # Safety
/// The host memory of every region must be readable and writable until the interpreter's call that
/// asked for it returns. Other threads and processes may access it meanwhile.
pub unsafe trait Device {
    /// The mapped range that holds `address`. An access must lie within one range.
    fn region(&self, address: u64) -> Option<Region>;

    /// The counter that `s_memrealtime` reads, which runs at 100 MHz.
    fn ticks(&self) -> u64;

    /// Delivers the interrupt with which a kernel wakes a host thread, as `printf` does.
    fn interrupt(&self, _event: u32) {}
}
