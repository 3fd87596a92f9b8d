//! One case on one stack, from its specification to its stored cell.

use std::time::Instant;

use streamgate_ordering::Variant;
use streamgate_reports::{Cell, Outcome};

use super::{
    case::Selected, control::Control, record::record_judgement, run::CellRun, runner::JobRunner,
};
use crate::{
    error::Result,
    judge::{Judgement, Problem},
    launch::Launcher,
    options::RunOptions,
    result_folder::ResultFolder,
    sanitizer::SanitizerConfig,
    spec::{CellSpec, InputFiles, LibrarySpec, Snapshot, StackSpec},
    stack::{Client, Library, Stack},
};

/// The name that a cell gives to a part of its stack that PyTorch brought.
const PYTORCH: &str = "pytorch";

/// A cell that is ready to run: its libraries are open, and its platform has been probed.
#[derive(Clone, Copy)]
pub struct PlannedCell<'a> {
    pub selected: &'a Selected,
    pub runner: JobRunner<'a>,
    pub repeat: u32,
    /// The name that a policy or `NAME=` gave the stack.
    pub stack_name: Option<&'a str>,
    /// For `bench`: the stack to compare with.
    pub baseline: Option<Stack<'a>>,
}

/// A cell that has run, before any control has been applied to it.
pub struct FinishedCell {
    pub cell: Cell,
    pub judgement: Judgement,
    /// The control, if the case made it from its own records.
    pub own_control: Option<Cell>,
    /// Whether any process was started for the cell.
    pub was_started: bool,
}

impl<'a> PlannedCell<'a> {
    pub fn new(
        selected: &'a Selected,
        stack: Stack<'a>,
        options: &'a RunOptions,
        launcher: &'a Launcher<'a>,
        sanitizer: Option<&'a SanitizerConfig>,
    ) -> Self {
        let needs = selected.case.needs;
        let runner = JobRunner { stack, needs, options, launcher, sanitizer, is_control: false };
        Self { selected, runner, repeat: 0, stack_name: None, baseline: None }
    }

    /// The same case on the known-bad `library`. All repeats and libraries of a platform share it.
    /// It runs without the sanitizer and the guard, which would keep its streams alive.
    pub fn control_on(self, library: &'a Library) -> Self {
        let stack = Stack { library, ..self.runner.stack };
        let runner = JobRunner { stack, sanitizer: None, is_control: true, ..self.runner };
        Self { runner, repeat: 0, stack_name: None, ..self }
    }

    /// Whether the user named the library in order to test it. `ref:safe` is named to test the
    /// runtime alone.
    pub fn tests_named_library(&self) -> bool {
        let library = self.runner.stack.library;
        library.is_named && library.variant != Some(Variant::Safe)
    }

    fn stack_spec(&self, stack: Stack<'a>, name: Option<&str>) -> StackSpec {
        let runner = JobRunner { stack, ..self.runner };
        let (swap, Stack { platform, library }) = (runner.swap(), stack);
        // A run that names a library other than `ref:safe`, and never calls it, has no verdict.
        let may_be_named = runner.issues_collectives() || library.variant == Some(Variant::Safe);
        StackSpec {
            name: name.map(Into::into),
            target: swap.runtime.target,
            runtime: LibrarySpec {
                label: swap.runtime.label.clone(),
                name: swap.runtime.name.clone(),
                sha256: swap.runtime.library.as_ref().map(|file| file.sha256.clone()),
                is_swapped: swap.runtime_library().is_some(),
            },
            collectives: LibrarySpec {
                label: library.label.clone(),
                name: library.name.clone(),
                sha256: Some(library.sha256.clone()),
                is_swapped: swap.library.is_some() && may_be_named,
            },
            env: platform.env.clone(),
            virtual_device: swap.runtime.device.clone(),
        }
    }

    pub fn spec(&self) -> CellSpec {
        let spec = CellSpec {
            case: self.selected.spec.clone(),
            stack: self.stack_spec(self.runner.stack, self.stack_name),
            baseline: self.baseline.map(|baseline| self.stack_spec(baseline, None)),
            options: self.runner.options.clone(),
            repeat: self.repeat,
            control: false,
            required: self.selected.required,
        };
        if self.runner.is_control { spec.into_control() } else { spec }
    }

    /// The name of the stack that the cell was planned for.
    pub fn stack(&self) -> String {
        let mut cell = Cell::default();
        self.spec().describe(&mut cell, InputFiles::default());
        cell.stack()
    }

    /// A cell with no outcome, which names its case and its stack as the finished cell will.
    pub fn preview(&self) -> Cell {
        let mut cell = Cell::default();
        self.spec().describe(&mut cell, InputFiles::default());
        if self.runner.reason_not_to_run().is_none() {
            self.name_bundled_libraries(&mut cell);
        }
        cell
    }

    fn name_bundled_libraries(&self, cell: &mut Cell) {
        let swap = self.runner.swap();
        if swap.client == Client::PyTorch && swap.library.is_none() {
            cell.rccl = PYTORCH.into();
        }
        if swap.client == Client::PyTorch && swap.runtime.is_tree && !swap.replaces_runtime {
            cell.runtime = PYTORCH.into();
        }
    }

    pub fn run(&self, results: &mut ResultFolder) -> Result<FinishedCell> {
        let (start, case, spec) = (Instant::now(), &self.selected.case, self.spec());
        let (id, folder) = results.add_cell(&spec.id_parts())?;
        let control_spec = spec.clone().into_control();
        let mut run = CellRun {
            runner: self.runner,
            baseline: self.baseline,
            folder: &folder,
            cell: Cell { id, ..Cell::default() },
            own_control: None,
            control: case.control,
            control_spec: &control_spec,
            results,
        };
        let reason_not_to_run = self.runner.reason_not_to_run();
        let was_started = reason_not_to_run.is_none();
        let files = was_started.then(|| Snapshot::take(&spec));
        let mut judgement = match reason_not_to_run {
            Some(problem) => problem.into(),
            None => case.run(&mut run)?,
        };
        let inputs = files.map(Snapshot::finish).unwrap_or_default();
        let lacks_control =
            matches!(case.control, Control::WrongRows(_)) && run.own_control.is_none();
        if judgement.is_pass() && lacks_control {
            judgement.set(Problem::NoVerdict("the case did not make its control".into()));
        }

        let complete = |mut cell: Cell, spec: &CellSpec, judgement: &Judgement, inputs| {
            spec.describe(&mut cell, inputs);
            (cell.level, cell.ranks) = (cell.level.or(case.level), case.needs.layout.ranks);
            if was_started && judgement.outcome != Outcome::Skip {
                self.name_bundled_libraries(&mut cell);
            }
            record_judgement(&mut cell, judgement, self.runner.stack.platform);
            cell
        };
        let own_control = (run.own_control)
            .map(|(cell, judgement)| complete(cell, &control_spec, &judgement, Default::default()));
        let mut cell = complete(run.cell, &spec, &judgement, inputs);
        cell.seconds = start.elapsed().as_millis() as f64 / 1e3;
        Ok(FinishedCell { cell, judgement, own_control, was_started })
    }
}
