//! Compute queues: HSA's 64-byte packets, run strictly one after another.

use std::sync::atomic::{AtomicI64, AtomicU16, Ordering};

use crate::{
    dispatch, events, gpu_clock, log, memory, now,
    queue::{Closed, Ring},
};

const PACKET_BYTES: u64 = 64;

const VENDOR: u8 = 0;
const INVALID: u8 = 1;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
/// AMD's vendor packets. The first carries cache maintenance, of which a CPU needs none.
const VENDOR_COMMANDS: u8 = 1;
const VENDOR_BARRIER_VALUE: u8 = 2;

/// `amd_signal_t`.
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

/// # Safety
/// See [`crate::queue::start`].
pub unsafe fn step(ring: &Ring) -> Result<(), Closed> {
    let slot = memory::pointer::<[u64; 8]>(ring.base + ring.position() * PACKET_BYTES % ring.bytes);
    // SAFETY: the slot is in the ring; the rest of a packet is complete once its header is valid.
    unsafe {
        let header = AtomicU16::from_ptr(slot.cast());
        ring.wait_until(|| header.load(Ordering::Acquire) as u8 != INVALID)?;
        let (packet, start) = (slot.read(), now());
        log::count_packet();
        execute(ring, &packet)?;
        header.store(INVALID.into(), Ordering::Release);
        ring.advance(1);
        if packet[7] != 0 {
            complete(memory::pointer(packet[7]), start);
        }
    }
    Ok(())
}

unsafe fn execute(ring: &Ring, packet: &[u64; 8]) -> Result<(), Closed> {
    // SAFETY: a signal's handle is its address, and the runtime keeps it while a packet names it.
    let value =
        |signal: u64| unsafe { (*memory::pointer::<Signal>(signal)).value.load(Ordering::Acquire) };
    let dependencies = || packet[1..6].iter().copied().filter(|&signal| signal != 0);
    match (packet[0] as u8, (packet[0] >> 16) as u8) {
        (DISPATCH, _) => {
            let (block, items) = (u32::from((packet[0] >> 32) as u16), (packet[1] >> 32) as u32);
            // SAFETY: the caller's promise.
            unsafe { dispatch::run(packet[4], packet[5], items.div_ceil(block.max(1))) };
            Ok(())
        }
        (BARRIER_AND, _) => ring.wait_until(|| dependencies().all(|signal| value(signal) == 0)),
        (BARRIER_OR, _) => ring.wait_until(|| dependencies().any(|signal| value(signal) == 0)),
        (VENDOR, VENDOR_COMMANDS) => Ok(()),
        (VENDOR, VENDOR_BARRIER_VALUE) => {
            let [signal, wanted, mask, condition] = [packet[1], packet[2], packet[3], packet[4]];
            ring.wait_until(|| {
                signal == 0 || holds(condition as u32, value(signal) & mask as i64, wanted as i64)
            })
        }
        (VENDOR, format) => log::give_up(&format!("the AQL vendor packet of format {format}")),
        (kind, _) => log::give_up(&format!("the AQL packet of type {kind}")),
    }
}

fn holds(condition: u32, value: i64, wanted: i64) -> bool {
    match condition {
        0 => value == wanted,
        1 => value != wanted,
        2 => value < wanted,
        3 => value >= wanted,
        _ => log::give_up(&format!("the signal condition {condition}")),
    }
}

unsafe fn complete(signal: *mut Signal, start: u64) {
    // SAFETY: the signal lives until its value drops, so everything else is done before that.
    let event = unsafe {
        ((*signal).start, (*signal).end) = (gpu_clock(start), gpu_clock(now()) + 1);
        let event = ((*signal).mailbox != 0).then_some((*signal).event);
        (*signal).value.fetch_sub(1, Ordering::Release);
        event
    };
    event.into_iter().for_each(|id| events::set(id, true));
}
