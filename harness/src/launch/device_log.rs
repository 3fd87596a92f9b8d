//! Reads the virtual device's log of one rank, or of all processes of a user's program.
//! Other targets write no log, which reads as an empty one.

use std::{fs, path::Path};

#[derive(Debug, Default)]
pub struct DeviceLog {
    /// An ioctl or a packet that the device could not handle.
    pub unsupported: Option<String>,
    /// Kernels that were dispatched and computed nothing.
    pub unknown_kernels: Vec<String>,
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
                Some(("packets", count)) => log.packets = count.parse().ok(),
                _ => {}
            }
        }
        log
    }
}
