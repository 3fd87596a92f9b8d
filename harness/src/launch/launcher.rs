//! Turns a [`JobSpec`] into processes, runs them, and reads their journals.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use streamgate_workloads::{Job, Workload, journal};
use tempfile::TempDir;

use super::{
    device_log::DeviceLog,
    environment::ProcessEnv,
    job::{FinishedJob, FinishedProcess, JobSpec},
    log,
    lost_edge::LostEdgeWatch,
    node::{JobConfig, JobResult, ProcessSpec},
    processes, remote, supervisor,
};
use crate::{
    error::{Context, Error, Result},
    input,
    options::{LauncherKind, LauncherOptions},
    result_folder::require_free_space,
    sanitizer::{LogReader, SanitizerConfig},
    workspace::Workspace,
};

/// Files and folders in a job's scratch folder.
const JOB_FILE: &str = "job.json";
const SANITIZER_LOGS: &str = "sanitizer";
const LOADER_LOGS: &str = "bindings";

pub struct Launcher<'a> {
    pub workspace: &'a Workspace,
    options: LauncherOptions,
    interrupted: Arc<AtomicBool>,
}

fn log_of(job: &Job, process: u32) -> PathBuf {
    job.artifacts.join(format!("rank{}.log", process * job.gpus_per_process))
}

fn device_log_of(job: &Job, process: u32) -> PathBuf {
    job.scratch.join(format!("{process}.device"))
}

/// The program and the arguments that start one process.
fn argv(spec: &JobSpec<'_>, scratch: &Path, process: u32) -> io::Result<Vec<OsString>> {
    let job = [scratch.join(JOB_FILE).into(), process.to_string().into()];
    let program: Vec<OsString> = match (&spec.workload, spec.python) {
        (Workload::Command(words), _) => {
            let program = input::program(&words[0]).map_err(io::Error::other)?;
            [program.into()].into_iter().chain(words[1..].iter().map(Into::into)).collect()
        }
        (_, Some(python)) => {
            let script = scratch.join("torch_cases.py");
            fs::write(&script, streamgate_workloads::TORCH_SCRIPT)?;
            [[python.into(), script.into()], job].concat()
        }
        _ => [[processes::own_program().into(), "__rank".into()], job].concat(),
    };
    Ok(spec.swap.dynamic_loader().map(Into::into).into_iter().chain(program).collect())
}

