//! Takes one latency sample of a stack, with our own loop or with `all_reduce_perf`.

use std::{fs, path::Path};

use streamgate_reports::{counted, perf::Import};
use streamgate_workloads::{CostPass, Sweep, Workload, journal::Entry};

use crate::{
    cell::JobRunner,
    error::Result,
    judge::{self, Judgement, Problem},
    launch::JobSpec,
    options::BenchOptions,
};

/// The times at each size.
pub type Sample = Vec<Times>;

pub struct Times {
    /// Microseconds for one all-reduce.
    pub operation_us: f64,
    /// Microseconds to enqueue one launch. `all_reduce_perf` does not report this.
    pub enqueue_us: Option<f64>,
}

/// Takes one sample. If the judgement is a pass, the sample has a time for every size.
pub fn take_sample(
    runner: &JobRunner<'_>,
    options: &BenchOptions,
    sweep: &Sweep,
    folder: &Path,
    round: usize,
) -> Result<(Judgement, Sample)> {
    let (mut judgement, sample) = match &options.all_reduce_perf {
        Some(program) => {
            time_program(runner, program, options, sweep, &folder.join(format!("round{round}")))?
        }
        None => time_own_loop(runner, sweep, folder)?,
    };
    let (timed, wanted) = (sample.len(), sweep.sizes.len());
    if judgement.is_pass() && timed != wanted {
        judgement.set(Problem::NoVerdict(format!(
            "the run timed {timed} of {}",
            counted(wanted, "size")
        )));
    }
    Ok((judgement, sample))
}

/// Each time is the mean over the processes, as in `all_reduce_perf` by default.
fn time_own_loop(
    runner: &JobRunner<'_>,
    sweep: &Sweep,
    folder: &Path,
) -> Result<(Judgement, Sample)> {
    let operations = u64::from(sweep.iterations) + u64::from(sweep.warm_up);
    let reduced_bytes = sweep.sizes.iter().sum::<u64>().saturating_mul(operations);
    let (judgement, finished) =
        runner.run(&runner.job(Workload::Latency(sweep.clone()), reduced_bytes, folder))?;
    let mean = |&size: &u64| {
        let entries = finished.processes.iter().flat_map(|process| &process.entries);
        let times = entries.filter_map(|entry| match *entry {
            Entry::Latency { bytes, time_us, enqueue_us } if bytes == size => {
                Some((time_us, enqueue_us, 1.0))
            }
            _ => None,
        });
        let (time, enqueue, count) =
            times.reduce(|sum, next| (sum.0 + next.0, sum.1 + next.1, sum.2 + next.2))?;
        Some(Times { operation_us: time / count, enqueue_us: Some(enqueue / count) })
    };
    Ok((judgement, sweep.sizes.iter().filter_map(mean).collect()))
}

fn time_program(
    runner: &JobRunner<'_>,
    program: &str,
    options: &BenchOptions,
    sweep: &Sweep,
    folder: &Path,
) -> Result<(Judgement, Sample)> {
    let BenchOptions { min_bytes, max_bytes, step_factor, gpus_per_process, .. } = options;
    let flags = format!(
        "-b {min_bytes} -e {max_bytes} -f {step_factor} -g {gpus_per_process} -n {} -w {} -c 1",
        sweep.iterations, sweep.warm_up
    );
    let words = [program].into_iter().chain(flags.split(' ')).map(Into::into).collect();
    let job = JobSpec {
        ranks: 1,
        gpus_per_process: 1,
        ..runner.job(Workload::Command(words), 0, folder)
    };
    let (mut judgement, finished) = runner.run(&job)?;
    let log = fs::read(&finished.processes[0].log).unwrap_or_default();
    let table = Import::parse(&log).unwrap_or_default();
    if let Some(failure) = table.failures.first().filter(|_| judgement.is_pass()) {
        judgement.set(Problem::NoVerdict(format!("its table is no result: {failure}")));
    }
    let time = |&size: &u64| {
        let row = table.rows.iter().find(|row| row.valid && row.size_bytes == size)?;
        Some(Times { operation_us: row.time_us, enqueue_us: None })
    };
    Ok((judgement, sweep.sizes.iter().filter_map(time).collect()))
}

/// The runtime calls in one launch, from a traced job that is not timed.
pub fn count_calls(runner: &JobRunner<'_>, folder: &Path) -> Result<Option<f64>> {
    let (judgement, finished) =
        runner.run(&runner.job(Workload::LaunchCost(CostPass::Traced), 0, folder))?;
    let calls = judge::cost::calls(&finished.job).ok().filter(|_| judgement.is_pass());
    Ok(calls.map(|calls| calls.values().sum()))
}
