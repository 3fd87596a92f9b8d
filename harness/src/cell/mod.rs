//! Runs one case on one stack, and makes a cell of what happened.

mod bench;
mod command;
mod conformance;
mod cost;
mod labels;
mod repro;
mod rows;
mod torch;

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use streamgate_reports::{self as reports, Cell, Evidence, Outcome};
use streamgate_workloads::{Workload, identity::Loaded, scenario::Scenario};

use crate::{
    cases::{Case, Selected},
    cli::{Place, Tuning, shell_line},
    error::{Context, Result},
    judge::{self, Judgement, Problem},
    launch::{Finished, Launch, Launcher},
    output::Output,
    sanitizer::Watch,
    stack::{Library, Platform, is_stand_in},
};

/// A real library takes a minute or more to start on eight GPUs.
const DEADLINE: Duration = Duration::from_secs(300);
const DEADLINE_WHEN_SIMULATED: Duration = Duration::from_secs(60);
const HEALTH_DEADLINE: Duration = Duration::from_secs(120);
/// The deadline grows as if the data were reduced this slowly, in bytes a second.
const SLOWEST_RATE: u64 = 10 << 20;

/// One case on one stack.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub selected: &'a Selected,
    pub platform: &'a Platform<'a>,
    pub library: &'a Library,
    pub place: &'a Place,
    pub tuning: &'a Tuning,
    pub launcher: &'a Launcher<'a>,
    pub watch: &'a Watch,
    pub control: bool,
    pub repeat: u32,
    /// A policy's name for the stack.
    pub stack_name: Option<&'a str>,
    /// What a comparison is against.
    pub baseline: Option<(&'a Platform<'a>, &'a Library)>,
}

/// A cell, and what the caller needs to find it a control.
pub struct Ran {
    pub cell: Cell,
    pub destroy_blocks: bool,
    /// Says so if ranks had to share a GPU.
    pub sharing: Option<String>,
    /// For a case that is its own control: the same records, misattributed.
    pub own_control: Option<Cell>,
}

impl<'a> Trial<'a> {
    pub fn new(
        selected: &'a Selected,
        (platform, library): (&'a Platform<'a>, &'a Library),
        place: &'a Place,
        tuning: &'a Tuning,
        launcher: &'a Launcher<'a>,
        watch: &'a Watch,
    ) -> Self {
        let (control, repeat, stack_name, baseline) = (false, 0, None, None);
        Self {
            selected,
            platform,
            library,
            place,
            tuning,
            launcher,
            watch,
            control,
            repeat,
            stack_name,
            baseline,
        }
    }
}

impl Trial<'_> {
    pub fn run(&self, output: &mut Output) -> Result<Ran> {
        let start = Instant::now();
        let (mut cell, folder) = self.blank(output)?;
        let (case, on_hardware) = (&self.selected.case, self.platform.is_hardware());
        let scenario = if self.control {
            case.least_scenario().cloned()
        } else {
            case.scenario(self.tuning.load(on_hardware))
        };
        let (judgement, own_control) = match (self.obstacle(), scenario, case) {
            (Some(problem), ..) => (problem.into(), None),
            (_, Some(scenario), _) => (self.scenario(scenario, &folder)?, None),
            (.., Case::Ddp) => {
                let shape = self.tuning.shape(on_hardware);
                self.rows(
                    &self.plan(Workload::Ddp(shape), shape.reduced_bytes(), &folder),
                    &mut cell,
                    output,
                )?
            }
            (.., Case::Rows(pattern)) => self.rows(
                &self.plan(Workload::Rows(vec![*pattern]), 0, &folder),
                &mut cell,
                output,
            )?,
            (.., Case::Programs(_, programs)) => (self.programs(programs, &folder)?, None),
            (.., Case::BackendParity) => self.parity(&folder, &mut cell, output)?,
            (.., Case::Torch(case)) => self.torch(*case, &folder, &mut cell, output)?,
            (.., Case::Runtime(topic)) => (self.conformance(topic, &folder, &mut cell)?, None),
            (.., Case::Command(words)) => (self.command(words, &folder)?, None),
            (.., Case::Bench(measure)) => (self.bench(measure, &folder, &mut cell)?, None),
            _ => (self.cost(&folder, &mut cell)?, None),
        };
        self.fill(&mut cell, &judgement);
        cell.seconds = start.elapsed().as_millis() as f64 / 1e3;
        Ok(Ran {
            cell,
            destroy_blocks: judgement.destroy_blocks,
            sharing: judgement.sharing,
            own_control,
        })
    }

