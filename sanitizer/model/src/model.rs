//! The model's data. `streams`, `events` and `collectives` hold the methods that update it.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use foldhash::HashMap;

use crate::{
    Hazard, Member, On, Origin,
    clock::{Clock, Moment},
    graveyard::Graveyard,
};

/// All that is known of one process's streams, events and communicators.
#[derive(Default)]
pub struct Model {
    pub(crate) streams: Vec<Stream>,
    pub(crate) slots: HashMap<On, usize>,
    pub(crate) idle_slots: VecDeque<usize>,
    pub(crate) serials: u64,
    pub(crate) dead_streams: Graveyard,
    pub(crate) events: HashMap<usize, Event>,
    pub(crate) dead_events: Graveyard,
    pub(crate) communicators: HashMap<usize, Communicator>,
    pub(crate) host: Clock,
    pub(crate) host_version: u64,
    pub(crate) captures: Vec<u64>,
}

#[derive(Default)]
pub(crate) struct Stream {
    pub key: On,
    /// Unique, where slots and handles are reused.
    pub serial: u64,
    pub clock: Clock,
    pub device: usize,
    /// The slot of the null stream that it synchronises with, if it is a blocking stream.
    pub null: Option<usize>,
    /// For a null stream: the blocking streams that have had work since its own last.
    pub unjoined: Vec<usize>,
    pub host_seen: u64,
    pub capture: Option<u64>,
    /// The last capture that began on it, as opposed to one that it joined.
    pub own_capture: Option<u64>,
    pub created: Option<Origin>,
}

#[derive(Default)]
pub(crate) enum Meaning {
    /// Nothing has recorded it.
    Nothing,
    /// The work in its clock.
    Work,
    /// Nodes of the capture with this number.
    Captured(u64),
    /// It is another process's, a graph's, or was not seen to be made.
    #[default]
    Unknown,
}

#[derive(Default)]
pub(crate) struct Event {
    pub meaning: Meaning,
    pub clock: Clock,
    /// Others can record it out of sight, so it never means just what was seen.
    pub is_shared: bool,
    /// The stream of its last plain record, by key and serial. HIP keeps that across stop events.
    pub remembered: Option<(On, u64)>,
    pub was_bound: bool,
    pub created: Option<Origin>,
    pub suspect: Option<Box<Suspect>>,
}

/// A wait that is a finding unless its event is recorded some time. It is counted for as long as it exists.
pub(crate) struct Suspect {
    pub hazard: Hazard,
    pub count: &'static AtomicU64,
}

impl Drop for Suspect {
    fn drop(&mut self) {
        self.count.fetch_sub(1, Relaxed);
    }
}

#[derive(Default)]
pub(crate) struct Communicator {
    pub launches: Vec<Moment>,
    pub member: Option<Member>,
    pub had_one_stream: bool,
}

/// What the host will know once a wait has succeeded.
pub struct Awaited(pub(crate) Clock);
