//! Events: which work each one follows, and the waits for them that have no effect.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::{
    Awaited, Group, Hazard, Kind, Model, Origin, StreamRef,
    group::Action,
    model::{Event, EventState, ProvisionalFinding},
};

/// The effect of a stream's wait for an event.
pub enum WaitOutcome {
    /// The wait takes effect, or no ordering depends on it.
    Soundly,
    /// The runtime skips the wait, and nothing else orders the stream after the event's work.
    Skipped(Hazard),
    /// The event has never been recorded, and other streams have work in flight. The first
    /// iteration of a pipelined loop looks like this too, so pass the hazard to
    /// [`Model::track_provisional`].
    ForNothing(Hazard),
}

impl Model {
    /// Adds an event that the runtime has created.
    pub fn create_event(&mut self, handle: usize, is_shared: bool, origin: Origin) {
        self.destroyed_events.remove(handle);
        self.events.insert(
            handle,
            Event {
                state: EventState::Unrecorded,
                is_shared,
                created: Some(origin),
                ..Event::default()
            },
        );
    }

    /// Marks an event as shared: from now on it can be recorded without a visible call, as by a
    /// graph's node.
    pub fn share_event(&mut self, handle: usize) {
        let event = self.events.entry(handle).or_default();
        (event.is_shared, event.provisional) = (true, None);
    }

    /// Notes that some graph waits for the event.
    pub fn add_wait_node(&mut self, handle: usize) {
        self.wait_nodes.insert(handle);
    }

    /// Adds a graph's launch. It is taken to wait for every event that any graph waits for.
    pub fn launch_graph(&mut self, on: StreamRef) {
        self.work(on);
        let slot = self.slot(on);
        for event in self.wait_nodes.iter().filter_map(|handle| self.events.get(handle)) {
            self.streams[slot].clock.join_unfinished(&event.clock, &self.host.shared);
        }
    }

    /// Whether other processes or graphs may be using the event.
    pub fn is_shared(&self, handle: usize) -> bool {
        self.events.get(&handle).is_some_and(|event| event.is_shared)
    }

    /// Marks an event as destroyed. Returns its provisional finding, if it has one, which is now
    /// certain because the event was never recorded.
    pub fn destroy_event(&mut self, handle: usize, origin: Origin) -> Option<Hazard> {
        self.wait_nodes.remove(&handle);
        let event = self.events.remove(&handle).unwrap_or_default();
        self.destroyed_events.insert(handle, event.created, origin);
        event.provisional.map(|provisional| provisional.hazard.clone())
    }

    /// Attaches a provisional finding from [`WaitOutcome::ForNothing`] to its event. `count` is one
    /// higher until the event is recorded or destroyed, so that the open findings can be counted
    /// however the process ends.
    pub fn track_provisional(&mut self, handle: usize, hazard: Hazard, count: &'static AtomicU64) {
        if let Some(event @ Event { state: EventState::Unrecorded, .. }) =
            self.events.get_mut(&handle)
        {
            count.fetch_add(1, Relaxed);
            event.provisional = Some(ProvisionalFinding { hazard, count }.into());
        }
    }

    /// An alias, for compatibility with release 0.1.0, of [`Self::track_provisional`].
    #[doc(hidden)]
    pub fn suspect(&mut self, handle: usize, hazard: Hazard, count: &'static AtomicU64) {
        self.track_provisional(handle, hazard, count);
    }

    /// The hazard of using the handle, or of destroying it if `destroys` is set. Returns `None`
    /// unless the event has been destroyed.
    #[inline]
    pub fn check_event(&self, handle: usize, destroys: bool) -> Option<Hazard> {
        self.destroyed_events.misuse("event", handle, destroys)
    }

    /// Makes the event a stop event of the stream's latest kernel. Returns whether the event has
    /// had a plain record too.
    pub(crate) fn bind(&mut self, handle: usize, slot: usize) -> bool {
        let event = self.events.entry(handle).or_default();
        event.clock.copy_from(&self.streams[slot].clock);
        (event.state, event.provisional, event.was_bound) = (EventState::Recorded, None, true);
        event.remembered.is_some()
    }

