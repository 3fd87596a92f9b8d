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
/// After one rank fails, for the others to report the same of their own accord.
pub const FOLLOW_GRACE: Duration = Duration::from_millis(500);
const TERMINATE_GRACE: Duration = Duration::from_secs(1);
/// A process that is stuck in a GPU driver can outlive SIGKILL. The run must still end.
pub const KILL_GRACE: Duration = Duration::from_secs(30);

/// Why the wait for a job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// Every process ended, or one failed.
    Ended,
    Deadline,
    /// The job was stopped or starved of CPU time for so long that it was given up.
    Stalled,
    Interrupted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(AnySignal),
    /// It was still running, and we ended it.
    Stopped,
}

/// A signal by its number, since the real-time ones have no names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AnySignal(pub i32);

impl fmt::Display for AnySignal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Signal::try_from(self.0) {
            Ok(named) => named.fmt(f),
            Err(_) => write!(f, "signal {}", self.0),
        }
    }
}

impl Ending {
    /// Whether someone else sent the signal, as the kernel does when memory runs out.
    pub fn is_foreign(self) -> bool {
        matches!(
            self,
            Self::Signalled(AnySignal(libc::SIGKILL | libc::SIGTERM | libc::SIGINT | libc::SIGHUP))
        )
    }
}

/// A job's processes. Dropping it ends them.
#[derive(Default)]
pub struct Group {
    children: Vec<Child>,
}

fn pid(child: &Child) -> Pid {
    Pid::from_raw(child.id() as i32)
}

/// Looks without reaping, so that the id stays ours and no signal can reach a stranger.
fn ending(child: &Child) -> Option<Ending> {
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
        libc::CLD_EXITED => Some(Ending::Exited(status)),
        libc::CLD_KILLED | libc::CLD_DUMPED => Some(Ending::Signalled(AnySignal(status))),
        _ => None,
    }
}

/// This very program, even if an install has replaced its file since it started.
pub fn own_program() -> PathBuf {
    let named = env::current_exe().ok().filter(|path| path.exists());
    named.unwrap_or_else(|| format!("/proc/{}/exe", getpid()).into())
}

/// Were SIGCHLD inherited as ignored, children would vanish with no status.
pub fn keep_child_statuses() {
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
pub fn die_with_us(command: &mut Command, signal: Signal) {
    let parent = getpid();
    let prepare = move || {
        set_pdeathsig(signal)?;
        if getppid() == parent { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
    };
    // SAFETY: between fork and exec it makes system calls only, and allocates nothing.
    unsafe { command.pre_exec(prepare) };
}

pub fn forbid_core_dumps(command: &mut Command) {
    // SAFETY: between fork and exec it makes one system call.
    unsafe { command.pre_exec(|| Ok(setrlimit(Resource::RLIMIT_CORE, 0, 0)?)) };
}

impl Group {
    /// The child gets `if_orphaned` should we die first.
    pub fn spawn(&mut self, mut command: Command, if_orphaned: Signal) -> io::Result<()> {
        die_with_us(&mut command, if_orphaned);
        command.process_group(0).spawn().map(|child| self.children.push(child))
    }

    pub fn has(&self, process: Pid) -> bool {
        self.children.iter().any(|child| pid(child) == process)
    }

    pub fn running(&self) -> impl Iterator<Item = Pid> {
        self.children.iter().filter(|child| ending(child).is_none()).map(pid)
    }

    pub fn wait_for_all(&self, limit: Duration) {
        let start = Instant::now();
        while self.running().next().is_some() && start.elapsed() < limit {
            thread::sleep(POLL);
        }
    }

    /// `must_end` ends the wait early, by giving a cause.
    pub fn wait(
        &self,
        interrupted: &AtomicBool,
        mut must_end: impl FnMut() -> Option<Cause>,
    ) -> Cause {
        loop {
            let endings: Vec<_> = self.children.iter().map(ending).collect();
            if interrupted.load(Ordering::SeqCst) {
                return Cause::Interrupted;
            }
            if endings.iter().all(Option::is_some)
                || endings.iter().flatten().any(|&ending| ending != Ending::Exited(0))
            {
                self.wait_for_all(FOLLOW_GRACE);
                return Cause::Ended;
            }
            if let Some(cause) = must_end() {
                return cause;
            }
            thread::sleep(POLL);
        }
    }

    /// How each process stands now.
    pub fn endings(&self) -> Vec<Ending> {
        self.children.iter().map(|child| ending(child).unwrap_or(Ending::Stopped)).collect()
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

impl Drop for Group {
    fn drop(&mut self) {
        self.end();
    }
}
