//! Runs some or all of a job's processes on this node. The types can be sent to another node.

use std::{ffi::OsString, io, path::PathBuf, sync::atomic::AtomicBool, time::Duration};

use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};
use streamgate_reports::Host;

use super::{
    deadline::{Deadline, LostTime},
    host::{driver, this_host},
    log::{self, LogWriter},
    orphans::Orphans,
    processes::{EndReason, ProcessEnd, ProcessGroups, forbid_core_dumps},
    shared_memory::{SavedMaps, SharedMemoryCleaner},
};
use crate::{secrets, target::Target};

/// One process to start.
#[derive(Serialize, Deserialize)]
pub struct ProcessSpec {
    /// The process's index in the job.
    pub process: u32,
    /// The program and its arguments.
    pub argv: Vec<OsString>,
    /// Variables to add to those that the process inherits.
    pub env: Vec<(OsString, OsString)>,
    pub log: PathBuf,
}

/// The settings that all of a job's processes share.
#[derive(Serialize, Deserialize)]
pub struct JobConfig {
    pub scratch: PathBuf,
    pub target: Target,
    pub deadline: Duration,
    pub core_dumps: bool,
    pub processes: u32,
    pub gpus_per_process: u32,
    /// The number of GPUs on each node.
    pub devices: u32,
    /// Whether all ranks must be on one node, as those of the reference library must.
    pub needs_one_node: bool,
}

/// How some or all of a job's processes ended.
#[derive(Serialize, Deserialize)]
pub struct JobResult {
    pub reason: EndReason,
    pub ends: Vec<ProcessEnd>,
    /// What had to be cleaned up after the processes.
    pub notes: Vec<String>,
    pub lost: LostTime,
    /// The nodes that ran the processes, without their GPUs.
    pub hosts: Vec<Host>,
}

impl ProcessSpec {
    /// Removes from the finished process's log the secrets of its arguments and its environment.
    pub fn redact_log(&self) -> io::Result<()> {
        secrets::redact_words(self.argv.iter().map(|word| word.to_string_lossy().into()));
        for (name, value) in &self.env {
            secrets::redact_value(&name.to_string_lossy(), &value.to_string_lossy());
        }
        log::redact(&self.log)
    }
}

impl JobConfig {
    /// A text that the names of the job's shared memory segments contain.
    pub fn tag(&self) -> String {
        self.scratch.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Runs `specs` on this node, which has `processes_on_node` of the job's processes in all.
    /// `is_over` ends them early. Afterwards, this process has no child of any kind.
    pub fn run_on_this_node(
        &self,
        specs: &[ProcessSpec],
        processes_on_node: u32,
        interrupted: &AtomicBool,
        mut is_over: impl FnMut() -> bool,
    ) -> io::Result<JobResult> {
        // The cleaner is declared first, so that it is dropped after the processes have ended.
        let mut cleaner = SharedMemoryCleaner::new(&self.tag());
        let (mut orphans, mut group, mut log_writers) =
            (Orphans::adopt()?, ProcessGroups::default(), Vec::new());
        let mut deadline = Deadline::start(self.deadline);
        for spec in specs {
            let (log_writer, mut command) = LogWriter::start(&spec.argv, &spec.log)?;
            log_writers.push(log_writer);
            if processes_on_node * self.gpus_per_process > self.devices.max(1) {
                // NCCL refuses two ranks on one GPU of one host, so each process claims to be a
                // separate host and the processes communicate over sockets. The newest RCCL has a
                // setting that allows the sharing instead.
                command.env("NCCL_HOSTID", format!("streamgate-{}", spec.process));
                command.env("NCCL_IB_DISABLE", "1").env("NCCL_MULTI_RANK_GPU_ENABLE", "1");
            }
            command.envs(spec.env.iter().cloned());
            if !self.core_dumps {
                forbid_core_dumps(&mut command);
            }
            group.spawn(command, Signal::SIGKILL)?;
        }
        let reason = group.wait(interrupted, || {
            orphans.reap(&group);
            is_over().then_some(EndReason::Ended).or_else(|| deadline.poll())
        });
        // A rank can fail at the moment that it is continued, before the suspension was noticed.
        deadline.poll();
        group.running().for_each(|pid| cleaner.note_mappings(format!("/proc/{pid}/maps").as_ref()));
        let ends = group.ends();
        let [ignored_sigterm, stuck] = group.end();
        let orphans = orphans.end();
        specs
            .iter()
            .for_each(|spec| cleaner.note_mappings(&SavedMaps::path(&self.scratch, spec.process)));
        let left_out = log_writers.into_iter().map(LogWriter::finish).sum::<io::Result<u64>>()?;
        let notes = [
            (ignored_sigterm as u64, "rank processes that outlived SIGTERM, and got SIGKILL"),
            (
                stuck as u64,
                "rank processes that outlived SIGKILL, and are probably stuck in a driver",
            ),
            (orphans as u64, "processes that the ranks left running, and that were killed"),
            (left_out, "bytes of output that were too many for the logs, and were left out"),
        ];
        let notes = notes
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{what}: {count}"));
        let hosts = vec![Host { driver: driver(self.target, "/".as_ref()), ..this_host() }];
        Ok(JobResult { reason, ends, notes: notes.collect(), lost: deadline.lost(), hosts })
    }
}