    /// A cell with no outcome yet, and its folder.
    pub fn blank(&self, output: &mut Output) -> Result<(Cell, PathBuf)> {
        let (case, platform) = (&self.selected.case, self.platform);
        let (planned, arguments) = (self.on_planned_stack(), self.arguments());
        let settings: Vec<_> =
            planned.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let repeat =
            if self.repeat > 0 { format!("repeat {}", self.repeat) } else { String::new() };
        let role = if self.control { "control" } else { "" };
        let (id, folder) = output.reserve(&[
            case.name(),
            &platform.runtime.label,
            &self.library.label,
            &settings.join(" "),
            &repeat,
            role,
        ])?;
        let cell = Cell {
            id,
            level: case.level(self.tuning),
            repeat: self.repeat,
            control: self.control,
            required: self.selected.required && !self.control,
            ranks: case.layout(self.tuning).0,
            repro: shell_line(&arguments),
            arguments,
            ..planned
        };
        Ok((cell, folder))
    }

    /// Why it is no use starting the ranks.
    pub fn obstacle(&self) -> Option<Problem> {
        let (each, devices) =
            (self.selected.case.layout(self.tuning).1, self.platform.device_count());
        let too_few = (each > devices).then(|| {
            format!("--gpus-per-process {each} needs that many GPUs, and {devices} are visible")
        });
        let uses_library = self.selected.case.uses_library();
        let skip = || {
            self.platform
                .cannot_express(self.library)
                .filter(|_| uses_library)
                .or(too_few)
                .map(Problem::Skip)
        };
        self.platform.problem.clone().map(Problem::NoVerdict).or_else(skip)
    }

    fn launch(
        &self,
        workload: Workload,
        reduced_bytes: u64,
        folder: &Path,
    ) -> Result<(Judgement, Finished)> {
        self.start(&self.plan(workload, reduced_bytes, folder))
    }

    fn plan<'a>(&'a self, workload: Workload, reduced_bytes: u64, folder: &'a Path) -> Launch<'a> {
        let (ranks, gpus_per_process) = self.selected.case.layout(self.tuning);
        let base = if self.platform.evidence == Some(Evidence::Simulated) {
            DEADLINE_WHEN_SIMULATED
        } else {
            DEADLINE
        };
        let usual =
            base + Duration::from_secs(reduced_bytes.saturating_mul(ranks.into()) / SLOWEST_RATE);
        let asks_runtime = matches!(workload, Workload::Ask(_));
        Launch {
            library: Some(self.library).filter(|_| !asks_runtime),
            ranks,
            gpus_per_process,
            core_dumps: !self.control && !asks_runtime,
            // A control proves the trigger, so nothing may keep its streams alive. The runtime's
            // questions misuse handles on purpose.
            watch: Some(self.watch).filter(|watch| {
                watch.is_on()
                    && !asks_runtime
                    && (!self.control || matches!(self.selected.case, Case::Programs(..)))
            }),
            ..Launch::single(self.platform, workload, folder, self.tuning.timeout.unwrap_or(usual))
        }
    }

