//! Copy engines: SDMA's packets, which are one or more 32-bit words.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use crate::{
    events, gpu_clock, log, memory, now,
    queue::{Closed, Ring},
};

// An operation and its sub-operation, as the low half of the first word.
const NOTHING: u16 = 0x0000;
const COPY_LINEAR: u16 = 0x0001;
const FENCE: u16 = 0x0005;
const TRAP: u16 = 0x0006;
const POLL: u16 = 0x0008;
const ATOMIC: u16 = 0x000a;
const FILL: u16 = 0x000b;
const GLOBAL_TIMESTAMP: u16 = 0x020d;

const ATOMIC_ADD_64: u32 = 47;
const POLL_EQUAL: u32 = 3;
const COUNT_MASK: u32 = (1 << 30) - 1;

/// # Safety
/// See [`crate::queue::start`].
pub unsafe fn step(ring: &Ring) -> Result<(), Closed> {
    let packet = memory::pointer::<u32>(ring.base + ring.position() % ring.bytes);
    // SAFETY: the runtime pads the ring so that no packet wraps, and vouches for the addresses.
    let words = unsafe {
        let word = |index: usize| packet.add(index).read();
        let address = |index: usize| u64::from(word(index)) | u64::from(word(index + 1)) << 32;
        let flag = |index: usize| AtomicU32::from_ptr(memory::pointer(address(index)));
        match word(0) as u16 {
            NOTHING => 1 + (word(0) >> 16 & 0x3fff),
            COPY_LINEAR => {
                memory::copy(address(5), address(3), u64::from(word(1) & COUNT_MASK) + 1);
                7
            }
            FILL => {
                memory::fill(
                    address(1),
                    u64::from(word(4) & COUNT_MASK & !3) + 4,
                    &word(3).to_le_bytes(),
                );
                5
            }
            FENCE => {
                flag(1).store(word(3), Ordering::Release);
                4
            }
            TRAP => {
                events::set(word(1), true);
                2
            }
            // Polling a register flushes a cache that a CPU does not have.
            POLL if word(0) >> 31 == 0 => 6,
            POLL if word(0) >> 28 & 7 == POLL_EQUAL => {
                ring.wait_until(|| flag(1).load(Ordering::Acquire) & word(4) == word(3))?;
                6
            }
            ATOMIC if word(0) >> 25 == ATOMIC_ADD_64 => {
                AtomicU64::from_ptr(memory::pointer(address(1)))
                    .fetch_add(address(3), Ordering::Release);
                8
            }
            GLOBAL_TIMESTAMP => {
                memory::pointer::<u64>(address(1)).write(gpu_clock(now()));
                3
            }
            _ => log::give_up(&format!("the SDMA packet {:#010x}", word(0))),
        }
    };
    ring.advance(u64::from(words) * 4);
    Ok(())
}
