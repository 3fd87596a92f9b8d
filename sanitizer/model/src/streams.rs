//! Streams: their lifetime, and the order that they and the host give to work.
//!
//! Where the truth cannot be seen, order is assumed, so that doubt never makes a finding. What one
//! thread has waited for counts for all, since threads can synchronise out of sight.

use crate::{
    Awaited, Hazard, Model, On, Origin,
    clock::{Clock, Moment},
    model::Stream,
};

/// A slot whose work may still run is reused only when this many wait. That can hide a race with
/// the old stream, and keeps clocks short.
const MOST_IDLE_SLOTS: usize = 256;

impl Model {
    fn add_stream(&mut self, on: On, blocking: bool, created: Option<Origin>) -> usize {
        let null = (blocking && !on.is_null()).then(|| self.slot(On { handle: 0, ..on }));
        let is_settled = |&slot: &usize| self.host.get(slot) >= self.streams[slot].clock.get(slot);
        let reusable = self
            .idle_slots
            .iter()
            .position(is_settled)
            .or((self.idle_slots.len() >= MOST_IDLE_SLOTS).then_some(0));
        let slot =
            reusable.and_then(|position| self.idle_slots.remove(position)).unwrap_or_else(|| {
                self.streams.push(Stream::default());
                self.streams.len() - 1
            });
        // Its count goes on, so that what others know of the slot stays in the past.
        let mut clock = Clock::default();
        clock.set(slot, self.streams[slot].clock.get(slot));
        self.serials += 1;
        self.streams[slot] = Stream {
            key: on.key(),
            serial: self.serials,
            clock,
            device: on.device,
            null,
            created,
            ..Stream::default()
        };
        self.slots.insert(on.key(), slot);
        slot
    }

    /// A stream that was not seen to be made is taken for a blocking one.
    #[inline]
    pub(crate) fn slot(&mut self, on: On) -> usize {
        self.slots.get(&on.key()).copied().unwrap_or_else(|| self.add_stream(on, true, None))
    }

    pub(crate) fn is_live(&self, key: On, serial: u64) -> bool {
        self.slots.get(&key).is_some_and(|&slot| self.streams[slot].serial == serial)
    }

    /// The runtime has made a stream.
    pub fn create_stream(&mut self, on: On, blocking: bool, origin: Origin) {
        self.retire(on.key());
        self.dead_streams.revive(on.handle);
        self.add_stream(on, blocking, Some(origin));
    }

    fn retire(&mut self, key: On) -> Option<Origin> {
        let slot = *self.slots.get(&key)?;
        if self.streams[slot].capture == self.streams[slot].own_capture {
            self.end_capture(key);
        }
        self.slots.remove(&key);
        // The null stream must still come to follow its last work.
        if let Some(null) = self.streams[slot].null {
            let clock = self.streams[slot].clock.clone();
            self.streams[null].clock.join(&clock);
            self.streams[null].unjoined.retain(|&other| other != slot);
        }
        self.idle_slots.push_back(slot);
        self.streams[slot].created.take()
    }

    /// The program has destroyed a stream. If the runtime waits for its work, say that too.
    pub fn destroy_stream(&mut self, handle: usize, origin: Origin) {
        let created = self.retire(On { handle, ..On::default() });
        self.dead_streams.bury(handle, created, origin);
    }

    /// The same, where later uses of the handle are not judged.
    pub fn forget_stream(&mut self, handle: usize) {
        self.retire(On { handle, ..On::default() });
    }

    /// A thread has ended, and its own streams with it.
    pub fn end_thread(&mut self, thread: u64) {
        let own: Vec<On> = self
            .slots
            .keys()
            .copied()
            .filter(|key| key.handle == 2 && key.thread == thread)
            .collect();
        own.into_iter().for_each(|key| _ = self.retire(key));
    }

