//! Vector clocks. Each live stream has a slot in a clock, which counts the work queued on that
//! stream.

/// Identifies one piece of work by its stream's slot and its position in that stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timestamp {
    pub slot: usize,
    pub tick: u64,
}

/// For each slot, how many pieces of work are known to come before some point.
#[derive(Clone, Debug, Default)]
pub struct Clock(Vec<u64>);

impl Clock {
    #[inline]
    pub fn get(&self, slot: usize) -> u64 {
        self.0.get(slot).copied().unwrap_or(0)
    }

    #[inline]
    pub fn set(&mut self, slot: usize, tick: u64) {
        if self.0.len() <= slot {
            self.0.resize(slot + 1, 0);
        }
        self.0[slot] = tick;
    }

    /// Whether the work at `timestamp` comes before this clock's point.
    #[inline]
    pub fn follows(&self, timestamp: Timestamp) -> bool {
        self.get(timestamp.slot) >= timestamp.tick
    }

    /// Whether all work that comes before `other` also comes before this clock.
    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().enumerate().all(|(slot, &tick)| self.get(slot) >= tick)
    }

    pub fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| *ours = (*ours).max(*theirs));
    }

    /// Overwrites this clock with `other`, reusing its allocation.
    pub fn copy_from(&mut self, other: &Self) {
        self.0.clone_from(&other.0);
    }
}
