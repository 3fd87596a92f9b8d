//! The ways in which a trace can be read as a part of a launch record.

use super::sides::{Pairs, Sides};
use crate::recording::Effect;

/// The most matches that are judged, and the most comparisons that are made to find them.
pub const MOST_MATCHES: usize = 64;
const MOST_STEPS: u64 = 200_000_000;

/// One way to read the trace as a part of the record.
#[derive(Clone, Default, PartialEq)]
pub struct Match {
    pub pairs: Pairs,
    /// The recorded calls inside that part which the trace lacks, in order.
    pub absent: Vec<usize>,
    /// A recorded thread, and a time on the record's clock at which the profiler still traced it.
    pub open_until: Option<(usize, i64)>,
}

impl Match {
    /// The number of differences between the trace and the record.
    pub fn edits(&self, sides: &Sides<'_>) -> usize {
        let issues = sides.issues.iter().zip(&self.pairs);
        self.absent.len()
            + issues.filter(|(issue, call)| call.is_none() && !issue.events.is_empty()).count()
    }

    /// Whether the trace's order must be the record's. Without calls, a trace does not show in which
    /// order the runtime took two threads' simultaneous launches, nor which kernels are a graph's.
    pub fn is_certain(&self, sides: &Sides<'_>) -> bool {
        let calls: Vec<usize> = self.pairs.iter().flatten().copied().collect();
        let (first, last) = (calls.first().unwrap_or(&0), calls.last().unwrap_or(&0));
        let overlaps = |two: &[usize]| sides.span(two[1]).start < sides.span(two[0]).end;
        let has_extras = calls.len() < self.pairs.len();
        let around = if has_extras { 0..sides.sequence.calls.len() } else { *first..*last };
        sides.has_calls
            || !calls.windows(2).any(overlaps)
                && !around.into_iter().any(|call| sides.effect(call) == Some(Effect::Graph))
    }
}

/// The matches with the fewest differences.
#[derive(Default)]
pub struct Matches {
    pub all: Vec<Match>,
    pub fewest_edits: Option<usize>,
    /// Whether there may be others that are as good.
    pub is_partial: bool,
}

impl Matches {
    pub fn offer(&mut self, edits: usize, found: Match) {
        if self.fewest_edits.is_none_or(|fewest| edits < fewest) {
            *self = Self { all: vec![found], fewest_edits: Some(edits), is_partial: false };
        } else if self.fewest_edits == Some(edits)
            && !self.all.iter().any(|one| one.pairs == found.pairs)
        {
            self.all.push(found);
            self.is_partial = self.all.len() > MOST_MATCHES;
            self.all.truncate(MOST_MATCHES);
        }
    }

    pub fn is_given_up(&mut self, steps: u64) -> bool {
        self.is_partial |= steps > MOST_STEPS;
        steps > MOST_STEPS
    }
}
