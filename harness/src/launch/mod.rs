//! Starts a job's processes on this machine, sees them to their end, and gathers their journals.

mod device_log;
mod environment;
mod processes;
mod program;
mod shared_memory;

use std::{
    env,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

pub use environment::loader_can_take;
pub use processes::{Cause, Ending};
pub use program::{Program, find_program};
pub use shared_memory::LastMap;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use streamgate_reports::sanitized::Sanitized;
use streamgate_workloads::{
    Job, Workload,
    journal::{self, Entry, Position},
};

use self::{device_log::DeviceLog, environment::Loader, processes::Group, shared_memory::Sweeper};
use crate::{
    embedded::Workspace,
    error::{Context, Result},
    sanitizer::{Logs, Watch},
    stack::{Library, Platform},
};

/// One job to run.
pub struct Launch<'a> {
    pub platform: &'a Platform<'a>,
    pub library: Option<&'a Library>,
    pub workload: Workload,
    pub ranks: u32,
    pub gpus_per_process: u32,
    /// For logs, launch records and traces.
    pub folder: &'a Path,
    pub deadline: Duration,
    /// Off for a control, whose crash is intended.
    pub core_dumps: bool,
    /// Off where a program is to bring its own runtime.
    pub holds_runtime: bool,
    /// The interpreter, for a workload that is a script.
    pub python: Option<&'a Path>,
    /// The sanitizer or the guard, if either is on.
    pub watch: Option<&'a Watch>,
    /// Variables that the workload needs, whatever the user has set.
    pub env: &'a [(&'a str, &'a str)],
}

/// All that is known of a job once its processes are gone.
pub struct Finished {
    pub job: Job,
    pub cause: Cause,
    pub processes: Vec<Process>,
    pub sanitized: Option<Sanitized>,
}

pub struct Process {
    /// Its first rank.
    pub rank: u32,
    pub ending: Ending,
    pub entries: Vec<Entry>,
    pub position: Option<Position>,
    pub log: PathBuf,
    pub device: DeviceLog,
}

pub struct Launcher<'a> {
    pub workspace: &'a Workspace,
    interrupted: Arc<AtomicBool>,
}

impl<'a> Launch<'a> {
    /// A job of one rank, with no collective library.
    pub fn single(
        platform: &'a Platform<'a>,
        workload: Workload,
        folder: &'a Path,
        deadline: Duration,
    ) -> Self {
        Self {
            platform,
            library: None,
            workload,
            ranks: 1,
            gpus_per_process: 1,
            folder,
            deadline,
            core_dumps: true,
            holds_runtime: true,
            python: None,
            watch: None,
            env: &[],
        }
    }

    /// The words that start one process, but for its job and its index.
    fn program(&self, scratch: &Path) -> io::Result<Vec<PathBuf>> {
        let loader = self.platform.runtime.loader.iter().filter(|_| self.holds_runtime).cloned();
        let rest = match self.python {
            Some(python) => {
                let script = scratch.join("torch_cases.py");
                fs::write(&script, streamgate_workloads::TORCH_SCRIPT)?;
                [python.into(), script]
            }
            None => [env::current_exe()?, "__rank".into()],
        };
        Ok(loader.chain(rest).collect())
    }

    pub fn shares_gpus(&self) -> bool {
        self.ranks > self.platform.device_count().max(1)
    }
}

impl<'a> Launcher<'a> {
    /// From here on, a signal to stop ends the running job and lets the caller save what it has.
    pub fn new(workspace: &'a Workspace) -> Result<Self> {
        let interrupted = Arc::<AtomicBool>::default();
        for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT]
            .into_iter()
            .filter(|&signal| !processes::is_nohup(signal))
        {
            signal_hook::flag::register(signal, interrupted.clone())
                .or_machine("cannot handle signals")?;
        }
        Ok(Self { workspace, interrupted })
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::SeqCst)
    }

    pub fn run(&self, launch: &Launch<'_>) -> Result<Finished> {
        self.try_run(launch)
            .or_machine(format_args!("cannot run ranks for {}", launch.folder.display()))
    }

    fn try_run(&self, launch: &Launch<'_>) -> io::Result<Finished> {
        let scratch = tempfile::Builder::new()
            .prefix("job")
            .rand_bytes(12)
            .tempdir_in(self.workspace.path())?;
        let loader = Loader::new(launch, self.workspace, scratch.path())?;
        fs::create_dir_all(launch.folder)?;
        let job = Job {
            workload: launch.workload.clone(),
            api: launch.platform.runtime.api(),
            preloads: loader.preloads.clone(),
            ranks: launch.ranks,
            gpus_per_process: launch.gpus_per_process,
            keeps_streams: launch.watch.is_some_and(Watch::keeps_streams),
            artifacts: launch.folder.canonicalize()?,
            scratch: scratch.path().into(),
        };
        let job_file = scratch.path().join("job.json");
        fs::write(&job_file, serde_json::to_vec(&job)?)?;
        let tag = scratch.path().file_name().unwrap_or_default().to_string_lossy();
        let log = |process: u32| {
            launch.folder.join(format!("rank{}.log", process * job.gpus_per_process))
        };

        let device_log = |process: u32| scratch.path().join(format!("{process}.device"));

        let watch_logs = scratch.path().join("sanitizer");
        fs::create_dir(&watch_logs)?;

        // Declared first, so that it sweeps after the group has ended, on every path.
        let mut sweeper = Sweeper::new(&tag);
        let mut group = Group::default();
        let program = launch.program(scratch.path())?;
        for process in 0..job.processes() {
            let output = File::options().create(true).append(true).open(log(process))?;
            let mut command = Command::new(&program[0]);
            command.args(&program[1..]).env("STREAMGATE_VIRTUAL_LOG", device_log(process));
            command.arg(&job_file).arg(process.to_string());
            command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
            environment::apply(&mut command, launch, &loader, process, &tag);
            command.envs(launch.watch.iter().flat_map(|watch| watch.variables(&watch_logs)));
            group.spawn(command, launch.core_dumps)?;
        }
        let mut logs =
            launch.watch.map(|watch| Logs::new(&watch_logs, self.workspace, &watch.suppressions));
        // A lost edge can deadlock the programs that come after it, and one finding is all that is wanted of them.
        let stops_at_first = matches!(launch.workload, Workload::Scenarios(_));
        let is_decided = || {
            stops_at_first
                && logs
                    .iter_mut()
                    .any(|logs| logs.poll().iter().any(|finding| finding.severity == "error"))
        };
        let cause = group.wait(launch.deadline, &self.interrupted, is_decided);
        group.running().for_each(|pid| sweeper.note_mappings(format!("/proc/{pid}/maps").as_ref()));
        let endings = group.end();
        (0..job.processes())
            .for_each(|process| sweeper.note_mappings(&LastMap::path(&job.scratch, process)));

        let process = |(process, ending): (u32, Ending)| {
            let (entries, position) = journal::read(&job.scratch, process);
            Process {
                rank: process * job.gpus_per_process,
                ending,
                entries,
                position,
                log: log(process),
                device: DeviceLog::read(&device_log(process)),
            }
        };
        let sanitized = logs.map(Logs::finish);
        Ok(Finished { processes: (0..).zip(endings).map(process).collect(), job, cause, sanitized })
    }
}
