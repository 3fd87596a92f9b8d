//! Streams: their lifetime, and the order that stream semantics and host waits give to work.
//!
//! Where the model cannot see whether work is ordered, it assumes that the work is ordered, to
//! avoid false findings.

use std::mem;

use crate::{Awaited, Hazard, Model, Origin, StreamRef, clock::Timestamp, model::Stream};

/// A destroyed stream's slot is normally reused only after its work has ended. Once this many slots
/// are idle, the oldest is reused anyway. That keeps clocks short, but can hide a race with the old
/// stream.
const MAX_IDLE_SLOTS: usize = 256;

impl Model {
    fn add_stream(&mut self, on: StreamRef, blocking: bool, created: Option<Origin>) -> usize {
        let null = (blocking && !on.is_null()).then(|| self.slot(StreamRef { handle: 0, ..on }));
        let has_finished = |&slot: &usize| self.host.any.follows(self.latest(slot));
        let reusable = self.idle_slots.iter().take(MAX_IDLE_SLOTS).position(has_finished).or((self
            .idle_slots
            .len()
            >= MAX_IDLE_SLOTS)
            .then_some(0));
        let slot =
            reusable.and_then(|position| self.idle_slots.remove(position)).unwrap_or_else(|| {
                self.streams.push(Stream::default());
                self.streams.len() - 1
            });
        // The slot's count continues, so that other clocks' entries for the old stream do not cover
        // the new one's work.
        let tick = self.streams[slot].tick;
        let is_device_known = created.is_some() || StreamRef::is_special(on.handle);
        self.serials += 1;
        self.streams[slot] = Stream {
            key: on.key(),
            serial: self.serials,
            tick,
            device: Some(on.device)
                .filter(|&device| is_device_known && device != StreamRef::ANY_DEVICE),
            null,
            created,
            ..Stream::default()
        };
        self.slots.insert(on.key(), slot);
        slot
    }

    /// The stream's slot. A stream whose creation was not seen is added now, as a blocking stream.
    #[inline]
    pub(crate) fn slot(&mut self, on: StreamRef) -> usize {
        let key = on.key();
        match self.last_used {
            Some((last, slot)) if last == key => slot,
            _ => self.look_up(on),
        }
    }

    fn look_up(&mut self, on: StreamRef) -> usize {
        let slot =
            self.slots.get(&on.key()).copied().unwrap_or_else(|| self.add_stream(on, true, None));
        self.last_used = Some((on.key(), slot));
        slot
    }

    /// The latest work of the stream in `slot`.
    #[inline]
    pub(crate) fn latest(&self, slot: usize) -> Timestamp {
        Timestamp { slot, tick: self.streams[slot].tick }
    }

    /// Whether the next work of the stream in `slot` comes after `earlier`. Any thread's wait counts.
    pub(crate) fn is_after(&self, slot: usize, earlier: Timestamp) -> bool {
        self.streams[slot].clock.follows(earlier) || self.host.any.follows(earlier)
    }

    pub(crate) fn is_live(&self, key: StreamRef, serial: u64) -> bool {
        self.slots.get(&key).is_some_and(|&slot| self.streams[slot].serial == serial)
    }

    /// Adds a stream that the runtime has created.
    pub fn create_stream(&mut self, on: StreamRef, blocking: bool, origin: Origin) {
        self.free_slot(on.key());
        self.destroyed_streams.remove(on.handle);
        self.add_stream(on, blocking, Some(origin));
    }

    /// Frees a stream's slot, and returns where the stream was created.
    fn free_slot(&mut self, key: StreamRef) -> Option<Origin> {
        let slot = *self.slots.get(&key)?;
        if self.streams[slot].capture == self.streams[slot].own_capture {
            self.end_capture(key);
        }
        self.slots.remove(&key);
        self.last_used = None;
        if self.slots.len() < self.slots.capacity() / 8 {
            self.slots.shrink_to_fit();
        }
        // Later work on the null stream, and a wait for the device, must still follow this stream's work.
        let clock = mem::take(&mut self.streams[slot].clock);
        if let Some(null) = self.streams[slot].null {
            self.streams[null].clock.join_unfinished(&clock, &self.host.shared);
            self.streams[null].unjoined.remove(&slot);
        }
        let retired = self.retired.entry(self.streams[slot].device).or_default();
        retired.join_unfinished(&clock, &self.host.shared);
        self.idle_slots.push_back(slot);
        self.streams[slot].created.take()
    }

    /// Marks a stream as destroyed. If the runtime's destroy waits for the stream's work, the
    /// caller must also report that through [`Model::awaited`].
    pub fn destroy_stream(&mut self, handle: usize, origin: Origin) {
        let created = self.free_slot(StreamRef { handle, ..StreamRef::default() });
        self.destroyed_streams.insert(handle, created, origin);
    }

    /// Removes a destroyed stream without remembering its handle, so that later uses are not
    /// reported.
    pub fn forget_stream(&mut self, handle: usize) {
        self.free_slot(StreamRef { handle, ..StreamRef::default() });
    }

    /// Notes that a destroyed handle is valid again, because a call that was not seen has reused it.
    pub fn revive(&mut self, handle: usize) {
        self.destroyed_streams.remove(handle);
        self.destroyed_events.remove(handle);
    }

    /// Removes the per-thread streams of a thread that has exited.
    pub fn end_thread(&mut self, thread: u64) {
        // Handle 2 is `hipStreamPerThread`.
        let thread_streams: Vec<StreamRef> = self
            .slots
            .keys()
            .copied()
            .filter(|key| key.handle == 2 && key.thread == thread)
            .collect();
        thread_streams.into_iter().for_each(|key| _ = self.free_slot(key));
    }

