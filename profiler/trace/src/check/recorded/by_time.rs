//! Matches a trace to the record of the same run by the times of their calls.
//!
//! The two clocks differ by an unknown offset. The recorded call and the traced one lie one inside
//! the other, which bounds that offset, and all calls of a true match agree on it.

use std::{collections::BTreeMap, ops::Range};

use super::{
    matches::{Match, Matches},
    sides::{Pairs, Sides},
};
use crate::{Format, Span};

/// The clocks may drift apart by one part in this many, which is NTP's fastest correction.
const DRIFT: i64 = 2000;
/// The error of a time in nanoseconds, in a trace with and without fractions of a microsecond.
const FINE_ERROR: i64 = 250;
const COARSE_ERROR: i64 = 2000;
/// A match is given up when more than two issues, and one more in this many, have no recorded call.
const ISSUES_PER_MISS: usize = 20;
/// The first issue may be one that was never made, so this many are tried as the starting point.
const MOST_ANCHORS: usize = 3;
/// Where the times must also tell the threads, fewer issues than this could fit another run by chance.
const LEAST_TO_INFER_THREADS: usize = 16;

/// The bounds of what must be added to a time of the trace to give the record's.
#[derive(Clone, Copy)]
struct Offset(i64, i64);

struct Timeline<'a> {
    sides: &'a Sides<'a>,
    /// For each issue, its recorded thread and its time since the first issue.
    issues: Vec<(Option<usize>, Span)>,
    origin: i64,
    error: i64,
    /// Whether the trace's thread ids mean nothing to the record. JAX writes hashes of them.
    infers_threads: bool,
}

impl Timeline<'_> {
    /// The recorded threads that may have made a call, given its thread if that is known.
    fn candidates(&self, thread: Option<usize>) -> Range<usize> {
        match thread {
            Some(thread) => thread..thread + 1,
            None if self.infers_threads => 0..self.sides.threads.len(),
            None => 0..0,
        }
    }

    fn offset(&self, issue: usize, call: usize) -> Offset {
        let (traced, recorded) = (self.issues[issue].1, self.sides.span(call));
        let (at_start, at_end) = (recorded.start - traced.start, recorded.end - traced.end);
        Offset(at_start.min(at_end) - self.error, at_start.max(at_end) + self.error)
    }

    /// Pairs the issues in turn, given that the issue `anchor` is the recorded call `first`.
    fn follow(&self, anchor: usize, first: usize, steps: &mut u64) -> Option<(Pairs, Offset)> {
        let sides = self.sides;
        let (mut offset, mut then) = (self.offset(anchor, first), self.issues[anchor].1.start);
        let (mut pairs, mut misses, mut next) = (Vec::new(), 0, vec![0; sides.threads.len()]);
        let mut inferred = BTreeMap::new();
        for (index, (&(thread, span), issue)) in self.issues.iter().zip(&sides.issues).enumerate() {
            *steps += 1;
            let drift = (span.end - then).abs() / DRIFT;
            let Offset(least, most) = Offset(offset.0 - drift, offset.1 + drift);
            let on_thread = |thread: usize| {
                let calls = &sides.threads[thread];
                let unused = &calls[next[thread]..];
                let too_early =
                    |&call: &usize| sides.span(call).end + self.error < span.start + least;
                let from = next[thread] + unused.partition_point(too_early);
                let near = (from..calls.len())
                    .take_while(|&at| sides.span(calls[at]).start - self.error <= span.end + most);
                near.map(|at| (thread, at, self.offset(index, calls[at]))).find(|&(_, at, own)| {
                    own.0 <= most
                        && least <= own.1
                        && (index != anchor || calls[at] == first)
                        && sides.fits(calls[at], issue.effect, issue.kernel)
                })
            };
            let label = issue.call.map(|(label, _)| label);
            let known = thread.or_else(|| inferred.get(&label).copied());
            let mut fitting = self.candidates(known).filter_map(on_thread);
            let only = fitting.next().filter(|_| fitting.next().is_none());
            let found = only.map(|(thread, at, own)| {
                (offset, then) = (Offset(least.max(own.0), most.min(own.1)), span.start);
                next[thread] = at + 1;
                inferred.extend(known.is_none().then_some((label, thread)));
                sides.threads[thread][at]
            });
            misses += usize::from(found.is_none() && !issue.events.is_empty());
            if misses > 2 + index / ISSUES_PER_MISS {
                return None;
            }
            pairs.push(found);
        }
        let with_work = sides.issues.iter().filter(|issue| !issue.events.is_empty()).count();
        (2 * misses < with_work).then_some((pairs, offset))
    }

    /// Completes a match. A profiler sees all threads, so it should have every call between the
    /// first and the last that it has.
    fn complete(&self, pairs: Pairs, offset: Offset) -> Option<Match> {
        let sides = self.sides;
        let mut paired: Vec<usize> = pairs.iter().flatten().copied().collect();
        paired.sort_unstable();
        let (first, last) = (*paired.first()?, *paired.last()?);
        // Another thread's call that overlaps the first or the last one may be outside the window.
        let is_inside = |call: usize| {
            sides.span(first).end <= sides.span(call).start
                && sides.span(call).end <= sides.span(last).start
        };
        let mut absent: Vec<usize> = (sides.threads.iter())
            .flat_map(|calls| {
                &calls[calls.partition_point(|&call| call < first)
                    ..calls.partition_point(|&call| call < last)]
            })
            .copied()
            .filter(|&call| paired.binary_search(&call).is_err() && is_inside(call))
            .collect();
        absent.sort_unstable();
        let open_until = sides.last_call.and_then(|(thread, end)| {
            Some((sides.recorded_thread(thread)?, since(end, self.origin) + offset.0))
        });
        Some(Match { pairs, absent, open_until })
    }
}

