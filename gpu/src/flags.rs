//! Words in host memory through which a running kernel and the host signal each other.

use std::sync::atomic::Ordering;

use streamgate_kernels::args::{SG_HOLD_QUEUED, SG_HOLD_RELEASED, SG_HOLD_RUNNING};

use crate::{Pinned, Result, Runtime};

/// Two words of zeros that a kernel shares with the host, and their address on the device.
fn flags(runtime: Runtime) -> Result<(Pinned, u64)> {
    let memory = Pinned::new(runtime, &[0; 8])?;
    let address = memory.device_address()?;
    Ok((memory, address))
}

/// A flag that a kernel sets. Reading it makes no runtime call, so it disturbs no stream.
pub struct Mark {
    memory: Pinned,
    pub(crate) address: u64,
}

impl Mark {
    /// An unset flag for the current device. Allocating can wait for the device.
    pub fn new(runtime: Runtime) -> Result<Self> {
        flags(runtime).map(|(memory, address)| Self { memory, address })
    }

    /// Whether the kernel has run.
    pub fn is_set(&self) -> bool {
        self.memory.words()[0].load(Ordering::Acquire) != 0
    }
}

/// How far a holding kernel has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldState {
    /// It has not started.
    Queued,
    /// It is keeping its stream busy.
    Running,
    /// The host let it go.
    Released,
    /// It gave up at its limit.
    Expired,
}

/// The host's end of one holding kernel.
pub struct Hold {
    memory: Pinned,
    pub(crate) address: u64,
}

impl Hold {
    /// An unreleased hold for the current device. Allocating can wait for the device.
    pub fn new(runtime: Runtime) -> Result<Self> {
        flags(runtime).map(|(memory, address)| Self { memory, address })
    }

    /// Lets the kernel end.
    pub fn release(&self) {
        self.memory.words()[0].store(1, Ordering::Release);
    }

    /// What the kernel last said of itself.
    pub fn state(&self) -> HoldState {
        match self.memory.words()[1].load(Ordering::Acquire) {
            SG_HOLD_QUEUED => HoldState::Queued,
            SG_HOLD_RUNNING => HoldState::Running,
            SG_HOLD_RELEASED => HoldState::Released,
            _ => HoldState::Expired,
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // Freeing the flags waits for the device.
        self.release();
    }
}
