//! For each byte, the accesses that later work could race with.

use std::{collections::BTreeMap, ops::Range};

use super::access::{Operation, Use};
use crate::clock::{Clock, Timestamp};

/// Records of finished work are dropped once there are this many segments, and again at each doubling.
const FIRST_SWEEP: usize = 4096;
/// With more segments than this of unfinished work, all are dropped. That can hide a race.
const MOST_SEGMENTS: usize = 1 << 18;

#[derive(Clone)]
pub struct Record {
    pub timestamp: Timestamp,
    pub how: Use,
    pub operation: Operation,
}

/// Consecutive bytes that have the same records.
#[derive(Clone)]
struct Segment {
    end: usize,
    records: Vec<Record>,
}

/// Disjoint segments, by their first addresses.
#[derive(Default)]
pub struct Shadow {
    segments: BTreeMap<usize, Segment>,
    left_by_last_sweep: usize,
}

impl Shadow {
    /// Makes `address` the boundary of the segment that holds it.
    fn split_at(&mut self, address: usize) {
        if let Some((_, segment)) = self.segments.range_mut(..address).next_back()
            && segment.end > address
        {
            let rest = segment.clone();
            segment.end = address;
            self.segments.insert(address, rest);
        }
    }

    /// Calls `visit` with each part of `range` and its records, from the lowest part on.
    #[inline]
    pub fn update(
        &mut self,
        range: Range<usize>,
        mut visit: impl FnMut(Range<usize>, &mut Vec<Record>),
    ) {
        if let Some(segment) = self.segments.get_mut(&range.start)
            && segment.end == range.end
        {
            return visit(range, &mut segment.records);
        }
        self.update_parts(range, &mut visit);
    }

    fn update_parts(
        &mut self,
        range: Range<usize>,
        visit: &mut dyn FnMut(Range<usize>, &mut Vec<Record>),
    ) {
        self.split_at(range.start);
        self.split_at(range.end);
        let (mut next, mut gaps) = (range.start, Vec::new());
        for (&start, segment) in self.segments.range_mut(range.clone()) {
            gaps.push(next..start);
            visit(start..segment.end, &mut segment.records);
            next = segment.end;
        }
        for gap in gaps.into_iter().chain(Some(next..range.end)).filter(|gap| !gap.is_empty()) {
            let mut records = Vec::with_capacity(1);
            visit(gap.clone(), &mut records);
            self.segments.insert(gap.start, Segment { end: gap.end, records });
        }
    }

    /// Whether any record in `range` passes `test`.
    pub fn any(&self, range: Range<usize>, test: impl Fn(&Record) -> bool) -> bool {
        let overlapping =
            self.segments.range(..range.end).rev().take_while(|(_, one)| one.end > range.start);
        overlapping.flat_map(|(_, segment)| &segment.records).any(test)
    }

    pub fn clear(&mut self, range: Range<usize>) {
        self.split_at(range.start);
        self.split_at(range.end);
        self.segments.extract_if(range, |_, _| true).for_each(drop);
    }

    /// Drops the records of `finished` work, if there are many. Returns whether others were dropped too.
    #[inline]
    pub fn sweep(&mut self, finished: &Clock) -> bool {
        if self.segments.len() < FIRST_SWEEP.max(2 * self.left_by_last_sweep) {
            return false;
        }
        self.segments.retain(|_, segment| {
            segment.records.retain(|record| !finished.follows(record.timestamp));
            !segment.records.is_empty()
        });
        let is_full = self.segments.len() >= MOST_SEGMENTS;
        if is_full {
            self.segments.clear();
        }
        self.left_by_last_sweep = self.segments.len();
        is_full
    }
}