    /// Adds a plain record of an event, such as `hipEventRecord`.
    pub fn record(&mut self, handle: usize, on: StreamRef, group: Option<&mut Group>) {
        let slot = self.slot(on);
        let capture = self.streams[slot].capture;
        if capture.is_none() {
            self.advance(slot);
        }
        let (event, stream) = (self.events.entry(handle).or_default(), &self.streams[slot]);
        event.clock.copy_from(&stream.clock);
        (event.state, event.provisional) =
            (capture.map_or(EventState::Recorded, EventState::Captured), None);
        event.remembered = Some((stream.key, stream.serial));
        group
            .into_iter()
            .filter(|_| capture.is_none())
            .for_each(|group| group.note(on, Action::Record, event.was_bound));
    }

    /// Adds a stream's wait for an event. `skips` says that the runtime treats an event as complete
    /// once the stream of its last record is destroyed, as HIP does.
    pub fn wait(
        &mut self,
        on: StreamRef,
        handle: usize,
        skips: bool,
        mut group: Option<&mut Group>,
    ) -> WaitOutcome {
        let slot = self.slot(on);
        let event = self.events.entry(handle).or_default();
        match event.state {
            EventState::Captured(capture) if self.captures.contains(&capture) => {
                self.streams[slot].capture = Some(capture)
            }
            // A captured wait for any other event becomes a node that waits at each launch.
            _ if self.streams[slot].capture.is_some() => _ = self.wait_nodes.insert(handle),
            _ => {}
        }
        if self.streams[slot].capture.is_some() {
            return WaitOutcome::Soundly;
        }
        let is_empty = matches!(event.state, EventState::Unrecorded) && !event.is_shared;
        group.iter_mut().for_each(|group| {
            group.note(on, if is_empty { Action::EmptyWait } else { Action::Wait }, false)
        });
        if event.is_shared || matches!(event.state, EventState::Unknown | EventState::Captured(_)) {
            self.wait_for_anything(on);
            return WaitOutcome::Soundly;
        }
        self.advance(slot);
        let event = &self.events[&handle];
        let gone = event.remembered.filter(|&(key, serial)| {
            skips && !StreamRef::is_special(key.handle) && !self.is_live(key, serial)
        });
        match gone {
            _ if is_empty && event.provisional.is_none() && self.has_unordered_work(slot) => {
                let message = format!(
                    "the wait for event {handle:#x} orders nothing, since nothing has recorded it"
                );
                WaitOutcome::ForNothing(Hazard {
                    created: event.created.clone(),
                    ..Hazard::new(Kind::EmptyWait, message)
                })
            }
            Some((key, _))
                if !event.clock.entries().iter().all(|&work| self.is_after(slot, work)) =>
            {
                let message = format!(
                    "HIP skips the wait for event {handle:#x}: the event stands for unfinished work, but remembers the destroyed stream {:#x}",
                    key.handle
                );
                let with_history =
                    self.destroyed_streams
                        .hazard(key.handle, Kind::SkippedWait, || message.clone());
                WaitOutcome::Skipped(
                    with_history.unwrap_or_else(|| Hazard::new(Kind::SkippedWait, message)),
                )
            }
            _ => {
                self.streams[slot].clock.join_unfinished(&event.clock, &self.host.shared);
                WaitOutcome::Soundly
            }
        }
    }

    /// The hazard of a query or a synchronize of the event on HIP, which reads the stream of the
    /// event's last record. Returns `None` unless that stream has been destroyed.
    pub fn check_event_stream(&self, handle: usize) -> Option<Hazard> {
        let (key, serial) = self.events.get(&handle)?.remembered?;
        if StreamRef::is_special(key.handle) || self.is_live(key, serial) {
            return None;
        }
        let message = format!(
            "HIP reads the destroyed {key}, on which event {handle:#x} was last recorded. Destroy the stream after the event's last query or synchronize"
        );
        let with_history =
            self.destroyed_streams.hazard(key.handle, Kind::StaleEvent, || message.clone());
        Some(with_history.unwrap_or_else(|| Hazard::new(Kind::StaleEvent, message)))
    }

    /// The work that a synchronize or a query of the event covers. Call this first, and pass the
    /// result to [`Model::awaited`] if the runtime's call succeeds.
    pub fn await_event(&self, handle: usize) -> Awaited {
        match self.events.get(&handle) {
            Some(Event {
                state: EventState::Unrecorded | EventState::Recorded,
                is_shared: false,
                clock,
                ..
            }) => Awaited(clock.clone()),
            _ => self.await_device(None),
        }
    }
}
