//! Chooses few probes that between them have every wanted combination of values.

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use super::probe::{Between, Dimension, Probe};

/// How many valid candidates compete for each probe.
const CANDIDATES: usize = 24;
/// A combination is impossible if this many random probes that have it are all invalid.
const MOST_DRAWS: usize = 2000;

/// Some dimensions, by index, and which combinations of their values no probe has yet.
struct Wanted {
    dimensions: Vec<usize>,
    is_missing: Vec<bool>,
}

impl Wanted {
    /// The number of the combination that a probe with these value indices has.
    fn combination(&self, all: &[Dimension], choice: &[usize]) -> usize {
        self.dimensions
            .iter()
            .fold(0, |number, &index| number * all[index].values.len() + choice[index])
    }

    /// Gives `choice` the combination with this number.
    fn impose(&self, all: &[Dimension], mut number: usize, choice: &mut [usize]) {
        for &index in self.dimensions.iter().rev() {
            (choice[index], number) =
                (number % all[index].values.len(), number / all[index].values.len());
        }
    }
}

/// Probes that have, for each list in `wanted`, every possible combination of those
/// dimensions' values. Other dimensions are as in `base`, and each probe passes `is_allowed`. The result is the same on every machine.
/// Each probe is chosen only when it is asked for.
pub(super) fn cover(
    base: Probe,
    all: Vec<Dimension>,
    wanted: Vec<Vec<usize>>,
    is_allowed: impl Fn(&Probe) -> bool,
) -> impl Iterator<Item = Probe> {
    let all_missing = |dimensions: Vec<usize>| Wanted {
        is_missing: vec![true; dimensions.iter().map(|&index| all[index].values.len()).product()],
        dimensions,
    };
    let mut wanted: Vec<Wanted> = wanted.into_iter().map(all_missing).collect();
    // The largest sets go first, since their probes cover the smaller sets along the way.
    wanted.sort_by_key(|set| usize::MAX - set.is_missing.len());
    let numbers = |(index, set): (usize, &Wanted)| {
        (0..set.is_missing.len()).map(move |number| (index, number))
    };
    let combinations = Vec::from_iter(wanted.iter().enumerate().flat_map(numbers));
    // If the runtime orders a probe's calls by itself, the probe counts only for the one combination
    // that it was drawn for.
    let shows_order = move |probe: &Probe| {
        probe.depends_on_library()
            && (probe.between != Between::Destroy || base.between == Between::Destroy)
    };
    let mut random = ChaCha8Rng::seed_from_u64(0);
    combinations.into_iter().filter_map(move |(set, number)| {
        let draw = |_| {
            let mut choice: Vec<usize> = all
                .iter()
                .map(|one| random.random_range(0..one.values.len() as u32) as usize)
                .collect();
            wanted[set].impose(&all, number, &mut choice);
            let probe = (all.iter().zip(&choice))
                .fold(base, |probe, (one, &at)| probe.with((one.call, one.values[at])));
            (probe, choice)
        };
        let draws = if wanted[set].is_missing[number] { MOST_DRAWS } else { 0 };
        let gain = |(probe, choice): &(Probe, Vec<usize>)| {
            let new =
                wanted.iter().filter(|set| set.is_missing[set.combination(&all, choice)]).count();
            (shows_order(probe), new, usize::MAX - probe.bytes())
        };
        let candidates = (0..draws).map(draw).filter(|(probe, _)| is_allowed(probe));
        let (best, choice) = candidates.take(CANDIDATES).max_by_key(gain)?;
        for set in wanted.iter_mut().filter(|_| shows_order(&best)) {
            let covered = set.combination(&all, &choice);
            set.is_missing[covered] = false;
        }
        Some(best)
    })
}
