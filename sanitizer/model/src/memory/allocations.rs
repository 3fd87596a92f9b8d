//! The allocations that the runtime has made or registered.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Origin;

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
    /// A range around all allocations, which rules out most words of a kernel's arguments.
    bounds: Range<usize>,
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
        }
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
