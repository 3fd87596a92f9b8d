//! A ring of packets, and the thread that runs them. Doorbells are plain memory here, so one more
//! thread polls them all. Whoever knows that a queue has work wakes it sooner.

use std::{
    collections::BTreeMap,
    process,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering, fence},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use parking_lot::Mutex;

use crate::{log, memory, waiters};

pub struct Ring {
    pub base: u64,
    pub bytes: u64,
    /// The addresses of the write and read counters, which count packets in AQL and bytes in SDMA.
    pub written: u64,
    pub read: u64,
    pub closing: AtomicBool,
    /// Whether the thread has begun the packet at the read counter.
    pub is_in_packet: AtomicBool,
}

/// What a queue's thread can sleep for.
#[derive(Clone, Copy, PartialEq)]
pub enum Sleep {
    ForPacket,
    /// For something that its packet waits for, such as a signal.
    InPacket,
}

/// The interval between a packet's polls doubles from the first of these to the second.
const SHORTEST_SLEEP: Duration = Duration::from_micros(500);
const LONGEST_SLEEP: Duration = Duration::from_millis(4);
const DOORBELL_INTERVAL: Duration = Duration::from_millis(2);

/// Why a queue stops running packets.
#[derive(Debug, PartialEq)]
pub enum Stop {
    /// The queue was destroyed while it waited.
    Closed,
    /// The device cannot do what a packet asks. The text names the packet or the kernel.
    Unsupported(String),
    /// A kernel did what would be a fault on a GPU. The text says what and where.
    Fault(String),
}

/// Runs the packet at the ring's read counter, and moves the counter past it.
pub type Step = unsafe fn(&Ring) -> Result<(), Stop>;

type Running = (Arc<Ring>, JoinHandle<()>);

static QUEUES: Mutex<BTreeMap<u32, Running>> = Mutex::new(BTreeMap::new());

impl Ring {
    fn counter(&self, address: u64) -> &AtomicU64 {
        // SAFETY: the runtime keeps both counters until it has destroyed the queue.
        unsafe { AtomicU64::from_ptr(memory::pointer(address)) }
    }

    pub fn position(&self) -> u64 {
        self.counter(self.read).load(Ordering::Relaxed)
    }

    pub fn advance(&self, by: u64) {
        self.counter(self.read).fetch_add(by, Ordering::Release);
    }

    fn has_work(&self) -> bool {
        self.counter(self.written).load(Ordering::Acquire) > self.position()
    }

    fn is_woken_for(&self, reason: Sleep) -> bool {
        self.is_in_packet.load(Ordering::Relaxed) == (reason == Sleep::InPacket) && self.has_work()
    }

    fn wait_for_packet(&self) -> Result<(), Stop> {
        while !self.has_work() {
            if self.closing.load(Ordering::Relaxed) {
                return Err(Stop::Closed);
            }
            thread::park();
        }
        Ok(())
    }

    /// Polls until `ready`.
    pub fn wait_until(&self, ready: impl Fn() -> bool) -> Result<(), Stop> {
        let mut interval = SHORTEST_SLEEP;
        while !ready() {
            if self.closing.load(Ordering::Relaxed) {
                return Err(Stop::Closed);
            }
            thread::park_timeout(interval);
            interval = LONGEST_SLEEP.min(2 * interval);
        }
        Ok(())
    }
}

/// Starts the thread that finds the packets which nobody announces, unless this process has it.
fn poll_doorbells() -> std::io::Result<()> {
    static OWNER: Mutex<u32> = Mutex::new(0);
    let mut owner = OWNER.lock();
    if *owner != process::id() {
        thread::Builder::new().name("virtual-doorbell".into()).spawn(|| {
            loop {
                thread::sleep(DOORBELL_INTERVAL);
                wake(Sleep::ForPacket);
            }
        })?;
        *owner = process::id();
    }
    Ok(())
}

