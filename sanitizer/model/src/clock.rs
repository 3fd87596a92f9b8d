//! Vector clocks. Each live stream has a slot, which counts the work that it was given.

/// One piece of work: its stream's slot, and its number there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub slot: usize,
    pub tick: u64,
}

/// How much of each slot's work is known to come before some point.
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

    #[inline]
    pub fn follows(&self, moment: Moment) -> bool {
        self.get(moment.slot) >= moment.tick
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().enumerate().all(|(slot, &tick)| self.get(slot) >= tick)
    }

    pub fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| *ours = (*ours).max(*theirs));
    }

    /// Reuses its memory.
    pub fn become_like(&mut self, other: &Self) {
        self.0.clone_from(&other.0);
    }
}
