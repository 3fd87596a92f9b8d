//! What the cases take for granted of a GPU, tried on each device. No stand-in device can vouch for these.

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

/// One thing to try.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exam {
    /// Every field of a kernel's argument reaches the kernel.
    Arguments,
    /// A launch does not wait for its kernel, and a spin ends at its limit.
    Spinning,
    /// A running kernel and the host see each other's writes.
    HostMemory,
    /// Some stream makes progress while another spins.
    Queues,
}

/// Answers with what the last device showed, or stops at the first that fails.
pub(crate) fn sit(exam: Exam, runtime: Runtime, journal: &mut Journal) -> Result<()> {
    let mut seen = String::new();
    for device in 0..runtime.device_count()? {
        journal.at(&format!("trying device {device}"), Stage::Stack)?;
        runtime.set_device(device)?;
        let kernels = ManuallyDrop::new(Kernels::load(runtime)?);
        let grade = match exam {
            Exam::Arguments => arguments::arrive(runtime, &kernels),
            Exam::Spinning => spinning::ends_on_time(runtime, &kernels),
            Exam::HostMemory => spinning::hears_the_host(runtime, &kernels),
            Exam::Queues => spinning::is_overtaken(runtime, &kernels),
        };
        match grade? {
            Ok(words) => seen = words,
            Err(fault) => {
                return Ok(journal.write(Entry::Doubt(format!("on device {device}, {fault}")))?);
            }
        }
    }
    Ok(journal.write(Entry::Answer(seen))?)
}
