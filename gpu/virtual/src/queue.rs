//! A ring of packets, and the thread that runs them. Doorbells are plain memory here, so the thread
//! polls.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use parking_lot::Mutex;

use crate::{log, memory};

pub struct Ring {
    pub base: u64,
    pub bytes: u64,
    /// The addresses of the write and read counters, which count packets in AQL and bytes in SDMA.
    pub written: u64,
    pub read: u64,
    pub closing: AtomicBool,
}

/// Why a queue stops running packets.
#[derive(Debug, PartialEq)]
pub enum Stop {
    /// The queue was destroyed while it waited.
    Closed,
    /// The device cannot do what a packet asks. The text names the packet or the kernel.
    Unsupported(String),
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

    /// Polls until `ready`. The interval grows, because most queues are idle most of the time.
    pub fn wait_until(&self, ready: impl Fn() -> bool) -> Result<(), Stop> {
        for polls in 0u64.. {
            if ready() {
                break;
            }
            if self.closing.load(Ordering::Relaxed) {
                return Err(Stop::Closed);
            }
            thread::sleep(Duration::from_micros((10 + polls * 5).min(1000)));
        }
        Ok(())
    }
}

/// Starts a thread that runs the ring's packets with `step`, and returns the queue's id.
///
/// # Safety
/// The ring, and all memory that its packets point to, must be valid as they would be for a real
/// device.
pub unsafe fn start(ring: Ring, step: Step) -> std::io::Result<u32> {
    let ring = Arc::new(ring);
    let shared = ring.clone();
    let thread = thread::Builder::new().name("virtual-queue".into()).spawn(move || {
        let has_work =
            || shared.counter(shared.written).load(Ordering::Acquire) > shared.position();
        loop {
            // SAFETY: the caller meets this function's safety requirements.
            match shared.wait_until(has_work).and_then(|()| unsafe { step(&shared) }) {
                Ok(()) => {}
                Err(Stop::Closed) => return,
                Err(Stop::Unsupported(what)) => log::exit_unsupported(&what),
            }
        }
    })?;
    let mut queues = QUEUES.lock();
    let id = (0..).find(|id| !queues.contains_key(id)).unwrap_or_default();
    queues.insert(id, (ring, thread));
    Ok(id)
}

pub fn stop(id: u32) {
    let removed = QUEUES.lock().remove(&id);
    if let Some((ring, thread)) = removed {
        ring.closing.store(true, Ordering::Relaxed);
        let _ = thread.join();
    }
}
