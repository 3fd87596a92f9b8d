//! One thread's open NCCL group: its collective calls, and what the library did while launching them.

use crate::{Hazard, StreamRef, clock::Timestamp};

/// One call of a collective.
#[derive(Clone, Copy, Debug)]
pub struct CollectiveCall {
    /// The communicator's handle.
    pub comm: usize,
    /// The stream that was passed to the call.
    pub on: StreamRef,
    /// The name of the C function.
    pub call: &'static str,
    /// The call's return address. Unwinding the whole stack for every collective would cost too
    /// much.
    pub caller: usize,
}

/// A runtime operation that a collective library makes around its launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Record,
    StopEvent,
    Wait,
    /// A wait for an event that has never been recorded.
    EmptyWait,
}

/// One thread's collective calls from the outermost `ncclGroupStart` to its end, or one ungrouped
/// call.
#[derive(Default)]
pub struct Group {
    /// The group's calls, with one entry for each pair of a communicator and a stream.
    pub(crate) collectives: Vec<CollectiveCall>,
    pub(crate) actions: Vec<(StreamRef, Action)>,
    /// Whether the library used one event both for a plain record and as a stop event.
    pub(crate) mixes_events: bool,
    /// The first launch of each communicator on each stream, and whether any launch there is
    /// ordered after the communicator's previous collective.
    pub(crate) launches: Vec<(usize, Timestamp, bool)>,
    /// A wait inside the group that had no effect. It is reported only if a collective turns out to
    /// be unordered.
    pub void_wait: Option<Hazard>,
}

impl Group {
    /// Adds a collective call.
    pub fn add(&mut self, collective: CollectiveCall) {
        if !self
            .collectives
            .iter()
            .any(|known| known.comm == collective.comm && known.on.is_same(collective.on))
        {
            self.collectives.push(collective);
        }
    }

    /// Notes an event record on `on`. The guard needs this when it runs without the model.
    pub fn note_record(&mut self, on: StreamRef) {
        self.note(on, Action::Record, false);
    }

    pub(crate) fn note(&mut self, on: StreamRef, action: Action, mixes_events: bool) {
        self.mixes_events |= mixes_events;
        if !self.collectives.is_empty() && !self.actions.contains(&(on, action)) {
            self.actions.push((on, action));
        }
    }

    /// Empties the group for the thread's next one, and keeps its allocations.
    pub fn clear(&mut self) {
        self.collectives.clear();
        self.actions.clear();
        self.launches.clear();
        (self.mixes_events, self.void_wait) = (false, None);
    }

    /// Whether the group has no collective, as when it only creates communicators.
    pub fn is_empty(&self) -> bool {
        self.collectives.is_empty()
    }

    /// The first call of each communicator.
    pub(crate) fn first_calls(&self) -> impl Iterator<Item = &CollectiveCall> {
        let is_first = |&(index, collective): &(usize, &CollectiveCall)| {
            self.collectives[..index].iter().all(|other| other.comm != collective.comm)
        };
        self.collectives.iter().enumerate().filter(is_first).map(|(_, collective)| collective)
    }

    pub(crate) fn streams_of(&self, comm: usize) -> impl Iterator<Item = StreamRef> {
        self.collectives
            .iter()
            .filter(move |collective| collective.comm == comm)
            .map(|collective| collective.on)
    }

    /// Whether one of the group's calls was given this stream.
    pub(crate) fn uses_stream(&self, on: StreamRef) -> bool {
        self.collectives.iter().any(|collective| collective.on.is_same(on))
    }

    pub(crate) fn did(&self, on: StreamRef, action: Action) -> bool {
        self.actions.iter().any(|&(other, done)| done == action && other.is_same(on))
    }
}
