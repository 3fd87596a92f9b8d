//! What the virtual device said of a rank, or of all of a program's processes. On other targets the log is absent, and so empty.

use std::{fs, path::Path};

#[derive(Debug, Default)]
pub struct DeviceLog {
    /// An ioctl or a packet at which the device gave up.
    pub unsupported: Option<String>,
    /// Kernels that were dispatched and computed nothing.
    pub unknown_kernels: Vec<String>,
    /// Packets on all compute queues, if the process exited normally.
    pub packets: Option<u64>,
}

impl DeviceLog {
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
