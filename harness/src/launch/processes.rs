//! Process control. Each rank leads a process group, so that what it starts ends with it.

use std::{
    env, fmt, io, mem,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use nix::{
    libc,
    sys::{
        prctl::set_pdeathsig,
        resource::{Resource, setrlimit},
        signal::{Signal, killpg},
    },
    unistd::{Pid, getpid, getppid},
};
use serde::{Deserialize, Serialize};

pub const POLL: Duration = Duration::from_millis(2);
/// After one rank fails, the others get this long to report what they saw.
pub const REPORT_GRACE: Duration = Duration::from_millis(500);
const TERMINATE_GRACE: Duration = Duration::from_secs(1);
/// How long to wait for a process after a signal. The wait is bounded, since a process that is
/// stuck in a GPU driver can outlive SIGKILL.
pub const KILL_GRACE: Duration = Duration::from_secs(30);

/// Why the wait for a job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EndReason {
    /// Every process ended, or one failed.
    Ended,
    Deadline,
    /// The job was stopped or starved of CPU time for so long that it was abandoned.
    Stalled,
    Interrupted,
}

/// How one process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProcessEnd {
    Exited(i32),
    Signalled(SignalNumber),
    /// The process was still running, and we ended it.
    Stopped,
}

/// A signal by its number, since the real-time ones have no names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignalNumber(pub i32);

impl fmt::Display for SignalNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Signal::try_from(self.0) {
            Ok(named) => named.fmt(f),
            Err(_) => write!(f, "signal {}", self.0),
        }
    }
}

impl ProcessEnd {
    /// Whether someone else sent the signal, as the kernel does when memory runs out.
    pub fn is_external_signal(self) -> bool {
        matches!(
            self,
            Self::Signalled(SignalNumber(
                libc::SIGKILL | libc::SIGTERM | libc::SIGINT | libc::SIGHUP
            ))
        )
    }
}

/// A job's processes, each the leader of a process group. Dropping this ends them.
#[derive(Default)]
pub struct ProcessGroups {
    children: Vec<Child>,
}

fn pid(child: &Child) -> Pid {
    Pid::from_raw(child.id() as i32)
}

/// How `child` ended, if it has. The child is not reaped, so that its id cannot be reused by an
/// unrelated process, which our signals would then reach.
fn end_of(child: &Child) -> Option<ProcessEnd> {
    // SAFETY: zeros are a valid `siginfo_t`. The call fills it in only if the child has ended.
    let (code, status) = unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        libc::waitid(
            libc::P_PID,
            child.id(),
            &mut info,
            libc::WEXITED | libc::WNOHANG | libc::WNOWAIT,
        );
        (info.si_code, info.si_status())
    };
    match code {
        libc::CLD_EXITED => Some(ProcessEnd::Exited(status)),
        libc::CLD_KILLED | libc::CLD_DUMPED => Some(ProcessEnd::Signalled(SignalNumber(status))),
        _ => None,
    }
}

/// The path of this program, even if an install has replaced its file since it started.
pub fn own_program() -> PathBuf {
    let named = env::current_exe().ok().filter(|path| path.exists());
    named.unwrap_or_else(|| format!("/proc/{}/exe", getpid()).into())
}

/// Restores the default action of SIGCHLD. If it was inherited as ignored, children leave no status.
pub fn reset_sigchld() {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// A flag that is set when a signal asks this process to stop.
pub fn stop_flag() -> io::Result<Arc<AtomicBool>> {
    let flag = Arc::<AtomicBool>::default();
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT]
        .into_iter()
        .filter(|&signal| !is_nohup(signal))
    {
        signal_hook::flag::register(signal, flag.clone())?;
    }
    Ok(flag)
}

/// Whether `signal` is a hang-up that we were started to ignore, as by `nohup`.
pub fn is_nohup(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and a null new action only reads the old one.
    signal == libc::SIGHUP
        && unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
        }
}

/// Has the kernel send `signal` to the child if this thread dies first, even by SIGKILL.
pub fn signal_on_parent_death(command: &mut Command, signal: Signal) {
    let parent = getpid();
    let prepare = move || {
        set_pdeathsig(signal)?;
        if getppid() == parent { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
    };
    // SAFETY: between fork and exec the closure makes system calls only, and allocates nothing.
    unsafe { command.pre_exec(prepare) };
}

pub fn forbid_core_dumps(command: &mut Command) {
    // SAFETY: between fork and exec the closure makes one system call.
    unsafe { command.pre_exec(|| Ok(setrlimit(Resource::RLIMIT_CORE, 0, 0)?)) };
}

impl ProcessGroups {
    /// Starts a process, which gets the signal `if_orphaned` if this process dies first.
    pub fn spawn(&mut self, mut command: Command, if_orphaned: Signal) -> io::Result<()> {
        signal_on_parent_death(&mut command, if_orphaned);
        command.process_group(0).spawn().map(|child| self.children.push(child))
    }

    pub fn has(&self, process: Pid) -> bool {
        self.children.iter().any(|child| pid(child) == process)
    }

    pub fn running(&self) -> impl Iterator<Item = Pid> {
        self.children.iter().filter(|child| end_of(child).is_none()).map(pid)
    }

    pub fn wait_for_all(&self, limit: Duration) {
        let start = Instant::now();
        while self.running().next().is_some() && start.elapsed() < limit {
            thread::sleep(POLL);
        }
    }

    /// Waits until all processes have ended, one has failed, or `must_end` gives a reason to stop.
    pub fn wait(
        &self,
        interrupted: &AtomicBool,
        mut must_end: impl FnMut() -> Option<EndReason>,
    ) -> EndReason {
        let start = Instant::now();
        loop {
            let ends: Vec<_> = self.children.iter().map(end_of).collect();
            if interrupted.load(Ordering::SeqCst) {
                return EndReason::Interrupted;
            }
            if ends.iter().all(Option::is_some)
                || ends.iter().flatten().any(|&end| end != ProcessEnd::Exited(0))
            {
                self.wait_for_all(REPORT_GRACE);
                return EndReason::Ended;
            }
            if let Some(reason) = must_end() {
                return reason;
            }
            // Polls become rarer as the job goes on, so that a long job costs little CPU time.
            thread::sleep((start.elapsed() / 16).clamp(POLL, 10 * POLL));
        }
    }

    /// How each process has ended. One that still runs counts as stopped.
    pub fn ends(&self) -> Vec<ProcessEnd> {
        self.children.iter().map(|child| end_of(child).unwrap_or(ProcessEnd::Stopped)).collect()
    }

    /// Signals every process group, waits for the leaders, and returns how many still run.
    pub fn signal(&self, signal: Signal, grace: Duration) -> usize {
        self.children.iter().for_each(|child| _ = killpg(pid(child), signal));
        self.wait_for_all(grace);
        self.running().count()
    }

    /// Ends whatever is left. Returns how many processes outlived SIGTERM, and how many SIGKILL.
    pub fn end(&mut self) -> [usize; 2] {
        let survivors = [(Signal::SIGTERM, TERMINATE_GRACE), (Signal::SIGKILL, KILL_GRACE)]
            .map(|(signal, grace)| self.signal(signal, grace));
        self.children.drain(..).for_each(|mut child| _ = child.try_wait());
        survivors
    }
}

impl Drop for ProcessGroups {
    fn drop(&mut self) {
        self.end();
    }
}
