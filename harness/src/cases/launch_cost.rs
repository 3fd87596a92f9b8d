//! `launch-cost`: a timed job, a traced job, and on the virtual device two whose packets are counted.

use std::ops::ControlFlow::{self, Break, Continue};

use streamgate_reports::Level;
use streamgate_workloads::{CostPass, Workload};

use crate::{
    cell::{Case, CellRun, Control, Layout, Needs, Work},
    error::Result,
    judge::{self, Judgement},
    launch::FinishedJob,
    options::RunOptions,
    target::Target,
};

pub fn cases(options: &RunOptions) -> Vec<Case> {
    vec![Case {
        name: "launch-cost".into(),
        description: "Counts the runtime calls in one collective launch, and times it".into(),
        needs: Needs::collectives(Layout::chosen(options)),
        level: Some(Level::Promised),
        control: Control::NotNeeded,
        work: Work::jobs(|run| match measure(run) {
            Continue(judgement) => Ok(judgement),
            Break(early) => early,
        }),
    }]
}

/// The result of one job. `Break` holds the result of a job that did not pass, which ends the case.
type Step<T> = ControlFlow<Result<Judgement>, T>;

fn measure(run: &mut CellRun<'_>) -> Step<Judgement> {
    let (runner, folder) = (run.runner, run.folder);
    let job = |pass| -> Step<(Judgement, FinishedJob)> {
        match runner.run(&runner.job(Workload::LaunchCost(pass), 0, folder)) {
            Ok(ran) if ran.0.is_pass() => Continue(ran),
            other => Break(other.map(|(judgement, _)| judgement)),
        }
    };
    let cost = run.cell.cost.insert(judge::cost::times(&job(CostPass::Timed)?.1));
    if runner.stack.platform.runtime.target == Target::Virtual {
        // Start-up and the final wait queue the same packets in both jobs, so subtracting the
        // counts removes them.
        let jobs = [job(CostPass::Plain(1))?, job(CostPass::Plain(101))?];
        if let [Some(few), Some(many)] = jobs.map(|(_, job)| job.processes[0].device.packets) {
            let gpus = f64::from(runner.needs.layout.gpus_per_process);
            cost.packets_per_100 = Some((many as f64 - few as f64) / gpus);
        }
    }
    let (mut traced, finished) = job(CostPass::Traced)?;
    match traced.untraced.clone().map_or_else(|| judge::cost::calls(&finished.job), Err) {
        Ok(calls) => cost.calls = Some(calls),
        Err(reason) => traced.notes.push(format!("calls were not counted: {reason}")),
    }
    Continue(traced)
}
