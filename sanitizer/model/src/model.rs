//! The model's data. `streams`, `events`, `collectives` and `races` hold the methods that update it.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use foldhash::{HashMap, HashSet};

use crate::{
    CollectiveCall, Hazard, Origin, StreamRef,
    clock::{Clock, Timestamp},
    destroyed::DestroyedHandles,
    host::Host,
    memory::Memory,
};

/// The state of one process's streams, events and communicators.
#[derive(Default)]
pub struct Model {
    /// The streams, indexed by their slots in the vector clocks.
    pub(crate) streams: Vec<Stream>,
    pub(crate) slots: HashMap<StreamRef, usize>,
    /// The entry of `slots` that was last looked up.
    pub(crate) last_used: Option<(StreamRef, usize)>,
    /// The slots of destroyed streams, oldest first.
    pub(crate) idle_slots: VecDeque<usize>,
    /// The last serial number given to a stream or a capture.
    pub(crate) serials: u64,
    pub(crate) destroyed_streams: DestroyedHandles,
    pub(crate) events: HashMap<usize, Event>,
    /// The events that graphs wait for.
    pub(crate) wait_nodes: HashSet<usize>,
    pub(crate) destroyed_events: DestroyedHandles,
    pub(crate) communicators: HashMap<usize, Communicator>,
    /// For each device, the last work of its destroyed streams.
    pub(crate) retired: HashMap<Option<usize>, Clock>,
    pub(crate) host: Host,
    pub(crate) memory: Memory,
    /// The serial numbers of the captures in progress.
    pub(crate) captures: Vec<u64>,
}

#[derive(Default)]
pub(crate) struct Stream {
    pub key: StreamRef,
    /// A number that identifies the stream even after its slot and its handle are reused.
    pub serial: u64,
    /// How much work the slot has had.
    pub tick: u64,
    /// The work that streams and events order before the stream's next. The host's waits are apart.
    pub clock: Clock,
    /// `None` if it is not known.
    pub device: Option<usize>,
    /// For a blocking stream, the slot of the null stream that it synchronises with.
    pub null: Option<usize>,
    /// For a null stream, the blocking streams that have had work since its own last work.
    pub unjoined: HashSet<usize>,
    /// Where the stream's latest copies and memsets began to write, and how many bytes.
    pub last_writes: [(usize, usize); 4],
    pub capture: Option<u64>,
    /// The last capture that began on this stream, as opposed to one that the stream joined.
    pub own_capture: Option<u64>,
    pub created: Option<Origin>,
}

/// What a wait for an event would wait for.
#[derive(Default)]
pub(crate) enum EventState {
    /// The event has never been recorded.
    Unrecorded,
    /// The event follows the work in its clock.
    Recorded,
    /// The event was last recorded in the capture with this serial number.
    Captured(u64),
    /// The event belongs to another process or to a graph, or its creation was not seen.
    #[default]
    Unknown,
}

#[derive(Default)]
pub(crate) struct Event {
    pub state: EventState,
    pub clock: Clock,
    /// Whether another process or a graph can record the event without a visible call.
    pub is_shared: bool,
    /// The key and serial number of the stream of the last plain record. HIP remembers that stream
    /// even after the event is used as a stop event.
    pub remembered: Option<(StreamRef, u64)>,
    /// Whether the event has ever been a stop event.
    pub was_bound: bool,
    pub created: Option<Origin>,
    pub provisional: Option<Box<ProvisionalFinding>>,
}

/// A wait for an unrecorded event, which is a finding unless the event is recorded later. `count`
/// includes the finding for as long as this value exists.
pub(crate) struct ProvisionalFinding {
    pub hazard: Hazard,
    pub count: &'static AtomicU64,
}

impl Drop for ProvisionalFinding {
    fn drop(&mut self) {
        self.count.fetch_sub(1, Relaxed);
    }
}

/// What a communicator's latest group launched.
#[derive(Default)]
pub(crate) struct Communicator {
    pub launches: Vec<Timestamp>,
    pub last_call: Option<CollectiveCall>,
    pub had_one_stream: bool,
}

/// The work that the host will know to be complete once its wait has succeeded.
pub struct Awaited(pub(crate) Clock);
