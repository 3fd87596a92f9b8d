//! The fields of an AQL kernel dispatch packet.

use streamgate_interpreter::Launch;

use crate::queue::Ring;

/// The offset of the read counter in `amd_queue_t`.
const READ_COUNTER_OFFSET: u64 = 128;

/// The address of the `amd_queue_t` whose read counter is at `read`.
pub fn queue_address(read: u64) -> u64 {
    read.wrapping_sub(READ_COUNTER_OFFSET)
}

/// The launch that the ring's current packet describes. `address` is where the packet is.
pub fn launch(ring: &Ring, packet: &[u64; 8], address: u64) -> Launch {
    Launch {
        workgroup: [(packet[0] >> 32) as u16, (packet[0] >> 48) as u16, packet[1] as u16],
        grid: [(packet[1] >> 32) as u32, packet[2] as u32, (packet[2] >> 32) as u32],
        scratch_bytes: packet[3] as u32,
        lds_bytes: (packet[3] >> 32) as u32,
        descriptor: packet[4],
        arguments: packet[5],
        packet: address,
        queue: queue_address(ring.read),
        index: ring.position(),
    }
}
