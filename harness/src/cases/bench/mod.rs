//! `bench`: compares a candidate's all-reduce latency with a baseline's. Each sample comes from new
//! processes, and the two stacks alternate.

mod sample;

use std::iter::successors;

use streamgate_reports::{
    counted,
    latency::{Latency, Samples, Size, Standing},
};
use streamgate_workloads::Sweep;

use self::sample::{Sample, count_calls, take_sample};
use crate::{
    cell::{Case, CellRun, Control, JobRunner, Layout, Needs, Selected, Work, libraries},
    error::{Error, Result},
    input,
    judge::{Judgement, Problem, Signature},
    options::BenchOptions,
    spec::CaseSpec,
    stack::Stack,
};

const FLOAT_BYTES: usize = size_of::<f32>();

/// Checks the options, and returns the case for them.
pub fn select(options: &BenchOptions) -> Result<Selected> {
    let least_ranks = if options.all_reduce_perf.is_some() { 1 } else { 2 };
    let gpus_per_process = options.gpus_per_process;
    let ranks = options.ranks.unwrap_or(gpus_per_process.max(least_ranks));
    validate(options, ranks)?;
    let (spec, options) = (CaseSpec::Bench(options.clone()), options.clone());
    let case = Case {
        name: CaseSpec::BENCH.into(),
        description: "All-reduce latency against a baseline".into(),
        needs: Needs::collectives(Layout { ranks, gpus_per_process }),
        level: None,
        control: Control::NotNeeded,
        work: Work::jobs(move |run| compare(&options, run)),
    };
    Ok(Selected { case, spec, required: true })
}

fn validate(options: &BenchOptions, ranks: u32) -> Result<()> {
    let &BenchOptions { min_bytes, max_bytes, gpus_per_process, .. } = options;
    Err(Error::Usage(match &options.all_reduce_perf {
        _ if min_bytes < FLOAT_BYTES => {
            format!("the smallest size, {}, holds no float", counted(min_bytes, "byte"))
        }
        _ if min_bytes > max_bytes => {
            format!("the smallest size, {min_bytes}, is above the largest, {max_bytes}")
        }
        _ if !ranks.is_multiple_of(gpus_per_process) => {
            format!(
                "{} cannot be divided into processes of {gpus_per_process} GPUs each",
                counted(ranks, "rank")
            )
        }
        Some(_) if ranks != gpus_per_process => {
            "all_reduce_perf runs in one process, so -g alone gives its ranks".into()
        }
        Some(path) => return input::program(path).map(drop),
        None => return Ok(()),
    }))
}

fn sizes(options: &BenchOptions) -> Vec<u64> {
    successors(Some(options.min_bytes), |size| size.checked_mul(options.step_factor as usize))
        .take_while(|&size| size <= options.max_bytes)
        .map(|size| (size - size % FLOAT_BYTES) as u64)
        .collect()
}

/// Regroups the samples of the baseline, the candidate and the baseline again by size.
fn by_size(sweep: &Sweep, samples: &[Vec<Sample>; 3]) -> Vec<Size> {
    let size = |(index, &size_bytes): (usize, &u64)| {
        let arms = samples.each_ref().map(|arm| arm.iter().map(move |sample| &sample[index]));
        let [a, b, a_again] = arms.clone().map(|arm| arm.map(|time| time.operation_us).collect());
        let [a_enqueue, b_enqueue, _] =
            arms.map(|arm| arm.filter_map(|time| time.enqueue_us).collect());
        let samples = Samples { a, b, a_again, a_enqueue, b_enqueue };
        Size { size_bytes, samples, ..Size::default() }
    };
    sweep.sizes.iter().enumerate().map(size).collect()
}

/// What the table calls `stack`, beside the `other` arm.
fn arm_name(stack: Stack<'_>, other: Stack<'_>) -> String {
    let (runtime, library) = (stack.platform.runtime, stack.library);
    let only_runtime_differs = !library.is_named || library.shown() == other.library.shown();
    match &runtime.name {
        _ if runtime.shown() == other.platform.runtime.shown() => library.shown().into(),
        Some(name) if only_runtime_differs => name.clone(),
        _ => format!("{} on {}", library.shown(), runtime.shown()),
    }
}

fn compare(options: &BenchOptions, run: &mut CellRun<'_>) -> Result<Judgement> {
    let (candidate, folder) = (run.runner, run.folder);
    let baseline =
        JobRunner { stack: run.baseline.expect("a comparison has a baseline"), ..candidate };
    let library = baseline.stack.library;
    let baseline_problem = |detail: &str| {
        Ok(Problem::NoVerdict(format!("the baseline, {}, gave no time: {detail}", library.label))
            .into())
    };
    if let Some(Problem::NoVerdict(reason) | Problem::Skip(reason)) = baseline.reason_not_to_run() {
        return baseline_problem(&reason);
    }
    let gpu_times = [baseline, candidate].iter().all(|arm| arm.stack.platform.is_hardware());
    let (iterations, warm_up, rounds) =
        if gpu_times { (1000, 200, Latency::ROUNDS) } else { (50, 10, 9) };
    let sweep = Sweep {
        sizes: sizes(options),
        iterations: options.iterations.unwrap_or(iterations),
        warm_up: options.warm_up.unwrap_or(warm_up),
    };

    let arms = [("a", baseline), ("b", candidate), ("a-again", baseline)];
    let mut samples: [Vec<Sample>; 3] = Default::default();
    let mut judgements: [Judgement; 3] = Default::default();
    for round in 0..options.rounds.unwrap_or(rounds) as usize {
        // The order rotates, so that each arm comes first as often as any other.
        for arm in (0..arms.len()).map(|turn| (round + turn) % arms.len()) {
            let (name, runner) = arms[arm];
            let (judgement, sample) =
                take_sample(&runner, options, &sweep, &folder.join(name), round)?;
            match judgement.is_pass() {
                true => samples[arm].push(sample),
                false if name == "b" => return Ok(judgement),
                false => return baseline_problem(&judgement.detail),
            }
            if let Some(loaded) = judgement.loaded.as_ref().filter(|_| name == "a" && round == 0) {
                run.cell.libraries = libraries(loaded);
                run.cell.libraries.iter_mut().for_each(|file| file.role.insert_str(0, "baseline-"));
            }
            judgements[arm] = judgement;
        }
    }
    let calls = count_calls(&baseline, &folder.join("a-traced"))?
        .zip(count_calls(&candidate, &folder.join("b-traced"))?);
    let latency = Latency {
        a: arm_name(baseline.stack, candidate.stack),
        b: arm_name(candidate.stack, baseline.stack),
        gpus: options.gpus_per_process,
        gpu_times,
        budget_percent: options.budget_percent,
        calls: calls.map(Into::into),
        call_budget: options.call_budget.or((!gpu_times).then_some(0.0)),
        sizes: by_size(&sweep, &samples),
        ..Latency::default()
    }
    .judged();

    let [of_baseline, mut judgement, _] = judgements;
    match latency.verdict {
        Standing::Regression => {
            judgement.set(Problem::Fail(Signature::Regression, latency.summary()))
        }
        Standing::Inconclusive => judgement.set(Problem::NoVerdict(latency.summary())),
        _ => judgement.detail = format!("the comparison is {}", latency.summary()),
    }
    let version = of_baseline.loaded.and_then(|loaded| loaded.collectives_version);
    judgement.notes.push(format!(
        "the baseline is {}, version {}, SHA-256 {}",
        library.label,
        version.as_deref().unwrap_or("unknown"),
        library.sha256
    ));
    run.cell.latency = Some(latency);
    Ok(judgement)
}
