//! The definition of a case. The module `cases` has one for each.

use std::fs;

use streamgate_reports::Level;
use streamgate_workloads::{
    Workload,
    scenario::{Load, Scenario},
};

use super::{control::Control, needs::Needs, run::CellRun};
use crate::{
    error::{Context, Result},
    judge::Judgement,
    launch::{JobSpec, RankCode},
    spec::CaseSpec,
};

/// No field has a default, so a definition that forgets one does not compile.
pub struct Case {
    pub name: String,
    /// One line on what the case shows, for `list`.
    pub description: String,
    pub needs: Needs,
    /// `None` for a benchmark and for random scenarios.
    pub level: Option<Level>,
    pub control: Control,
    pub work: Work,
}

/// What a case runs, and how that is judged.
pub enum Work {
    /// The ranks interpret a scenario, whose steps hold its checks. The function sizes it for a load.
    Scenario(Box<dyn Fn(Load) -> Scenario>),
    /// The ranks run code that the case brings.
    Code {
        code: RankCode,
        /// Whether `code` traces its work, and so needs the collector.
        is_traced: bool,
        /// Runs the job of those ranks, and judges it.
        judge: fn(&mut CellRun<'_>, &JobSpec<'_>) -> Result<Judgement>,
    },
    /// The function starts whatever jobs it needs, and judges them.
    Jobs(Box<JobsFn>),
}

type JobsFn = dyn Fn(&mut CellRun<'_>) -> Result<Judgement>;

/// A case that a run is to include.
pub struct Selected {
    pub case: Case,
    pub spec: CaseSpec,
    /// Whether the case was named exactly, so that a skip leaves the run without a verdict.
    pub required: bool,
}

impl Work {
    pub fn jobs(run: impl Fn(&mut CellRun<'_>) -> Result<Judgement> + 'static) -> Self {
        Self::Jobs(Box::new(run))
    }
}

impl Case {
    pub(super) fn run(&self, run: &mut CellRun<'_>) -> Result<Judgement> {
        let (runner, folder) = (run.runner, run.folder);
        match &self.work {
            Work::Scenario(sized) => {
                let scenario = sized(runner.load());
                let copy = folder.join("scenario.toml");
                fs::write(&copy, scenario.to_toml())
                    .or_machine_error(format_args!("cannot write {}", copy.display()))?;
                let bytes =
                    scenario.validate(self.needs.layout.ranks).or_usage_error(&self.name)?;
                runner.judge(&runner.job(Workload::Scenario(scenario), bytes, folder))
            }
            &Work::Code { is_traced, judge, .. } => {
                let workload = Workload::Supplied { case: self.name.clone(), is_traced };
                judge(run, &runner.job(workload, 0, folder))
            }
            Work::Jobs(jobs) => jobs(run),
        }
    }
}
