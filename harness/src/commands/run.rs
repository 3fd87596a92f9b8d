//! `streamgate run` and `streamgate sweep`: every case on every stack, each with its control.

use std::{env, process::ExitCode, time::SystemTime};

use streamgate_reports::{self as reports, Cell, Outcome, Results};
use streamgate_workloads::scenario::Control;

use crate::{
    cases,
    cell::{Ran, Trial, sharing_note},
    cli::{Run, shell_line},
    embedded::Workspace,
    error::{Error, Result},
    launch::Launcher,
    output::Output,
    progress::{self, Progress},
    stack::{Axes, Library, Plan},
};

struct Session {
    results: Results,
    output: Output,
    progress: Progress,
}

pub fn run(arguments: &Run, is_sweep: bool) -> Result<ExitCode> {
    let selection = cases::select(&arguments.cases, &arguments.tuning)?;
    let workspace = Workspace::new()?;
    let launcher = Launcher::new(&workspace)?;
    let axes = Axes::new(&arguments.place, &workspace)?;
    if !is_sweep {
        axes.require_one_stack("`run`")?;
    }
    let plan = Plan::new(&axes, &launcher, arguments.dry_run)?;
    if arguments.dry_run {
        return Ok(super::dry_run::print(&plan, &selection));
    }
    let cells = selection.len()
        * axes.runtimes.len()
        * axes.environments.len()
        * axes.libraries.len().max(1);
    let mut session = Session::begin(arguments, &axes, cells)?;
    plan.notes.iter().for_each(|note| session.note(note.clone()));

    let outcome = plan.platforms.iter().try_for_each(|(platform, candidates)| {
        for selected in &selection {
            // All libraries of one case on one platform share a control.
            let mut control = None;
            for library in
                candidates.iter().map(|one| &one.library).take_while(|_| !launcher.is_interrupted())
            {
                let trial = Trial {
                    selected,
                    platform,
                    library,
                    place: &arguments.place,
                    tuning: &arguments.tuning,
                    launcher: &launcher,
                    control: false,
                };
                session.cell(trial, &mut control)?;
            }
        }
        Ok(())
    });
    session.end(outcome, launcher.is_interrupted())
}

impl Session {
    fn begin(arguments: &Run, axes: &Axes, cells: usize) -> Result<Self> {
        let started = SystemTime::now();
        let output = Output::new(arguments.place.out.as_deref(), started)?;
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

    fn note(&mut self, note: String) {
        if !self.results.notes.contains(&note) {
            self.results.notes.push(note);
        }
    }

    /// Saved at once, so that whatever ends the run, a finished cell is not lost.
    fn add(&mut self, cell: Cell) -> Result<()> {
        self.progress.end(&cell);
        self.results.unfinished -= usize::from(!cell.control);
        self.results.cells.push(cell);
        self.save()
    }

    /// Runs a trial, and then its control unless `shared_control` holds it already.
    fn cell(&mut self, trial: Trial<'_>, shared_control: &mut Option<Cell>) -> Result<()> {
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
    fn end(mut self, outcome: Result<()>, interrupted: bool) -> Result<ExitCode> {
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
        let code = super::summarise(&self.results);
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
fn vouch(cell: &mut Cell, control: &Cell) {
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
