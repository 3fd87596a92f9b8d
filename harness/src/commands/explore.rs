//! `streamgate explore`: random scenarios under the sanitizer, and the smallest form of the first that fails.

use std::{fs, ops::Range, process::ExitCode, time::Instant};

use streamgate_ordering::Variant;
use streamgate_reports::{Cell, Outcome};
use streamgate_workloads::scenario::Scenario;

use crate::{
    cases::{Case, Selected},
    cell::Trial,
    cli::{Explore, Tuning, shell_line},
    error::{Context, Result},
    judge::{Judgement, Problem},
    launch::Launcher,
    plan::Plan,
    progress,
    sanitizer::Watch,
    session::{Session, vouch},
    stack::{Axes, Library},
    workspace::Workspace,
};

const NAME: &str = "explore";
/// Starting ranks costs far more than a program, so many share one start. A real library takes
/// seconds to make each communicator, and must still meet the deadline.
const BATCH: u64 = 100;
const BATCH_FOR_A_REAL_LIBRARY: u64 = 8;
/// What the control runs, whatever the seed and the count: enough that never-recorded loses an edge.
const CONTROL_PROGRAMS: Range<u64> = 0..8;

pub fn explore(arguments: &Explore) -> Result<ExitCode> {
    let watch = Watch::new(true, false, &arguments.options)?;
    let workspace = Workspace::new()?;
    let launcher = Launcher::new(&workspace, &Default::default())?;
    let axes = Axes::new(&arguments.place, &workspace)?;
    axes.require_one_stack("`explore`")?;
    let plan = Plan::new(&axes, &launcher, false)?;
    let mut session = Session::begin(arguments.place.out.as_deref(), &axes.notes, 1)?;
    plan.notes.iter().for_each(|note| session.note(note.clone()));
    let tuning = Tuning {
        ranks: Some(arguments.ranks),
        timeout: arguments.timeout,
        sanitize: true,
        sanitizing: arguments.options.clone(),
        ..Tuning::default()
    };
    let selected = Selected { case: Case::Programs(NAME, Vec::new()), required: true };
    let outcome = plan.platforms.iter().try_for_each(|(platform, candidates)| {
        let stack = (platform, &candidates[0].library);
        let trial = Trial::new(&selected, stack, &arguments.place, &tuning, &launcher, &watch);
        Explorer { arguments, trial, session: &mut session }.run()
    });
    session.end(outcome, launcher.is_interrupted())
}

struct Explorer<'a> {
    arguments: &'a Explore,
    trial: Trial<'a>,
    session: &'a mut Session,
}

/// What must stay the same while a failure is shrunk.
fn symptom(judgement: &Judgement) -> Option<String> {
    let finding = judgement.sanitized.as_ref().and_then(|sanitized| sanitized.errors().next());
    finding.map(|finding| finding.kind.clone()).or_else(|| judgement.signature.clone())
}

