//! Compute queues: HSA's 64-byte packets, run strictly one after another.

use std::sync::atomic::{AtomicI64, AtomicU16, Ordering};

use crate::{
    dispatch, dispatch_packet, events, gpu_clock, log, memory, now,
    queue::{Ring, Stop},
    waiters,
};

const PACKET_BYTES: u64 = 64;

const VENDOR: u8 = 0;
const INVALID: u8 = 1;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
/// The formats of AMD's vendor packets. A `VENDOR_COMMANDS` packet points to a buffer of PM4
/// commands.
const VENDOR_COMMANDS: u8 = 1;
const VENDOR_BARRIER_VALUE: u8 = 2;

/// The two PM4 commands that change no memory. `ACQUIRE_MEM` maintains caches, which a CPU does not
/// need.
const PM4_NOP: u8 = 0x10;
const PM4_ACQUIRE_MEM: u8 = 0x58;

/// The layout of `amd_signal_t`.
#[repr(C)]
struct Signal {
    kind: i64,
    value: AtomicI64,
    mailbox: u64,
    event: u32,
    reserved: u32,
    start: u64,
    end: u64,
}

fn current_slot(ring: &Ring) -> u64 {
    ring.base + ring.position() * PACKET_BYTES % ring.bytes
}

/// Runs the ring's next AQL packet, and completes its signal.
///
/// # Safety
/// The ring, and all memory that its packets point to, must be valid as they would be for a real
/// device.
pub unsafe fn step(ring: &Ring) -> Result<(), Stop> {
    let slot = memory::pointer::<[u64; 8]>(current_slot(ring));
    // SAFETY: the slot is in the ring; the rest of a packet is complete once its header is valid.
    unsafe {
        let header = AtomicU16::from_ptr(slot.cast());
        ring.wait_until(|| header.load(Ordering::Acquire) as u8 != INVALID)?;
        let (packet, start) = (slot.read(), now());
        log::count_packet();
        execute(ring, &packet)?;
        header.store(INVALID.into(), Ordering::Release);
        ring.advance(1);
        // The last word of every packet is its completion signal, or zero for none.
        if packet[7] != 0 {
            complete(memory::pointer(packet[7]), start);
        }
    }
    Ok(())
}

unsafe fn execute(ring: &Ring, packet: &[u64; 8]) -> Result<(), Stop> {
    // SAFETY: a signal's handle is its address, and the runtime keeps it while a packet names it.
    let value =
        |signal: u64| unsafe { (*memory::pointer::<Signal>(signal)).value.load(Ordering::Acquire) };
    // Words 1 to 5 of a barrier packet are the signals that it waits for.
    let dependencies = || packet[1..6].iter().copied().filter(|&signal| signal != 0);
    match (packet[0] as u8, (packet[0] >> 16) as u8) {
        // SAFETY: the caller meets this function's safety requirements.
        (DISPATCH, _) => unsafe {
            dispatch::run(ring, &dispatch_packet::launch(ring, packet, current_slot(ring)))
        },
        (BARRIER_AND, _) => ring.wait_until(|| dependencies().all(|signal| value(signal) == 0)),
        (BARRIER_OR, _) => ring.wait_until(|| dependencies().any(|signal| value(signal) == 0)),
        // SAFETY: the caller meets this function's safety requirements.
        (VENDOR, VENDOR_COMMANDS) => unsafe { check_commands(packet) },
        (VENDOR, VENDOR_BARRIER_VALUE) => {
            let [signal, wanted, mask, condition] = [packet[1], packet[2], packet[3], packet[4]];
            let is_met = waiters::comparison(condition as u32).ok_or_else(|| {
                Stop::Unsupported(format!("the signal condition {}", condition as u32))
            })?;
            ring.wait_until(|| {
                signal == 0 || is_met(&(value(signal) & mask as i64), &(wanted as i64))
            })
        }
        (VENDOR, format) => {
            Err(Stop::Unsupported(format!("the AQL vendor packet of format {format}")))
        }
        (kind, _) => Err(Stop::Unsupported(format!("the AQL packet of type {kind}"))),
    }
}

/// Checks that a PM4 buffer holds only commands with no effect, because the device executes none.
unsafe fn check_commands(packet: &[u64; 8]) -> Result<(), Stop> {
    let buffer = memory::pointer::<u32>(packet[1] & 0xffff_ffff_fffc);
    let (words, mut next) = (packet[2] as usize & 0xf_ffff, 0);
    while next < words {
        // SAFETY: the packet gives the buffer's address and length.
        let header = unsafe { buffer.add(next).read() };
        if ![PM4_NOP, PM4_ACQUIRE_MEM].contains(&((header >> 8) as u8)) {
            return Err(Stop::Unsupported(format!("the PM4 command {header:#010x}")));
        }
        // A PM4 header's count field is the command's length in words, minus two.
        next += 2 + (header >> 16 & 0x3fff) as usize;
    }
    Ok(())
}

/// Stores the packet's times in its signal, decrements the signal, and wakes any waiting thread.
unsafe fn complete(signal: *mut Signal, start: u64) {
    // SAFETY: the runtime keeps the signal until its value is decremented, which is the last access
    // here.
    let event = unsafe {
        ((*signal).start, (*signal).end) = (gpu_clock(start), gpu_clock(now()) + 1);
        let event = ((*signal).mailbox != 0).then_some((*signal).event);
        (*signal).value.fetch_sub(1, Ordering::Release);
        event
    };
    event.into_iter().for_each(|id| events::set(id, true));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{address, closing_ring, unsupported};

    fn run(packet: &[u64]) -> Result<(), Stop> {
        let mut padded = [0; 8];
        padded[..packet.len()].copy_from_slice(packet);
        // SAFETY: each test's addresses are those of its own live values.
        unsafe { execute(&closing_ring(), &padded) }
    }

    #[test]
    fn cache_maintenance_is_accepted_and_a_pm4_write_after_it_is_not() {
        let mut commands: [u32; 12] = [0xc005_5800, 0, 0, 0, 0, 0, 0, 0xc003_3700, 0, 0, 0, 0];
        let mut run_words = |words: u64| run(&[1 << 16, address(&mut commands), 1 << 23 | words]);
        assert_eq!(run_words(7), Ok(()));
        assert_eq!(run_words(12), unsupported("the PM4 command 0xc0033700"));
    }

    #[test]
    fn a_value_barrier_waits_unless_its_condition_holds() {
        let mut signal: [u64; 6] = [0, 0x15, 0, 0, 0, 0];
        let mut barrier = |condition| run(&[2 << 16, address(&mut signal), 5, 0xf, condition]);
        assert_eq!(
            [0, 1, 2, 3].map(|condition| barrier(condition).is_ok()),
            [true, false, false, true]
        );
        assert_eq!(barrier(4), unsupported("the signal condition 4"));
    }

    #[test]
    fn unknown_packets_are_named() {
        assert_eq!(run(&[4]), unsupported("the AQL packet of type 4"));
        assert_eq!(run(&[9 << 16]), unsupported("the AQL vendor packet of format 9"));
    }
}
