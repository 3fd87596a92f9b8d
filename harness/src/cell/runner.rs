//! Makes and runs the jobs of one case on one stack.

use std::{fs, path::Path, time::Duration};

use streamgate_reports::{Evidence, counted};
use streamgate_workloads::{Workload, scenario::Load};

use super::needs::{LibraryUse, Needs};
use crate::{
    error::{Context, Result},
    judge::{self, Judgement, Problem},
    launch::{FinishedJob, JobSpec, Launcher},
    options::RunOptions,
    sanitizer::SanitizerConfig,
    stack::{Client, Stack, Swap},
    target::Target,
};

/// A job's default deadline. A real library takes a minute or more to start on eight GPUs.
const DEADLINE: Duration = Duration::from_secs(300);
const DEADLINE_WHEN_SIMULATED: Duration = Duration::from_secs(60);
const HEALTH_DEADLINE: Duration = Duration::from_secs(120);
/// The all-reduce rate, in bytes a second, that is assumed when a deadline is extended for the
/// data.
const SLOWEST_RATE: u64 = 10 << 20;

#[derive(Clone, Copy)]
pub struct JobRunner<'a> {
    pub stack: Stack<'a>,
    pub needs: Needs,
    pub options: &'a RunOptions,
    pub launcher: &'a Launcher<'a>,
    pub sanitizer: Option<&'a SanitizerConfig>,
    /// Whether the jobs belong to a control, and so are meant to fail.
    pub is_control: bool,
}

impl RunOptions {
    /// The size of a scenario's work: as the user chose, or else `default`.
    pub fn load(&self, default: Load) -> Load {
        Load {
            bytes: self.size.unwrap_or(default.bytes),
            iterations: self.iterations.unwrap_or(default.iterations),
        }
    }
}

impl<'a> JobRunner<'a> {
    pub fn swap(&self) -> Swap<'a> {
        let library = Some(self.stack.library);
        let swap = Swap::decide(self.needs.client, self.stack.platform.runtime, library);
        // A control's library replaces a program's own too, though no user named it.
        if self.is_control { Swap { library, ..swap } } else { swap }
    }

    /// Whether the case runs a collective on the stack's library, and not on a program's own.
    pub fn issues_collectives(&self) -> bool {
        self.needs.library == LibraryUse::Collectives && self.swap().library.is_some()
    }

    /// The size of a scenario's work on this stack. A control uses the smallest size.
    pub fn load(&self) -> Load {
        match self.stack.platform.is_hardware() {
            _ if self.is_control => Load::LEAST,
            true => self.options.load(Load::FULL),
            false => self.options.load(Load::SMALL),
        }
    }

    /// Why the case cannot run on this stack, if that is known without starting it.
    pub fn reason_not_to_run(&self) -> Option<Problem> {
        let platform = self.stack.platform;
        if let Some(problem) = &platform.problem {
            return Some(Problem::NoVerdict(problem.clone()));
        }
        let (each, devices) = (self.needs.layout.gpus_per_process, platform.device_count());
        let library = self.swap().library.filter(|_| self.needs.library != LibraryUse::None);
        // The virtual device cannot run PyTorch's matrix kernels, so PyTorch runs there only on request.
        let runs_pytorch = platform.is_hardware()
            || platform.runtime.target == Target::Virtual && self.options.python.is_some();
        Some(Problem::Skip(match self.needs.client {
            _ if let Some(reason) =
                library.and_then(|library| platform.unsupported_variant(library)) =>
            {
                reason
            }
            _ if each > devices => {
                format!(
                    "--gpus-per-process {each} needs that many GPUs, and the runtime shows {}",
                    counted(devices, "GPU")
                )
            }
            Client::PyTorch if !runs_pytorch => "PyTorch needs a real GPU".into(),
            Client::PyTorch if library.is_some_and(|library| library.variant.is_some()) => {
                "a reference variant has too little of nccl.h for PyTorch".into()
            }
            _ => return None,
        }))
    }

    /// A job with the case's ranks. Its deadline allows for each rank to reduce `reduced_bytes`.
    pub fn job<'b>(&self, workload: Workload, reduced_bytes: u64, folder: &'b Path) -> JobSpec<'b>
    where
        'a: 'b,
    {
        let (platform, layout) = (self.stack.platform, self.needs.layout);
        let is_simulated = platform.evidence == Some(Evidence::Simulated);
        let default_deadline = if is_simulated { DEADLINE_WHEN_SIMULATED } else { DEADLINE }
            + Duration::from_secs(reduced_bytes.saturating_mul(layout.ranks.into()) / SLOWEST_RATE);
        let deadline = self.options.timeout.unwrap_or(default_deadline);
        JobSpec {
            swap: self.swap(),
            ranks: layout.ranks,
            gpus_per_process: layout.gpus_per_process,
            core_dumps: !self.is_control,
            sanitizer: self.sanitizer,
            ..JobSpec::single(platform, None, workload, folder, deadline)
        }
    }

    /// Runs the job, and returns its judgement.
    pub fn judge(&self, job: &JobSpec<'_>) -> Result<Judgement> {
        Ok(self.run(job)?.0)
    }

    /// Runs and judges the job, and saves its libraries and findings in its folder.
    pub fn run(&self, job: &JobSpec<'_>) -> Result<(Judgement, FinishedJob)> {
        let (mut judgement, finished) = judge::run(self.launcher, job)?;
        let save = |name: &str, text: String| {
            let path = job.folder.join(name);
            fs::write(&path, text).or_machine_error(format_args!("cannot write {}", path.display()))
        };
        for process in &finished.processes {
            let Some(loaded) = process.loaded() else { continue };
            let json = serde_json::to_string_pretty(loaded).unwrap_or_default();
            save(&format!("rank{}.libraries.json", process.rank), json)?;
        }
        let findings = finished.sanitizer.iter().flat_map(|report| &report.stored.findings);
        let findings: String = findings.map(|finding| format!("{finding}\n")).collect();
        if !findings.is_empty() {
            save("sanitizer.txt", findings)?;
        }
        let (ranks, devices) = (finished.max_ranks_per_node, job.platform.device_count().max(1));
        if ranks > devices {
            judgement.sharing = Some(format!("{ranks} ranks shared {}", counted(devices, "GPU")));
            judgement.notes.extend(judgement.sharing.clone());
        }
        Ok((judgement, finished))
    }

    /// Why the GPUs that the case used cannot run a plain kernel now, if they cannot.
    pub fn health_problem(&self, cell_folder: &Path) -> Result<Option<String>> {
        let (folder, layout) = (cell_folder.join("health"), self.needs.layout);
        let job = JobSpec {
            ranks: layout.ranks,
            gpus_per_process: layout.gpus_per_process,
            ..JobSpec::single(self.stack.platform, None, Workload::Health, &folder, HEALTH_DEADLINE)
        };
        let (judgement, _) = judge::run(self.launcher, &job)?;
        Ok((!judgement.is_pass()).then_some(judgement.detail))
    }
}
