//! The model's methods for races on memory.
//!
//! An operation is first added to its stream, by [`Model::work`] or [`Model::launch`]. Once the
//! runtime has accepted it, its accesses follow, with the point that [`Model::last_point`] gave.

use std::ops::Range;

use crate::{
    Awaited, Hazard, Model, Origin, Point, StreamRef,
    clock::Clock,
    memory::{Access, Allocation, Evidence, Execution, Hasher, Issue, Location, Mode, Operation},
};

/// The sizes of the elements that a kernel's offset can count.
const ELEMENT_BYTES: [usize; 5] = [1, 2, 4, 8, 16];

impl Model {
    /// The stream's latest work. Returns `None` if its accesses cannot be checked: during a capture,
    /// or on a stream whose creation was not seen.
    #[inline]
    pub fn last_point(&mut self, on: StreamRef) -> Option<Point> {
        let slot = self.slot(on);
        let stream = &self.streams[slot];
        let is_known = stream.created.is_some() || StreamRef::is_special(on.handle);
        (stream.capture.is_none() && is_known).then(|| Point::at(self.latest(slot)))
    }

    /// Whether the stream's work goes into a graph.
    pub fn is_capturing(&mut self, on: StreamRef) -> bool {
        let slot = self.slot(on);
        self.streams[slot].capture.is_some()
    }

    /// Adds an allocation, whose bytes have had no access.
    pub fn allocate(&mut self, range: Range<usize>, location: Location, origin: Origin) {
        if !range.is_empty() {
            self.memory.pinned.forget_overlapping(&range);
            self.memory.clear(range.clone());
            self.memory.allocations.insert(Allocation { range, location, origin });
        }
    }

    /// The range and the location of the allocation that holds `address`.
    #[inline]
    pub fn allocation(&self, address: usize) -> Option<(Range<usize>, Location)> {
        self.memory.allocations.holding(address).map(|one| (one.range.clone(), one.location))
    }

    /// Removes the allocations in `range`. Pinned memory must still be readable.
    pub fn free(&mut self, range: Range<usize>) {
        self.memory.pinned.settle_overlapping(&range);
        self.memory.report_changes();
        self.memory.allocations.remove_overlapping(range.clone());
        self.memory.clear(range);
    }

    /// Notes that the work at `point` frees the allocation at `start`.
    pub fn free_at(&mut self, start: usize, point: Point) {
        self.memory.allocations.frees.insert(start, point.timestamp());
    }

    /// Makes each of these streams follow the work so far of them all, as the ranks of an all-reduce do.
    pub fn join_streams(&mut self, streams: &[StreamRef]) {
        let slots = Vec::from_iter(streams.iter().map(|&on| self.slot(on)));
        let all: Clock =
            slots.iter().flat_map(|&slot| self.streams[slot].clock.entries()).copied().collect();
        slots
            .into_iter()
            .for_each(|slot| self.streams[slot].clock.join_unfinished(&all, &self.host.shared));
    }

    /// Checks the declared accesses of the operation at `point`, which `thread` has issued.
    pub fn access(
        &mut self,
        operation: &Operation,
        point: Point,
        thread: Option<usize>,
        accesses: &[Access],
    ) {
        let timestamp = point.timestamp();
        let stream = &mut self.streams[timestamp.slot];
        for Access { range, .. } in accesses.iter().filter(|access| access.mode != Mode::Read) {
            self.memory.pinned.forget_overlapping(range);
        }
        if let Some(Access { range, .. }) =
            accesses.iter().find(|access| access.mode == Mode::Write)
        {
            stream.last_writes.rotate_right(1);
            stream.last_writes[0] = (range.start, range.len());
        }
        // A library may order a call after its communicator's last one from a thread of its own, later.
        let with_last_call = operation.communicator.map(|comm| {
            let clock = self.memory.communicators.entry(comm).or_default();
            clock.join_unfinished(&stream.clock, &self.host.shared);
            clock.clone()
        });
        let clock = with_last_call.as_ref().unwrap_or(&stream.clock);
        self.memory.submit(
            operation,
            accesses,
            None,
            Issue { timestamp, clock, host: &self.host, thread },
        );
    }

