//! Runs a family's probes in one job, and starts another after a probe that ends the ranks.

use std::{
    collections::BTreeMap,
    path::Path,
    time::{Duration, Instant},
};

use streamgate_workloads::{
    Workload,
    journal::{Entry, Signature},
    paths::{Condition, Failure, Family, Outcome, Plan, Probe, Probing, Report, Selection},
};

use crate::{
    cell::JobRunner,
    error::Result,
    judge::{self, Judgement},
    launch::{FinishedProcess, ProcessEnd},
};

/// After this many crashes, the remaining probes are not run.
const MOST_CRASHES: usize = 3;
/// Each variation of a crash takes a job of its own, so narrowing one is given up after this long.
const NARROWING_TIME: Duration = Duration::from_secs(60);
/// The bytes that a job's deadline allows each rank to reduce, narrowing included.
const BYTES: u64 = 256 << 20;
const BYTES_OF_SIZES: u64 = 2 << 30;

/// What one job showed.
pub struct Job {
    pub judgement: Judgement,
    /// `None` if the ranks did not get as far as choosing their probes.
    pub plan: Option<Plan>,
    /// The outcomes, by the probe's index.
    pub outcomes: BTreeMap<usize, Outcome>,
    conditions: Vec<Condition>,
    /// The probe in which the job ended, if it ended early.
    ended_in: Option<usize>,
}

pub fn run_job(
    runner: JobRunner<'_>,
    family: Family,
    selection: Selection,
    folder: &Path,
) -> Result<Job> {
    let bytes = if family == Family::Sizes { BYTES_OF_SIZES } else { BYTES };
    let (judgement, finished) =
        runner.run(&runner.job(Workload::Paths(Probing { family, selection }), bytes, folder))?;
    let mut job = Job {
        judgement,
        plan: None,
        outcomes: BTreeMap::new(),
        conditions: Vec::new(),
        ended_in: None,
    };
    for report in
        finished.processes.iter().flat_map(|process| &process.entries).filter_map(Report::of)
    {
        match report {
            Report::Planned(plan) => job.plan = Some(plan),
            Report::Probed(index, outcome) => _ = job.outcomes.entry(index).or_insert(outcome),
            // Where kernels compute nothing, wrong data shows no defect.
            Report::Narrowed(condition)
                if job.judgement.data_unchecked
                    && condition.failure.signature == Signature::WrongData => {}
            Report::Narrowed(condition) => job.conditions.push(condition),
        }
    }
    let last_begun = |process: &FinishedProcess| {
        process.entries.iter().rev().find_map(|entry| {
            if let Entry::Began(index) = entry { Some(*index as usize) } else { None }
        })
    };
    if finished.processes.iter().any(|process| process.end != ProcessEnd::Exited(0)) {
        job.ended_in = finished.processes.iter().filter_map(last_begun).max();
    }
    Ok(job)
}

impl Job {
    /// The failure that ended the ranks, if the stack is at fault.
    fn fatal_failure(&self) -> Option<Failure> {
        let Some(judge::Signature::Workload(signature)) = self.judgement.signature else {
            return None;
        };
        Some(Failure::seen(signature, self.judgement.detail.clone()))
    }

    /// The outcome of a job's probe, which may have ended the job.
    pub fn outcome(&self, index: usize) -> Outcome {
        let fatal =
            || self.fatal_failure().filter(|_| self.ended_in == Some(index)).map(Outcome::Fail);
        self.outcomes
            .get(&index)
            .cloned()
            .or_else(fatal)
            .unwrap_or(Outcome::Unproved(self.judgement.detail.clone()))
    }
}

/// What all jobs of one case showed.
pub struct Search {
    pub family: Family,
    pub plan: Plan,
    pub outcomes: BTreeMap<usize, Outcome>,
    pub conditions: Vec<Condition>,
}

impl Search {
    /// Also returns the judgement of the last job. There is no search if no probe was chosen.
    pub fn run(
        runner: JobRunner<'_>,
        family: Family,
        folder: &Path,
    ) -> Result<(Judgement, Option<Self>)> {
        let all = |first, fatal, known| Selection::All { first, fatal, known };
        let mut job = run_job(runner, family, all(0, Vec::new(), Vec::new()), folder)?;
        let Some(plan) = job.plan.take() else { return Ok((job.judgement, None)) };
        let mut search = Self { family, plan, outcomes: BTreeMap::new(), conditions: Vec::new() };
        let mut fatal = Vec::new();
        loop {
            let ending = job
                .ended_in
                .zip(job.fatal_failure())
                .map(|(index, failure)| (index, job.outcome(index), failure));
            search.outcomes.append(&mut job.outcomes);
            search.conditions.append(&mut job.conditions);
            // If the last probe passed, the ranks failed after it, and the job's own failure stands.
            let Some((index, Outcome::Fail(failure), ending)) = ending else { break };
            let probe = search.plan.probes[index];
            search.outcomes.insert(index, Outcome::Fail(failure.clone()));
            // A history ends at its first fault, and every hang would take the whole deadline.
            let is_last = failure.is_inferred
                || ending.signature == Signature::Hang
                || fatal.len() + 1 == MOST_CRASHES;
            let condition = if failure.is_inferred || ending.signature == Signature::Hang {
                Condition::of_one(probe, failure.clone())
            } else {
                search.narrow_in_jobs(runner, probe, failure.clone(), &folder.join("narrowing"))?
            };
            if !search.conditions.iter().any(|known| known.explains(&probe, &failure)) {
                search.conditions.push(condition.clone());
            }
            if is_last {
                break;
            }
            fatal.push(condition);
            let (selection, folder) = (
                all(index + 1, fatal.clone(), search.conditions.clone()),
                folder.join(format!("restart-{}", fatal.len())),
            );
            job = run_job(runner, family, selection, &folder)?;
        }
        Ok((job.judgement, Some(search)))
    }

    fn narrow_in_jobs(
        &self,
        runner: JobRunner<'_>,
        probe: Probe,
        failure: Failure,
        folder: &Path,
    ) -> Result<Condition> {
        // These jobs are meant to crash, as a control's are.
        let (runner, start) = (JobRunner { is_control: true, ..runner }, Instant::now());
        Condition::narrow(&self.plan, probe, failure, |&probe| {
            if start.elapsed() > NARROWING_TIME || runner.launcher.is_interrupted() {
                return Ok(Outcome::Unproved(String::new()));
            }
            Ok(run_job(runner, self.family, Selection::Only(vec![probe]), folder)?.outcome(0))
        })
    }

    /// The condition that explains the failure of the probe with this index, if any does.
    pub fn cause(&self, index: usize, failure: &Failure) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.explains(&self.plan.probes[index], failure))
    }

    /// Why the probes prove less than they should, if one did not pass.
    pub fn unproved(&self) -> Option<String> {
        let problem = |(index, probe): (usize, &Probe)| match self.outcomes.get(&index) {
            Some(Outcome::Pass) => None,
            Some(Outcome::Unproved(reason) | Outcome::Fail(Failure { detail: reason, .. })) => {
                Some(format!("with {}: {reason}", probe.describe()))
            }
            None => Some(format!("{} were not probed", probe.describe())),
        };
        self.plan.probes.iter().enumerate().find_map(problem)
    }
}
