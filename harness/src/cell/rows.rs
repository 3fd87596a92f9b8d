//! The cases that judge a trace's rows. Each one's control is the same run misattributed.

use std::path::Path;

use streamgate_reports::{Cell, Outcome};
use streamgate_trace::{Check, diff};
use streamgate_workloads::{Job, Workload, rows::Pattern};

use super::Trial;
use crate::{
    cases::Case,
    error::Result,
    judge::{self, Judgement, Problem, rows::Rows},
    launch::Launch,
    output::Output,
    target::Target,
};

/// The signature of a difference between the two sources.
const PARITY: &str = "backend-parity";

fn take(rows: Rows, first: &[Check], judgement: &mut Judgement, cell: &mut Cell) {
    match rows.problem(first) {
        Some(problem) => judgement.set(problem),
        None => judgement.notes.push(format!(
            "all {} issued events are in the traces, each on its stream's row",
            rows.events()
        )),
    }
    cell.rows = rows.counts;
    (cell.attribution, cell.trace_source) = (Some(rows.attribution), Some(rows.source));
}

/// Judges the rows of a run whose data was right. False if there are none to judge.
fn judge_rows(job: &Job, judgement: &mut Judgement, cell: &mut Cell) -> bool {
    match judgement.untraced.clone().map_or_else(|| judge::rows::check(job, None), Err) {
        Ok(rows) => {
            take(rows, &[], judgement, cell);
            true
        }
        Err(reason) => {
            judgement.set(Problem::NoVerdict(format!("the rows were not proved: {reason}")));
            false
        }
    }
}

impl Trial<'_> {
    /// Runs a job, and returns the judgement of its data and its rows, and its control.
    pub(super) fn rows(
        &self,
        launch: &Launch<'_>,
        cell: &mut Cell,
        output: &mut Output,
    ) -> Result<(Judgement, Option<Cell>)> {
        let (mut judgement, finished) = self.start(launch)?;
        let mut misattributed = Judgement { notes: Vec::new(), ..judgement.clone() };
        if judgement.outcome != Outcome::Pass || !judge_rows(&finished.job, &mut judgement, cell) {
            return Ok((judgement, None));
        }
        let expected: &[Check] = match self.selected.case {
            Case::Rows(Pattern::HtodCopies) => &[Check::MisplacedCopy],
            Case::Rows(_) => &[Check::SharedRow],
            _ => &Check::GROUPING,
        };
        let (mut control, folder) = Trial { control: true, ..*self }.blank(output)?;
        control.as_expected = Some(false);
        match judge::rows::check(&finished.job, Some(&folder)) {
            Ok(rows) => {
                control.as_expected = Some(rows.all_fail(expected));
                take(rows, expected, &mut misattributed, &mut control);
            }
            Err(reason) => misattributed.set(Problem::NoVerdict(reason)),
        }
        self.fill(&mut control, &misattributed);
        Ok((judgement, Some(control)))
    }

    /// The same work under each of ROCm's two sources. The control compares the hook's trace with
    /// the SDK's records attributed by queue.
    pub(super) fn parity(
        &self,
        folder: &Path,
        cell: &mut Cell,
        output: &mut Output,
    ) -> Result<(Judgement, Option<Cell>)> {
        if self.platform.runtime.target == Target::Cuda {
            return Ok((Problem::Skip("it compares two of ROCm's sources".into()).into(), None));
        }
        let patterns = vec![Pattern::ManyStreams, Pattern::HtodCopies, Pattern::GraphReplay];
        let (mut judgement, mut traces) = (Judgement::default(), Vec::new());
        for source in ["sdk", "hook"] {
            let (folder, env) = (folder.join(source), [("STREAMGATE_TRACE_SOURCE", source)]);
            let finished;
            (judgement, finished) = self.start(&Launch {
                env: &env,
                ..self.plan(Workload::Rows(patterns.clone()), 0, &folder)
            })?;
            if let Some(reason) =
                judgement.untraced.clone().filter(|_| judgement.outcome == Outcome::Pass)
            {
                judgement.set(Problem::Skip(format!("it needs both sources, and {reason}")));
            }
            if judgement.outcome == Outcome::Pass && judge_rows(&finished.job, &mut judgement, cell)
            {
                traces.extend(judge::rows::read_trace(&finished.job, 0).ok());
            }
            if judgement.outcome != Outcome::Pass {
                return Ok((judgement, None));
            }
        }
        let [sdk, hook] = traces.as_mut_slice() else {
            return Ok((Problem::NoVerdict("a trace could not be read again".into()).into(), None));
        };
        cell.rows.clear();
        cell.trace_source = Some(format!("{} and {}", sdk.source, hook.source));
        let compare = |sdk: &_, judgement: &mut Judgement| match diff(sdk, hook).first() {
            Some(first) => judgement.set(Problem::Fail(
                PARITY.into(),
                format!("with the SDK as A and the hook as B, {}", first.message),
            )),
            None => judgement.notes.push(format!(
                "both sources group {} events alike, with the same {} arrows",
                hook.gpu.len(),
                hook.arrows.len() / 2
            )),
        };
        let mut misattributed = Judgement { notes: Vec::new(), ..judgement.clone() };
        compare(sdk, &mut judgement);

        let (mut control, folder) = Trial { control: true, ..*self }.blank(output)?;
        match judge::rows::spoil(sdk, 0, &folder) {
            Ok(()) => compare(sdk, &mut misattributed),
            Err(reason) => misattributed.set(Problem::NoVerdict(reason)),
        }
        control.attribution = Some(sdk.attribution.clone());
        control.as_expected = Some(misattributed.outcome == Outcome::Fail);
        self.fill(&mut control, &misattributed);
        Ok((judgement, Some(control)))
    }
}
