//! A comparison of latency. Each sample comes from new processes, and the arms take turns.

use std::{fs, iter::successors, path::Path};

use streamgate_reports::{
    Cell, Outcome,
    latency::{Latency, Samples, Size, Standing},
    perf::Import,
};
use streamgate_workloads::{CostPass, Sweep, Workload, journal::Entry};

use super::Trial;
use crate::{
    cli::release::Measure,
    error::{Error, Result},
    input,
    judge::{self, Judgement, Problem},
    launch::Launch,
};

const ELEMENT: usize = size_of::<f32>();
/// The signature of a candidate that is over its budget.
const REGRESSION: &str = "regression";

/// For each size: microseconds for an operation, and to enqueue a launch if that is known.
type Sample = Vec<(f64, Option<f64>)>;

impl Measure {
    pub fn layout(&self) -> (u32, u32) {
        let least = if self.all_reduce_perf.is_some() { 1 } else { 2 };
        (self.ranks.unwrap_or(self.ngpus.max(least)), self.ngpus)
    }

    fn sizes(&self) -> Vec<u64> {
        let all =
            successors(Some(self.minbytes), |size| size.checked_mul(self.stepfactor as usize));
        all.take_while(|&size| size <= self.maxbytes)
            .map(|size| (size - size % ELEMENT) as u64)
            .collect()
    }

    pub fn validate(&self) -> Result<()> {
        let (ranks, each) = self.layout();
        Err(Error::Usage(match &self.all_reduce_perf {
            _ if self.minbytes < ELEMENT => {
                format!("the smallest size, {} bytes, holds no float", self.minbytes)
            }
            _ if self.minbytes > self.maxbytes => format!(
                "the smallest size, {}, is above the largest, {}",
                self.minbytes, self.maxbytes
            ),
            _ if ranks % each != 0 => {
                format!("{ranks} ranks are not a multiple of {each} GPUs in each process")
            }
            Some(_) if ranks != each => {
                "all_reduce_perf runs in one process, so -g alone gives its ranks".into()
            }
            Some(path) => return input::program(path).map(drop),
            None => return Ok(()),
        }))
    }
}

