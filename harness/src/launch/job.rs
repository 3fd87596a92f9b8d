//! A job, which is one set of processes that run one workload together, before and after it runs.

use std::{
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use streamgate_workloads::{
    Job, Workload,
    identity::Loaded,
    journal::{Entry, Position},
};
use tempfile::TempDir;

use super::{
    deadline::LostTime,
    device_log::DeviceLog,
    processes::{EndReason, ProcessEnd},
};
use crate::{
    sanitizer::{SanitizerConfig, SanitizerReport},
    stack::{Client, Library, Platform, Swap},
};

/// One job to run.
pub struct JobSpec<'a> {
    pub platform: &'a Platform<'a>,
    pub swap: Swap<'a>,
    pub workload: Workload,
    pub ranks: u32,
    pub gpus_per_process: u32,
    /// The folder for logs, launch records and traces.
    pub folder: &'a Path,
    pub deadline: Duration,
    /// Whether a crash may leave a core dump. An intended crash leaves none.
    pub core_dumps: bool,
    /// The interpreter, for a workload that is a script.
    pub python: Option<&'a Path>,
    /// The sanitizer or the guard, if either is on.
    pub sanitizer: Option<&'a SanitizerConfig>,
    /// Variables that the workload needs, whatever the user has set.
    pub env: &'a [(&'a str, &'a str)],
}

/// All that is known of a job once its processes are gone.
pub struct FinishedJob {
    pub job: Job,
    pub reason: EndReason,
    pub processes: Vec<FinishedProcess>,
    /// What had to be cleaned up after the processes.
    pub notes: Vec<String>,
    pub lost: LostTime,
    pub sanitizer: Option<SanitizerReport>,
    pub max_ranks_per_node: u32,
    /// The nodes that ran the processes, without their GPUs.
    pub hosts: Vec<streamgate_reports::Host>,
    /// For a user's program: the folder of the dynamic loader's `LD_DEBUG` logs.
    pub loader_logs: PathBuf,
    pub(super) _scratch: Rc<TempDir>,
}

pub struct FinishedProcess {
    /// The first of the process's ranks.
    pub rank: u32,
    pub end: ProcessEnd,
    /// What the process wrote in its journal.
    pub entries: Vec<Entry>,
    /// The last step that the process began.
    pub position: Option<Position>,
    pub log: PathBuf,
    pub device: DeviceLog,
}

impl<'a> JobSpec<'a> {
    /// A job of one rank, without the sanitizer.
    pub fn single(
        platform: &'a Platform<'a>,
        library: Option<&'a Library>,
        workload: Workload,
        folder: &'a Path,
        deadline: Duration,
    ) -> Self {
        Self {
            platform,
            swap: Swap::decide(Client::Rank, platform.runtime, library),
            workload,
            ranks: 1,
            gpus_per_process: 1,
            folder,
            deadline,
            core_dumps: true,
            python: None,
            sanitizer: None,
            env: &[],
        }
    }
}

impl FinishedProcess {
    /// The libraries that the process last reported, if it got that far.
    pub fn loaded(&self) -> Option<&Loaded> {
        self.entries.iter().rev().find_map(|entry| match entry {
            Entry::Loaded(loaded) => Some(loaded),
            _ => None,
        })
    }
}
