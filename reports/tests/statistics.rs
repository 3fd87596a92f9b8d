//! Checks the statistics against SciPy's answers, and the latency verdict against simulated noise.

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use serde_json::{Value, from_value};
use streamgate_reports::{
    latency::{Latency, Samples, Size, Standing},
    statistics::{fisher, paired_shift, rate_interval, unpaired_shift},
};

#[test]
fn every_stored_case_agrees_with_scipy() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("scipy.json")).unwrap();
    assert_eq!(cases.len(), 19);
    for case in cases {
        let list = |key| from_value::<Vec<f64>>(case[key].clone()).unwrap_or_default();
        let (ours, theirs): (Vec<f64>, _) = match case["alpha"].as_f64() {
            Some(alpha) => {
                let shift = if case["b"].is_null() {
                    paired_shift(&list("a"), alpha)
                } else {
                    unpaired_shift(&list("a"), &list("b"), alpha)
                };
                (
                    shift.interval.into_iter().flatten().chain([shift.estimate]).collect(),
                    [list("interval"), vec![case["estimate"].as_f64().unwrap()]].concat(),
                )
            }
            None => {
                let [a, b]: [(u64, u64); 2] =
                    ["a", "b"].map(|key| from_value(case[key].clone()).unwrap());
                (
                    rate_interval(a.0, a.1).into_iter().chain([fisher(a, b)]).collect(),
                    [list("rate"), vec![case["p"].as_f64().unwrap()]].concat(),
                )
            }
        };
        assert!(
            ours.len() == theirs.len()
                && ours.iter().zip(theirs).all(|(ours, theirs)| (ours - theirs).abs() < 1e-8),
            "{ours:?} for {case}"
        );
    }
}

/// Simulates a comparison of four sizes at a 5% budget. The noise is exponential with a deviation
/// of 3%, one sample in fifty is 50% slower, and the machine slows by 20% over the run.
fn comparison(seed: u64, shifts: [f64; 4]) -> Latency {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let size = |shift: f64| {
        let mut arms: [Vec<f64>; 3] = Default::default();
        let turns = Latency::ROUNDS as usize * 3;
        for turn in 0..turns {
            let (arm, drift) = ((turn / 3 + turn) % 3, 1.0 + 0.2 * turn as f64 / turns as f64);
            let noise = (1.0 - 0.03 * (1.0 - random.random::<f64>()).ln())
                * if random.random_bool(0.02) { 1.5 } else { 1.0 };
            arms[arm].push(20.0 * drift * noise * if arm == 1 { 1.0 + shift } else { 1.0 });
        }
        let [a, b, a_again] = arms;
        Size { samples: Samples { a, b, a_again, ..Samples::default() }, ..Size::default() }
    };
    Latency {
        gpu_times: true,
        budget_percent: 5.0,
        sizes: shifts.map(size).into(),
        ..Latency::default()
    }
    .judged()
}

/// For each of `verdicts`, counts how many of 1000 simulated comparisons with this shift end in it.
fn verdict_counts<const N: usize>(shift: f64, verdicts: [Standing; N]) -> [usize; N] {
    let found: Vec<_> = (0..1000).map(|seed| comparison(seed, [shift; 4]).verdict).collect();
    verdicts.map(|verdict| {
        let count = found.iter().filter(|&&found| found == verdict).count();
        println!("a shift of {shift} is called {verdict} in {count} of 1000 runs");
        count
    })
}

#[test]
fn neither_no_shift_nor_one_at_the_budget_is_often_called_a_regression() {
    let [regressions, equivalents] =
        verdict_counts(0.0, [Standing::Regression, Standing::Equivalent]);
    assert!(regressions <= 50);
    assert!(equivalents > 500, "and it usually has a verdict");
    assert!(verdict_counts(0.05, [Standing::Regression])[0] <= 50);
}

#[test]
fn a_shift_of_a_tenth_is_found() {
    assert!(verdict_counts(0.1, [Standing::Regression])[0] >= 950);
    assert!(verdict_counts(-0.1, [Standing::Improvement])[0] >= 950);
}

#[test]
fn times_decide_nothing_without_a_gpu_or_on_a_machine_that_differs_from_itself() {
    let slower = comparison(0, [0.5; 4]);
    assert_eq!(slower.verdict, Standing::Regression);
    assert_eq!(
        Latency { gpu_times: false, ..slower.clone() }.judged().verdict,
        Standing::Inconclusive
    );
    let mut biased = slower;
    biased.sizes.iter_mut().for_each(|size| size.samples.a_again = size.samples.b.clone());
    assert_eq!(biased.judged().verdict, Standing::Inconclusive);
}
