//! Device self-tests, which check on each GPU what the cases assume about it. A simulated device
//! cannot show that real hardware meets these assumptions.

mod arguments;
mod outcome;
mod spinning;

use std::mem::ManuallyDrop;

use serde::{Deserialize, Serialize};
use streamgate_gpu::{Kernels, Runtime};

use crate::{
    error::Result,
    journal::{Entry, Journal, Stage},
};

/// One assumption about a device that a self-test checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SelfTest {
    /// Every field of a kernel's argument reaches the kernel.
    Arguments,
    /// A launch does not wait for its kernel, and a spin ends at its limit.
    Spinning,
    /// A running kernel and the host see each other's writes.
    HostMemory,
    /// Some stream makes progress while another spins.
    Queues,
}

/// Runs a self-test on each device. Journals the first failure, or else what the last device
/// showed.
pub(crate) fn run(test: SelfTest, runtime: Runtime, journal: &mut Journal) -> Result<()> {
    let mut seen = String::new();
    for device in 0..runtime.device_count()? {
        journal.at(&format!("trying device {device}"), Stage::Stack)?;
        runtime.set_device(device)?;
        let kernels = ManuallyDrop::new(Kernels::load(runtime)?);
        let outcome = match test {
            SelfTest::Arguments => arguments::check(runtime, &kernels),
            SelfTest::Spinning => spinning::spin_ends_at_limit(runtime, &kernels),
            SelfTest::HostMemory => spinning::shares_host_memory(runtime, &kernels),
            SelfTest::Queues => spinning::other_streams_progress(runtime, &kernels),
        };
        match outcome? {
            Ok(words) => seen = words,
            Err(fault) => {
                return Ok(journal.write(Entry::Doubt(format!("on device {device}, {fault}")))?);
            }
        }
    }
    Ok(journal.write(Entry::Answer(seen))?)
}