impl Trial<'_> {
    pub(super) fn bench(
        &self,
        measure: &Measure,
        folder: &Path,
        cell: &mut Cell,
    ) -> Result<Judgement> {
        let (platform, library) = self.baseline.expect("a comparison has a baseline");
        let baseline = Trial { platform, library, ..*self };
        let of_baseline = |detail: &str| {
            Problem::NoVerdict(format!("the baseline, {}, gave no time: {detail}", library.label))
                .into()
        };
        if let Some(Problem::NoVerdict(reason) | Problem::Skip(reason)) = baseline.obstacle() {
            return Ok(of_baseline(&reason));
        }
        let gpu_times = self.platform.is_hardware() && platform.is_hardware();
        let (iterations, warm_up, rounds) =
            if gpu_times { (1000, 200, Latency::ROUNDS) } else { (50, 10, 9) };
        let sweep = Sweep {
            sizes: measure.sizes(),
            iterations: measure.iters.unwrap_or(iterations),
            warm_up: measure.warmup_iters.unwrap_or(warm_up),
        };

        let arms = [("a", &baseline), ("b", self), ("a-again", &baseline)];
        let mut samples: [Vec<Sample>; 3] = Default::default();
        let mut judgements: [Judgement; 3] = Default::default();
        for round in 0..measure.rounds.unwrap_or(rounds) as usize {
            // Each arm comes first as often as any other.
            for arm in (0..arms.len()).map(|turn| (round + turn) % arms.len()) {
                let (name, trial) = arms[arm];
                let (judgement, sample) =
                    trial.sample(measure, &sweep, &folder.join(name), round)?;
                match judgement.outcome {
                    Outcome::Pass => samples[arm].push(sample),
                    _ if name == "b" => return Ok(judgement),
                    _ => return Ok(of_baseline(&judgement.detail)),
                }
                judgements[arm] = judgement;
            }
        }
        let size = |(index, &size_bytes): (usize, &u64)| {
            let [a, b, a_again] =
                samples.each_ref().map(|arm| arm.iter().map(|sample| sample[index].0).collect());
            let [a_enqueue, b_enqueue, _] = samples
                .each_ref()
                .map(|arm| arm.iter().filter_map(|sample| sample[index].1).collect());
            Size {
                size_bytes,
                samples: Samples { a, b, a_again, a_enqueue, b_enqueue },
                ..Size::default()
            }
        };
        let [first, mut judgement, _] = judgements;
        let calls = baseline
            .count_calls(&folder.join("a-traced"))?
            .zip(self.count_calls(&folder.join("b-traced"))?);
        let [a, b] = [&baseline, self].map(|trial| {
            match platform.runtime.label == self.platform.runtime.label {
                true => trial.library.label.clone(),
                false => format!("{} on {}", trial.library.label, trial.platform.runtime.label),
            }
        });
        let latency = Latency {
            a,
            b,
            gpus: measure.ngpus,
            gpu_times,
            budget_percent: measure.budget,
            calls: calls.map(Into::into),
            call_budget: measure.call_budget.or((!gpu_times).then_some(0.0)),
            sizes: sweep.sizes.iter().enumerate().map(size).collect(),
            ..Latency::default()
        }
        .judged();
        match latency.verdict {
            Standing::Regression => {
                judgement.set(Problem::Fail(REGRESSION.into(), latency.summary()))
            }
            Standing::Inconclusive => judgement.set(Problem::NoVerdict(latency.summary())),
            _ => judgement.detail = format!("the comparison is {}", latency.summary()),
        }
        let version = first
            .loaded
            .and_then(|loaded| loaded.collectives_version)
            .unwrap_or_else(|| "unknown".into());
        judgement.notes.push(format!(
            "the baseline is {}, version {version}, SHA-256 {}",
            library.label, library.sha256
        ));
        cell.latency = Some(latency);
        Ok(judgement)
    }

    /// The sample is whole if the judgement is a pass.
    fn sample(
        &self,
        measure: &Measure,
        sweep: &Sweep,
        folder: &Path,
        round: usize,
    ) -> Result<(Judgement, Sample)> {
        let (mut judgement, sample) = match &measure.all_reduce_perf {
            Some(program) => {
                self.sample_theirs(program, measure, sweep, &folder.join(format!("round{round}")))?
            }
            None => self.sample_ours(sweep, folder)?,
        };
        if judgement.outcome == Outcome::Pass && sample.len() != sweep.sizes.len() {
            judgement.set(Problem::NoVerdict(format!(
                "{} of {} sizes were timed",
                sample.len(),
                sweep.sizes.len()
            )));
        }
        Ok((judgement, sample))
    }

    /// The mean over the processes, as `all_reduce_perf` takes by default.
    fn sample_ours(&self, sweep: &Sweep, folder: &Path) -> Result<(Judgement, Sample)> {
        let reduced = sweep
            .sizes
            .iter()
            .sum::<u64>()
            .saturating_mul(u64::from(sweep.iterations) + u64::from(sweep.warm_up));
        let (judgement, finished) =
            self.launch(Workload::Latency(sweep.clone()), reduced, folder)?;
        let mean = |&size: &u64| {
            let times = finished.processes.iter().flat_map(|process| &process.entries).filter_map(
                |entry| match *entry {
                    Entry::Latency { bytes, time_us, enqueue_us } if bytes == size => {
                        Some((time_us, enqueue_us, 1.0))
                    }
                    _ => None,
                },
            );
            let (time, enqueue, count) =
                times.reduce(|sum, next| (sum.0 + next.0, sum.1 + next.1, sum.2 + next.2))?;
            Some((time / count, Some(enqueue / count)))
        };
        Ok((judgement, sweep.sizes.iter().filter_map(mean).collect()))
    }

    fn sample_theirs(
        &self,
        program: &str,
        measure: &Measure,
        sweep: &Sweep,
        folder: &Path,
    ) -> Result<(Judgement, Sample)> {
        let line = format!(
            "-b {} -e {} -f {} -g {} -n {} -w {} -c 1",
            measure.minbytes,
            measure.maxbytes,
            measure.stepfactor,
            measure.ngpus,
            sweep.iterations,
            sweep.warm_up
        );
        let words = [program].into_iter().chain(line.split(' ')).map(Into::into).collect();
        let (mut judgement, finished) = self.start(&Launch {
            ranks: 1,
            gpus_per_process: 1,
            ..self.plan(Workload::Command(words), 0, folder)
        })?;
        let import = Import::parse(&fs::read(&finished.processes[0].log).unwrap_or_default())
            .unwrap_or_default();
        if let Some(failure) =
            import.failures.first().filter(|_| judgement.outcome == Outcome::Pass)
        {
            judgement.set(Problem::NoVerdict(format!("its table is no result: {failure}")));
        }
        let time = |&size: &u64| {
            import
                .rows
                .iter()
                .find(|row| row.valid && row.size_bytes == size)
                .map(|row| (row.time_us, None))
        };
        Ok((judgement, sweep.sizes.iter().filter_map(time).collect()))
    }

    /// Runtime calls in one launch, from a traced job that is not timed.
    fn count_calls(&self, folder: &Path) -> Result<Option<f64>> {
        let (judgement, finished) =
            self.launch(Workload::LaunchCost(CostPass::Traced), 0, folder)?;
        let calls =
            judge::cost::calls(&finished.job).ok().filter(|_| judgement.outcome == Outcome::Pass);
        Ok(calls.map(|calls| calls.values().sum()))
    }
}