    /// The hazard of using the handle, or of destroying it if `destroys` is set. Returns `None`
    /// unless the stream has been destroyed.
    #[inline]
    pub fn check_stream(&self, handle: usize, destroys: bool) -> Option<Hazard> {
        if StreamRef::is_special(handle) {
            return None;
        }
        self.destroyed_streams.misuse("stream", handle, destroys)
    }

    /// Adds a piece of work to a stream, ordered by the null stream's implicit synchronisation.
    #[inline]
    pub(crate) fn advance(&mut self, slot: usize) -> Timestamp {
        self.streams[slot].tick += 1;
        let timestamp = self.latest(slot);
        if !self.streams[slot].unjoined.is_empty() {
            mem::take(&mut self.streams[slot].unjoined)
                .into_iter()
                .for_each(|other| self.join(slot, other));
        }
        if let Some(null) = self.streams[slot].null {
            if !self.streams[slot].clock.follows(self.latest(null)) {
                self.join(slot, null);
            }
            self.streams[null].unjoined.insert(slot);
        }
        self.streams[slot].clock.add(timestamp);
        timestamp
    }

    fn join(&mut self, slot: usize, other: usize) {
        if let Ok([stream, other]) = self.streams.get_disjoint_mut([slot, other]) {
            stream.clock.join_unfinished(&other.clock, &self.host.shared);
        }
    }

    /// Adds a copy, a memset or other work that is not a kernel.
    pub fn work(&mut self, on: StreamRef) {
        let slot = self.slot(on);
        if self.streams[slot].capture.is_none() {
            self.advance(slot);
        }
    }

    /// Adds a wait for something that the model cannot see, such as a value in memory. The stream
    /// is then assumed to follow all work so far.
    pub fn wait_for_anything(&mut self, on: StreamRef) {
        let slot = self.slot(on);
        self.advance(slot);
        let Awaited(all) = self.await_device(None);
        self.streams[slot].clock.join_unfinished(&all, &self.host.shared);
    }

    /// Whether any work is not yet ordered before the next work on the stream in `slot`.
    pub(crate) fn has_unordered_work(&self, slot: usize) -> bool {
        (0..self.streams.len()).any(|other| !self.is_after(slot, self.latest(other)))
    }

    /// The work that a synchronize or a query of the stream covers. Call this first, and pass the
    /// result to [`Model::awaited`] if the runtime's call succeeds.
    pub fn await_stream(&mut self, on: StreamRef) -> Awaited {
        let slot = self.slot(on);
        let mut clock = self.streams[slot].clock.clone();
        self.streams[slot]
            .unjoined
            .iter()
            .for_each(|&other| clock.join(&self.streams[other].clock));
        Awaited(clock)
    }

    /// The work that a synchronize of one device covers, or of all devices for `None`. Call this
    /// first, and pass the result to [`Model::awaited`] if the runtime's call succeeds.
    pub fn await_device(&self, device: Option<usize>) -> Awaited {
        let is_covered = |own: Option<usize>| device.zip(own).is_none_or(|(one, own)| one == own);
        let live = self.slots.values().map(|&slot| &self.streams[slot]);
        let clocks = live.map(|stream| (stream.device, &stream.clock));
        let retired = self.retired.iter().map(|(&device, clock)| (device, clock));
        let covered = clocks.chain(retired).filter(|&(own, _)| is_covered(own));
        Awaited(covered.flat_map(|(_, clock)| clock.entries()).copied().collect())
    }

    /// Notes that a host wait has succeeded, so that all later work follows the work that it
    /// covered.
    pub fn awaited(&mut self, awaited: &Awaited) {
        self.awaited_by(None, awaited);
    }

    /// As [`Self::awaited`]. If a `thread` is given, a race on memory is hidden only from that thread,
    /// until [`Self::share_waits`]. Threads have small numbers.
    pub fn awaited_by(&mut self, thread: Option<usize>, Awaited(clock): &Awaited) {
        self.host.learn(thread, clock);
        self.memory.after_wait(&self.host);
    }

    /// Notes a call that may or may not have waited, such as a `hipMemset` of device memory.
    pub fn possibly_awaited(&mut self, Awaited(clock): &Awaited) {
        self.host.any.join(clock);
        self.host.possible.join(clock);
        self.memory.after_wait(&self.host);
    }

    /// Notes that `thread` may have told other threads of all that it has waited for.
    pub fn share_waits(&mut self, thread: usize) {
        self.host.share(thread);
    }

    /// Starts a graph capture. Until it ends, the stream's work does not run and so orders nothing.
    pub fn begin_capture(&mut self, on: StreamRef) {
        let slot = self.slot(on);
        self.serials += 1;
        self.streams[slot].capture = Some(self.serials);
        self.streams[slot].own_capture = Some(self.serials);
        self.captures.push(self.serials);
    }

    /// Ends the capture for every stream that has joined it.
    pub fn end_capture(&mut self, on: StreamRef) {
        let slot = self.slot(on);
        let Some(ended) = self.streams[slot].capture else { return };
        self.captures.retain(|&capture| capture != ended);
        self.streams
            .iter_mut()
            .for_each(|stream| _ = stream.capture.take_if(|capture| *capture == ended));
    }

    /// Whether any capture is in progress. During one, some runtimes refuse to synchronise
    /// anything.
    pub fn is_any_capturing(&self) -> bool {
        !self.captures.is_empty()
    }
}
