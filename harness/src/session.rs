//! One run's results as they grow: each cell with its control, saved as soon as it ends.

use std::{env, path::Path, process::ExitCode, time::SystemTime};

use streamgate_reports::{self as reports, Cell, Outcome, Results};
use streamgate_workloads::scenario::Control;

use crate::{
    cell::{Ran, Trial, sharing_note},
    cli::shell_line,
    commands,
    error::{Error, Result},
    output::Output,
    progress::{self, Progress},
    stack::{Axes, Library},
};

pub struct Session {
    results: Results,
    pub output: Output,
    pub progress: Progress,
}

impl Session {
    pub fn begin(out: Option<&Path>, axes: &Axes, cells: usize) -> Result<Self> {
        let started = SystemTime::now();
        let output = Output::new(out, started)?;
        let results = Results {
            schema: Results::SCHEMA,
            version: env!("CARGO_PKG_VERSION").into(),
            command: shell_line(
                env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()),
            ),
            started: humantime::format_rfc3339_seconds(started).to_string(),
            unfinished: cells,
            notes: axes.notes.clone(),
            cells: Vec::new(),
        };
        axes.notes.iter().for_each(|note| progress::say(note));
        let session = Self { results, output, progress: Progress::new(cells) };
        session.save().map(|()| session)
    }

    fn save(&self) -> Result<()> {
        reports::save(&self.results, &self.output.folder, false)
            .map_err(|error| Error::Machine(error.to_string()))
    }

    pub fn note(&mut self, note: String) {
        if !self.results.notes.contains(&note) {
            self.results.notes.push(note);
        }
    }

    /// Saved at once, so that whatever ends the run, a finished cell is not lost.
    pub fn add(&mut self, cell: Cell) -> Result<()> {
        self.progress.end(&cell);
        self.results.unfinished -= usize::from(!cell.control);
        self.results.cells.push(cell);
        self.save()
    }

    /// Runs a trial, and then its control unless `shared_control` holds it already.
    pub fn cell(&mut self, trial: Trial<'_>, shared_control: &mut Option<Cell>) -> Result<()> {
        let case = &trial.selected.case;
        self.progress.begin(format!("{} on {}", case.name(), trial.library.label));
        let Ran { mut cell, destroy_blocks, own_control } = trial.run(&mut self.output)?;
        let judged = matches!(cell.outcome, Outcome::Pass | Outcome::Fail);
        let devices = trial.platform.device_count();
        if judged && cell.ranks > devices {
            self.note(format!(
                "In some cells, {}, so their times include waiting for a turn.",
                sharing_note(cell.ranks, devices)
            ));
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
                    if shared_control.is_none() {
                        *shared_control = Some(self.control(
                            Trial { library: &library, control: true, ..trial },
                            control,
                        )?);
                    }
                    shared_control.iter().for_each(|control| vouch(&mut cell, control));
                }
            }
            Some(None) => {
                cell.notes.push("judged without a control: the scenario names none".into())
            }
            None => {}
        }
        if let Some(control) = own_control {
            vouch(&mut cell, &control);
            self.add(control)?;
        }
        self.add(cell)
    }

    fn control(&mut self, trial: Trial<'_>, control: &Control) -> Result<Cell> {
        self.progress.begin(format!("{}: control", trial.selected.case.name()));
        let mut cell = trial.run(&mut self.output)?.cell;
        cell.as_expected = Some(
            cell.outcome == Outcome::Fail && cell.signature == Some(control.signature.to_string()),
        );
        self.add(cell.clone()).map(|()| cell)
    }

    /// A run that had to stop still reports what it found, and a defect still decides its exit code.
    pub fn end(mut self, outcome: Result<()>, interrupted: bool) -> Result<ExitCode> {
        if interrupted {
            self.note("The run was interrupted.".into());
        }
        if let Err(error) = &outcome {
            self.note(format!("The run stopped early: {error}."));
            self.results.unfinished = self.results.unfinished.max(1);
        }
        let saved = self.save();
        drop(self.progress);
        progress::say("");
        let code = commands::summarise(&self.results);
        progress::say(&format!("Reports are in {}", self.output.folder.display()));
        match outcome.and(saved) {
            Err(Error::Machine(_)) if self.results.verdict() == reports::Verdict::Defect => {
                Ok(code)
            }
            outcome => outcome.map(|()| code),
        }
    }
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
