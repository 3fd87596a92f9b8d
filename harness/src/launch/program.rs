//! Runs a user's own program, with one of our libraries preloaded, on the stack that was chosen.
//!
//! It keeps its terminal, its input and its output. Only what the user named is swapped: on a GPU,
//! a program otherwise runs on the libraries that it would load anyway.

use std::{
    env,
    ffi::OsStr,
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
use streamgate_ordering::Variant;

use super::{DeviceLog, environment, processes};
use crate::{
    cli::Wrapped,
    error::{Context, Result},
    input, progress,
    stack::Axes,
    target::Target,
    workspace::Workspace,
};

const POLL: Duration = Duration::from_millis(50);

pub struct Program {
    command: Command,
    tool: PathBuf,
    device_log: PathBuf,
    pub target: Target,
}

/// How the program ended.
#[derive(Clone, Copy)]
pub struct Ended(ExitStatus);

impl Program {
    pub fn new(arguments: &Wrapped, workspace: &Workspace, tool: &Path) -> Result<Self> {
        let axes = Axes::new(&arguments.place, workspace)?;
        axes.require_one_stack("a command for one program")?;
        axes.notes.iter().for_each(|note| progress::say(note));
        let (runtime, name) = (&axes.runtimes[0], &arguments.command[0]);
        let file = input::program(name)?;

        let holds_runtime = runtime.target != Target::Rocm || !arguments.place.rocm.is_empty();
        let mut command =
            Command::new(runtime.loader.as_ref().filter(|_| holds_runtime).unwrap_or(&file));
        if holds_runtime && runtime.loader.is_some() {
            command.arg(&file);
        }
        command.args(&arguments.command[1..]).envs(&axes.environments[0]);
        environment::virtual_device(&mut command, runtime, &axes.environments[0]);
        command.env("STREAMGATE_VIRTUAL_FOLDER", workspace.path());
        let device_log = workspace.path().join("device.log");
        command.env("STREAMGATE_VIRTUAL_LOG", &device_log);
        let mut program = Self { command, tool: tool.into(), device_log, target: runtime.target };

        // On the simulator, a program that needs a librccl finds ours.
        let fallback = (runtime.target == Target::Sim).then(|| workspace.reference(Variant::Safe));
        let reachable = |(file, link): (Option<&PathBuf>, &str)| {
            file.map(|file| environment::reachable(file, &workspace.path().join(link)))
                .transpose()
                .or_machine("cannot link a library")
        };
        let hip = reachable((
            runtime.library.as_ref().filter(|_| holds_runtime).map(|library| &library.path),
            "runtime",
        ))?;
        let library = reachable((axes.libraries.first().map(|library| &library.path), "library"))?;
        let device = runtime.device.as_ref().map(|_| workspace.virtual_device());
        for file in [library.as_ref().or(fallback.as_ref()), hip.as_ref()].into_iter().flatten() {
            program.prepend("LD_LIBRARY_PATH", file.parent().unwrap_or(file).as_os_str(), ":");
        }
        for file in [library, hip, Some(tool.into()), device].into_iter().flatten() {
            program.prepend("LD_PRELOAD", file.as_os_str(), ":");
        }
        Ok(program)
    }

    pub fn env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.command.env(name, value);
    }

    /// Puts `value` in front of what the variable holds.
    pub fn prepend(&mut self, name: &str, value: &OsStr, separator: &str) {
        let set = self
            .command
            .get_envs()
            .find(|(known, _)| *known == name)
            .and_then(|(_, value)| value.map(Into::into));
        let rest = set.or_else(|| env::var_os(name)).filter(|rest| !rest.is_empty());
        self.env(
            name,
            [value.into()].into_iter().chain(rest).collect::<Vec<_>>().join(separator.as_ref()),
        );
    }

    /// Signals go to the program, and we stay to report on it, and on every process that it leaves
    /// writing into `records`.
    pub fn run(&mut self, records: &Path) -> Result<Ended> {
        let wanted = [SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2]
            .into_iter()
            .filter(|&signal| !processes::is_nohup(signal));
        let mut signals = Signals::new(wanted).or_machine("cannot handle signals")?;
        let subject = format!("cannot run {}", self.command.get_program().display());
        // Without us in between, a SIGKILL that we get would have gone to the program.
        processes::die_with_us(&mut self.command, Signal::SIGKILL);
        let mut child = self.command.spawn().or_usage(&subject)?;
        loop {
            if let Some(status) = child.try_wait().or_machine(&subject)? {
                self.outwait(records, &mut signals);
                return Ok(Ended(status));
            }
            for signal in signals.wait().filter(|&signal| signal != SIGCHLD) {
                // A terminal has sent its keys' signals to the program already.
                let is_from_keys =
                    matches!(signal, SIGINT | SIGQUIT) && tcgetpgrp(stdin()) == Ok(getpgrp());
                if !is_from_keys {
                    let _ = kill(Pid::from_raw(child.id() as i32), Signal::try_from(signal).ok());
                }
            }
        }
    }

    /// A file's name begins with its process's id. Only a process that has our own copy of the tool is taken for that one.
    fn recorders(&self, records: &Path) -> Vec<Pid> {
        let recorder = |file: fs::DirEntry| {
            let id = file.file_name().to_str()?.split_once('-')?.0.parse().ok()?;
            let maps = fs::read(format!("/proc/{id}/maps")).ok()?;
            let has_tool = String::from_utf8_lossy(&maps).contains(&*self.tool.to_string_lossy());
            has_tool.then_some(Pid::from_raw(id))
        };
        let mut ids: Vec<_> =
            fs::read_dir(records).into_iter().flatten().flatten().filter_map(recorder).collect();
        ids.sort();
        ids.dedup();
        ids
    }

    fn outwait(&self, records: &Path, signals: &mut Signals) {
        let mut left = self.recorders(records);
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
            left = self.recorders(records);
        }
    }

    pub fn device_log(&self) -> DeviceLog {
        DeviceLog::read(&self.device_log)
    }

    /// What the results are worth, as a sentence.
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

impl Ended {
    pub fn is_success(self) -> bool {
        self.0.success()
    }

    /// As a shell reports it.
    pub fn status(self) -> u8 {
        self.0.code().or(self.0.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
    }
}

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.code(), self.0.signal().map(processes::AnySignal)) {
            (Some(code), _) => write!(f, "exited with status {code}"),
            (_, Some(signal)) => write!(f, "died of {signal}"),
            _ => f.write_str("died of a signal"),
        }
    }
}