impl<'a> Launcher<'a> {
    /// After this call, a termination signal ends the running job and lets the caller save what it
    /// has.
    pub fn new(workspace: &'a Workspace, options: &LauncherOptions) -> Result<Self> {
        match options.kind {
            LauncherKind::Local if options.arguments.is_empty() => {}
            LauncherKind::Local => {
                return Err(Error::Usage("--launcher-arg needs --launcher mpirun or srun".into()));
            }
            kind if input::program(kind.to_string()).is_ok() => {}
            kind => return Err(Error::Machine(format!("there is no {kind} on the PATH"))),
        }
        let interrupted = processes::stop_flag().or_machine_error("cannot handle signals")?;
        Ok(Self { workspace, options: options.clone(), interrupted })
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::SeqCst)
    }

    /// Fails after an interruption, since a partial plan must not be saved as complete.
    pub fn require_uninterrupted(&self) -> Result<()> {
        if self.is_interrupted() {
            Err(Error::Machine("the run was interrupted before its first cell".into()))
        } else {
            Ok(())
        }
    }

    pub fn run(&self, spec: &JobSpec<'_>) -> Result<FinishedJob> {
        let subject = format!("cannot run ranks for {}", spec.folder.display());
        fs::create_dir_all(spec.folder).or_machine_error(&subject)?;
        let scratch =
            tempfile::Builder::new().prefix("job").rand_bytes(12).tempdir_in(self.workspace.path());
        // The scratch folder outlives the job, so that a disk that it filled is still seen as full.
        let scratch = Rc::new(scratch.or_machine_error(&subject)?);
        let finished = self.run_in(spec, scratch.clone());
        [spec.folder, self.workspace.path()].into_iter().try_for_each(require_free_space)?;
        finished.or_machine_error(subject)
    }

    /// Writes the job's file, and says how to start each of its processes.
    fn prepare(
        &self,
        spec: &JobSpec<'_>,
        scratch: &Path,
    ) -> io::Result<(Job, JobConfig, Vec<ProcessSpec>)> {
        let mut env = ProcessEnv::new(spec.platform.env);
        let for_clocks =
            spec.workload.checks_order().then(|| SanitizerConfig::with_clocks(spec.sanitizer));
        let settings = for_clocks.as_ref().or(spec.sanitizer);
        let sanitizer = settings.map(|_| self.workspace.sanitizer()).transpose()?;
        let collector =
            spec.workload.is_traced().then(|| self.workspace.collector()).transpose()?;
        let tools = sanitizer.into_iter().chain(collector);
        let job = Job {
            workload: spec.workload.clone(),
            api: spec.platform.runtime.api(),
            preloads: env.swap_in(&spec.swap, tools, self.workspace, scratch)?,
            ranks: spec.ranks,
            gpus_per_process: spec.gpus_per_process,
            keeps_streams: settings.is_some_and(SanitizerConfig::keeps_streams),
            artifacts: spec.folder.canonicalize()?,
            scratch: scratch.into(),
        };
        fs::write(scratch.join(JOB_FILE), serde_json::to_vec(&job)?)?;
        let config = JobConfig {
            target: spec.platform.runtime.target,
            scratch: scratch.into(),
            deadline: spec.deadline,
            core_dumps: spec.core_dumps,
            processes: job.processes(),
            gpus_per_process: job.gpus_per_process,
            devices: spec.platform.device_count(),
            needs_one_node: spec.swap.library.is_some_and(|library| library.variant.is_some()),
        };

        let [sanitizer_logs, loader_logs] =
            [SANITIZER_LOGS, LOADER_LOGS].map(|name| scratch.join(name));
        [&sanitizer_logs, &loader_logs].into_iter().try_for_each(fs::create_dir)?;
        env.add_rank_defaults(&spec.workload, self.options.kind);
        env.extend(spec.env.iter().copied());
        env.set("STREAMGATE_SHM_TAG", config.tag());
        env.extend(settings.iter().flat_map(|config| config.variables(&sanitizer_logs)));
        if let Workload::Command(_) = spec.workload {
            env.set("LD_DEBUG", "bindings");
            env.set("LD_DEBUG_OUTPUT", loader_logs.join("log"));
        }
        let process_spec = |process| {
            env.set(DeviceLog::VARIABLE, device_log_of(&job, process));
            let (argv, log) = (argv(spec, scratch, process)?, log_of(&job, process));
            Ok(ProcessSpec { process, argv, env: env.variables(), log })
        };
        let processes = (0..job.processes()).map(process_spec).collect::<io::Result<_>>()?;
        Ok((job, config, processes))
    }

    fn run_in(&self, spec: &JobSpec<'_>, scratch: Rc<TempDir>) -> io::Result<FinishedJob> {
        let (job, config, processes) = self.prepare(spec, scratch.path())?;
        let sanitizer_logs = job.scratch.join(SANITIZER_LOGS);
        let mut findings =
            (spec.sanitizer).map(|config| LogReader::new(&sanitizer_logs, self.workspace, config));
        // In a batch of random scenarios, one finding is enough, and a lost edge can deadlock the
        // scenarios that come after it.
        let stops_at_first = matches!(spec.workload, Workload::Scenarios(_) | Workload::Explore(_));
        let mut lost_edge = LostEdgeWatch::new(&job);
        let is_decided = || {
            lost_edge.is_overdue()
                || stops_at_first && findings.as_mut().is_some_and(LogReader::has_error)
        };
        let launcher_log = spec.folder.join("launcher.log");
        let ran = match self.options.kind {
            LauncherKind::Local => {
                supervisor::run(&config, &processes, &self.interrupted, is_decided)
                    .map(|result| (result, config.processes))
            }
            _ => remote::run(&self.options, &config, &processes, &launcher_log, &self.interrupted),
        };
        let logs = processes.iter().map(|process| &process.log);
        logs.chain([&launcher_log]).try_for_each(|path| log::redact(path))?;
        let (JobResult { reason, ends, notes, lost, hosts }, max_processes_per_node) = ran?;

        let finished = |(process, end)| {
            let (entries, position) = journal::read(&job.scratch, process);
            FinishedProcess {
                rank: process * job.gpus_per_process,
                end,
                entries,
                position,
                log: log_of(&job, process),
                device: DeviceLog::read(&device_log_of(&job, process)),
            }
        };
        Ok(FinishedJob {
            processes: (0..).zip(ends).map(finished).collect(),
            reason,
            notes,
            lost,
            hosts,
            sanitizer: findings.map(LogReader::finish),
            max_ranks_per_node: max_processes_per_node * job.gpus_per_process,
            loader_logs: job.scratch.join(LOADER_LOGS),
            job,
            _scratch: scratch,
        })
    }
}
