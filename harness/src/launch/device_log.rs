//! Reads the virtual device's log of one rank, or of all processes of a user's program.
//! Other targets write no log, which reads as an empty one.

use std::{collections::BTreeMap, fs, path::Path};

use streamgate_reports::Kernels;

#[derive(Debug, Default)]
pub struct DeviceLog {
    /// An ioctl, a packet or an instruction that the device could not handle.
    pub unsupported: Option<String>,
    /// Kernels that were dispatched and computed nothing.
    pub unknown_kernels: Vec<String>,
    /// The first instruction for which a kernel was skipped, with that kernel's name.
    pub unknown_instruction: Option<String>,
    /// What a kernel did that would be a fault on a GPU.
    pub fault: Option<String>,
    /// What each long-running kernel that has not ended was doing, by the id of its dispatch.
    pub running: BTreeMap<String, String>,
    pub kernels: Option<Kernels>,
    /// The number of packets on all compute queues, if the process exited normally.
    pub packets: Option<u64>,
}

impl DeviceLog {
    /// The variable that tells the virtual device where to write its log.
    pub const VARIABLE: &str = "STREAMGATE_VIRTUAL_LOG";

    pub fn read(path: &Path) -> Self {
        let mut log = Self::default();
        for line in fs::read_to_string(path).unwrap_or_default().lines() {
            match line.split_once(' ') {
                Some(("unsupported", what)) => log.unsupported = Some(what.into()),
                Some(("unknown-kernel", name))
                    if !log.unknown_kernels.iter().any(|seen| seen == name) =>
                {
                    log.unknown_kernels.push(name.into())
                }
                Some(("unknown-instruction", what)) => {
                    _ = log.unknown_instruction.get_or_insert(what.into())
                }
                Some(("fault", what)) => _ = log.fault.get_or_insert(what.into()),
                Some(("running", entry)) if let Some((id, state)) = entry.split_once(' ') => {
                    log.running.insert(id.into(), state.into());
                }
                Some(("ended", id)) => _ = log.running.remove(id),
                Some(("ran", how)) => {
                    log.kernels = log.kernels.max(serde_json::from_value(how.into()).ok())
                }
                Some(("packets", count)) => log.packets = count.parse().ok(),
                _ => {}
            }
        }
        if !log.unknown_kernels.is_empty() {
            log.kernels = Some(Kernels::Skipped);
        }
        log
    }
}