impl Explorer<'_> {
    fn attempt(&self, programs: &[Scenario]) -> Result<Judgement> {
        let folder = tempfile::tempdir_in(self.trial.launcher.workspace.path())
            .or_machine("cannot make a scratch folder")?;
        self.trial.programs(programs, folder.path())
    }

    fn run(mut self) -> Result<()> {
        let (start, &Explore { seed, programs, ranks, .. }) = (Instant::now(), self.arguments);
        let size =
            if self.trial.library.variant.is_some() { BATCH } else { BATCH_FOR_A_REAL_LIBRARY };
        let (mut batch, mut trouble) = (Vec::new(), None);
        for first in (0..programs).step_by(size as usize) {
            self.session.progress.begin(format!("program {first} of {programs}"));
            batch = (first..programs.min(first + size))
                .map(|number| Scenario::random(seed, number, ranks))
                .collect();
            // The last batch is run as the cell itself.
            if self.trial.obstacle().is_some() || first + size >= programs {
                break;
            }
            let judgement = self.attempt(&batch)?;
            if judgement.outcome != Outcome::Pass {
                trouble = Some(judgement.detail);
                break;
            }
        }
        let last = batch.last().map(|program| program.name.clone()).unwrap_or_default();
        let mut cell = self.cell(batch.clone(), self.trial)?;
        if cell.outcome == Outcome::Fail && self.shrink(&batch)? {
            return fs::remove_dir_all(self.session.output.folder.join(&cell.id))
                .or_machine(&cell.id);
        }
        if let Some(trouble) = trouble.filter(|_| cell.outcome == Outcome::Pass) {
            let mut judgement = Judgement::from(Problem::NoVerdict(format!(
                "the programs up to {last} did not pass at first, and then did; at first, {trouble}"
            )));
            judgement.evidence = cell.evidence;
            self.trial.fill(&mut cell, &judgement);
        }
        if cell.outcome == Outcome::Pass {
            cell.detail = format!(
                "{programs} programs of seed {seed} computed the right values, and the sanitizer found nothing"
            );
            self.session.note(format!("Explored: {}.", cell.detail));
            self.control(&mut cell)?;
        }
        cell.seconds = start.elapsed().as_secs_f64();
        self.session.add(cell)
    }

    fn cell(&mut self, programs: Vec<Scenario>, trial: Trial<'_>) -> Result<Cell> {
        let selected = Selected { case: Case::Programs(NAME, programs), required: true };
        let mut cell = Trial { selected: &selected, ..trial }.run(&mut self.session.output)?.cell;
        let (seed, programs) = (self.arguments.seed, self.arguments.programs);
        cell.arguments
            .splice(..2, [NAME.into(), format!("--seed={seed}"), format!("--programs={programs}")]);
        cell.arguments.retain(|word| word != "--sanitize");
        cell.repro = shell_line(&cell.arguments);
        Ok(cell)
    }

    fn control(&mut self, cell: &mut Cell) -> Result<()> {
        let library = Library::reference(Variant::NeverRecorded, self.trial.launcher.workspace)?;
        let programs = CONTROL_PROGRAMS
            .map(|number| Scenario::random(0, number, self.arguments.ranks))
            .collect();
        let watch = Watch { suppressions: Default::default(), ..self.trial.watch.clone() };
        let mut control = self.cell(
            programs,
            Trial { library: &library, watch: &watch, control: true, ..self.trial },
        )?;
        control.as_expected = Some(
            control.sanitizer.as_ref().is_some_and(|sanitized| sanitized.errors().next().is_some()),
        );
        vouch(cell, &control);
        self.session.add(control)
    }

    /// Finds a program of the batch that fails by itself, and adds the cell of its smallest form.
    fn shrink(&mut self, batch: &[Scenario]) -> Result<bool> {
        for program in batch.iter().take_while(|_| !self.trial.launcher.is_interrupted()) {
            let Some(wanted) = symptom(&self.attempt(std::slice::from_ref(program))?) else {
                continue;
            };
            self.session.progress.begin(format!("shrinking {}", program.name));
            let small = program.clone().shrunk(self.arguments.ranks, |candidate| {
                Ok(!self.trial.launcher.is_interrupted()
                    && symptom(&self.attempt(std::slice::from_ref(candidate))?).as_ref()
                        == Some(&wanted))
            })?;
            let path = self.session.output.folder.join("failure.toml");
            fs::write(&path, small.to_toml())
                .or_machine(format_args!("cannot write {}", path.display()))?;
            progress::say(&small.to_toml());
            let note = format!(
                "{} failed, and was shrunk from {} steps to {}: {}.",
                program.description,
                program.length(),
                small.length(),
                path.display()
            );
            self.session.note(note);
            let selected =
                Selected { case: Case::File(path.to_string_lossy().into(), small), required: true };
            let cell =
                Trial { selected: &selected, ..self.trial }.run(&mut self.session.output)?.cell;
            // A failure that does not come again still stands, as that of its batch.
            return if cell.outcome == Outcome::Fail {
                self.session.add(cell).map(|()| true)
            } else {
                Ok(false)
            };
        }
        Ok(false)
    }
}
