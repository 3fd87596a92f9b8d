//! The cases that issue one pattern of work on many streams, and judge the rows of its trace.

use streamgate_reports::Level;
use streamgate_trace::Check;
use streamgate_workloads::{Workload, rows::Pattern};

use crate::{
    cell::{Case, Control, Needs, Work},
    options::RunOptions,
};

pub fn cases(_: &RunOptions) -> Vec<Case> {
    let case = |name: &str, description: &str, pattern, control_fails: &'static [Check]| Case {
        name: name.into(),
        description: description.into(),
        needs: Needs::RUNTIME_ONLY,
        level: Some(Level::Promised),
        control: Control::WrongRows(control_fails),
        work: Work::jobs(move |run| {
            run.judge_with_rows(&run.runner.job(Workload::Rows(vec![pattern]), 0, run.folder))
        }),
    };
    vec![
        case(
            "many-streams",
            "More streams than hardware queues, each on a row of its own",
            Pattern::ManyStreams,
            &[Check::SharedRow],
        ),
        case(
            "htod-copies",
            "Small and large copies beside a running kernel, each on its stream's row",
            Pattern::HtodCopies,
            &[Check::MisplacedCopy],
        ),
        case(
            "graph-replay",
            "Replayed graphs, whole and on the rows of the streams that launched them",
            Pattern::GraphReplay,
            &[Check::SharedRow],
        ),
    ]
}
