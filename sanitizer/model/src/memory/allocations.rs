//! The allocations that the runtime has made or registered.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{
    Origin,
    clock::{Clock, Timestamp},
};

const RECENT: usize = 32;

/// Where an allocation is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// Device memory, which only a GPU reaches.
    Device,
    /// Pinned or registered host memory.
    Pinned,
    /// Managed or write-combined memory. The host reaches it, but reading it there is slow.
    Managed,
}

pub struct Allocation {
    pub range: Range<usize>,
    pub location: Location,
    pub origin: Origin,
}

#[derive(Default)]
pub struct Allocations {
    by_start: BTreeMap<usize, Allocation>,
    /// The stream-ordered free of each allocation that has had one, by the allocation's start.
    pub frees: BTreeMap<usize, Timestamp>,
    /// A range around all allocations, which rules out most words of a kernel's arguments.
    bounds: Range<usize>,
    /// The start, the end and the location of allocations that were last looked up, by a hash of the address.
    recent: [Option<(usize, usize, Location)>; RECENT],
}

impl Allocations {
    /// Adds an allocation. Any that it overlaps were freed by a call that was not seen.
    pub fn insert(&mut self, allocation: Allocation) {
        let Range { start, end } = allocation.range;
        self.remove_overlapping(start..end);
        let lowest = if self.bounds.is_empty() { start } else { self.bounds.start.min(start) };
        self.bounds = lowest..self.bounds.end.max(end);
        self.by_start.insert(start, allocation);
    }

    pub fn remove_overlapping(&mut self, range: Range<usize>) {
        while let Some((&start, last)) = self.by_start.range(..range.end).next_back()
            && last.range.end > range.start
        {
            self.by_start.remove(&start);
            self.recent.fill(None);
            self.frees.remove(&start);
        }
    }

    /// Removes the allocations whose frees have `finished`. The host's own memory can take their addresses.
    pub fn remove_freed(&mut self, finished: &Clock) {
        for (start, _) in self.frees.extract_if(.., |_, &mut free| finished.follows(free)) {
            self.by_start.remove(&start);
            self.recent.fill(None);
        }
    }

    /// The end and the location of the allocation that holds `address`.
    #[inline]
    pub fn end_and_location(&mut self, address: usize) -> Option<(usize, Location)> {
        let index = (address >> 9 ^ address >> 21) % RECENT;
        let (_, end, location) = match self.recent[index] {
            Some(recent @ (start, end, _)) if (start..end).contains(&address) => recent,
            _ => {
                let found = self
                    .holding(address)
                    .map(|one| (one.range.start, one.range.end, one.location))?;
                *self.recent[index].insert(found)
            }
        };
        Some((end, location))
    }

    #[inline]
    pub fn holding(&self, address: usize) -> Option<&Allocation> {
        if !self.bounds.contains(&address) {
            return None;
        }
        let (_, allocation) = self.by_start.range(..=address).next_back()?;
        allocation.range.contains(&address).then_some(allocation)
    }
}