    /// Checks the kernel at `point`. `pointers` has a one-byte access for each word of its arguments
    /// that may be a pointer, and is left with those that are. `integers` are its small arguments. With
    /// a `ticket`, the check waits for [`Self::executed`].
    #[inline]
    pub fn access_by_kernel(
        &mut self,
        operation: &Operation,
        (point, thread): (Point, Option<usize>),
        pointers: &mut Vec<Access>,
        integers: &[usize],
        ticket: Option<u64>,
    ) {
        let timestamp = point.timestamp();
        let (last_writes, mut reaches_host) = (&self.streams[timestamp.slot].last_writes, false);
        pointers.retain_mut(|access| {
            let pointer = access.range.start;
            let Some((end, location)) = self.memory.allocations.end_and_location(pointer) else {
                return false;
            };
            reaches_host |= location != Location::Device && access.evidence != Evidence::Weak;
            // A pipeline gives each chunk's kernel the array's start, and the offset or the index of the
            // chunk that its stream has just filled.
            let is_offset_to = |&(start, bytes): &(usize, usize)| {
                let reaches = |&integer: &usize| {
                    ELEMENT_BYTES
                        .iter()
                        .chain([&bytes])
                        .any(|&unit| integer.wrapping_mul(unit) == start - pointer)
                };
                start > pointer && start < end && integers.iter().any(reaches)
            };
            if last_writes.iter().any(is_offset_to) {
                access.evidence = Evidence::Weak;
            }
            true
        });
        let issue = Issue {
            timestamp,
            clock: &self.streams[timestamp.slot].clock,
            host: &self.host,
            thread,
        };
        self.memory.submit(operation, pointers, ticket, issue);
        if reaches_host {
            self.signal_host(point);
        }
    }

    /// Gives the virtual device's report on the kernel with this ticket, or `None` if it has none.
    pub fn executed(&mut self, ticket: u64, execution: Option<Execution>) {
        self.memory.add_execution(ticket, execution);
        self.memory.drain(&self.host.any);
    }

    /// Checks all operations that still wait for the virtual device. Call this when the process ends.
    pub fn flush(&mut self) {
        let all: Clock = (0..self.streams.len()).map(|slot| self.latest(slot)).collect();
        self.memory.drain(&all);
    }

    /// Notes that the work at `point` accesses unknown memory, or may wait for the host.
    #[inline]
    pub fn unchecked_work(&mut self, point: Point) {
        self.memory.unchecked.add(point.timestamp());
        self.memory.pinned.doubt_all();
    }

    /// Notes that the work at `point` may write a flag that the host polls.
    pub fn signal_host(&mut self, point: Point) {
        self.unchecked_work(point);
        self.host.possible.join(&self.streams[point.timestamp().slot].clock);
    }

    /// Watches `range` for a write by the host, if it is pinned. The copy at `point` reads it.
    pub fn watch_source(
        &mut self,
        copy: &Operation,
        point: Point,
        range: Range<usize>,
        hasher: Hasher,
    ) {
        let (timestamp, finished) = (point.timestamp(), &self.host.any);
        let is_pinned = self.allocation(range.start).is_some_and(|(whole, location)| {
            location == Location::Pinned && range.end <= whole.end
        });
        if is_pinned
            && !finished.follows(timestamp)
            && !self.memory.may_be_written(&range, finished)
        {
            let (clock, is_certain) =
                (&self.streams[timestamp.slot].clock, finished.covers(&self.memory.unchecked));
            self.memory.pinned.watch(copy, (timestamp, clock), range, hasher, is_certain);
        }
    }

    /// Adds a host function, which may wait for anything. Returns its point, and the work that is
    /// complete when it begins.
    pub fn add_host_function(&mut self, on: StreamRef) -> (Point, Awaited) {
        let point = self.point(on);
        let before = self.await_stream(on);
        self.wait_for_anything(on);
        self.memory.pinned.add_function(point.timestamp());
        (point, before)
    }

    /// Notes that a host function begins. Whatever it does may tell any thread so.
    pub fn begin_host_function(&mut self, point: Point, before: &Awaited) {
        self.awaited(before);
        self.memory.pinned.begin_function(point.timestamp());
    }

    /// Notes that a host function has ended, or will never run.
    pub fn end_host_function(&mut self, point: Point) {
        self.memory.pinned.end_function(point.timestamp());
    }

    /// Notes that a thread is about to wait for the GPU, or to query it.
    pub fn before_wait(&mut self) {
        self.memory.pinned.before_wait();
    }

    /// Returns the races that have been found since the last call.
    #[inline]
    pub fn take_races(&mut self) -> Vec<Hazard> {
        self.memory.take_hazards()
    }

    /// Whether so much unfinished work was tracked that some had to be forgotten.
    #[inline]
    pub fn has_overflowed(&self) -> bool {
        self.memory.has_overflowed
    }
}
