//! The runtime's state: devices with their pools of hardware queues, streams, events and
//! allocations.
//!
//! One lock guards all of the state. No code waits for a signal while holding that lock.

use std::{
    cell::Cell,
    collections::{BTreeMap, HashMap},
    ops::{Deref, DerefMut},
    sync::{Arc, LazyLock},
};

use parking_lot::{Mutex, MutexGuard};
use streamgate_gpu::bindings::hip::*;

use super::{
    Status,
    engine::Engine,
    handle::{EventHandle, GraphHandle, StreamHandle},
    intercept,
    kernel::Dispatch,
    packet::Signal,
    settings::{device_count, setting},
};

const DEFAULT_QUEUES: u32 = 4;

#[derive(Default)]
pub struct State {
    pub devices: Vec<Device>,
    pub streams: HashMap<StreamHandle, Stream>,
    pub streams_made: u64,
    /// Addresses of destroyed streams. The newest is reused first, as malloc does.
    pub free_handles: Vec<StreamHandle>,
    pub events: HashMap<EventHandle, Event>,
    pub allocations: BTreeMap<usize, Allocation>,
    pub queues_made: u64,
    /// The nodes of each graph and of each instantiated graph.
    pub graphs: HashMap<GraphHandle, Vec<Node>>,
    pub graphs_made: usize,
}

#[derive(Default)]
pub struct Device {
    pub queues: Vec<Queue>,
    /// One engine for copies to the host, and one for copies to a GPU.
    pub copy_engines: [Option<Engine>; 2],
    pub null_stream: Option<StreamHandle>,
    /// The last packet of each stream whose destroy is still waiting for that packet.
    pub draining: Vec<Arc<Signal>>,
}

#[derive(Clone)]
pub enum Node {
    Kernel(Dispatch),
    Record(EventHandle),
    Wait(EventHandle),
}

pub struct Queue {
    pub id: u64,
    /// The priority of the queue's streams. As in HIP, each priority has a pool of its own.
    pub priority: i32,
    pub engine: Engine,
    pub users: u32,
}

pub struct Stream {
    pub device: u32,
    pub id: u64,
    pub kind: StreamKind,
    /// The stream's hardware queue, as an index into the device's queues.
    pub queue: usize,
    pub priority: i32,
    /// The completion signal of the stream's newest packet.
    pub tail: Option<Arc<Signal>>,
    /// The graph that the stream is being captured into.
    pub capture: Option<GraphHandle>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StreamKind {
    Null,
    Blocking,
    NonBlocking,
}

pub struct Event {
    pub device: u32,
    pub timed: bool,
    /// The signal that completes the event. It comes from a record, or from a launch that had the
    /// event as its stop event.
    pub signal: Option<Arc<Signal>>,
    /// The stream of the last `hipEventRecord`. Use as a stop event does not change it.
    pub remembered_stream: Option<StreamHandle>,
    /// The graph that was being captured at the last record. Such a record queues nothing.
    pub capture: Option<GraphHandle>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MemoryKind {
    Device,
    Pinned,
    Registered,
}

pub struct Allocation {
    pub bytes: usize,
    pub kind: MemoryKind,
    /// The device that was current when the memory was allocated.
    pub device: u32,
}

/// A guard for the locked state. Its fields are dropped in order, so doorbells ring after the lock
/// is released.
pub struct Locked(MutexGuard<'static, State>, Doorbells);

struct Doorbells;

impl Drop for Doorbells {
    fn drop(&mut self) {
        intercept::ring_doorbells();
    }
}

impl Deref for Locked {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.0
    }
}

pub fn lock() -> Locked {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| {
        let devices = (0..device_count()).map(|_| Device::default()).collect();
        Mutex::new(State { devices, ..State::default() })
    });
    Locked(STATE.lock(), Doorbells)
}

thread_local! {
    static CURRENT_DEVICE: Cell<u32> = const { Cell::new(0) };
}

pub fn current_device() -> u32 {
    CURRENT_DEVICE.get()
}

pub fn valid_device(ordinal: i32) -> Status<u32> {
    u32::try_from(ordinal)
        .ok()
        .filter(|&device| device < device_count())
        .ok_or(hipErrorInvalidDevice)
}

pub fn set_device(ordinal: i32) -> Status {
    valid_device(ordinal).map(|device| CURRENT_DEVICE.set(device))
}

impl State {
    /// Chooses a hardware queue for a new stream, and returns its index on the device. The choice is
    /// an unused queue, a new queue while the pool has room, or else the queue with the fewest
    /// streams.
    pub fn acquire_queue(&mut self, device: u32, priority: i32) -> usize {
        static POOL: LazyLock<usize> =
            LazyLock::new(|| setting("GPU_MAX_HW_QUEUES", DEFAULT_QUEUES).max(1) as usize);
        let queues = &mut self.devices[device as usize].queues;
        let pool = || queues.iter().filter(|queue| queue.priority == priority);
        if pool().count() < *POOL && pool().all(|queue| queue.users > 0) {
            self.queues_made += 1;
            let engine = Engine::start_queue(self.queues_made, device);
            queues.push(Queue { id: self.queues_made, priority, engine, users: 0 });
        }
        let (index, queue) = queues
            .iter_mut()
            .enumerate()
            .filter(|(_, queue)| queue.priority == priority)
            .min_by_key(|(_, queue)| queue.users)
            .expect("the pool has a queue");
        queue.users += 1;
        index
    }
}

/// Waits for everything queued so far on `device`.
pub fn drain(device: u32) {
    let pending: Vec<_> = {
        let state = lock();
        let live = state.streams.values().filter(|stream| stream.device == device);
        let draining = state.devices[device as usize].draining.iter().cloned();
        live.filter_map(|stream| stream.tail.clone()).chain(draining).collect()
    };
    pending.iter().for_each(|signal| signal.wait());
}
