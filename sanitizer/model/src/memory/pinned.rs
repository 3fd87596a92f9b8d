//! Finds the host's writes to pinned memory that a copy has yet to read.
//!
//! The source is hashed when the copy is issued, and again when the host learns of its end. A change
//! is a race however the timing fell, unless GPU work or a host function ahead of the copy made it.

use std::{
    collections::VecDeque,
    ops::Range,
    time::{Duration, Instant},
};

use super::access::Operation;
use crate::clock::{Clock, Timestamp};

/// The most copies that are watched at once. The oldest is then compared early.
const MOST_COPIES: usize = 256;
/// A change during a host function is not its own, if it then runs this long and changes nothing more.
const QUIET_TIME: Duration = Duration::from_millis(20);

/// Hashes bytes of pinned memory that is still allocated.
pub type Hasher = fn(Range<usize>) -> u64;

pub struct Source {
    pub copy: Operation,
    pub range: Range<usize>,
    /// Whether only the host can have changed the bytes, and only a call can tell it of the copy's end.
    pub is_certain: bool,
    timestamp: Timestamp,
    hasher: Hasher,
    hash: u64,
    /// The host functions before the copy that have not ended.
    functions_ahead: Vec<Timestamp>,
    /// A hash that a waiting thread saw while one of those ran, and since when.
    changed_to: Option<(u64, Instant)>,
}

impl Source {
    fn current_hash(&self) -> u64 {
        (self.hasher)(self.range.clone())
    }

    fn has_changed(&self) -> bool {
        self.current_hash() != self.hash
    }
}

#[derive(Default)]
pub struct Pinned {
    sources: VecDeque<Source>,
    /// The host functions that have not ended, and whether each has begun.
    functions: Vec<(Timestamp, bool)>,
    /// The sources that were found changed, for the caller to report.
    pub changed: Vec<Source>,
}

impl Pinned {
    /// Watches the source of the copy at `timestamp`, whose stream has this `clock`.
    pub fn watch(
        &mut self,
        copy: &Operation,
        (timestamp, clock): (Timestamp, &Clock),
        range: Range<usize>,
        hasher: Hasher,
        is_certain: bool,
    ) {
        if self.sources.len() == MOST_COPIES {
            let oldest = self.sources[0].timestamp;
            self.settle(|source| source.timestamp == oldest);
        }
        let functions = self.functions.iter().map(|&(function, _)| function);
        self.sources.push_back(Source {
            copy: copy.clone(),
            hash: hasher(range.clone()),
            functions_ahead: functions.filter(|&function| clock.follows(function)).collect(),
            changed_to: None,
            range,
            is_certain,
            timestamp,
            hasher,
        });
    }

    /// Stops watching the chosen sources, and compares each for the last time.
    fn settle(&mut self, is_chosen: impl Fn(&Source) -> bool) {
        let mut index = 0;
        while let Some(source) = self.sources.get(index) {
            if !is_chosen(source) {
                index += 1;
                continue;
            }
            let is_in_function =
                source.functions_ahead.iter().any(|&one| self.functions.contains(&(one, true)));
            let source = self.sources.remove(index);
            self.changed.extend(source.filter(|source| !is_in_function && source.has_changed()));
        }
    }

    pub fn settle_finished(&mut self, finished: &Clock) {
        self.settle(|source| finished.follows(source.timestamp));
    }

    /// Stops watching `range`, which GPU work writes or which may no longer be readable.
    pub fn forget_overlapping(&mut self, range: &Range<usize>) {
        self.sources
            .retain(|source| source.range.end <= range.start || range.end <= source.range.start);
    }

    /// Call this before `range` is freed.
    pub fn settle_overlapping(&mut self, range: &Range<usize>) {
        self.settle(|source| source.range.start < range.end && range.start < source.range.end);
    }

    /// Notes work that may write any pinned memory, or tell the host of a copy's end.
    #[inline]
    pub fn doubt_all(&mut self) {
        self.sources.iter_mut().for_each(|source| source.is_certain = false);
    }

    pub fn add_function(&mut self, function: Timestamp) {
        self.functions.push((function, false));
    }

    pub fn begin_function(&mut self, function: Timestamp) {
        self.settle(|source| source.functions_ahead.contains(&function) && source.has_changed());
        self.functions
            .iter_mut()
            .filter(|(one, _)| *one == function)
            .for_each(|(_, begun)| *begun = true);
    }

    /// Notes the changes so far to the sources behind a running host function. A thread is about to
    /// wait, so any later change is not that thread's.
    pub fn before_wait(&mut self) {
        for &(function, _) in self.functions.iter().filter(|(_, has_begun)| *has_begun) {
            for source in
                self.sources.iter_mut().filter(|one| one.functions_ahead.contains(&function))
            {
                let hash = source.current_hash();
                if hash != source.changed_to.map_or(source.hash, |(seen, _)| seen) {
                    source.changed_to = Some((hash, Instant::now()));
                }
            }
        }
    }

    pub fn end_function(&mut self, function: Timestamp) {
        self.functions.retain(|&(one, _)| one != function);
        for source in self.sources.iter_mut().filter(|one| one.functions_ahead.contains(&function))
        {
            source.functions_ahead.retain(|&one| one != function);
            let (hash, seen) = (source.current_hash(), source.changed_to.take());
            if !seen.is_some_and(|(seen, since)| seen == hash && since.elapsed() >= QUIET_TIME) {
                source.hash = hash;
            }
        }
    }
}
