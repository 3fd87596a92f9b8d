//! The queue that HSA puts in front of a hardware queue, so that the SDK can see each packet.
//!
//! Writing a packet and ringing the doorbell are two steps. The thread that rings reports every
//! waiting packet to the SDK, even those of other threads, while the hardware queue has room. The
//! remaining packets are reported later, during another HIP call or from the queue's own thread.

use std::{
    cell::RefCell,
    collections::VecDeque,
    sync::{Arc, LazyLock, atomic::Ordering::SeqCst, mpsc},
    thread,
};

use parking_lot::Mutex;

use super::{packet::Packet, settings};
use crate::{bridge::Work, hsa};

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
    /// The queues that this thread has written to without ringing their doorbells yet.
    static PENDING_DOORBELLS: RefCell<Vec<Arc<InterceptQueue>>> = const { RefCell::new(Vec::new()) };
}

/// Rings the doorbell of each queue that this thread has written to.
pub fn ring_doorbells() {
    PENDING_DOORBELLS.try_with(RefCell::take).into_iter().flatten().for_each(|queue| queue.ring());
}

impl InterceptQueue {
    pub fn new(id: u64, device: u32, engine: mpsc::Sender<Packet>) -> Arc<Self> {
        static SIZE: LazyLock<u32> =
            LazyLock::new(|| settings::setting("ROC_AQL_QUEUE_SIZE", DEFAULT_PACKETS).max(1));
        let hardware = Mutex::new(Hardware { engine, device, free_slots: *SIZE });
        Arc::new(Self { queue: hsa::Queue::new(id, *SIZE), waiting: Mutex::default(), hardware })
    }

    /// Writes a packet, and like HIP waits while the queue is full. Only one thread may write at a
    /// time.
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
        // An exiting thread may have destroyed its thread-local list already.
        if PENDING_DOORBELLS.try_with(|pending| pending.borrow_mut().push(self.clone())).is_err() {
            self.ring();
        }
    }

    fn ring(&self) {
        self.send_waiting(&mut self.hardware.lock());
    }

    fn send_waiting(&self, hardware: &mut Hardware) {
        while hardware.free_slots > 0 {
            let Some(packet) = self.waiting.lock().pop_front() else { return };
            hardware.free_slots -= 1;
            packet.send(&hardware.engine, hardware.device);
            self.queue.read_index.fetch_add(1, SeqCst);
        }
    }

    /// Frees the slot of a packet that the hardware queue has finished, and sends on any that
    /// waited for one.
    pub fn free_slot(&self) {
        let mut hardware = self.hardware.lock();
        hardware.free_slots += 1;
        if hardware.free_slots == 1 {
            self.send_waiting(&mut hardware);
        }
    }
}
