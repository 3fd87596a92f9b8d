//! The queue that HSA puts in front of a hardware queue, so that the SDK can see each packet.
//!
//! Writing a packet and ringing the doorbell are two steps. Whoever rings shows the SDK every packet
//! that is waiting, its own or not, for as long as the hardware queue has room. What is left is shown
//! later, by another call or by a thread that is in none.

use std::{
    cell::RefCell,
    collections::VecDeque,
    sync::{Arc, LazyLock, atomic::Ordering::SeqCst, mpsc},
    thread,
};

use parking_lot::Mutex;

use super::{packet::Packet, settings};
use crate::{hsa, tap::Work};

const DEFAULT_PACKETS: u32 = 16 << 10;

pub struct InterceptQueue {
    queue: hsa::Queue,
    waiting: Mutex<VecDeque<Packet>>,
    hardware: Mutex<Hardware>,
}

struct Hardware {
    engine: mpsc::Sender<Packet>,
    device: u32,
    free_slots: u32,
}

thread_local! {
    /// The queues that this thread has written to and not yet rung.
    static UNRUNG: RefCell<Vec<Arc<InterceptQueue>>> = const { RefCell::new(Vec::new()) };
}

/// Rings the doorbell of each queue that this thread has written to.
pub fn ring_doorbells() {
    UNRUNG.try_with(RefCell::take).into_iter().flatten().for_each(|queue| queue.ring());
}

impl InterceptQueue {
    pub fn new(id: u64, device: u32, engine: mpsc::Sender<Packet>) -> Arc<Self> {
        static SIZE: LazyLock<u32> =
            LazyLock::new(|| settings::setting("ROC_AQL_QUEUE_SIZE", DEFAULT_PACKETS).max(1));
        let hardware = Mutex::new(Hardware { engine, device, free_slots: *SIZE });
        Arc::new(Self { queue: hsa::Queue::new(id, *SIZE), waiting: Mutex::default(), hardware })
    }

    /// One thread writes at a time. It waits if this queue is full too, as HIP does.
    pub fn write(self: &Arc<Self>, packet: Packet) {
        let slot = hsa::TABLE.reserve(&self.queue);
        while slot - self.queue.read_index.load(SeqCst) >= self.queue.size.into() {
            ring_doorbells();
            thread::yield_now();
        }
        let sizes = packet.work().and_then(|work| match work {
            Work::Dispatch { blocks, block, .. } => Some((block, blocks.wrapping_mul(block))),
            Work::Copy { .. } => None,
        });
        self.queue.write(slot, sizes);
        self.waiting.lock().push_back(packet);
        // A thread that is ending may have lost its list.
        if UNRUNG.try_with(|unrung| unrung.borrow_mut().push(self.clone())).is_err() {
            self.ring();
        }
    }

    fn ring(&self) {
        self.pass_on(&mut self.hardware.lock());
    }

    fn pass_on(&self, hardware: &mut Hardware) {
        while hardware.free_slots > 0 {
            let Some(packet) = self.waiting.lock().pop_front() else { return };
            hardware.free_slots -= 1;
            packet.send(&hardware.engine, hardware.device);
            self.queue.read_index.fetch_add(1, SeqCst);
        }
    }

    /// The hardware queue has finished a packet.
    pub fn free_slot(&self) {
        let mut hardware = self.hardware.lock();
        hardware.free_slots += 1;
        if hardware.free_slots == 1 {
            self.pass_on(&mut hardware);
        }
    }
}
