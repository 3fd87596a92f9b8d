//! Exact, distribution-free statistics. Latencies are skewed and have outliers, and no sample is
//! ever discarded, so nothing here assumes a normal distribution.
//!
//! The intervals are those of Hodges and Lehmann, as in Hollander, Wolfe and Chicken,
//! *Nonparametric Statistical Methods*, sections 3.3 and 4.3.

use statrs::{
    distribution::{ContinuousCDF, Normal},
    function::beta::inv_beta_reg,
    stats_tests::{Alternative, fishers_exact},
};

/// With more pairs than this, the rank-sum distribution is taken to be normal.
const MOST_EXACT_PAIRS: usize = 2500;

/// An estimate, and the interval around it if there are enough samples for one.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Shift {
    pub estimate: f64,
    pub interval: Option<[f64; 2]>,
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

/// The median of `values`, or NaN if there are none.
pub fn median(values: &[f64]) -> f64 {
    let values = sorted(values.iter().copied());
    values
        .get(values.len() / 2)
        .map_or(f64::NAN, |upper| (values[(values.len() - 1) / 2] + upper) / 2.0)
}

/// Counts how many of a statistic's lowest values have a total probability of at most `tail`.
fn within_tail(chances: &[f64], tail: f64) -> usize {
    let sums = chances.iter().scan(0.0, |sum, chance| {
        *sum += chance;
        Some(*sum)
    });
    sums.take_while(|&sum| sum <= tail).count()
}

/// The median of the sorted `values`, and the interval between the `rank`-th lowest and the
/// `rank`-th highest.
fn shift(values: Vec<f64>, rank: usize) -> Shift {
    Shift {
        estimate: median(&values),
        interval: (rank > 0).then(|| [values[rank - 1], values[values.len() - rank]]),
    }
}

/// The centre of paired differences, by inverting Wilcoxon's signed-rank test. The interval misses
/// it with a chance of `alpha` at most.
pub fn paired_shift(differences: &[f64], alpha: f64) -> Shift {
    let count = differences.len();
    let mut chances = vec![0.0; count * (count + 1) / 2 + 1];
    chances[0] = 1.0;
    for rank in 1..=count {
        for sum in (0..chances.len()).rev() {
            chances[sum] =
                (chances[sum] + sum.checked_sub(rank).map_or(0.0, |rest| chances[rest])) / 2.0;
        }
    }
    let averages = (0..count).flat_map(|first| {
        differences[first..].iter().map(move |other| (differences[first] + other) / 2.0)
    });
    shift(sorted(averages), within_tail(&chances, alpha / 2.0))
}

/// How far `b` lies above `a`, for samples that are not paired, by inverting the Mann-Whitney test.
pub fn unpaired_shift(a: &[f64], b: &[f64], alpha: f64) -> Shift {
    let (few, many, pairs) = (a.len().min(b.len()), a.len().max(b.len()), a.len() * b.len());
    let rank = if pairs > MOST_EXACT_PAIRS {
        let deviation = (pairs as f64 * (few + many + 1) as f64 / 12.0).sqrt();
        (pairs as f64 / 2.0 + Normal::standard().inverse_cdf(alpha / 2.0) * deviation) as usize
    } else {
        // The rank sum's distribution is the coefficients of the Gaussian binomial, built here one
        // factor at a time.
        let mut ways = vec![0i128; pairs + 1];
        ways[0] = 1;
        for step in 1..=few {
            (many + step..=pairs).rev().for_each(|sum| ways[sum] -= ways[sum - many - step]);
            (step..=pairs).for_each(|sum| ways[sum] += ways[sum - step]);
        }
        let all = ways.iter().sum::<i128>() as f64;
        within_tail(&ways.iter().map(|&ways| ways as f64 / all).collect::<Vec<_>>(), alpha / 2.0)
    };
    shift(sorted(a.iter().flat_map(|a| b.iter().map(move |b| b - a))), rank)
}

/// Clopper and Pearson's 95% interval for the chance of what happened `k` times in `n`.
pub fn rate_interval(k: u64, n: u64) -> [f64; 2] {
    let (hits, misses) = (k as f64, (n - k) as f64);
    [
        if k == 0 { 0.0 } else { inv_beta_reg(hits, misses + 1.0, 0.025) },
        if k == n { 1.0 } else { inv_beta_reg(hits + 1.0, misses, 0.975) },
    ]
}

/// Fisher's two-sided p-value for two groups, each given as `k` events in `n` trials.
pub fn fisher(a: (u64, u64), b: (u64, u64)) -> f64 {
    fishers_exact(&[a.0, a.1 - a.0, b.0, b.1 - b.0], Alternative::TwoSided).unwrap_or(1.0)
}
