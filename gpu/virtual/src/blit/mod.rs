//! Emulates the "blit" kernels, which HIP and the HSA runtime launch for their own copies, fills
//! and stream operations.
//!
//! HIP has changed its kernels' arguments between releases and kept their names. A kernel is
//! therefore identified by its name together with the sizes of its arguments, which its code object
//! lists.

mod copy;
mod fill;
pub mod hsa;
mod launch;
mod stream_ops;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use parking_lot::RwLock;

use self::launch::Launch;
use crate::{
    code_object::{self, Layout},
    dispatch_packet::Dispatch,
    log, memory,
    queue::{Ring, Stop},
};

/// The prefix of the names of HIP's own kernels.
pub const PREFIX: &str = "__amd_rocclr_";

static LAYOUTS: RwLock<BTreeMap<String, Layout>> = RwLock::new(BTreeMap::new());

/// Stores the argument layouts of HIP's own kernels, if this code object has them.
pub fn register_layouts(elf: &[u8]) {
    let found = code_object::layouts(elf, PREFIX);
    LAYOUTS.write().extend(found);
}

impl Launch<'_> {
    /// # Safety
    /// The arguments must be those of a real launch of the kernel.
    unsafe fn run(&self) -> Result<(), Stop> {
        let kernel = match self.name.trim_start_matches(PREFIX) {
            "copyBuffer" => copy::linear,
            "copyBufferAligned" => copy::aligned,
            "copyBufferBatch" => copy::batch,
            "copyBufferRect" => copy::rectangle,
            "copyBufferRectAligned" => copy::aligned_rectangle,
            "fillBufferAligned" => fill::aligned,
            "fillBufferAligned2D" => fill::rectangle,
            "fillBufferUnAligned" => fill::unaligned,
            "streamOpsWrite" => stream_ops::write,
            "streamOpsIncrement" => stream_ops::increment,
            "streamOpsDecrement" => stream_ops::decrement,
            "streamOpsWait" => stream_ops::wait,
            "batchMemOp" => stream_ops::batch,
            _ => {
                log::unknown_kernel(self.name);
                return Ok(());
            }
        };
        // SAFETY: the caller meets this function's safety requirements.
        unsafe { kernel(self) }
    }
}

/// Runs a kernel whose name starts with [`PREFIX`].
///
/// # Safety
/// The dispatch must come from a packet that the runtime wrote for the kernel called `name`.
pub unsafe fn run(ring: &Ring, name: &str, dispatch: &Dispatch) -> Result<(), Stop> {
    let layout = LAYOUTS.read().get(name).cloned().unwrap_or_default();
    // SAFETY: the layout is the kernel's own, so every argument is in the buffer.
    unsafe {
        let arguments = layout
            .into_iter()
            .map(|range| memory::read(dispatch.arguments + range.start as u64, range.len() as u64));
        Launch { ring, dispatch, name, arguments: arguments.collect() }.run()
    }
}
