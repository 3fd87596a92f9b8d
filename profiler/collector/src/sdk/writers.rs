//! Tracks which call wrote each packet of one hardware queue.
//!
//! The SDK announces a queue's dispatches in the order of their packets. So the next dispatch is the
//! next dispatch packet, and its call is the one that reserved that packet's slot.

use std::{collections::BTreeMap, ops::Range};

/// A dispatch's workgroup and grid sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DispatchSize {
    pub workgroup: [u32; 3],
    pub grid: [u32; 3],
}

/// A queue's ring of packets. Slots are numbered from the queue's start, and do not wrap.
pub trait Ring {
    fn size(&self) -> u64;
    /// The slots from the read index to the write index. Earlier slots may have been overwritten.
    fn unread(&self) -> Range<u64>;
    /// The sizes of the dispatch in `slot`, or `None` for a packet that is not a kernel dispatch.
    fn dispatch_size(&self, slot: u64) -> Option<DispatchSize>;
}

#[derive(Default)]
pub struct PacketWriters {
    /// Each reservation's first slot and its call's correlation id, keyed by the slot that follows
    /// the reservation.
    reservations: BTreeMap<u64, (u64, u64)>,
    /// Every dispatch before this slot has been announced, and none from it on. `None` when that is not known.
    next: Option<u64>,
}

impl PacketWriters {
    /// Notes that a call has reserved `slots`, and has not yet written them.
    pub fn reserve(&mut self, slots: Range<u64>, correlation: u64, read_index: u64) {
        while let Some(read) = self.reservations.first_entry().filter(|it| *it.key() <= read_index)
        {
            read.remove();
        }
        if read_index == slots.start {
            // The queue is empty, so its next dispatch can only be in these slots or later ones.
            self.next.get_or_insert(slots.start);
        }
        if !slots.is_empty() {
            self.reservations.insert(slots.end, (slots.start, correlation));
        }
    }

    /// Returns the correlation id of the call that wrote the dispatch that the SDK now announces.
    /// If a dispatch does not match the next packet, this returns `None` until the queue has been
    /// empty.
    pub fn announce(&mut self, ring: &impl Ring, dispatch_size: DispatchSize) -> Option<u64> {
        let unread = ring.unread();
        let (slot, _) = (self.next.take()?.max(unread.start)..unread.end)
            .find_map(|slot| Some((slot, ring.dispatch_size(slot)?)))
            .filter(|&(_, found)| found == dispatch_size)?;
        self.next = Some(slot + 1);
        let (_, &(first, correlation)) = self.reservations.range(slot + 1..).next()?;
        (first <= slot).then_some(correlation)
    }

    /// How many dispatches have been written, and not announced.
    pub fn unannounced(&self, ring: &impl Ring) -> u64 {
        let unread = ring.unread();
        // An SDK that is shutting down passes packets on without announcing them, so packets that
        // were read count too.
        let oldest_kept = unread.start.min(unread.end.saturating_sub(ring.size()));
        let first = self.next.map_or(unread.start, |next| next.max(oldest_kept));
        let slots = first..unread.end.min(oldest_kept + ring.size());
        slots.filter(|&slot| ring.dispatch_size(slot).is_some()).count() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BARRIER: u32 = 0;

    fn dispatch_size(grid: u32) -> DispatchSize {
        DispatchSize { workgroup: [1; 3], grid: [grid, 1, 1] }
    }

    /// A test queue, in which each packet is represented by its grid size.
    #[derive(Default)]
    struct Packets {
        written: Vec<u32>,
        read: u64,
    }

    impl Ring for Packets {
        fn size(&self) -> u64 {
            8
        }

        fn unread(&self) -> Range<u64> {
            self.read..self.written.len() as u64
        }

        fn dispatch_size(&self, slot: u64) -> Option<DispatchSize> {
            let mut same_place = self.written[slot as usize..].iter().step_by(8);
            same_place.next_back().filter(|&&grid| grid != BARRIER).map(|&grid| dispatch_size(grid))
        }
    }

    impl Packets {
        fn write(&mut self, writers: &mut PacketWriters, correlation: u64, grids: &[u32]) {
            let first = self.written.len() as u64;
            writers.reserve(first..first + grids.len() as u64, correlation, self.read);
            self.written.extend(grids);
        }
    }

    #[test]
    fn dispatches_go_to_the_calls_that_wrote_them_past_barriers_and_around_the_ring() {
        let (mut ring, mut writers) = (Packets::default(), PacketWriters::default());
        for _ in 0..3 {
            ring.write(&mut writers, 1, &[BARRIER; 7]);
            ring.read += 7;
            ring.write(&mut writers, 12, &[5]);
            ring.write(&mut writers, 13, &[BARRIER]);
            ring.write(&mut writers, 11, &[BARRIER, 5, 5]);
            assert_eq!(writers.unannounced(&ring), 3);
            assert_eq!(
                [5; 3].map(|it| writers.announce(&ring, dispatch_size(it))),
                [12, 11, 11].map(Some)
            );
            assert_eq!(writers.unannounced(&ring), 0);
            ring.read += 5;
        }
        assert_eq!(writers.reservations.len(), 3);
    }

    #[test]
    fn a_dispatch_that_is_not_the_next_packet_leaves_none_matched_until_the_queue_is_empty() {
        let (mut ring, mut writers) = (Packets::default(), PacketWriters::default());
        ring.write(&mut writers, 1, &[5, 6]);
        assert_eq!(writers.announce(&ring, dispatch_size(6)), None);
        ring.write(&mut writers, 2, &[5]);
        assert_eq!(writers.announce(&ring, dispatch_size(5)), None);
        ring.read = 3;
        ring.write(&mut writers, 3, &[5]);
        assert_eq!(writers.announce(&ring, dispatch_size(5)), Some(3));
    }

    #[test]
    fn a_packet_whose_reservation_was_not_seen_has_no_call() {
        let (mut ring, mut writers) = (Packets::default(), PacketWriters::default());
        ring.write(&mut writers, 1, &[5]);
        ring.written.push(5);
        ring.write(&mut writers, 2, &[5]);
        assert_eq!(
            [5; 3].map(|it| writers.announce(&ring, dispatch_size(it))),
            [Some(1), None, Some(2)]
        );
    }

    #[test]
    fn dispatches_that_were_read_without_being_announced_are_counted() {
        let (mut ring, mut writers) = (Packets::default(), PacketWriters::default());
        ring.write(&mut writers, 1, &[5, BARRIER, 5]);
        ring.read = 3;
        assert_eq!(writers.unannounced(&ring), 2);
    }
}