    fn start(&self, launch: &Launch<'_>) -> Result<(Judgement, Finished)> {
        let ((mut judgement, finished), folder) =
            (judge::run(self.launcher, launch)?, launch.folder);
        for process in &finished.processes {
            let Some(loaded) = process.loaded() else { continue };
            write(
                &folder.join(format!("rank{}.libraries.json", process.rank)),
                &serde_json::to_string_pretty(loaded).unwrap_or_default(),
            )?;
        }
        if let Some(sanitized) =
            finished.sanitized.as_ref().filter(|sanitized| !sanitized.findings.is_empty())
        {
            write(
                &folder.join("sanitizer.txt"),
                &sanitized
                    .findings
                    .iter()
                    .map(|finding| format!("{finding}\n"))
                    .collect::<String>(),
            )?;
        }
        let devices = self.platform.device_count().max(1);
        if finished.crowd > devices {
            judgement.sharing = Some(format!(
                "{} ranks shared {devices} GPU{}",
                finished.crowd,
                if devices == 1 { "" } else { "s" }
            ));
            judgement.notes.extend(judgement.sharing.clone());
        }
        Ok((judgement, finished))
    }

    /// Why the GPUs that this trial used cannot run a plain kernel now, if they cannot.
    pub fn node_fault(&self, cell_folder: &Path) -> Result<Option<String>> {
        let folder = cell_folder.join("health");
        let launch = Launch {
            library: None,
            watch: None,
            deadline: HEALTH_DEADLINE,
            ..self.plan(Workload::Health, 0, &folder)
        };
        let (judgement, _) = judge::run(self.launcher, &launch)?;
        Ok((judgement.outcome != Outcome::Pass).then_some(judgement.detail))
    }

    fn scenario(&self, scenario: Scenario, folder: &Path) -> Result<Judgement> {
        write(&folder.join("scenario.toml"), &scenario.to_toml())?;
        let reduced_bytes =
            scenario.validate(self.selected.case.layout(self.tuning).0).or_usage(&scenario.name)?;
        Ok(self.launch(Workload::Scenario(scenario), reduced_bytes, folder)?.0)
    }

    pub fn programs(&self, programs: &[Scenario], folder: &Path) -> Result<Judgement> {
        Ok(self.launch(Workload::Scenarios(programs.into()), 0, folder)?.0)
    }

    pub fn fill(&self, cell: &mut Cell, judgement: &Judgement) {
        let passed = judgement.outcome == Outcome::Pass;
        cell.outcome = judgement.outcome;
        cell.signature.clone_from(&judgement.signature);
        cell.detail = if passed {
            let what = match self.selected.case {
                Case::Runtime(_) => "every question was answered",
                Case::Command(_) => "the command exited with status 0",
                Case::Bench(_) => &judgement.detail,
                _ if judgement.data_unchecked => "no defect showed, but the data was not checked",
                _ => "every check held",
            };
            let guard = match judgement.sanitized.as_ref().map(|watched| watched.kept_alive) {
                None | Some(0) => "",
                Some(_) => ", under the guard",
            };
            format!("every rank ran the intended libraries, and {what}{guard}")
        } else {
            judgement.detail.clone()
        };
        cell.notes.clone_from(&judgement.notes);
        cell.sanitizer.clone_from(&judgement.sanitized);
        cell.data_unchecked = judgement.data_unchecked;
        // Where no rank got far enough to tell, the probe's process is the witness.
        cell.evidence = judgement.evidence.or(self.platform.evidence);
        cell.devices =
            self.platform.loaded.devices.iter().take(cell.ranks as usize).cloned().collect();
        cell.libraries = judgement.loaded.as_ref().map(libraries).unwrap_or_default();
    }
}

fn libraries(loaded: &Loaded) -> Vec<reports::Library> {
    let roles = [
        ("runtime", &loaded.runtime, &loaded.runtime_version),
        ("collectives", &loaded.collectives, &loaded.collectives_version),
    ];
    let all = roles.into_iter().flat_map(|(role, bindings, version)| {
        bindings.iter().map(move |binding| reports::Library {
            role: role.into(),
            path: binding.path.to_string_lossy().into(),
            sha256: binding.sha256.clone(),
            version: version.clone(),
            stand_in: is_stand_in(&binding.path),
        })
    });
    all.collect()
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).or_machine(format_args!("cannot write {}", path.display()))
}
