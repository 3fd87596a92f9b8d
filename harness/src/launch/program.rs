//! Runs a user's own program, with one of our libraries preloaded, on the stack that was chosen.
//!
//! The program keeps its terminal, its input and its output.

use std::{
    ffi::OsString,
    fmt, fs,
    io::stdin,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
    thread,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, getpgrp, tcgetpgrp},
};
use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
    iterator::Signals,
};
use streamgate_hazards::journal::RECORD_VARIABLE;

use super::{device_log::DeviceLog, environment::ProcessEnv, processes};
use crate::{
    error::{Context, Result},
    input,
    options::StackOptions,
    progress,
    stack::{Client, StackMatrix, Swap},
    target::Target,
    workspace::{CANNOT_UNPACK, Workspace},
};

const POLL: Duration = Duration::from_millis(50);

/// Which of our libraries is preloaded into the program.
#[derive(Clone, Copy)]
pub enum Tool {
    Collector,
    Sanitizer,
}

pub struct Program {
    argv: Vec<OsString>,
    pub env: ProcessEnv,
    /// The file of the [`Tool`].
    tool: PathBuf,
    device_log: PathBuf,
    pub target: Target,
}

/// How the program ended.
#[derive(Clone, Copy)]
pub struct ProgramStatus(ExitStatus);

impl Program {
    /// `command` is the program and its arguments.
    pub fn new(
        command: &[OsString],
        stack: &StackOptions,
        tool: Tool,
        workspace: &Workspace,
    ) -> Result<Self> {
        let matrix = StackMatrix::new(stack, workspace)?;
        matrix.require_one_stack("a command for one program")?;
        matrix.notes.iter().for_each(|note| progress::say(note));
        let swap = Swap::decide(Client::Program, &matrix.runtimes[0], matrix.libraries.first());
        let argv = (swap.dynamic_loader().into_iter().map(Into::into))
            .chain([input::program(&command[0])?.into()])
            .chain(command[1..].iter().cloned())
            .collect();
        let is_collector = matches!(tool, Tool::Collector);
        let tool = match tool {
            Tool::Collector => workspace.collector(),
            Tool::Sanitizer => workspace.sanitizer(),
        }
        .or_machine_error(CANNOT_UNPACK)?;
        let mut env = ProcessEnv::new(&matrix.environments[0]);
        // When `record` runs this command, its library must stay in front of the runtime.
        let recorder =
            std::env::var_os(RECORD_VARIABLE).map(PathBuf::from).filter(|_| is_collector);
        env.swap_in(&swap, recorder.into_iter().chain([tool.clone()]), workspace, workspace.path())
            .or_machine_error("cannot prepare the libraries in the temporary folder")?;
        let device_log = workspace.path().join("device.log");
        env.set(DeviceLog::VARIABLE, &device_log);
        Ok(Self { argv, env, tool, device_log, target: swap.runtime.target })
    }

    /// Runs the program, and passes signals on to it. Afterwards, waits for every process that the
    /// program left running and that the tool has a file for in `records`.
    pub fn run(&self, records: &Path) -> Result<ProgramStatus> {
        let wanted = [SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2]
            .into_iter()
            .filter(|&signal| !processes::is_nohup(signal));
        let mut signals = Signals::new(wanted).or_machine_error("cannot handle signals")?;
        let subject = format!("cannot run {}", self.argv[0].display());
        let mut command = Command::new(&self.argv[0]);
        command.args(&self.argv[1..]).envs(self.env.variables());
        // A SIGKILL for the harness is meant for the program, so the program must die with the
        // harness.
        processes::signal_on_parent_death(&mut command, Signal::SIGKILL);
        let mut child = command.spawn().or_usage_error(&subject)?;
        loop {
            if let Some(status) = child.try_wait().or_machine_error(&subject)? {
                self.wait_for_traced_processes(records, &mut signals);
                return Ok(ProgramStatus(status));
            }
            for signal in signals.wait().filter(|&signal| signal != SIGCHLD) {
                // The terminal has already sent keyboard signals, such as SIGINT, to the program.
                let is_from_keys =
                    matches!(signal, SIGINT | SIGQUIT) && tcgetpgrp(stdin()) == Ok(getpgrp());
                if !is_from_keys {
                    let _ = kill(Pid::from_raw(child.id() as i32), Signal::try_from(signal).ok());
                }
            }
        }
    }

    /// The live processes that have a file in `records`, whose name begins with the process's id.
    /// An id can be reused, so a process counts only if it has mapped our copy of the tool.
    fn traced_processes(&self, records: &Path) -> Vec<Pid> {
        let traced = |file: fs::DirEntry| {
            let id = file.file_name().to_str()?.split_once('-')?.0.parse().ok()?;
            let maps = fs::read(format!("/proc/{id}/maps")).ok()?;
            let has_tool = String::from_utf8_lossy(&maps).contains(&*self.tool.to_string_lossy());
            has_tool.then_some(Pid::from_raw(id))
        };
        let mut ids: Vec<_> =
            fs::read_dir(records).into_iter().flatten().flatten().filter_map(traced).collect();
        ids.sort();
        ids.dedup();
        ids
    }

    fn wait_for_traced_processes(&self, records: &Path, signals: &mut Signals) {
        let mut left = self.traced_processes(records);
        for id in &left {
            progress::say(&format!(
                "streamgate: waiting for process {id}, which outlives the program"
            ));
        }
        while !left.is_empty() {
            for signal in signals.pending().filter(|&signal| signal != SIGCHLD) {
                left.iter().for_each(|&id| _ = kill(id, Signal::try_from(signal).ok()));
            }
            thread::sleep(POLL);
            left = self.traced_processes(records);
        }
    }

    pub fn device_log(&self) -> DeviceLog {
        DeviceLog::read(&self.device_log)
    }

    /// A sentence that says what kind of evidence the results are.
    pub fn evidence(&self) -> String {
        match self.target {
            Target::Sim | Target::Auto => {
                "Evidence: simulated; no GPU and no vendor's library ran.".into()
            }
            Target::Virtual => {
                "Evidence: host-only; a vendor's runtime ran, but no GPU did.".into()
            }
            target => format!("The target was {target}, with no stand-in of ours for the runtime."),
        }
    }
}

impl ProgramStatus {
    pub fn is_success(self) -> bool {
        self.0.success()
    }

    /// The exit status, as a shell reports it.
    pub fn status(self) -> u8 {
        self.0.code().or(self.0.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
    }
}

impl fmt::Display for ProgramStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.code(), self.0.signal().map(processes::SignalNumber)) {
            (Some(code), _) => write!(f, "exited with status {code}"),
            (_, Some(signal)) => write!(f, "died of {signal}"),
            _ => f.write_str("died of a signal"),
        }
    }
}
