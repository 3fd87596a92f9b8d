//! `backend-parity`: the same work under each of ROCm's two sources of trace records.
//!
//! The control compares the tracer hook's trace with the SDK's records attributed by queue.

use streamgate_reports::{Level, Outcome};
use streamgate_trace::{Check, Trace, diff, join_branches};
use streamgate_workloads::{Workload, rows::Pattern};

use crate::{
    cell::{Case, CellRun, Control, Needs, Work, judge_rows},
    error::Result,
    judge::{self, Judgement, Problem, Signature},
    launch::JobSpec,
    options::RunOptions,
    target::Target,
};

pub fn cases(_: &RunOptions) -> Vec<Case> {
    vec![Case {
        name: "backend-parity".into(),
        description: "rocprofiler-sdk and HIP's tracer hook give the same rows and arrows".into(),
        needs: Needs::RUNTIME_ONLY,
        level: Some(Level::Promised),
        control: Control::WrongRows(&Check::GROUPING),
        work: Work::jobs(compare_sources),
    }]
}

/// Runs the work under one source, and judges its rows.
fn trace_with(source: &str, run: &mut CellRun<'_>) -> Result<(Judgement, Option<Trace>)> {
    let patterns = vec![Pattern::ManyStreams, Pattern::HtodCopies, Pattern::GraphReplay];
    let (folder, env) = (run.folder.join(source), [("STREAMGATE_TRACE_SOURCE", source)]);
    let job = JobSpec { env: &env, ..run.runner.job(Workload::Rows(patterns), 0, &folder) };
    let (mut judgement, finished) = run.runner.run(&job)?;
    match judgement.untraced.clone() {
        _ if !judgement.is_pass() => {}
        Some(reason) => {
            judgement.set(Problem::Skip(format!("it needs both sources, and {reason}")))
        }
        None => _ = judge_rows(&finished.job, &mut judgement, &mut run.cell),
    }
    Ok((judgement, judge::rows::read_trace(&finished.job, 0).ok()))
}

fn compare_sources(run: &mut CellRun<'_>) -> Result<Judgement> {
    if run.runner.stack.platform.runtime.target == Target::Cuda {
        return Ok(Problem::Skip("it compares two of ROCm's sources".into()).into());
    }
    let (first, sdk) = trace_with("sdk", run)?;
    if !first.is_pass() {
        return Ok(first);
    }
    let (mut judgement, hook) = trace_with("hook", run)?;
    if !judgement.is_pass() {
        return Ok(judgement);
    }
    let (Some(mut sdk), Some(mut hook)) = (sdk, hook) else {
        return Ok(Problem::NoVerdict("a trace could not be read again".into()).into());
    };
    [&mut sdk, &mut hook].into_iter().for_each(join_branches);
    run.cell.rows.clear();
    run.cell.trace_source = Some(format!("{} and {}", sdk.source, hook.source));
    let mut of_control = Judgement { notes: Vec::new(), ..judgement.clone() };
    compare(&sdk, &hook, &mut judgement);

    let (mut control, folder) = run.new_control()?;
    match judge::rows::misattribute(&mut sdk, 0, &folder) {
        Ok(()) => compare(&sdk, &hook, &mut of_control),
        Err(reason) => of_control.set(Problem::NoVerdict(reason)),
    }
    control.attribution = Some(sdk.attribution);
    control.as_expected = Some(of_control.outcome == Outcome::Fail);
    run.own_control = Some((control, of_control));
    Ok(judgement)
}

fn compare(sdk: &Trace, hook: &Trace, judgement: &mut Judgement) {
    match diff(sdk, hook).first() {
        Some(first) => judgement.set(Problem::Fail(
            Signature::BackendParity,
            format!("with the SDK as A and the hook as B, {}", first.message),
        )),
        None => judgement.notes.push(format!(
            "both sources group {} events alike, with the same {} arrows",
            hook.gpu.len(),
            hook.arrows.len() / 2
        )),
    }
}
