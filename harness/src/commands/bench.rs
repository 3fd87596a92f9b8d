//! `streamgate bench`: the first stack is the baseline, and each other is compared with it.

use std::process::ExitCode;

use crate::{
    cases, cell::PlannedCell, error::Result, launch::Launcher, options::BenchRequest, plan::Plan,
    session::Session, stack::StackMatrix, workspace::Workspace,
};

pub fn bench(BenchRequest { arms, bench, options, out }: &BenchRequest) -> Result<ExitCode> {
    let selected = cases::bench::select(bench)?;
    let workspace = Workspace::for_ranks(&options.launcher)?;
    let launcher = Launcher::new(&workspace, &options.launcher)?;
    let arms =
        arms.iter().map(|arm| StackMatrix::new(arm, &workspace)).collect::<Result<Vec<_>>>()?;
    arms.iter().try_for_each(|arm| arm.require_one_stack("each arm of `bench`"))?;
    let plans =
        arms.iter().map(|arm| Plan::new(arm, &launcher, false)).collect::<Result<Vec<_>>>()?;
    launcher.require_uninterrupted()?;

    let cells: Vec<_> = (plans.iter().skip(1))
        .map(|plan| PlannedCell {
            baseline: Some(plans[0].first()),
            ..PlannedCell::new(&selected, plan.first(), options, &launcher, None)
        })
        .collect();
    let mut session = Session::resumable(out.as_deref(), false, &arms[0].notes, &cells, false)?;
    plans.iter().flat_map(|plan| &plan.notes).for_each(|note| session.note(note));
    let outcome = session.run(&cells);
    session.end(outcome, launcher.is_interrupted())
}
