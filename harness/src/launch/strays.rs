//! Processes that a rank started and left behind, also those that left its process group.
//!
//! As a subreaper, this process becomes their parent. So their ids cannot pass to a stranger before
//! it has reaped them. It must have no other children than a job's.

use std::{
    io, thread,
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    sys::{
        prctl::set_child_subreaper,
        signal::{Signal, kill},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::Pid,
};

use super::{
    cpu_usage,
    processes::{Group, POLL},
};

const REAP_PERIOD: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Strays {
    reaped: Instant,
}

fn children() -> Vec<Pid> {
    cpu_usage::children("self").iter().filter_map(|id| id.parse().ok()).map(Pid::from_raw).collect()
}

impl Strays {
    pub fn adopt() -> io::Result<Self> {
        set_child_subreaper(true)?;
        Ok(Self { reaped: Instant::now() })
    }

    /// Does init's work for those that have ended, since a script may be waiting for one to vanish.
    pub fn reap(&mut self, ranks: &Group) {
        if self.reaped.elapsed() > REAP_PERIOD {
            let strays = children().into_iter().filter(|&child| !ranks.has(child));
            strays.for_each(|stray| _ = waitpid(stray, Some(WaitPidFlag::WNOHANG)));
            self.reaped = Instant::now();
        }
    }

    /// Kills them, one generation after another, and counts them. The ranks must have been reaped.
    pub fn end(self) -> usize {
        let (start, mut killed) = (Instant::now(), 0);
        while start.elapsed() < PATIENCE {
            match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Err(Errno::ECHILD) => break,
                Ok(WaitStatus::Signaled(..)) => killed += 1,
                Ok(WaitStatus::StillAlive) => {
                    children().into_iter().for_each(|stray| _ = kill(stray, Signal::SIGKILL));
                    thread::sleep(POLL);
                }
                _ => {}
            }
        }
        killed
    }
}
