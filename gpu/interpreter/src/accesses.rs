//! The global memory that a kernel has accessed, for a race detector.

use std::{collections::BTreeMap, ops::Range};

/// How many ranges can grow at once before they are merged into the set. A kernel streams through a
/// few arrays, so most accesses continue one of them.
const OPEN_RANGES: usize = 4;

/// A set of bytes.
#[derive(Debug, Default)]
pub struct ByteSet {
    /// The end of each range, by its start. The ranges neither overlap nor touch.
    merged: BTreeMap<u64, u64>,
    open: [Range<u64>; OPEN_RANGES],
    opened: usize,
}

/// The bytes that a kernel has accessed, by the kind of access.
#[derive(Debug, Default)]
pub struct Accesses {
    /// Plain loads.
    pub read: ByteSet,
    /// Plain stores.
    pub written: ByteSet,
    /// Atomic operations, and stores that other agents are meant to see at once.
    pub atomic: ByteSet,
    /// Whether the kernel has made a coherent load, with which it may wait for another agent.
    pub polls: bool,
}

impl ByteSet {
    pub(crate) fn add(&mut self, new: Range<u64>) {
        match self.open.iter_mut().find(|open| open.start <= new.end && new.start <= open.end) {
            Some(open) => *open = open.start.min(new.start)..open.end.max(new.end),
            None => {
                let oldest = std::mem::replace(&mut self.open[self.opened % OPEN_RANGES], new);
                self.opened += 1;
                self.merge(oldest);
            }
        }
    }

    fn merge(&mut self, mut new: Range<u64>) {
        while let Some((&start, &end)) = self.merged.range(..=new.end).next_back()
            && end >= new.start
        {
            self.merged.remove(&start);
            new = start.min(new.start)..end.max(new.end);
        }
        self.merged.extend((!new.is_empty()).then_some((new.start, new.end)));
    }

    /// The set's ranges, from the lowest on.
    pub fn into_ranges(mut self) -> impl Iterator<Item = Range<u64>> {
        std::mem::take(&mut self.open).into_iter().for_each(|open| self.merge(open));
        self.merged.into_iter().map(|(start, end)| start..end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_that_touch_are_merged_in_any_order_and_gaps_stay() {
        let mut set = ByteSet::default();
        for index in (0..100).map(|index| index * 37 % 100).filter(|&index| index != 60) {
            set.add(1000 + 4 * index..1004 + 4 * index);
        }
        assert_eq!(Vec::from_iter(set.into_ranges()), [1000..1240, 1244..1400]);
    }
}
