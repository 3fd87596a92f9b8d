//! Words in host memory through which a running kernel and the host signal each other.

use std::sync::atomic::Ordering;

use streamgate_kernels::args::{SG_HOLD_QUEUED, SG_HOLD_RELEASED, SG_HOLD_RUNNING};

use crate::{Pinned, Result, Runtime};

/// Allocates two zeroed words that a kernel shares with the host, and returns their device address
/// too.
fn flags(runtime: Runtime) -> Result<(Pinned, u64)> {
    let memory = Pinned::new(runtime, &[0; 8])?;
    let address = memory.device_address()?;
    Ok((memory, address))
}

/// A flag that [`Kernels::mark`](crate::Kernels::mark) sets, to show how far a stream has come.
/// Reading the flag makes no runtime call, so it disturbs no stream.
pub struct Mark {
    memory: Pinned,
    pub(crate) address: u64,
}

impl Mark {
    /// Allocates an unset flag for the current device. The allocation can wait for the device.
    pub fn new(runtime: Runtime) -> Result<Self> {
        flags(runtime).map(|(memory, address)| Self { memory, address })
    }

    /// Unsets the flag, so that another kernel can set it.
    pub fn clear(&self) {
        self.memory.words()[0].store(0, Ordering::Release);
    }

    /// Whether the kernel has run.
    pub fn is_set(&self) -> bool {
        self.memory.words()[0].load(Ordering::Acquire) != 0
    }
}

/// The progress of a hold kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldState {
    /// The kernel has not started.
    Queued,
    /// The kernel is running, and keeps its stream busy.
    Running,
    /// The kernel ended because the host released it.
    Released,
    /// The kernel ended because its time limit passed.
    Expired,
}

/// The host's control of one hold kernel, which spins to keep its stream busy until the host
/// releases it. [`Kernels::hold`](crate::Kernels::hold) launches the kernel.
pub struct Hold {
    memory: Pinned,
    pub(crate) address: u64,
}

impl Hold {
    /// Allocates an unreleased hold for the current device. The allocation can wait for the device.
    pub fn new(runtime: Runtime) -> Result<Self> {
        flags(runtime).map(|(memory, address)| Self { memory, address })
    }

    /// Lets the kernel end.
    pub fn release(&self) {
        self.memory.words()[0].store(1, Ordering::Release);
    }

    /// The state that the kernel last reported.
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
        // Release the kernel first, because freeing the flags waits for the device.
        self.release();
    }
}
