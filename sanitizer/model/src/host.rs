//! What the host knows to be complete, and which of its threads know it.

use std::mem;

use crate::clock::{Clock, Timestamp};

/// A thread's own clock is shared with all threads once it has this many entries. Only shared work can
/// be dropped from other clocks.
const MOST_PRIVATE_ENTRIES: usize = 256;

#[derive(Clone, Default)]
pub struct Host {
    /// The work that some thread has waited for, or is assumed to have.
    pub any: Clock,
    /// The work that every thread may know to be complete.
    pub shared: Clock,
    /// For each thread, the work that it has waited for and has told no other thread of.
    private: Vec<Clock>,
    /// The work whose end the host may have learnt without a call, as from a flag in memory.
    pub possible: Clock,
}

/// Whether earlier work is complete before some later work begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Ordered,
    /// The host may have learnt of the earlier work's end by means that cannot be seen.
    PossiblyOrdered,
    /// Only a thread other than the one that issues the later work has waited for the earlier.
    KnownElsewhere,
    Unordered,
}

impl Host {
    /// Notes a successful wait. Without a `thread`, it counts for all threads.
    pub fn learn(&mut self, thread: Option<usize>, work: &Clock) {
        self.any.join(work);
        let Some(thread) = thread else { return self.shared.join(work) };
        self.private.resize_with(self.private.len().max(thread + 1), Clock::default);
        self.private[thread].join(work);
        if self.private[thread].entries().len() > MOST_PRIVATE_ENTRIES {
            self.share(thread);
        }
    }

    /// Makes all that `thread` has waited for known to every thread.
    pub fn share(&mut self, thread: usize) {
        if let Some(private) = self.private.get_mut(thread) {
            self.shared.join(&mem::take(private));
        }
    }

    /// How `earlier` stands to work that `thread` issues on a stream with this `clock`.
    #[inline]
    pub fn relation(&self, earlier: Timestamp, clock: &Clock, thread: Option<usize>) -> Relation {
        let own = || thread.and_then(|thread| self.private.get(thread));
        if clock.follows(earlier)
            || self.shared.follows(earlier)
            || own().is_some_and(|own| own.follows(earlier))
        {
            Relation::Ordered
        } else if self.possible.follows(earlier) {
            Relation::PossiblyOrdered
        } else if self.any.follows(earlier) {
            Relation::KnownElsewhere
        } else {
            Relation::Unordered
        }
    }
}
