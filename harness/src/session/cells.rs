//! Runs a session's cells. A pass is recorded only with its control, and a failure only once the
//! GPUs are known to be healthy.

use streamgate_reports::{Cell, Outcome};
use streamgate_workloads::journal::Signature;

use super::state::Session;
use crate::{
    cell::{Control, FinishedCell, PlannedCell, apply_control},
    error::{Error, Result},
    stack::Library,
};

impl Session {
    /// Runs each cell that has not finished before, until the run is interrupted.
    pub fn run(&mut self, cells: &[PlannedCell<'_>]) -> Result<()> {
        for planned in cells.iter().take_while(|cell| !cell.runner.launcher.is_interrupted()) {
            if !self.reusable.contains_key(&planned.spec().fingerprint()) {
                self.run_cell(*planned)?;
            }
        }
        Ok(())
    }

    fn run_cell(&mut self, planned: PlannedCell<'_>) -> Result<()> {
        let (case, runner) = (&planned.selected.case, planned.runner);
        self.progress.begin(format!("{} on {}", case.name, runner.stack.library.label));
        let FinishedCell { mut cell, judgement, own_control, was_started } =
            planned.run(&mut self.folder)?;
        self.add_hosts(&judgement.hosts);
        let has_verdict = matches!(cell.outcome, Outcome::Pass | Outcome::Fail);
        if let Some(sharing) = judgement.sharing.filter(|_| has_verdict) {
            self.note(&format!(
                "In some cells, {sharing}, so their times include waiting for a turn."
            ));
        }
        if cell.outcome == Outcome::Fail
            && let Some(problem) = runner.health_problem(&self.folder.path.join(&cell.id))?
        {
            if runner.launcher.is_interrupted() {
                return Ok(());
            }
            return Err(Error::Machine(format!(
                "the GPUs failed their health check ({problem}), so the failure of {} ({}) is not counted against the stack; --resume runs it again",
                cell.id, cell.detail
            )));
        }
        match case.control {
            _ if !has_verdict => {}
            Control::Variant { unless_destroy_blocks: true, .. } if judgement.destroy_blocks => {
                let reason = "destroy was seen to block here, so the defect cannot occur";
                cell.notes.push(format!("judged without a control: {reason}"));
            }
            Control::Variant { variant, signature, .. } => {
                let library = Library::reference(variant, runner.launcher.workspace)?;
                if let Some(reason) = runner.stack.platform.unsupported_variant(&library) {
                    let note = "judged without a control, whose defect cannot occur here";
                    cell.notes.push(format!("{note}: {reason}"));
                } else {
                    let control = self.shared_control(planned.control_on(&library), signature)?;
                    let Some(index) = control else { return Ok(()) };
                    apply_control(&mut cell, &self.results.cells[index]);
                }
            }
            Control::NotGiven => {
                cell.notes.push("judged without a control: the scenario names none".into());
            }
            Control::WrongRows(_) | Control::NotNeeded => {}
        }
        if was_cut_off(&planned, &cell) {
            return Ok(());
        }
        if let Some(control) = own_control {
            apply_control(&mut cell, &control);
            self.push(control);
        }
        if was_started {
            return self.add(cell);
        }
        self.push(cell);
        Ok(())
    }

    /// Runs the control unless an equal one has run, and returns its index in the results.
    /// Returns `None` if it was interrupted.
    fn shared_control(
        &mut self,
        planned: PlannedCell<'_>,
        must_fail: Signature,
    ) -> Result<Option<usize>> {
        let fingerprint = planned.spec().fingerprint();
        if let Some(&index) = self.reusable.get(&fingerprint) {
            return Ok(Some(index));
        }
        self.progress.begin(format!("{}: control", planned.selected.case.name));
        let FinishedCell { mut cell, judgement, .. } = planned.run(&mut self.folder)?;
        cell.as_expected = Some(judgement.signature == Some(must_fail.into()));
        if was_cut_off(&planned, &cell) {
            return Ok(None);
        }
        let index = self.results.cells.len();
        self.reusable.insert(fingerprint, index);
        self.add(cell).map(|()| Some(index))
    }
}

/// Whether an interruption left the cell without a verdict. Such a cell stays unfinished, for
/// `--resume`.
fn was_cut_off(planned: &PlannedCell<'_>, cell: &Cell) -> bool {
    planned.runner.launcher.is_interrupted() && cell.outcome == Outcome::NoVerdict
}
