//! `streamgate explore`: runs random scenarios under the sanitizer, and shrinks the first that fails.

use std::{fs, process::ExitCode, time::Instant};

use streamgate_hazards::Kind;
use streamgate_ordering::Variant;
use streamgate_reports::{Cell, Outcome, counted};
use streamgate_workloads::{Workload, scenario::Scenario};

use crate::{
    cases::{
        self,
        random::{Extent, Suspects},
    },
    cell::{FinishedCell, PlannedCell, Selected, apply_control},
    error::{Context, Result},
    judge::{Judgement, Signature},
    launch::Launcher,
    options::{ExploreRequest, SanitizerOptions},
    plan::Plan,
    progress,
    sanitizer::SanitizerConfig,
    session::Session,
    stack::{Library, StackMatrix},
    workspace::Workspace,
};

/// The scenarios that the control runs. `ref:never-recorded` loses an edge in them.
const CONTROL: Extent = Extent { seed: 0, programs: Some(20), time: None };

pub fn explore(request: &ExploreRequest) -> Result<ExitCode> {
    let mut options = request.options.clone();
    options.sanitizer.sanitize = true;
    let sanitizer = SanitizerConfig::new(&options.sanitizer)?;
    let workspace = Workspace::new()?;
    let launcher = Launcher::new(&workspace, &Default::default())?;
    let matrix = StackMatrix::new(&request.stack, &workspace)?;
    matrix.require_one_stack("`explore`")?;
    let plan = Plan::new(&matrix, &launcher, false)?;
    launcher.require_uninterrupted()?;
    let mut session = Session::new(request.out.as_deref(), &matrix.notes, 1)?;
    plan.notes.iter().for_each(|note| session.note(note));
    let (extent, suspects) = (
        Extent { seed: request.seed, programs: request.programs, time: request.time },
        Suspects::default(),
    );
    let selected = cases::random::select(request, extent, suspects.clone());
    let planned =
        PlannedCell::new(&selected, plan.first(), &options, &launcher, sanitizer.as_ref());
    let name = matrix.name(plan.first(), None);
    let planned = PlannedCell { stack_name: name.as_deref(), ..planned };
    let outcome = Explorer { request, planned, session: &mut session }.run(&suspects);
    session.end(outcome, launcher.is_interrupted())
}

struct Explorer<'a> {
    request: &'a ExploreRequest,
    /// The cell of the random scenarios. Every other cell is a copy with another case.
    planned: PlannedCell<'a>,
    session: &'a mut Session,
}

/// What must stay the same while a failure is shrunk.
#[derive(PartialEq)]
enum Symptom {
    Finding(Kind),
    Failure(Signature),
}

fn symptom(judgement: &Judgement) -> Option<Symptom> {
    let finding = judgement.sanitizer.as_ref().and_then(|report| report.first_error.as_ref());
    finding.map(|&(kind, _)| Symptom::Finding(kind)).or(judgement.signature.map(Symptom::Failure))
}

impl Explorer<'_> {
    /// Runs one scenario in new processes, without storing a cell for it.
    fn try_alone(&self, scenario: &Scenario) -> Result<Judgement> {
        let runner = self.planned.runner;
        let folder = tempfile::tempdir_in(runner.launcher.workspace.path())
            .or_machine_error("cannot make a scratch folder")?;
        runner.judge(&runner.job(Workload::Scenarios(vec![scenario.clone()]), 0, folder.path()))
    }

    fn run_cell(&mut self, selected: &Selected, planned: PlannedCell<'_>) -> Result<FinishedCell> {
        PlannedCell { selected, ..planned }.run(&mut self.session.folder)
    }

    fn run(mut self, suspects: &Suspects) -> Result<()> {
        let start = Instant::now();
        self.session.progress.begin("running random programs".into());
        let FinishedCell { mut cell, judgement, .. } =
            self.planned.run(&mut self.session.folder)?;
        self.session.add_hosts(&judgement.hosts);
        match cell.outcome {
            Outcome::Fail if self.shrink(&suspects.take())? => {
                let folder = self.session.folder.path.join(&cell.id);
                return fs::remove_dir_all(folder).or_machine_error(&cell.id);
            }
            Outcome::Fail => {
                let note = "No program fails again by itself, so the failure is rare or needs the earlier programs.";
                self.session.note(note);
            }
            Outcome::Pass => {
                cell.detail = judgement.detail;
                self.session.note(&format!("Explored: {}.", cell.detail));
                self.run_control(&mut cell)?;
            }
            _ => {}
        }
        cell.seconds = start.elapsed().as_secs_f64();
        self.session.add(cell)
    }

    /// The control is caught if the sanitizer, with no suppressions, finds an error in it.
    fn run_control(&mut self, cell: &mut Cell) -> Result<()> {
        let runner = self.planned.runner;
        let library = Library::reference(Variant::NeverRecorded, runner.launcher.workspace)?;
        let options = SanitizerOptions { suppressions: None, ..runner.options.sanitizer.clone() };
        let sanitizer = SanitizerConfig::new(&options)?;
        let mut planned = self.planned.control_on(&library);
        planned.runner.sanitizer = sanitizer.as_ref();
        let selected = cases::random::select(self.request, CONTROL, Suspects::default());
        let FinishedCell { cell: mut control, judgement, .. } =
            self.run_cell(&selected, planned)?;
        control.as_expected = Some(matches!(symptom(&judgement), Some(Symptom::Finding(_))));
        apply_control(cell, &control);
        self.session.add(control)
    }

    /// Finds a suspect that fails by itself, and adds the cell of its smallest form. Returns false if
    /// there is none. The failure is then reported for all the scenarios together.
    fn shrink(&mut self, suspects: &[u64]) -> Result<bool> {
        let runner = self.planned.runner;
        for &number in suspects.iter().take_while(|_| !runner.launcher.is_interrupted()) {
            let program = Scenario::random(self.request.seed, number, runner.needs.layout.ranks);
            let Some(wanted) = symptom(&self.try_alone(&program)?) else { continue };
            self.session.progress.begin(format!("shrinking {}", program.name));
            let small = program.clone().shrunk(runner.needs.layout.ranks, |candidate| {
                Ok(!runner.launcher.is_interrupted()
                    && symptom(&self.try_alone(candidate)?).as_ref() == Some(&wanted))
            })?;
            let path = self.session.folder.path.join("failure.toml");
            fs::write(&path, small.to_toml())
                .or_machine_error(format_args!("cannot write {}", path.display()))?;
            progress::say(&small.to_toml());
            self.session.note(&format!(
                "{} failed, and was shrunk from {} to {}: {}.",
                program.description,
                counted(program.length(), "step"),
                small.length(),
                path.display()
            ));
            let selected = cases::scenario_file(&path.to_string_lossy(), small, runner.options)?;
            let mut planned = self.planned;
            planned.runner.needs = selected.case.needs;
            let cell = self.run_cell(&selected, planned)?.cell;
            if cell.outcome != Outcome::Fail {
                break;
            }
            return self.session.add(cell).map(|()| true);
        }
        Ok(false)
    }
}
