//! `streamgate bench`: the first stack is the baseline, and each other is compared with it.

use std::process::ExitCode;

use crate::{
    cases,
    cell::PlannedCell,
    error::Result,
    launch::Launcher,
    options::BenchRequest,
    plan::Plan,
    session::Session,
    stack::{StackMatrix, stack_name},
    workspace::Workspace,
};

pub fn bench(BenchRequest { arms, benches, options, out }: &BenchRequest) -> Result<ExitCode> {
    let selected = benches.iter().map(cases::bench::select).collect::<Result<Vec<_>>>()?;
    let workspace = Workspace::for_ranks(&options.launcher)?;
    let launcher = Launcher::new(&workspace, &options.launcher)?;
    let arms =
        arms.iter().map(|arm| StackMatrix::new(arm, &workspace)).collect::<Result<Vec<_>>>()?;
    arms.iter().try_for_each(|arm| arm.require_one_stack("each arm of `bench`"))?;
    // `all_reduce_perf` does not report its library's version.
    let needs_versions = benches.iter().any(|bench| bench.all_reduce_perf.is_some());
    let plans = arms
        .iter()
        .map(|arm| Plan::new(arm, &launcher, needs_versions))
        .collect::<Result<Vec<_>>>()?;
    launcher.require_uninterrupted()?;

    let candidates: Vec<_> = plans[1..]
        .iter()
        .map(|plan| (plan.first(), stack_name(&arms[1..], plan.first(), None)))
        .collect();
    let mut cells = Vec::new();
    for (stack, name) in &candidates {
        cells.extend(selected.iter().map(|comparison| PlannedCell {
            baseline: Some(plans[0].first()),
            stack_name: name.as_deref(),
            ..PlannedCell::new(comparison, *stack, options, &launcher, None)
        }));
    }
    let mut session = Session::resumable(out.as_deref(), false, &arms[0].notes, &cells, false)?;
    plans.iter().flat_map(|plan| &plan.notes).for_each(|note| session.note(note));
    let outcome = session.run(&cells);
    session.end(outcome, launcher.is_interrupted())
}
