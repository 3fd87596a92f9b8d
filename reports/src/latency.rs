//! An A/B comparison of latency: every sample, and the verdict that follows from them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::statistics::{Shift, median, paired_shift, unpaired_shift};

/// The chance that any interval of one comparison misses. It is shared among the sizes.
const ALPHA: f64 = 0.05;

/// What a comparison shows, from the best news to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    /// B is surely no slower than the budget allows.
    Equivalent,
    /// B is surely faster, and by more than the budget as far as can be told.
    Improvement,
    /// The interval reaches past the budget, or there is none.
    #[default]
    Inconclusive,
    /// B is surely slower than the budget allows.
    Regression,
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Microseconds for one size, a value from each round.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Samples {
    /// The baseline's time for one operation.
    pub a: Vec<f64>,
    /// The candidate's.
    pub b: Vec<f64>,
    /// The baseline's again, as an arm of its own. Empty for imported results.
    pub a_again: Vec<f64>,
    /// The baseline's host time to enqueue one launch, if it was measured.
    pub a_enqueue: Vec<f64>,
    /// The candidate's.
    pub b_enqueue: Vec<f64>,
}

/// One size. Percentages are of the baseline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct Size {
    /// For imported results: which test and placement.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub test: String,
    pub size_bytes: u64,
    /// Medians.
    pub a_us: f64,
    pub b_us: f64,
    /// The estimate that the interval belongs to.
    pub change_percent: f64,
    pub interval_percent: Option<[f64; 2]>,
    /// The furthest from zero that the same interval reaches for A against A.
    pub noise_percent: Option<f64>,
    pub verdict: Standing,
    pub samples: Samples,
}

/// Two arms over several sizes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Latency {
    /// The baseline's name.
    pub a: String,
    /// The candidate's.
    pub b: String,
    /// Launches in one operation of one process: `all_reduce_perf -g`.
    pub gpus: u32,
    /// Whether a GPU made the times. If not, they decide nothing.
    pub gpu_times: bool,
    /// How much slower the candidate may be.
    pub budget_percent: f64,
    /// Runtime calls in one launch, of the baseline and of the candidate.
    pub calls: Option<[f64; 2]>,
    /// How many more calls the candidate may make, if calls count.
    pub call_budget: Option<f64>,
    /// In the order in which they ran.
    pub sizes: Vec<Size>,
    /// The worst of all that counts.
    pub verdict: Standing,
}

fn percent(log_ratio: f64) -> f64 {
    log_ratio.exp_m1() * 100.0
}

fn standing(shift: Shift, budget: f64) -> Standing {
    match shift.interval.map(|ends| ends.map(percent)) {
        Some([low, _]) if low > budget => Standing::Regression,
        Some([_, high]) if high < 0.0 && percent(shift.estimate) < -budget => Standing::Improvement,
        Some([_, high]) if high <= budget => Standing::Equivalent,
        _ => Standing::Inconclusive,
    }
}

impl Size {
    /// Samples of one round are paired, which takes out drift. Ratios are compared, as logarithms.
    fn judge(&mut self, budget: f64, alpha: f64) {
        let Samples { a, b, a_again, .. } = &self.samples;
        let logs = |times: &[f64]| {
            times.iter().map(|time| time.max(f64::MIN_POSITIVE).ln()).collect::<Vec<_>>()
        };
        let paired = |other: &[f64]| {
            paired_shift(
                &logs(a).iter().zip(logs(other)).map(|(a, other)| other - a).collect::<Vec<_>>(),
                alpha,
            )
        };
        let (shift, noise) = if a_again.is_empty() {
            (unpaired_shift(&logs(a), &logs(b), alpha), None)
        } else {
            (paired(b), paired(a_again).interval)
        };
        (self.a_us, self.b_us, self.change_percent) =
            (median(a), median(b), percent(shift.estimate));
        self.interval_percent = shift.interval.map(|ends| ends.map(percent));
        let noise = noise.map(|ends| ends.map(percent));
        self.noise_percent = noise.map(|[low, high]| low.abs().max(high.abs()));
        // If A surely differs from itself by more than the budget, the machine has spoken, not the library.
        let is_biased = noise.is_some_and(|[low, high]| low > budget || high < -budget);
        self.verdict = if is_biased { Standing::Inconclusive } else { standing(shift, budget) };
    }
}

impl Latency {
    /// The usual number of samples of each arm.
    pub const ROUNDS: u32 = 21;

    /// Works out every figure and verdict from the samples, of which each size must have some.
    pub fn judged(mut self) -> Self {
        let alpha = ALPHA / self.sizes.len().max(1) as f64;
        self.sizes.iter_mut().for_each(|size| size.judge(self.budget_percent, alpha));
        let by_time = self.sizes.iter().map(|size| size.verdict).max().filter(|_| self.gpu_times);
        self.verdict = by_time.max(self.by_calls()).unwrap_or_default();
        self
    }

    /// What the counted calls say, if they have a budget.
    pub fn by_calls(&self) -> Option<Standing> {
        // A library's own housekeeping can add a fraction of a call.
        const SLACK: f64 = 0.25;
        let budget = self.call_budget?;
        Some(match self.calls.map(|[a, b]| b - a) {
            None => Standing::Inconclusive,
            Some(more) if more > budget + SLACK => Standing::Regression,
            Some(more) if more < -SLACK => Standing::Improvement,
            Some(_) => Standing::Equivalent,
        })
    }

    /// The verdict and what it rests on, as a sentence.
    pub fn summary(&self) -> String {
        let mut reasons = Vec::new();
        if self.gpu_times {
            let count = self.sizes.iter().filter(|size| size.verdict == self.verdict).count();
            reasons.push(format!(
                "{count} of {} sizes, against a budget of {}%",
                self.sizes.len(),
                self.budget_percent
            ));
        } else {
            reasons.push("the times are not GPU times, and decide nothing".into());
        }
        let budget = self
            .call_budget
            .map(|budget| format!(", against a budget of {budget} more"))
            .unwrap_or_default();
        match self.calls {
            Some([a, b]) => reasons.push(format!(
                "runtime calls in a launch: A {a}, B {b} ({:+}){budget}",
                ((b - a) * 100.0).round() / 100.0
            )),
            None if self.call_budget.is_some() => {
                reasons.push("runtime calls could not be counted".into())
            }
            None => {}
        }
        format!("{}: {}", self.verdict, reasons.join("; "))
    }
}
