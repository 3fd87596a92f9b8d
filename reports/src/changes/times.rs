//! How the latency of `bench` and the cost of a launch changed between two runs.

use serde::Serialize;

use super::matching::Pair;
use crate::{
    Cell, Cost, Evidence, Outcome,
    latency::{Latency, Samples, Size},
    statistics::median,
};

/// The candidate's times in the old run, as A, against its times in the new run, as B.
#[derive(Debug, Serialize)]
pub struct LatencyChange {
    pub case: String,
    pub stack: String,
    #[serde(flatten)]
    pub latency: Latency,
}

/// The cost of one launch. Each array has the old run's value, and then the new run's.
#[derive(Debug, Serialize)]
pub struct CostChange {
    pub case: String,
    pub stack: String,
    pub gpu_times: bool,
    pub calls: Option<[f64; 2]>,
    pub enqueue_us: [f64; 2],
    pub collective_us: [f64; 2],
}

/// Compares the sizes that both runs measured. The samples are of different runs, so none is paired.
fn compare(old: &Latency, new: &Latency) -> Option<Latency> {
    let size = |now: &Size| {
        let then = old.sizes.iter().find(|then| then.size_bytes == now.size_bytes)?;
        let samples = Samples {
            a: then.samples.b.clone(),
            b: now.samples.b.clone(),
            a_enqueue: then.samples.b_enqueue.clone(),
            b_enqueue: now.samples.b_enqueue.clone(),
            ..Samples::default()
        };
        let has_times = !samples.a.is_empty() && !samples.b.is_empty();
        has_times.then(|| Size { size_bytes: now.size_bytes, samples, ..Size::default() })
    };
    let latency = Latency {
        a: "old".into(),
        b: "new".into(),
        gpus: new.gpus,
        gpu_times: old.gpu_times && new.gpu_times,
        budget_percent: new.budget_percent,
        calls: old.calls.zip(new.calls).map(|([_, then], [_, now])| [then, now]),
        call_budget: new.call_budget,
        sizes: new.sizes.iter().filter_map(size).collect(),
        ..Latency::default()
    };
    (!latency.sizes.is_empty()).then(|| latency.judged())
}

pub fn latency(pairs: &[Pair<'_>]) -> Vec<LatencyChange> {
    let change = |pair: &Pair<'_>| {
        let [old, new] =
            [&pair.old, &pair.new].map(|cells| cells.iter().find_map(|cell| cell.latency.as_ref()));
        let latency = compare(old?, new?)?;
        Some(LatencyChange { case: pair.case.into(), stack: pair.stack.clone(), latency })
    };
    pairs.iter().filter_map(change).collect()
}

/// The median of a figure over the repeats that passed and have it.
fn typical(cells: &[&Cell], figure: fn(&Cost) -> Option<f64>) -> Option<f64> {
    let passed = cells.iter().filter(|cell| cell.outcome == Outcome::Pass);
    let figures: Vec<_> = passed.filter_map(|cell| figure(cell.cost.as_ref()?)).collect();
    (!figures.is_empty()).then(|| median(&figures))
}

pub fn cost(pairs: &[Pair<'_>]) -> Vec<CostChange> {
    let change = |pair: &Pair<'_>| {
        let both = |figure| Some([typical(&pair.old, figure)?, typical(&pair.new, figure)?]);
        let mut cells = pair.old.iter().chain(&pair.new);
        Some(CostChange {
            enqueue_us: both(|cost| Some(cost.enqueue_ns as f64 / 1e3))?,
            collective_us: both(|cost| Some(cost.collective_ns as f64 / 1e3))?,
            calls: both(|cost| Some(cost.calls.as_ref()?.values().sum())),
            case: pair.case.into(),
            stack: pair.stack.clone(),
            gpu_times: cells.all(|cell| cell.evidence == Some(Evidence::Hardware)),
        })
    };
    pairs.iter().filter_map(change).collect()
}
