//! Starts a job's processes, sees them to their end, and gathers their journals.

mod cpu_usage;
mod deadline;
mod device_log;
mod environment;
pub mod keeper;
mod log;
mod mail;
mod order;
mod processes;
mod program;
pub mod rank;
pub mod remote;
mod shared_memory;
mod strays;

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    process::Command,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

pub use deadline::LostTime;
pub use device_log::DeviceLog;
pub use log::last_words;
pub use processes::{Cause, Ending, keep_child_statuses};
pub use program::{Ended, Program};
pub use rank::RANK_GAVE_UP;
use streamgate_reports::sanitized::Sanitized;
use streamgate_workloads::{
    Job, Workload,
    journal::{self, Entry, Position},
};
use tempfile::TempDir;

use self::{
    environment::Loader,
    order::{Account, Order, Terms},
};
use crate::{
    cli::{Launching, Starter},
    error::{Context, Error, Result},
    input,
    output::require_room,
    sanitizer::{Logs, Watch},
    stack::{Library, Platform},
    workspace::Workspace,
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
    /// The program's own runtime, to be loaded before the library under test can bring another.
    pub own_runtime: Option<&'a Path>,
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
    /// What it took to clean up after them.
    pub notes: Vec<String>,
    pub lost: LostTime,
    pub sanitized: Option<Sanitized>,
    /// The most ranks that one node had.
    pub crowd: u32,
    /// For a user's program: the folder of the loader's logs.
    pub bindings: PathBuf,
    _scratch: Rc<TempDir>,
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
    launching: Launching,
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
            own_runtime: None,
            python: None,
            watch: None,
            env: &[],
        }
    }

    /// The words that start one process.
    fn words(&self, job_file: &Path, process: u32) -> io::Result<Vec<OsString>> {
        let loader =
            self.platform.runtime.loader.iter().filter(|_| self.holds_runtime).map(Into::into);
        let job = [job_file.into(), process.to_string().into()];
        let rest: Vec<OsString> = match (&self.workload, self.python) {
            (Workload::Command(words), _) => {
                let program = input::program(&words[0]).map_err(io::Error::other)?;
                [program.into()].into_iter().chain(words[1..].iter().map(Into::into)).collect()
            }
            (_, Some(python)) => {
                let script = job_file.with_file_name("torch_cases.py");
                fs::write(&script, streamgate_workloads::TORCH_SCRIPT)?;
                [[python.into(), script.into()], job].concat()
            }
            _ => [[processes::own_program().into(), "__rank".into()], job].concat(),
        };
        Ok(loader.chain(rest).collect())
    }
}

impl<'a> Launcher<'a> {
    /// From here on, a signal to stop ends the running job and lets the caller save what it has.
    pub fn new(workspace: &'a Workspace, launching: &Launching) -> Result<Self> {
        match launching.launcher {
            Starter::Local if launching.launcher_arg.is_empty() => {}
            Starter::Local => {
                return Err(Error::Usage("--launcher-arg needs --launcher mpirun or srun".into()));
            }
            starter if input::program(starter.to_string()).is_ok() => {}
            starter => return Err(Error::Machine(format!("there is no {starter} on the PATH"))),
        }
        let interrupted = processes::stop_flag().or_machine("cannot handle signals")?;
        Ok(Self { workspace, launching: launching.clone(), interrupted })
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::SeqCst)
    }

    /// A plan that was made in part must not be saved as if it were whole.
    pub fn require_uninterrupted(&self) -> Result<()> {
        if self.is_interrupted() {
            Err(Error::Machine("the run was interrupted before its first cell".into()))
        } else {
            Ok(())
        }
    }

    pub fn run(&self, launch: &Launch<'_>) -> Result<Finished> {
        let subject = format!("cannot run ranks for {}", launch.folder.display());
        fs::create_dir_all(launch.folder).or_machine(&subject)?;
        let scratch =
            tempfile::Builder::new().prefix("job").rand_bytes(12).tempdir_in(self.workspace.path());
        // Held here too, so that a disk that it has filled is still full when we look.
        let scratch = Rc::new(scratch.or_machine(&subject)?);
        let finished = self.try_run(launch, scratch.clone());
        [launch.folder, self.workspace.path()].into_iter().try_for_each(require_room)?;
        finished.or_machine(subject)
    }

    fn try_run(&self, launch: &Launch<'_>, scratch: Rc<TempDir>) -> io::Result<Finished> {
        let loader = Loader::new(launch, self.workspace, scratch.path())?;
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
        let log = |process: u32| {
            job.artifacts.join(format!("rank{}.log", process * job.gpus_per_process))
        };

        let device_log = |process: u32| scratch.path().join(format!("{process}.device"));

        let [watch_logs, bindings] =
            ["sanitizer", "bindings"].map(|name| scratch.path().join(name));
        [&watch_logs, &bindings].into_iter().try_for_each(fs::create_dir)?;

        let terms = Terms {
            scratch: scratch.path().into(),
            deadline: launch.deadline,
            core_dumps: launch.core_dumps,
            processes: job.processes(),
            gpus_per_process: job.gpus_per_process,
            devices: launch.platform.device_count(),
            needs_one_node: launch.library.is_some_and(|library| library.variant.is_some()),
        };
        let is_local = self.launching.launcher == Starter::Local;
        let order = |process| {
            let mut command = Command::new("");
            environment::apply(&mut command, launch, &loader, is_local, &terms.tag());
            command.env("STREAMGATE_VIRTUAL_LOG", device_log(process));
            command.env("STREAMGATE_VIRTUAL_FOLDER", scratch.path());
            command.envs(launch.watch.iter().flat_map(|watch| watch.variables(&watch_logs)));
            if let Workload::Command(_) = launch.workload {
                command.env("LD_DEBUG", "bindings").env("LD_DEBUG_OUTPUT", bindings.join("log"));
            }
            let env = command
                .get_envs()
                .filter_map(|(name, value)| Some((name.into(), value?.into())))
                .collect();
            Ok(Order { process, words: launch.words(&job_file, process)?, env, log: log(process) })
        };
        let orders = (0..job.processes()).map(order).collect::<io::Result<Vec<_>>>()?;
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
        let (Account { cause, endings, notes, lost }, neighbours) = if is_local {
            (keeper::run(&terms, &orders, &self.interrupted, is_decided)?, terms.processes)
        } else {
            remote::run(
                &self.launching,
                &terms,
                &orders,
                &launch.folder.join("launcher.log"),
                &self.interrupted,
            )?
        };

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
        let (processes, crowd) =
            ((0..).zip(endings).map(process).collect(), neighbours * job.gpus_per_process);
        Ok(Finished {
            processes,
            job,
            cause,
            notes,
            lost,
            sanitized,
            crowd,
            bindings,
            _scratch: scratch,
        })
    }
}
