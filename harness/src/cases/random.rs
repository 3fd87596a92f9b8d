//! The case of `explore`: random scenarios, many of which share one set of processes.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    rc::Rc,
    time::{Duration, Instant},
};

use streamgate_reports::counted;
use streamgate_workloads::{Workload, journal::Entry, scenario::Exploration};

use crate::{
    cell::{Case, CellRun, Control, Layout, Needs, Selected, Work},
    error::Result,
    judge::Judgement,
    launch::FinishedJob,
    options::ExploreRequest,
    spec::CaseSpec,
};

/// Which scenarios to run. With neither limit, the run would not end.
#[derive(Clone, Copy)]
pub struct Extent {
    pub seed: u64,
    pub programs: Option<u64>,
    pub time: Option<Duration>,
}

/// The numbers of the scenarios that may have caused a failure, the likeliest first.
pub type Suspects = Rc<RefCell<Vec<u64>>>;

pub fn select(request: &ExploreRequest, extent: Extent, suspects: Suspects) -> Selected {
    let case = Case {
        name: CaseSpec::EXPLORE.into(),
        description: "Random scenarios".into(),
        needs: Needs::collectives(Layout::chosen(&request.options)),
        level: None,
        // `explore` runs its own control, which needs the sanitizer.
        control: Control::NotNeeded,
        work: Work::jobs(move |run| explore(extent, &suspects, run)),
    };
    let spec =
        CaseSpec::Explore { seed: request.seed, programs: request.programs, time: request.time };
    Selected { case, spec, required: true }
}

fn explore(
    Extent { seed, programs, time }: Extent,
    suspects: &Suspects,
    run: &mut CellRun<'_>,
) -> Result<Judgement> {
    let (runner, start) = (run.runner, Instant::now());
    let (mut first, mut ran, mut left_out) = (0, 0, BTreeMap::<String, u64>::new());
    let time_left = || time.map_or(Duration::MAX, |time| time.saturating_sub(start.elapsed()));
    loop {
        // The ranks stop by themselves at half the deadline, so that only a hang reaches it.
        let mut job = runner.job(Workload::Health, 0, run.folder);
        let left = programs.map_or(u64::MAX, |programs| programs - ran);
        job.workload = Workload::Explore(Exploration {
            seed,
            first,
            programs: left,
            time: time_left().min(job.deadline / 2),
        });
        let (mut judgement, finished) = runner.run(&job)?;
        if !judgement.is_pass() {
            suspects.replace(suspects_of(&finished, judgement.data_unchecked));
            return Ok(judgement);
        }
        for entry in &finished.processes[0].entries {
            match entry {
                Entry::Began(number) => (first, ran) = (number + 1, ran + 1),
                Entry::LeftOut(_, reason) => {
                    ran -= 1;
                    *left_out.entry(reason.clone()).or_default() += 1;
                }
                _ => {}
            }
        }
        if Some(ran) == programs || time_left().is_zero() {
            let data = if judgement.data_unchecked {
                "ran with their data not checked"
            } else {
                "computed the right values"
            };
            let programs = counted(ran, "program");
            let others: String = left_out
                .iter()
                .map(|(reason, count)| format!("; {count} more left out, since {reason}"))
                .collect();
            judgement.detail = format!(
                "{programs} of seed {seed} {data}, and the sanitizer found nothing{others}"
            );
            return Ok(judgement);
        }
    }
}

/// The scenarios in which the sanitizer or a check first found something, and then the last ones.
fn suspects_of(finished: &FinishedJob, ignores_data: bool) -> Vec<u64> {
    const MOST_FLAGGED: usize = 8;
    let (mut flagged, mut last) = (Vec::new(), Vec::new());
    for process in &finished.processes {
        let mut current = None;
        for entry in &process.entries {
            match entry {
                Entry::Began(number) => current = Some(*number),
                Entry::Mismatch(..) if ignores_data => {}
                Entry::Suspect(_) | Entry::Mismatch(..) => flagged.extend(current),
                _ => {}
            }
        }
        last.extend(current);
    }
    flagged.sort_unstable();
    flagged.dedup();
    flagged.truncate(MOST_FLAGGED);
    last.sort_unstable();
    last.dedup();
    last.retain(|number| !flagged.contains(number));
    [flagged, last].concat()
}