/// Starts a thread that runs the ring's packets with `step`, and returns the queue's id.
///
/// # Safety
/// The ring, and all memory that its packets point to, must be valid as they would be for a real
/// device.
pub unsafe fn start(ring: Ring, step: Step) -> std::io::Result<u32> {
    poll_doorbells()?;
    let ring = Arc::new(ring);
    let shared = ring.clone();
    let thread = thread::Builder::new().name("virtual-queue".into()).spawn(move || {
        loop {
            shared.is_in_packet.store(false, Ordering::SeqCst);
            let outcome = shared.wait_for_packet().and_then(|()| {
                shared.is_in_packet.store(true, Ordering::SeqCst);
                // SAFETY: the caller meets this function's safety requirements.
                unsafe { step(&shared) }
            });
            match outcome {
                Ok(()) => wake(Sleep::InPacket),
                Err(Stop::Closed) => return,
                Err(Stop::Unsupported(what)) => log::exit_unsupported(&what),
                Err(Stop::Fault(what)) => log::exit_for_fault(&what),
            }
        }
    })?;
    let mut queues = QUEUES.lock();
    let id = (0..).find(|id| !queues.contains_key(id)).unwrap_or_default();
    queues.insert(id, (ring, thread));
    Ok(id)
}

/// Wakes the other queues that have work and sleep for this reason. What can end a packet's wait can
/// end a host thread's too. A missed wake-up only costs time.
pub fn wake(reason: Sleep) {
    fence(Ordering::SeqCst);
    if reason == Sleep::InPacket {
        waiters::wake();
    }
    let own = thread::current().id();
    for (ring, thread) in QUEUES.lock().values() {
        if ring.is_woken_for(reason) && thread.thread().id() != own {
            thread.thread().unpark();
        }
    }
}

pub fn stop(id: u32) {
    let removed = QUEUES.lock().remove(&id);
    if let Some((ring, thread)) = removed {
        ring.closing.store(true, Ordering::Relaxed);
        thread.thread().unpark();
        let _ = thread.join();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{closing_ring, eventually};

    /// A ring with one packet that has not run.
    fn ring_with_a_packet() -> Ring {
        let [written, read] = [1, 0].map(|count| Box::into_raw(Box::<u64>::new(count)) as u64);
        Ring { written, read, closing: false.into(), ..closing_ring() }
    }

    #[test]
    fn a_doorbell_is_for_a_queue_before_its_packet_and_a_signal_for_one_in_it() {
        let ring = ring_with_a_packet();
        let woken = || [Sleep::ForPacket, Sleep::InPacket].map(|reason| ring.is_woken_for(reason));
        assert_eq!(woken(), [true, false]);
        ring.is_in_packet.store(true, Ordering::SeqCst);
        assert_eq!(woken(), [false, true]);
        ring.advance(1);
        assert_eq!(woken(), [false, false]);
    }

    #[test]
    fn a_signal_wakes_a_queue_that_sleeps_in_a_packet() {
        static IS_WAITING: AtomicBool = AtomicBool::new(false);
        static SIGNAL: AtomicBool = AtomicBool::new(false);

        // A wake-up for the doorbell can arrive late, so the packet checks why it woke.
        unsafe fn sleep_until_signal(ring: &Ring) -> Result<(), Stop> {
            while !SIGNAL.load(Ordering::SeqCst) {
                IS_WAITING.store(true, Ordering::SeqCst);
                thread::park();
            }
            ring.advance(1);
            Ok(())
        }

        // SAFETY: the step reads no packet, and the counters are never freed.
        let id = unsafe { start(ring_with_a_packet(), sleep_until_signal) }.unwrap();
        assert!(eventually(|| IS_WAITING.load(Ordering::SeqCst)));
        SIGNAL.store(true, Ordering::SeqCst);
        wake(Sleep::InPacket);
        assert!(eventually(|| !QUEUES.lock()[&id].0.has_work()));
        stop(id);
    }
}
