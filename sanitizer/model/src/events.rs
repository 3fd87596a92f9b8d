//! Events: what each stands for, and the waits that order nothing.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::{
    Awaited, Group, Hazard, Kind, Model, On, Origin,
    group::Deed,
    model::{Event, Meaning, Suspect},
};

/// What a wait turned out to be.
pub enum Waited {
    /// It holds, or loses nothing.
    Soundly,
    /// It orders nothing, and the work that the event stands for does not otherwise come first.
    Skipped(Hazard),
    /// Nothing has recorded the event, and other streams have work. The first turn of a pipelined
    /// loop looks like this too, so give it to [`Model::suspect`].
    ForNothing(Hazard),
}

impl Model {
    /// The runtime has made an event.
    pub fn create_event(&mut self, handle: usize, is_shared: bool, origin: Origin) {
        self.dead_events.revive(handle);
        self.events.insert(
            handle,
            Event {
                meaning: Meaning::Nothing,
                is_shared,
                created: Some(origin),
                ..Event::default()
            },
        );
    }

    /// The event may be recorded out of sight from now on, as by a graph's node.
    pub fn share_event(&mut self, handle: usize) {
        let event = self.events.entry(handle).or_default();
        (event.is_shared, event.suspect) = (true, None);
    }

    /// Whether other processes or graphs may be using it.
    pub fn is_shared(&self, handle: usize) -> bool {
        self.events.get(&handle).is_some_and(|event| event.is_shared)
    }

    /// Returns a wait for it that now never will have meant anything.
    pub fn destroy_event(&mut self, handle: usize, origin: Origin) -> Option<Hazard> {
        let event = self.events.remove(&handle).unwrap_or_default();
        self.dead_events.bury(handle, event.created, origin);
        event.suspect.map(|suspect| suspect.hazard.clone())
    }

    /// See [`Waited::ForNothing`]. `count` is one higher until the event is recorded or destroyed, so
    /// that what is left can be read however the process ends.
    pub fn suspect(&mut self, handle: usize, hazard: Hazard, count: &'static AtomicU64) {
        if let Some(event @ Event { meaning: Meaning::Nothing, .. }) = self.events.get_mut(&handle)
        {
            count.fetch_add(1, Relaxed);
            event.suspect = Some(Suspect { hazard, count }.into());
        }
    }

    /// What using or destroying the handle would be, if its event is gone.
    #[inline]
    pub fn check_event(&self, handle: usize, destroys: bool) -> Option<Hazard> {
        self.dead_events.misuse("event", handle, destroys)
    }

    /// Makes the event stand for the stream's work so far. Returns whether it has had a plain record too.
    pub(crate) fn bind(&mut self, handle: usize, slot: usize) -> bool {
        let event = self.events.entry(handle).or_default();
        event.clock.become_like(&self.streams[slot].clock);
        (event.meaning, event.suspect, event.was_bound) = (Meaning::Work, None, true);
        event.remembered.is_some()
    }

    /// A plain record.
    pub fn record(&mut self, handle: usize, on: On, group: Option<&mut Group>) {
        let slot = self.slot(on);
        let capture = self.streams[slot].capture;
        if capture.is_none() {
            self.advance(slot);
        }
        let (event, stream) = (self.events.entry(handle).or_default(), &self.streams[slot]);
        event.clock.become_like(&stream.clock);
        (event.meaning, event.suspect) = (capture.map_or(Meaning::Work, Meaning::Captured), None);
        event.remembered = Some((stream.key, stream.serial));
        group
            .into_iter()
            .filter(|_| capture.is_none())
            .for_each(|group| group.note(on, Deed::Record, event.was_bound));
    }

    /// `skips` says that the runtime takes an event for complete once its stream is gone, as HIP does.
    pub fn wait(
        &mut self,
        on: On,
        handle: usize,
        skips: bool,
        mut group: Option<&mut Group>,
    ) -> Waited {
        let slot = self.slot(on);
        let event = self.events.entry(handle).or_default();
        match event.meaning {
            Meaning::Captured(capture) if self.captures.contains(&capture) => {
                self.streams[slot].capture = Some(capture)
            }
            _ => {}
        }
        if self.streams[slot].capture.is_some() {
            return Waited::Soundly;
        }
        let is_empty = matches!(event.meaning, Meaning::Nothing) && !event.is_shared;
        group.iter_mut().for_each(|group| {
            group.note(on, if is_empty { Deed::EmptyWait } else { Deed::Wait }, false)
        });
        if event.is_shared || matches!(event.meaning, Meaning::Unknown | Meaning::Captured(_)) {
            self.wait_for_anything(on);
            return Waited::Soundly;
        }
        self.advance(slot);
        let event = &self.events[&handle];
        let gone = event.remembered.filter(|&(key, serial)| {
            skips && !On::is_special(key.handle) && !self.is_live(key, serial)
        });
        match gone {
            _ if is_empty && event.suspect.is_none() && self.has_unordered_work(slot) => {
                let message = format!(
                    "the wait for event {handle:#x} orders nothing, since nothing has recorded it"
                );
                Waited::ForNothing(Hazard {
                    created: event.created.clone(),
                    ..Hazard::new(Kind::EmptyWait, message)
                })
            }
            Some((key, _)) if !self.streams[slot].clock.covers(&event.clock) => {
                let message = format!(
                    "HIP skips the wait for event {handle:#x}: the event stands for unfinished work, but remembers the destroyed stream {:#x}",
                    key.handle
                );
                let with_history =
                    self.dead_streams.hazard(key.handle, Kind::SkippedWait, || message.clone());
                Waited::Skipped(
                    with_history.unwrap_or_else(|| Hazard::new(Kind::SkippedWait, message)),
                )
            }
            _ => {
                self.streams[slot].clock.join(&event.clock);
                Waited::Soundly
            }
        }
    }

    /// Before the host waits for an event, or asks whether it is complete.
    pub fn await_event(&self, handle: usize) -> Awaited {
        match self.events.get(&handle) {
            Some(Event {
                meaning: Meaning::Nothing | Meaning::Work,
                is_shared: false,
                clock,
                ..
            }) => Awaited(clock.clone()),
            _ => self.await_device(None),
        }
    }
}
