//! Matches a trace to a record by the order of each thread's calls. That serves for a trace of another
//! run of the program, and for one that has no calls.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    matches::{MOST_MATCHES, Match, Matches},
    sides::Sides,
};

/// A match is given up when more than two issues, and one more in this many, differ from the record.
const ISSUES_PER_EDIT: usize = 50;
/// The most recorded calls in a row that a trace may lack.
const LONGEST_GAP: usize = 3;
/// After a difference, the way on is the one that fits best for this many issues.
const LOOK_AHEAD: usize = 8;

/// Pairs one thread's `issues` with the first of a recorded thread's `calls`, with at most `most_edits`.
fn follow(
    sides: &Sides<'_>,
    issues: &[usize],
    calls: &[usize],
    most_edits: usize,
    steps: &mut u64,
) -> Option<(usize, Match)> {
    let fits = |&(&issue, &call): &(&usize, &usize)| {
        sides.fits(call, sides.issues[issue].effect, sides.issues[issue].kernel)
    };
    let (mut found, mut edits, mut next) = (Match::default(), 0, 0);
    for index in 0..issues.len() {
        *steps += 1;
        let run = |from: usize, at: usize, most: usize| {
            issues[from..].iter().zip(calls.iter().skip(at)).take(most).take_while(fits).count()
        };
        if run(index, next, 1) == 0 {
            if next == 0 {
                return None;
            }
            let gaps = (1..=LONGEST_GAP).rev().map(|gap| (gap, run(index, next + gap, LOOK_AHEAD)));
            let (gap, length) = gaps.max_by_key(|&(_, length)| length)?;
            let is_gap = length > run(index + 1, next, LOOK_AHEAD);
            edits += if is_gap { gap } else { 1 };
            if edits > most_edits.min(2 + index / ISSUES_PER_EDIT) {
                return None;
            }
            if !is_gap {
                found.pairs.push(None);
                continue;
            }
            found.absent.extend(&calls[next..next + gap]);
            next += gap;
        }
        found.pairs.push(Some(calls[next]));
        next += 1;
    }
    (2 * edits < issues.len()).then_some((edits, found))
}

/// The best matches of one thread's issues. Of those that give each issue the same stream, one is kept.
fn of_thread(sides: &Sides<'_>, issues: &[usize], steps: &mut u64) -> Matches {
    let (mut best, mut seen) = (Matches::default(), BTreeSet::new());
    for (thread, calls) in sides.threads.iter().enumerate() {
        for start in 0..calls.len() {
            let most_edits = best.fewest_edits.unwrap_or(usize::MAX);
            if let Some((edits, found)) = follow(sides, issues, &calls[start..], most_edits, steps)
            {
                let facts = |&call: &usize| {
                    (sides.operation(call).stream, sides.operation(call).may_be_empty)
                };
                let paired: Vec<_> =
                    found.pairs.iter().map(|call| call.as_ref().map(facts)).collect();
                let absent: Vec<_> = found.absent.iter().map(facts).collect();
                if best.all.len() >= MOST_MATCHES && edits == most_edits {
                    best.is_partial |= !seen.contains(&(thread, paired, absent));
                } else if seen.insert((thread, paired, absent)) {
                    best.offer(edits, found);
                }
            }
            if best.is_given_up(*steps) {
                return best;
            }
        }
    }
    best
}

/// The best matches, which are every combination of the threads' own.
pub fn matches(sides: &Sides<'_>) -> Matches {
    let mut threads: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, issue) in sides.issues.iter().enumerate() {
        threads.entry(issue.call.map(|(thread, _)| thread)).or_default().push(index);
    }
    let thread_of = |found: &Match| {
        found.pairs.iter().flatten().next().map(|&call| sides.sequence.calls[call].thread)
    };
    let empty = Match { pairs: vec![None; sides.issues.len()], ..Match::default() };
    let (mut combined, mut is_partial, mut steps) = (vec![(empty, Vec::new())], false, 0);
    for issues in threads.values() {
        let own = of_thread(sides, issues, &mut steps);
        let all_pairs =
            combined.iter().flat_map(|whole| own.all.iter().map(move |part| (whole, part)));
        let apart = all_pairs.filter(|((_, used), part)| !used.contains(&thread_of(part)));
        combined = (apart.take(MOST_MATCHES + 1))
            .map(|((whole, used), part)| {
                let mut whole = whole.clone();
                issues
                    .iter()
                    .zip(&part.pairs)
                    .for_each(|(&issue, &call)| whole.pairs[issue] = call);
                whole.absent.extend(&part.absent);
                whole.absent.sort_unstable();
                (whole, [&used[..], &[thread_of(part)]].concat())
            })
            .collect();
        is_partial |= own.is_partial || combined.len() > MOST_MATCHES;
    }
    let all = combined.into_iter().map(|(whole, _)| whole).collect();
    Matches { all, is_partial, fewest_edits: None }
}
