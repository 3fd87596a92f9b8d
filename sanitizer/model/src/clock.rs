//! Vector clocks. Each live stream has a slot, in which a clock counts the work queued on that stream.

/// Identifies one piece of work by its stream's slot and its position in that stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timestamp {
    pub slot: usize,
    pub tick: u64,
}

/// A clock with more entries than this drops those of finished work as it grows.
const SHORT: usize = 64;

/// The latest work of each slot that comes before some point, sorted by slot. Slots with no such work
/// have no entry, so that a clock's size does not depend on how many streams exist.
#[derive(Clone, Debug, Default)]
pub struct Clock(Vec<Timestamp>);

impl FromIterator<Timestamp> for Clock {
    fn from_iter<T: IntoIterator<Item = Timestamp>>(timestamps: T) -> Self {
        let mut all = Vec::from_iter(timestamps);
        all.sort_unstable_by_key(|one| (one.slot, !one.tick));
        all.dedup_by_key(|one| one.slot);
        Self(all)
    }
}

impl Clock {
    pub fn entries(&self) -> &[Timestamp] {
        &self.0
    }

    /// Puts the work at `timestamp` before this clock's point.
    #[inline]
    pub fn add(&mut self, timestamp: Timestamp) {
        match self.0.binary_search_by_key(&timestamp.slot, |one| one.slot) {
            Ok(index) => self.0[index].tick = self.0[index].tick.max(timestamp.tick),
            Err(index) => self.0.insert(index, timestamp),
        }
    }

    /// Whether the work at `timestamp` comes before this clock's point.
    #[inline]
    pub fn follows(&self, timestamp: Timestamp) -> bool {
        match self.0.binary_search_by_key(&timestamp.slot, |one| one.slot) {
            Ok(index) => self.0[index].tick >= timestamp.tick,
            Err(_) => timestamp.tick == 0,
        }
    }

    /// Whether all work that comes before `other` also comes before this clock.
    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|&timestamp| self.follows(timestamp))
    }

    pub fn join(&mut self, other: &Self) {
        other.0.iter().for_each(|&timestamp| self.add(timestamp));
    }

    /// Joins `other`. Each time that a long clock doubles, it drops the work that is `finished`.
    pub fn join_unfinished(&mut self, other: &Self, finished: &Self) {
        let limit = (self.0.len() + 1).next_power_of_two().max(SHORT);
        self.join(other);
        if self.0.len() >= limit {
            self.0.retain(|&timestamp| !finished.follows(timestamp));
            self.0.shrink_to(SHORT);
        }
    }

    /// Overwrites this clock with `other`, reusing its allocation.
    pub fn copy_from(&mut self, other: &Self) {
        self.0.clone_from(&other.0);
    }
}
