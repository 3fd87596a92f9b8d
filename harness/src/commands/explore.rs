//! `streamgate explore`: runs random scenarios under the sanitizer, and shrinks the first that fails.

use std::{fs, ops::Range, process::ExitCode, slice, time::Instant};

use streamgate_hazards::Kind;
use streamgate_ordering::Variant;
use streamgate_reports::{Cell, Outcome};
use streamgate_workloads::{Workload, scenario::Scenario};

use crate::{
    cases,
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

/// Starting ranks costs far more than a scenario, so this many scenarios share one job.
const BATCH: u64 = 100;
/// The batch size for a real library, which takes seconds to make each communicator and must still
/// finish before the deadline.
const BATCH_FOR_A_REAL_LIBRARY: u64 = 8;
/// The scenarios of seed 0 that the control runs. `ref:never-recorded` loses an edge in them.
const CONTROL_PROGRAMS: Range<u64> = 0..8;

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
    let empty = cases::random::select(request, Vec::new());
    let planned = PlannedCell::new(&empty, plan.first(), &options, &launcher, sanitizer.as_ref());
    let outcome = Explorer { request, planned, session: &mut session }.run();
    session.end(outcome, launcher.is_interrupted())
}

struct Explorer<'a> {
    request: &'a ExploreRequest,
    /// The cell of an empty batch. Every cell that runs is a copy with another case.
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
    fn generate(&self, seed: u64, numbers: Range<u64>) -> Vec<Scenario> {
        let ranks = self.planned.runner.needs.layout.ranks;
        numbers.map(|number| Scenario::random(seed, number, ranks)).collect()
    }

    /// Runs `batch` without storing a cell for it.
    fn try_batch(&self, batch: &[Scenario]) -> Result<Judgement> {
        let runner = self.planned.runner;
        let folder = tempfile::tempdir_in(runner.launcher.workspace.path())
            .or_machine_error("cannot make a scratch folder")?;
        runner.judge(&runner.job(Workload::Scenarios(batch.into()), 0, folder.path()))
    }

    fn run_cell(&mut self, selected: &Selected, planned: PlannedCell<'_>) -> Result<FinishedCell> {
        PlannedCell { selected, ..planned }.run(&mut self.session.folder)
    }

    fn run(mut self) -> Result<()> {
        let (start, &ExploreRequest { seed, programs, .. }) = (Instant::now(), self.request);
        let runner = self.planned.runner;
        let size =
            if runner.stack.library.variant.is_some() { BATCH } else { BATCH_FOR_A_REAL_LIBRARY };
        let (mut batch, mut first_problem) = (Vec::new(), None);
        for first in (0..programs).step_by(size as usize) {
            self.session.progress.begin(format!("program {first} of {programs}"));
            batch = self.generate(seed, first..programs.min(first + size));
            // The last batch is run as the cell itself.
            if runner.reason_not_to_run().is_some() || first + size >= programs {
                break;
            }
            let judgement = self.try_batch(&batch)?;
            if !judgement.is_pass() {
                first_problem = Some(judgement.detail);
                break;
            }
        }
        let selected = cases::random::select(self.request, batch.clone());
        let mut cell = self.run_cell(&selected, self.planned)?.cell;
        match (cell.outcome, first_problem) {
            (Outcome::Fail, _) if self.shrink(&batch)? => {
                let folder = self.session.folder.path.join(&cell.id);
                return fs::remove_dir_all(folder).or_machine_error(&cell.id);
            }
            (Outcome::Pass, Some(problem)) => {
                let last = batch.last().map_or("", |program| &program.name);
                cell.outcome = Outcome::NoVerdict;
                cell.detail = format!(
                    "the programs up to {last} did not pass at first, and then did; at first, {problem}"
                );
            }
            (Outcome::Pass, None) => {
                cell.detail = format!(
                    "{programs} programs of seed {seed} computed the right values, and the sanitizer found nothing"
                );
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
        let selected = cases::random::select(self.request, self.generate(0, CONTROL_PROGRAMS));
        let FinishedCell { cell: mut control, judgement, .. } =
            self.run_cell(&selected, planned)?;
        control.as_expected = Some(matches!(symptom(&judgement), Some(Symptom::Finding(_))));
        apply_control(cell, &control);
        self.session.add(control)
    }

    /// Finds a scenario of the batch that fails by itself, and adds the cell of its smallest form.
    /// Returns false if there is none. The failure is then reported for the whole batch.
    fn shrink(&mut self, batch: &[Scenario]) -> Result<bool> {
        let runner = self.planned.runner;
        for program in batch.iter().take_while(|_| !runner.launcher.is_interrupted()) {
            let Some(wanted) = symptom(&self.try_batch(slice::from_ref(program))?) else {
                continue;
            };
            self.session.progress.begin(format!("shrinking {}", program.name));
            let small = program.clone().shrunk(runner.needs.layout.ranks, |candidate| {
                Ok(!runner.launcher.is_interrupted()
                    && symptom(&self.try_batch(slice::from_ref(candidate))?).as_ref()
                        == Some(&wanted))
            })?;
            let path = self.session.folder.path.join("failure.toml");
            fs::write(&path, small.to_toml())
                .or_machine_error(format_args!("cannot write {}", path.display()))?;
            progress::say(&small.to_toml());
            self.session.note(&format!(
                "{} failed, and was shrunk from {} steps to {}: {}.",
                program.description,
                program.length(),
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
