//! Compares the latency of a baseline, A, with that of a candidate, B: the samples, and the verdict
//! that follows from them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::statistics::{Shift, median, paired_shift, unpaired_shift};

/// The chance that any confidence interval of one comparison misses the true value. It is divided
/// among the sizes.
const ALPHA: f64 = 0.05;

/// What a comparison shows, from the best result to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    /// The whole confidence interval lies within the budget for how much slower B may be.
    Equivalent,
    /// The whole confidence interval says that B is faster, and the estimated gain exceeds the
    /// budget.
    Improvement,
    /// The confidence interval reaches past the budget, or there are too few samples for one.
    #[default]
    Inconclusive,
    /// The whole confidence interval says that B is slower than the budget allows.
    Regression,
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The times measured for one message size, in microseconds, with one value from each round.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Samples {
    /// The baseline's time for one operation.
    pub a: Vec<f64>,
    /// The candidate's time for one operation.
    pub b: Vec<f64>,
    /// A second measurement of the baseline, which shows the noise. Empty for imported results.
    pub a_again: Vec<f64>,
    /// The baseline's host time to enqueue one launch, if it was measured.
    pub a_enqueue: Vec<f64>,
    /// The candidate's host time to enqueue one launch, if it was measured.
    pub b_enqueue: Vec<f64>,
}

/// The comparison at one message size. Percentages are of the baseline's time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct Size {
    /// The test and the placement that an imported result belongs to.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub test: String,
    pub size_bytes: u64,
    /// The baseline's median time.
    pub a_us: f64,
    /// The candidate's median time.
    pub b_us: f64,
    /// The estimate of how much slower the candidate is.
    pub change_percent: f64,
    /// The confidence interval of that estimate, if there are enough samples.
    pub interval_percent: Option<[f64; 2]>,
    /// How far from zero the confidence interval reaches when the baseline is compared with itself.
    pub noise_percent: Option<f64>,
    pub verdict: Standing,
    pub samples: Samples,
}

/// A comparison of a baseline and a candidate over several message sizes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Latency {
    /// The baseline's name.
    pub a: String,
    /// The candidate's name.
    pub b: String,
    /// The GPUs that one process launches on in each operation, as with `all_reduce_perf -g`.
    pub gpus: u32,
    /// Whether the times were measured on a GPU. Other times do not count towards the verdict.
    pub gpu_times: bool,
    /// How much slower the candidate may be.
    pub budget_percent: f64,
    /// Runtime calls in one launch, of the baseline and of the candidate.
    pub calls: Option<[f64; 2]>,
    /// How many more calls the candidate may make, if calls count.
    pub call_budget: Option<f64>,
    /// The sizes, in the order in which they ran.
    pub sizes: Vec<Size>,
    /// The worst of the verdicts that count: those of the sizes, and that of the counted calls.
    pub verdict: Standing,
}

fn percent(log_ratio: f64) -> f64 {
    log_ratio.exp_m1() * 100.0
}

fn classify_shift(shift: Shift, budget: f64) -> Standing {
    match shift.interval.map(|ends| ends.map(percent)) {
        Some([low, _]) if low > budget => Standing::Regression,
        Some([_, high]) if high < 0.0 && percent(shift.estimate) < -budget => Standing::Improvement,
        Some([_, high]) if high <= budget => Standing::Equivalent,
        _ => Standing::Inconclusive,
    }
}

impl Size {
    /// Computes the figures and the verdict of this size. Samples of one round are paired, which
    /// cancels drift. Ratios are compared as logarithms.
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
        // If A differs from itself by more than the budget, the machine is too noisy to judge the
        // library.
        let is_biased = noise.is_some_and(|[low, high]| low > budget || high < -budget);
        self.verdict =
            if is_biased { Standing::Inconclusive } else { classify_shift(shift, budget) };
    }
}

impl Latency {
    /// The default number of samples of the baseline and of the candidate.
    pub const ROUNDS: u32 = 21;

    /// Computes every figure and verdict from the samples. Each size must have some.
    pub fn judged(mut self) -> Self {
        let alpha = ALPHA / self.sizes.len().max(1) as f64;
        self.sizes.iter_mut().for_each(|size| size.judge(self.budget_percent, alpha));
        let by_time = self.sizes.iter().map(|size| size.verdict).max().filter(|_| self.gpu_times);
        self.verdict = by_time.max(self.by_calls()).unwrap_or_default();
        self
    }

    /// The verdict from the counted runtime calls, if they have a budget.
    pub fn by_calls(&self) -> Option<Standing> {
        // The tolerance on the call count. A library's occasional internal calls can add a fraction
        // of a call to the mean.
        const SLACK: f64 = 0.25;
        let budget = self.call_budget?;
        Some(match self.calls.map(|[a, b]| b - a) {
            None => Standing::Inconclusive,
            Some(more) if more > budget + SLACK => Standing::Regression,
            Some(more) if more < -SLACK => Standing::Improvement,
            Some(_) => Standing::Equivalent,
        })
    }

    /// The verdict and its reason, as a sentence.
    pub fn summary(&self) -> String {
        let mut reasons = Vec::new();
        if self.gpu_times {
            let count = self.sizes.iter().filter(|size| size.verdict == self.verdict).count();
            reasons.push(format!(
                "{count} of {}, against a budget of {}%",
                crate::text::counted(self.sizes.len(), "size"),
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
