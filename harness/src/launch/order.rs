//! One process to start, in a form that can be handed to another node, and how a set of them is run here.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::atomic::AtomicBool,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{Cause, Ending, LastMap, processes::Group, shared_memory::Sweeper};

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

impl Terms {
    /// Marks the job's shared memory.
    pub fn tag(&self) -> String {
        self.scratch.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Runs `orders` on this node, which has `neighbours` of the job's processes in all.
    pub fn carry_out(
        &self,
        orders: &[Order],
        neighbours: u32,
        interrupted: &AtomicBool,
        is_decided: impl FnMut() -> bool,
    ) -> io::Result<(Cause, Vec<Ending>)> {
        // Declared first, so that it sweeps after the group has ended, on every path.
        let mut sweeper = Sweeper::new(&self.tag());
        let mut group = Group::default();
        for order in orders {
            let mut command = logged(&order.words, &order.log)?;
            if neighbours * self.gpus_per_process > self.devices.max(1) {
                // NCCL refuses two ranks on one GPU of one host, so each process poses as a host of
                // its own and they talk over sockets. The newest RCCL has a switch instead.
                command.env("NCCL_HOSTID", format!("streamgate-{}", order.process));
                command.env("NCCL_IB_DISABLE", "1").env("NCCL_MULTI_RANK_GPU_ENABLE", "1");
            }
            command.envs(order.env.iter().cloned());
            group.spawn(command, self.core_dumps)?;
        }
        let cause = group.wait(self.deadline, interrupted, is_decided);
        group.running().for_each(|pid| sweeper.note_mappings(format!("/proc/{pid}/maps").as_ref()));
        let endings = group.end();
        orders
            .iter()
            .for_each(|order| sweeper.note_mappings(&LastMap::path(&self.scratch, order.process)));
        Ok((cause, endings))
    }
}

/// A command with no input, whose output is added to `log`.
pub fn logged(words: &[OsString], log: &Path) -> io::Result<Command> {
    let output = File::options().create(true).append(true).open(log)?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
    Ok(command)
}

/// A clause that quotes the last line of `log` that has words, or nothing.
pub fn last_words(log: &Path) -> String {
    let mut tail = Vec::new();
    if let Ok(mut file) = File::open(log) {
        // On a shorter file the seek fails, and all of it is read.
        let _ = file.seek(SeekFrom::End(-400));
        let _ = file.read_to_end(&mut tail);
    }
    let tail = String::from_utf8_lossy(&tail);
    let last = tail.lines().rev().find(|line| line.contains(char::is_alphanumeric));
    last.map(|line| format!("; its log ends: {}", line.trim())).unwrap_or_default()
}
