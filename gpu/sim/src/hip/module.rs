//! Code objects and launches. A function is the host build of the kernel with the same name.

use std::{
    ffi::{CStr, c_void},
    slice,
    sync::Arc,
};

use parking_lot::Mutex;
use streamgate_gpu::bindings::hip::*;
use streamgate_kernels::HostKernel;

use super::{
    Status,
    engine::{Job, Signal},
    stale::Call,
    state::{self, State},
    tools,
};
use crate::tap::Work;

pub const COPY_KERNEL: u64 = 1;
pub const FILL_KERNEL: u64 = 2;
pub const BLIT_KERNELS: [(u64, &CStr); 2] =
    [(COPY_KERNEL, c"__amd_rocclr_copyBuffer"), (FILL_KERNEL, c"__amd_rocclr_fillBufferAligned")];

const LARGEST_BLOCK: u64 = 1024;

/// Every function ever looked up. A function's handle is its kernel's address.
static FUNCTIONS: Mutex<Vec<&'static HostKernel>> = Mutex::new(Vec::new());
static MODULES: Mutex<Vec<usize>> = Mutex::new(Vec::new());

fn handle_of(kernel: &'static HostKernel) -> usize {
    &raw const *kernel as usize
}

/// # Safety
/// `image` must be a code object or a NUL-terminated string.
pub unsafe fn load(image: *const u8) -> Status<usize> {
    if image.is_null() {
        return Err(hipErrorInvalidValue);
    }
    let starts_with = |magic: &[u8]| {
        // SAFETY: the comparison stops at the first byte that differs.
        magic.iter().enumerate().all(|(at, &byte)| unsafe { *image.add(at) } == byte)
    };
    if !starts_with(b"__CLANG_OFFLOAD_BUNDLE__") && !starts_with(b"\x7fELF") {
        return Err(hipErrorInvalidImage);
    }
    MODULES.lock().push(image as usize);
    Ok(image as usize)
}

pub fn unload(module: usize) -> Status {
    let mut modules = MODULES.lock();
    let index = modules.iter().position(|&loaded| loaded == module).ok_or(hipErrorInvalidHandle)?;
    modules.swap_remove(index);
    Ok(())
}

/// A kernel with no host build is not found: the simulator never pretends to have run one.
pub fn function(module: usize, name: &CStr) -> Status<usize> {
    if !MODULES.lock().contains(&module) {
        return Err(hipErrorInvalidHandle);
    }
    let kernel = HostKernel::find(name).ok_or(hipErrorNotFound)?;
    let mut functions = FUNCTIONS.lock();
    if !functions.iter().any(|&known| handle_of(known) == handle_of(kernel)) {
        functions.push(kernel);
        tools::tap().inspect(|tap| (tap.kernel_loaded)(handle_of(kernel) as u64, kernel.name()));
    }
    Ok(handle_of(kernel))
}

pub fn known_kernel(handle: usize) -> Option<&'static HostKernel> {
    FUNCTIONS.lock().iter().copied().find(|&kernel| handle_of(kernel) == handle)
}

/// A checked launch. Only [`launch`] makes one, and its caller vouches for the argument.
#[derive(Clone)]
pub struct Dispatch {
    kernel: &'static HostKernel,
    argument: Vec<u8>,
    blocks: u32,
    block: u32,
}

impl State {
    /// Queues the kernel and returns its completion, or adds it to the graph being captured.
    pub fn dispatch(&mut self, key: usize, dispatch: Dispatch) -> Option<Arc<Signal>> {
        if let Some(graph) = self.streams[&key].capture {
            self.graphs.entry(graph).or_default().push(dispatch);
            return None;
        }
        let Dispatch { kernel, argument, blocks, block } = dispatch;
        let work = Work::Dispatch {
            queue: self.queue_id(key),
            kernel: handle_of(kernel) as u64,
            blocks,
            block,
        };
        // SAFETY: see `Dispatch`.
        let run = Box::new(move || unsafe { kernel.run(&argument, blocks) });
        Some(self.enqueue(key, None, Some(Job { run, work })))
    }
}

pub struct Launch {
    pub function: usize,
    pub blocks: [u32; 3],
    pub block: [u32; 3],
    pub stream: usize,
    pub parameters: *mut *mut c_void,
    pub extra: *mut *mut c_void,
    pub start_event: usize,
    pub stop_event: usize,
}

/// # Safety
/// The argument pointers must be as HIP documents them, and the addresses in the argument valid.
pub unsafe fn launch(launch: &Launch) -> Status {
    let kernel = known_kernel(launch.function).ok_or(hipErrorInvalidHandle)?;
    // SAFETY: the caller's promise.
    let argument = unsafe { argument(launch, kernel.argument_bytes()) }?;
    let threads =
        launch.block.iter().fold(1u64, |product, &size| product.saturating_mul(size.into()));
    if launch.blocks.contains(&0) || !(1..=LARGEST_BLOCK).contains(&threads) {
        return Err(hipErrorInvalidValue);
    }

    let mut state = state::lock();
    let key = state.resolve(launch.stream, Call::Launch)?;
    if state.streams[&key].device != state::current_device() {
        return Err(hipErrorInvalidHandle);
    }
    if launch.stop_event != 0 {
        state.event(launch.stop_event)?;
    }
    if launch.start_event != 0 {
        let marker = state.enqueue(key, None, None);
        state.bind_event(launch.start_event, marker)?;
    }
    match state.dispatch(
        key,
        Dispatch { kernel, argument, blocks: launch.blocks[0], block: launch.block[0] },
    ) {
        Some(signal) if launch.stop_event != 0 => state.bind_event(launch.stop_event, signal),
        _ => Ok(()),
    }
}

/// Copies the kernel's one argument from `parameters`, or from `extra`, which is exactly
/// `{1, buffer, 2, &size, 3}`.
unsafe fn argument(launch: &Launch, bytes: usize) -> Status<Vec<u8>> {
    // SAFETY: the caller of `launch` vouches for whichever pointer is not null.
    unsafe {
        let source = match (launch.parameters.is_null(), launch.extra.is_null()) {
            (false, true) => *launch.parameters,
            (true, false) => {
                let word = |index| *launch.extra.add(index);
                let well_formed = [(0, 1), (2, 2), (4, 3)]
                    .iter()
                    .all(|&(index, tag)| word(index) as usize == tag);
                if !well_formed || *word(3).cast::<usize>() < bytes {
                    return Err(hipErrorInvalidValue);
                }
                word(1)
            }
            _ => return Err(hipErrorInvalidValue),
        };
        Ok(slice::from_raw_parts(source.cast::<u8>(), bytes).to_vec())
    }
}
