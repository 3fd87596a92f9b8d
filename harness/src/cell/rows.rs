//! Judges the rows of a job's traces. The control is the same traces, put on wrong rows.

use streamgate_reports::Cell;
use streamgate_trace::Check;
use streamgate_workloads::Job;

use super::{control::Control, run::CellRun};
use crate::{
    error::Result,
    judge::{self, Judgement, Problem, rows::Rows},
    launch::JobSpec,
};

/// Adds the result of the row checks to the judgement and the cell. Errors of `first` are named first.
fn record(rows: Rows, first: &[Check], judgement: &mut Judgement, cell: &mut Cell) {
    match rows.problem(first) {
        Some(problem) => judgement.set(problem),
        None => judgement.notes.push(format!(
            "all {} issued events are in the traces, each on its stream's row",
            rows.events()
        )),
    }
    (cell.rows, cell.trace_rows) = (rows.counts, rows.work);
    (cell.attribution, cell.trace_source) = (Some(rows.attribution), Some(rows.source));
}

/// Judges the rows of a job that has passed so far. Returns whether it had rows to judge.
pub fn judge_rows(job: &Job, judgement: &mut Judgement, cell: &mut Cell) -> bool {
    match judgement.untraced.clone().map_or_else(|| judge::rows::check(job, None), Err) {
        Ok(rows) => {
            record(rows, &[], judgement, cell);
            true
        }
        Err(reason) => {
            judgement.set(Problem::NoVerdict(format!("the rows were not proved: {reason}")));
            false
        }
    }
}

impl CellRun<'_> {
    /// Runs a traced job, judges its data and then its rows, and makes the case's control.
    pub fn judge_with_rows(&mut self, job: &JobSpec<'_>) -> Result<Judgement> {
        let (mut judgement, finished) = self.runner.run(job)?;
        let mut of_control = Judgement { notes: Vec::new(), ..judgement.clone() };
        if !judgement.is_pass() || !judge_rows(&finished.job, &mut judgement, &mut self.cell) {
            return Ok(judgement);
        }
        if let Control::WrongRows(expected) = self.control {
            let (mut control, folder) = self.new_control()?;
            match judge::rows::check(&finished.job, Some(&folder)) {
                Ok(rows) => {
                    control.as_expected = Some(rows.all_fail(expected));
                    record(rows, expected, &mut of_control, &mut control);
                }
                Err(reason) => of_control.set(Problem::NoVerdict(reason)),
            }
            self.own_control = Some((control, of_control));
        }
        Ok(judgement)
    }
}
