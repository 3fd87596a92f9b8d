//! What must hold before a trial's outcome is recorded: a control that failed, and a healthy node.

use streamgate_reports::{Cell, Outcome};
use streamgate_workloads::scenario::Control;

use super::Session;
use crate::{
    cell::{Ran, Trial},
    error::{Error, Result},
    stack::Library,
};

impl Session {
    /// Runs each trial that has not finished before, until the run is interrupted.
    pub fn run(&mut self, trials: &[Trial<'_>]) -> Result<()> {
        for trial in trials.iter().take_while(|trial| !trial.launcher.is_interrupted()) {
            let arguments = trial.arguments();
            let is_it = |cell: &Cell| {
                cell.arguments == arguments
                    && cell.repeat == trial.repeat
                    && cell.stack_name.as_deref() == trial.stack_name
            };
            match self.finished.iter().position(is_it) {
                Some(index) => _ = self.finished.swap_remove(index),
                None => self.cell(*trial)?,
            }
        }
        Ok(())
    }

    fn cell(&mut self, trial: Trial<'_>) -> Result<()> {
        let case = &trial.selected.case;
        self.progress.begin(format!("{} on {}", case.name(), trial.library.label));
        let Ran { mut cell, destroy_blocks, sharing, own_control } = trial.run(&mut self.output)?;
        let judged = matches!(cell.outcome, Outcome::Pass | Outcome::Fail);
        if let Some(sharing) = sharing.filter(|_| judged) {
            self.note(format!(
                "In some cells, {sharing}, so their times include waiting for a turn."
            ));
        }
        if cell.outcome == Outcome::Fail
            && let Some(fault) = trial.node_fault(&self.output.folder.join(&cell.id))?
        {
            if trial.launcher.is_interrupted() {
                return Ok(());
            }
            return Err(Error::Machine(format!(
                "the GPUs failed their health check ({fault}), so the failure of {} ({}) is not laid to the stack; --resume runs it again",
                cell.id, cell.detail
            )));
        }
        match case.least_scenario().map(|scenario| &scenario.control).filter(|_| judged) {
            Some(Some(control)) if control.unless_destroy_blocks && destroy_blocks => {
                cell.notes.push("judged without a control: destroy was seen to block here, so the defect cannot occur".into());
            }
            Some(Some(control)) => {
                let library = Library::collectives(
                    &format!("ref:{}", control.variant),
                    trial.launcher.workspace,
                )?;
                if let Some(reason) = trial.platform.cannot_express(&library) {
                    cell.notes.push(format!(
                        "judged without a control, whose defect cannot occur here: {reason}"
                    ));
                } else {
                    let trial = Trial {
                        library: &library,
                        control: true,
                        repeat: 0,
                        stack_name: None,
                        ..trial
                    };
                    let Some(control) = self.control(trial, control)? else { return Ok(()) };
                    vouch(&mut cell, &control);
                }
            }
            Some(None) => {
                cell.notes.push("judged without a control: the scenario names none".into())
            }
            None => {}
        }
        if was_cut_off(&trial, &cell) {
            return Ok(());
        }
        if let Some(control) = own_control {
            vouch(&mut cell, &control);
            self.push(control);
        }
        self.add(cell)
    }

    /// All libraries and repeats of one case on one platform share a control. None if it was interrupted.
    fn control(&mut self, trial: Trial<'_>, control: &Control) -> Result<Option<Cell>> {
        let arguments = trial.arguments();
        if let Some(shared) =
            self.results.cells.iter().find(|cell| cell.control && cell.arguments == arguments)
        {
            return Ok(Some(shared.clone()));
        }
        self.progress.begin(format!("{}: control", trial.selected.case.name()));
        let mut cell = trial.run(&mut self.output)?.cell;
        cell.as_expected = Some(
            cell.outcome == Outcome::Fail && cell.signature == Some(control.signature.to_string()),
        );
        if was_cut_off(&trial, &cell) {
            return Ok(None);
        }
        self.add(cell.clone()).map(|()| Some(cell))
    }
}

/// Such a cell stays unfinished, for `--resume`.
fn was_cut_off(trial: &Trial<'_>, cell: &Cell) -> bool {
    trial.launcher.is_interrupted() && cell.outcome == Outcome::NoVerdict
}

/// A pass stands only if the control shows that the check can fire here. A failure stands by itself.
pub fn vouch(cell: &mut Cell, control: &Cell) {
    cell.control_id = Some(control.id.clone());
    if cell.outcome == Outcome::Pass && control.as_expected != Some(true) {
        let what = control.signature.clone().unwrap_or_else(|| control.outcome.to_string());
        cell.outcome = Outcome::NoVerdict;
        cell.detail = format!(
            "no defect showed, but the control did not fail as it must ({what}: {})",
            control.detail
        );
    }
}
