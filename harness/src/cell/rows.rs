//! The row verdict of `ddp`, and its control, which is the same run misattributed.

use streamgate_reports::Cell;
use streamgate_workloads::Job;

use super::Trial;
use crate::{
    error::Result,
    judge::{self, Judgement, Problem, rows::Rows},
    output::Output,
};

impl Trial<'_> {
    /// Judges the rows of a run whose data was right, and returns its control.
    pub(super) fn rows(
        &self,
        job: &Job,
        judgement: &mut Judgement,
        cell: &mut Cell,
        output: &mut Output,
    ) -> Result<Option<Cell>> {
        let rows =
            match judgement.untraced.clone().map_or_else(|| judge::rows::check(job, None), Err) {
                Ok(rows) => rows,
                Err(reason) => {
                    judgement
                        .set(Problem::NoVerdict(format!("the rows were not proved: {reason}")));
                    return Ok(None);
                }
            };
        let (mut control, folder) = Trial { control: true, ..*self }.blank(output)?;
        let mut misattributed = Judgement { notes: Vec::new(), ..judgement.clone() };
        let apply = |rows: Rows, judgement: &mut Judgement, cell: &mut Cell| {
            match rows.problem() {
                Some(problem) => judgement.set(problem),
                None => judgement.notes.push(format!(
                    "all {} issued events are in the traces, each on its stream's row",
                    rows.events()
                )),
            }
            cell.rows = rows.counts;
            (cell.attribution, cell.trace_source) = (Some(rows.attribution), Some(rows.source));
        };
        apply(rows, judgement, cell);
        control.as_expected = Some(false);
        match judge::rows::check(job, Some(&folder)) {
            Ok(rows) => {
                control.as_expected = Some(rows.all_misplaced());
                apply(rows, &mut misattributed, &mut control);
            }
            Err(reason) => misattributed.set(Problem::NoVerdict(reason)),
        }
        self.fill(&mut control, &misattributed);
        Ok(Some(control))
    }
}
