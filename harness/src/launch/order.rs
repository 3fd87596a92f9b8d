//! One process to start, in a form that can be handed to another node, and how a set of them is run here.

use std::{ffi::OsString, io, path::PathBuf, sync::atomic::AtomicBool, time::Duration};

use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use super::{
    Cause, Ending,
    deadline::{Deadline, LostTime},
    log::Scribe,
    processes::{Group, forbid_core_dumps},
    shared_memory::{LastMap, Sweeper},
    strays::Strays,
};

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub process: u32,
    /// The program and its arguments.
    pub words: Vec<OsString>,
    /// Added to what it inherits.
    pub env: Vec<(OsString, OsString)>,
    pub log: PathBuf,
}

/// What holds for all of a job's processes.
#[derive(Serialize, Deserialize)]
pub struct Terms {
    pub scratch: PathBuf,
    pub deadline: Duration,
    pub core_dumps: bool,
    pub processes: u32,
    pub gpus_per_process: u32,
    /// On each node.
    pub devices: u32,
    /// The reference library cannot span nodes.
    pub needs_one_node: bool,
}

/// How some orders went.
#[derive(Serialize, Deserialize)]
pub struct Account {
    pub cause: Cause,
    pub endings: Vec<Ending>,
    /// What it took to clean up after them.
    pub notes: Vec<String>,
    pub lost: LostTime,
}

impl Terms {
    /// Marks the job's shared memory.
    pub fn tag(&self) -> String {
        self.scratch.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Runs `orders` on this node, which has `neighbours` of the job's processes in all.
    /// Afterwards, this process has no child of any kind.
    pub fn carry_out(
        &self,
        orders: &[Order],
        neighbours: u32,
        interrupted: &AtomicBool,
        mut is_over: impl FnMut() -> bool,
    ) -> io::Result<Account> {
        // Declared first, so that it sweeps after the group has ended, on every path.
        let mut sweeper = Sweeper::new(&self.tag());
        let (mut strays, mut group, mut scribes) = (Strays::adopt()?, Group::default(), Vec::new());
        let mut deadline = Deadline::start(self.deadline);
        for order in orders {
            let (scribe, mut command) = Scribe::start(&order.words, &order.log)?;
            scribes.push(scribe);
            if neighbours * self.gpus_per_process > self.devices.max(1) {
                // NCCL refuses two ranks on one GPU of one host, so each process poses as a host of
                // its own and they talk over sockets. The newest RCCL has a switch instead.
                command.env("NCCL_HOSTID", format!("streamgate-{}", order.process));
                command.env("NCCL_IB_DISABLE", "1").env("NCCL_MULTI_RANK_GPU_ENABLE", "1");
            }
            command.envs(order.env.iter().cloned());
            if !self.core_dumps {
                forbid_core_dumps(&mut command);
            }
            group.spawn(command, Signal::SIGKILL)?;
        }
        let cause = group.wait(interrupted, || {
            strays.reap(&group);
            is_over().then_some(Cause::Ended).or_else(|| deadline.poll())
        });
        // A rank can fail at the moment that it is continued, before the suspension was noticed.
        deadline.poll();
        group.running().for_each(|pid| sweeper.note_mappings(format!("/proc/{pid}/maps").as_ref()));
        let endings = group.endings();
        let [stubborn, stuck] = group.end();
        let strays = strays.end();
        orders
            .iter()
            .for_each(|order| sweeper.note_mappings(&LastMap::path(&self.scratch, order.process)));
        let left_out = scribes.into_iter().map(Scribe::finish).sum::<io::Result<u64>>()?;
        let notes = [
            (stubborn as u64, "rank processes that outlived SIGTERM, and got SIGKILL"),
            (
                stuck as u64,
                "rank processes that outlived SIGKILL, and are probably stuck in a driver",
            ),
            (strays as u64, "processes that the ranks left running, and that were killed"),
            (left_out, "bytes of output that were too many for the logs, and were left out"),
        ];
        let notes = notes
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{what}: {count}"));
        Ok(Account { cause, endings, notes: notes.collect(), lost: deadline.lost() })
    }
}
