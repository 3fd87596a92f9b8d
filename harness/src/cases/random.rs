//! The case of `explore`: a batch of random scenarios, which one job runs one after another.

use streamgate_workloads::{Workload, scenario::Scenario};

use crate::{
    cell::{Case, Control, Layout, Needs, Selected, Work},
    options::ExploreRequest,
    spec::CaseSpec,
};

pub fn select(request: &ExploreRequest, batch: Vec<Scenario>) -> Selected {
    let case = Case {
        name: CaseSpec::EXPLORE.into(),
        description: "Random scenarios".into(),
        needs: Needs::collectives(Layout::chosen(&request.options)),
        level: None,
        // `explore` runs one control for all its batches.
        control: Control::NotNeeded,
        work: Work::jobs(move |run| {
            run.runner.judge(&run.runner.job(Workload::Scenarios(batch.clone()), 0, run.folder))
        }),
    };
    let spec = CaseSpec::Explore { seed: request.seed, programs: request.programs };
    Selected { case, spec, required: true }
}
