//! The fields of an AQL kernel dispatch packet.

/// The kernel, the arguments and the sizes that a dispatch packet gives.
pub struct Dispatch {
    pub descriptor: u64,
    pub arguments: u64,
    /// The sizes of the grid and of one block, in work-items.
    pub grid: [u32; 3],
    pub block: [u16; 3],
}

impl Dispatch {
    pub fn from_packet(packet: &[u64; 8]) -> Self {
        Self {
            descriptor: packet[4],
            arguments: packet[5],
            grid: [(packet[1] >> 32) as u32, packet[2] as u32, (packet[2] >> 32) as u32],
            block: [(packet[0] >> 32) as u16, (packet[0] >> 48) as u16, packet[1] as u16],
        }
    }

    pub fn blocks(&self, axis: usize) -> u32 {
        self.grid[axis].div_ceil(self.block[axis].max(1).into())
    }
}
