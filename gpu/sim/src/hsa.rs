//! The parts of the HSA runtime that an SDK tool uses: the function table, queues and signals.
//!
//! The HIP stand-in owns the table and calls through it, so a tool can wrap its entries. The
//! layouts are declared here and not shared with the collector, so that a mistake in either shows
//! up in the tests.

use std::{
    mem,
    sync::{
        Condvar, LazyLock, Mutex, PoisonError,
        atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
};

const CORE_VERSION: u32 = 2;
const CORE_FUNCTIONS: usize = 125;

/// This constant and the next three are indices into the core table's functions.
const LOAD_READ_INDEX: usize = 11;
const LOAD_WRITE_INDEX: usize = 13;
const ADD_WRITE_INDEX: usize = 24;
const SIGNAL_WAIT: usize = 43;

type LoadIndex = extern "C" fn(&Queue) -> u64;
type AddIndex = extern "C" fn(&Queue, u64) -> u64;
pub type Wait = extern "C" fn(&Signal, u32, i64, u64, u32) -> i64;

#[repr(C)]
pub struct ApiTable {
    version: [u32; 4],
    core: Box<CoreTable>,
}

#[repr(C)]
struct CoreTable {
    version: [u32; 4],
    functions: [AtomicUsize; CORE_FUNCTIONS],
}

pub static TABLE: LazyLock<ApiTable> = LazyLock::new(|| {
    let version = [CORE_VERSION, size_of::<CoreTable>() as u32, 0, 0];
    let core = Box::new(CoreTable { version, functions: [const { AtomicUsize::new(0) }; _] });
    for (entry, function) in [
        (LOAD_READ_INDEX, load_read_index as LoadIndex as usize),
        (LOAD_WRITE_INDEX, load_write_index as LoadIndex as usize),
        (ADD_WRITE_INDEX, add_write_index as AddIndex as usize),
        (SIGNAL_WAIT, signal_wait as Wait as usize),
    ] {
        core.functions[entry].store(function, SeqCst);
    }
    ApiTable { version: [0; _], core }
});

impl ApiTable {
    /// Reserves the queue's next slot.
    pub fn reserve(&self, queue: &Queue) -> u64 {
        let function = self.core.functions[ADD_WRITE_INDEX].load(SeqCst);
        // SAFETY: the entry holds HSA's function, or a tool's of the same type.
        unsafe { mem::transmute::<usize, AddIndex>(function)(queue, 1) }
    }

    pub fn wait_function(&self) -> Wait {
        // SAFETY: the entry holds HSA's function, or a tool's wrapper of the same type.
        unsafe { mem::transmute::<usize, Wait>(self.core.functions[SIGNAL_WAIT].load(SeqCst)) }
    }
}

type AqlPacket = [AtomicU32; 16];

/// An `hsa_queue_t`, followed by the runtime's private fields.
#[repr(C)]
pub struct Queue {
    kind_and_features: [u32; 2],
    base_address: usize,
    doorbell: u64,
    pub size: u32,
    id: u64,
    pub read_index: AtomicU64,
    write_index: AtomicU64,
    ring: Box<[AqlPacket]>,
}

impl Queue {
    pub fn new(id: u64, size: u32) -> Self {
        let ring: Box<[AqlPacket]> = (0..size).map(|_| AqlPacket::default()).collect();
        Self {
            kind_and_features: [0; _],
            base_address: ring.as_ptr().expose_provenance(),
            doorbell: 0,
            size,
            id,
            read_index: AtomicU64::new(0),
            write_index: AtomicU64::new(0),
            ring,
        }
    }

    /// Writes a dispatch's workgroup and grid sizes into a slot. `None` writes zeros, as a barrier
    /// packet has.
    pub fn write(&self, slot: u64, sizes: Option<(u32, u32)>) {
        let words = sizes.map_or([0; 5], |(workgroup, grid)| [workgroup | 1 << 16, 1, grid, 1, 1]);
        let packet = &self.ring[slot as usize % self.ring.len()];
        packet[1..].iter().zip(words).for_each(|(entry, word)| entry.store(word, SeqCst));
    }
}

extern "C" fn load_read_index(queue: &Queue) -> u64 {
    queue.read_index.load(SeqCst)
}

extern "C" fn load_write_index(queue: &Queue) -> u64 {
    queue.write_index.load(SeqCst)
}

extern "C" fn add_write_index(queue: &Queue, count: u64) -> u64 {
    queue.write_index.fetch_add(count, SeqCst)
}

/// An HSA signal. It uses the standard library's lock, which unlike `parking_lot` works when two
/// shared libraries use the same one.
#[derive(Default)]
pub struct Signal {
    value: Mutex<i64>,
    changed: Condvar,
}

impl Signal {
    pub fn add(&self, amount: i64) {
        *self.value.lock().unwrap_or_else(PoisonError::into_inner) += amount;
        self.changed.notify_all();
    }
}

/// Waits for a signal's value. Only a wait for equality, with no timeout, is modelled.
extern "C" fn signal_wait(signal: &Signal, _: u32, wanted: i64, _: u64, _: u32) -> i64 {
    let value = signal.value.lock().unwrap_or_else(PoisonError::into_inner);
    *signal
        .changed
        .wait_while(value, |value| *value != wanted)
        .unwrap_or_else(PoisonError::into_inner)
}