/// The time since `origin`, limited so that no sum overflows whatever the trace says.
fn since(time: i64, origin: i64) -> i64 {
    time.saturating_sub(origin).clamp(-(1 << 58), 1 << 58)
}

/// The best matches. There are none if the trace is of another run, or has no calls.
pub fn matches(sides: &Sides<'_>) -> Option<Matches> {
    let calls: Vec<_> = sides.issues.iter().map(|issue| issue.call).collect::<Option<_>>()?;
    let origin = calls.first()?.1.start;
    let relative =
        |span: Span| Span { start: since(span.start, origin), end: since(span.end, origin) };
    let issues: Vec<_> = calls
        .iter()
        .map(|&(thread, span)| (sides.recorded_thread(thread), relative(span)))
        .collect();
    let is_coarse = issues.iter().all(|(_, span)| span.start % 1000 == 0 && span.end % 1000 == 0);
    let error = if is_coarse { COARSE_ERROR } else { FINE_ERROR };
    let infers_threads = sides.trace.format == Format::Jax
        && issues.len() >= LEAST_TO_INFER_THREADS
        && issues.iter().all(|(thread, _)| thread.is_none());
    let timeline = Timeline { sides, issues, origin, error, infers_threads };

    let (mut best, mut steps) = (Matches::default(), 0);
    let anchors = sides.issues.iter().enumerate().filter(|(_, issue)| !issue.events.is_empty());
    for (anchor, issue) in anchors.take(MOST_ANCHORS) {
        let threads = &sides.threads[timeline.candidates(timeline.issues[anchor].0)];
        for &first in threads.iter().flatten() {
            if sides.fits(first, issue.effect, issue.kernel)
                && let Some((pairs, offset)) = timeline.follow(anchor, first, &mut steps)
                && let Some(found) = timeline.complete(pairs, offset)
                && (!infers_threads || found.edits(sides) == 0)
            {
                steps += found.absent.len() as u64;
                best.offer(found.edits(sides), found);
            }
            if best.is_given_up(steps) {
                return Some(best);
            }
        }
        if best.fewest_edits == Some(0) {
            break;
        }
    }
    best.fewest_edits.map(|_| best)
}
