//! The kernels that the simulator knows, and a launch of one as a value that can be queued or captured.

use std::ffi::CStr;

use parking_lot::Mutex;
use streamgate_kernels::HostKernel;

use crate::bridge::Work;

// The ids and names under which a profiler sees HIP's own copy and fill kernels.
pub const COPY_KERNEL: u64 = 1;
pub const FILL_KERNEL: u64 = 2;
pub const BLIT_KERNELS: [(u64, &CStr); 2] =
    [(COPY_KERNEL, c"__amd_rocclr_copyBuffer"), (FILL_KERNEL, c"__amd_rocclr_fillBufferAligned")];

/// Every function ever looked up. A function's handle is its kernel's address.
static FUNCTIONS: Mutex<Vec<&'static HostKernel>> = Mutex::new(Vec::new());

pub fn handle_of(kernel: &'static HostKernel) -> usize {
    &raw const *kernel as usize
}

/// Adds `kernel` to the known functions. `announce` runs only the first time, before any thread can
/// launch the kernel.
pub fn register(kernel: &'static HostKernel, announce: impl FnOnce()) {
    let mut functions = FUNCTIONS.lock();
    if !functions.iter().any(|&known| handle_of(known) == handle_of(kernel)) {
        functions.push(kernel);
        announce();
    }
}

pub fn known_kernel(handle: usize) -> Option<&'static HostKernel> {
    FUNCTIONS.lock().iter().copied().find(|&kernel| handle_of(kernel) == handle)
}

/// One launch of a kernel, with a copy of its argument.
#[derive(Clone)]
pub struct Dispatch {
    kernel: &'static HostKernel,
    argument: Vec<u8>,
    blocks: u32,
    block: u32,
}

impl Dispatch {
    /// A launch of `blocks` blocks, each of `block` threads.
    ///
    /// # Safety
    /// Every address in `argument` must be valid for the kernel whenever the launch runs.
    pub unsafe fn new(
        kernel: &'static HostKernel,
        argument: Vec<u8>,
        blocks: u32,
        block: u32,
    ) -> Self {
        Self { kernel, argument, blocks, block }
    }

    /// Describes the launch for a profiler, as work on the hardware queue with the id `queue`.
    pub fn work(&self, queue: u64) -> Work {
        let Self { kernel, blocks, block, .. } = *self;
        Work::Dispatch { queue, kernel: handle_of(kernel) as u64, blocks, block }
    }

    pub fn run(self) {
        // SAFETY: the caller of `new` guarantees that the argument's addresses are valid.
        unsafe { self.kernel.run(&self.argument, self.blocks) }
    }
}
