//! Processes that a rank started and left behind, also those that left its process group.
//!
//! As a subreaper, this process becomes their parent, so their ids cannot be reused before it has
//! reaped them. This process must have no children but the job's.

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
    processes::{POLL, ProcessGroups},
};

const REAP_PERIOD: Duration = Duration::from_millis(100);
const TIME_LIMIT: Duration = Duration::from_secs(10);

pub struct Orphans {
    last_reaped: Instant,
}

fn children() -> Vec<Pid> {
    cpu_usage::children("self").iter().filter_map(|id| id.parse().ok()).map(Pid::from_raw).collect()
}

impl Orphans {
    pub fn adopt() -> io::Result<Self> {
        set_child_subreaper(true)?;
        Ok(Self { last_reaped: Instant::now() })
    }

    /// Reaps the orphans that have ended, as init would, since a script may be waiting for one to vanish.
    pub fn reap(&mut self, ranks: &ProcessGroups) {
        if self.last_reaped.elapsed() > REAP_PERIOD {
            let orphans = children().into_iter().filter(|&child| !ranks.has(child));
            orphans.for_each(|orphan| _ = waitpid(orphan, Some(WaitPidFlag::WNOHANG)));
            self.last_reaped = Instant::now();
        }
    }

    /// Kills the orphans, one generation after another, and counts them. The ranks must have been reaped.
    pub fn end(self) -> usize {
        let (start, mut killed) = (Instant::now(), 0);
        while start.elapsed() < TIME_LIMIT {
            match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Err(Errno::ECHILD) => break,
                Ok(WaitStatus::Signaled(..)) => killed += 1,
                Ok(WaitStatus::StillAlive) => {
                    children().into_iter().for_each(|orphan| _ = kill(orphan, Signal::SIGKILL));
                    thread::sleep(POLL);
                }
                _ => {}
            }
        }
        killed
    }
}