    /// What using or destroying the handle would be, if its stream is gone.
    #[inline]
    pub fn check_stream(&self, handle: usize, destroys: bool) -> Option<Hazard> {
        self.dead_streams.misuse("stream", handle, destroys)
    }

    /// Adds a piece of work, after all that the host and the null stream's rules put before it.
    #[inline]
    pub(crate) fn advance(&mut self, slot: usize) -> Moment {
        let stream = &mut self.streams[slot];
        if stream.host_seen != self.host_version {
            stream.host_seen = self.host_version;
            stream.clock.join(&self.host);
        }
        let tick = stream.clock.get(slot) + 1;
        stream.clock.set(slot, tick);
        while let Some(other) = self.streams[slot].unjoined.pop() {
            self.join(slot, other);
        }
        if let Some(null) = self.streams[slot].null {
            if self.streams[slot].clock.get(null) < self.streams[null].clock.get(null) {
                self.join(slot, null);
            }
            if !self.streams[null].unjoined.contains(&slot) {
                self.streams[null].unjoined.push(slot);
            }
        }
        Moment { slot, tick }
    }

    fn join(&mut self, slot: usize, other: usize) {
        if let Ok([stream, other]) = self.streams.get_disjoint_mut([slot, other]) {
            stream.clock.join(&other.clock);
        }
    }

    /// A copy, a memset or other work that is no kernel.
    pub fn work(&mut self, on: On) {
        let slot = self.slot(on);
        if self.streams[slot].capture.is_none() {
            self.advance(slot);
        }
    }

    /// The stream waits for something out of sight, such as a value in memory. That may be anything.
    pub fn wait_for_anything(&mut self, on: On) {
        let slot = self.slot(on);
        self.advance(slot);
        (0..self.streams.len()).for_each(|other| self.join(slot, other));
    }

    /// Whether some kernel or copy may not come before the next work on the stream in `slot`.
    pub(crate) fn has_unordered_work(&self, slot: usize) -> bool {
        let clock = &self.streams[slot].clock;
        self.streams
            .iter()
            .enumerate()
            .any(|(other, stream)| clock.get(other) < stream.clock.get(other))
    }

    /// Before the host waits for a stream, or asks whether it is idle.
    pub fn await_stream(&mut self, on: On) -> Awaited {
        let slot = self.slot(on);
        let mut clock = self.streams[slot].clock.clone();
        self.streams[slot]
            .unjoined
            .iter()
            .for_each(|&other| clock.join(&self.streams[other].clock));
        Awaited(clock)
    }

    /// Before the host waits for one device, or for all.
    pub fn await_device(&self, device: Option<usize>) -> Awaited {
        let mut clock = Clock::default();
        let streams = self
            .streams
            .iter()
            .filter(|stream| device.is_none_or(|device| device == stream.device));
        streams.for_each(|stream| clock.join(&stream.clock));
        Awaited(clock)
    }

    /// The wait has succeeded.
    pub fn awaited(&mut self, Awaited(clock): &Awaited) {
        if !self.host.covers(clock) {
            self.host.join(clock);
            self.host_version += 1;
        }
    }

    /// From here the stream's work is noted and not run.
    pub fn begin_capture(&mut self, on: On) {
        let slot = self.slot(on);
        self.serials += 1;
        self.streams[slot].capture = Some(self.serials);
        self.streams[slot].own_capture = Some(self.serials);
        self.captures.push(self.serials);
    }

    /// Ends the capture for every stream that has joined it.
    pub fn end_capture(&mut self, on: On) {
        let slot = self.slot(on);
        let Some(ended) = self.streams[slot].capture else { return };
        self.captures.retain(|&capture| capture != ended);
        self.streams
            .iter_mut()
            .for_each(|stream| _ = stream.capture.take_if(|capture| *capture == ended));
    }

    /// While one is, some runtimes refuse to synchronise anything.
    pub fn is_any_capturing(&self) -> bool {
        !self.captures.is_empty()
    }
}
