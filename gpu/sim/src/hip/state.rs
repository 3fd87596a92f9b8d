//! The runtime's state, and its devices with their pools of hardware queues.
//!
//! One lock guards it all. Nothing waits for a signal while holding it.

use std::{
    cell::Cell,
    collections::{BTreeMap, HashMap},
    env,
    ops::{Deref, DerefMut},
    sync::{Arc, LazyLock},
};

use parking_lot::{Mutex, MutexGuard};
use streamgate_gpu::bindings::hip::*;

use super::{
    Status,
    engine::{Engine, Signal},
    event::Event,
    intercept,
    memory::Allocation,
    module::Dispatch,
    stream::Stream,
};

const DEFAULT_DEVICES: u32 = 8;
const DEFAULT_QUEUES: u32 = 4;

#[derive(Default)]
pub struct State {
    pub devices: Vec<Device>,
    pub streams: HashMap<usize, Stream>,
    pub streams_made: u64,
    /// Addresses of destroyed streams. The newest is reused first, as malloc does.
    pub free_handles: Vec<usize>,
    pub events: HashMap<usize, Event>,
    pub allocations: BTreeMap<usize, Allocation>,
    pub queues_made: u64,
    /// Graphs and their instances, by handle.
    pub graphs: HashMap<usize, Vec<Dispatch>>,
    pub graphs_made: usize,
}

#[derive(Default)]
pub struct Device {
    pub queues: Vec<Queue>,
    /// One for copies to the host, and one for copies to a GPU.
    pub copy_engines: [Option<Engine>; 2],
    pub null_stream: Option<usize>,
    /// The last work of streams whose destroy is still waiting for it.
    pub draining: Vec<Arc<Signal>>,
}

pub struct Queue {
    pub id: u64,
    pub engine: Engine,
    pub users: u32,
}

pub fn setting(name: &str, default: u32) -> u32 {
    env::var(name).ok().and_then(|value| value.parse().ok()).unwrap_or(default)
}

pub fn device_count() -> u32 {
    static COUNT: LazyLock<u32> =
        LazyLock::new(|| setting("STREAMGATE_SIM_DEVICES", DEFAULT_DEVICES).min(64));
    *COUNT
}

/// The locked state. Its fields are dropped in order, so doorbells ring once the lock is free.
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
    /// Gives a new stream an unused queue, a new one while the pool has room, or else the one with
    /// the fewest users. Returns its index in the pool.
    pub fn acquire_queue(&mut self, device: u32) -> usize {
        static POOL: LazyLock<usize> =
            LazyLock::new(|| setting("GPU_MAX_HW_QUEUES", DEFAULT_QUEUES).max(1) as usize);
        let queues = &mut self.devices[device as usize].queues;
        if queues.len() < *POOL && queues.iter().all(|queue| queue.users > 0) {
            self.queues_made += 1;
            let engine = Engine::start_queue(self.queues_made, device);
            queues.push(Queue { id: self.queues_made, engine, users: 0 });
        }
        let (index, queue) = queues
            .iter_mut()
            .enumerate()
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
