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
    handle::{EventHandle, StreamHandle},
    kernel::{self, Dispatch, handle_of, known_kernel},
    packet::{Job, Signal},
    stale::Call,
    state::{self, Node, State},
    tools,
};

const MAX_BLOCK: u64 = 1024;

static MODULES: Mutex<Vec<usize>> = Mutex::new(Vec::new());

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

/// Looks a kernel up by name. A kernel with no host build is not found, so that the simulator never
/// pretends to have run one.
pub fn function(module: usize, name: &CStr) -> Status<usize> {
    if !MODULES.lock().contains(&module) {
        return Err(hipErrorInvalidHandle);
    }
    let kernel = HostKernel::find(name).ok_or(hipErrorNotFound)?;
    kernel::register(kernel, || {
        tools::bridge()
            .inspect(|bridge| (bridge.kernel_loaded)(handle_of(kernel) as u64, kernel.name()));
    });
    Ok(handle_of(kernel))
}

impl State {
    /// Queues the kernel and returns its completion signal. During a capture, adds the kernel to
    /// the graph and returns `None`.
    pub fn dispatch(&mut self, key: StreamHandle, dispatch: Dispatch) -> Option<Arc<Signal>> {
        if let Some(graph) = self.streams[&key].capture {
            self.graphs.entry(graph).or_default().push(Node::Kernel(dispatch));
            return None;
        }
        let work = dispatch.work(self.queue_id(key));
        let run = Box::new(move || dispatch.run());
        Some(self.enqueue(key, None, Some(Job { run, work })))
    }
}

/// The arguments of `hipModuleLaunchKernel` or `hipExtModuleLaunchKernel`.
pub struct Launch {
    pub function: usize,
    pub blocks: [u32; 3],
    pub block: [u32; 3],
    pub stream: StreamHandle,
    pub parameters: *mut *mut c_void,
    pub extra: *mut *mut c_void,
    pub start_event: Option<EventHandle>,
    pub stop_event: Option<EventHandle>,
}

/// # Safety
/// The argument pointers must be as HIP documents them, and the addresses in the argument valid.
pub unsafe fn launch(launch: &Launch) -> Status {
    let kernel = known_kernel(launch.function).ok_or(hipErrorInvalidHandle)?;
    // SAFETY: the caller meets this function's safety requirements.
    let argument = unsafe { argument(launch, kernel.argument_bytes()) }?;
    let threads =
        launch.block.iter().fold(1u64, |product, &size| product.saturating_mul(size.into()));
    if launch.blocks.contains(&0) || !(1..=MAX_BLOCK).contains(&threads) {
        return Err(hipErrorInvalidValue);
    }

    let mut state = state::lock();
    let key = state.resolve(launch.stream, Call::Launch)?;
    if state.streams[&key].device != state::current_device() {
        return Err(hipErrorInvalidHandle);
    }
    if let Some(stop) = launch.stop_event {
        state.event(stop)?;
    }
    if let Some(start) = launch.start_event {
        let marker = state.enqueue(key, None, None);
        state.bind_event(start, marker)?;
    }
    // SAFETY: the caller guarantees that the argument's addresses are valid.
    let dispatch = unsafe { Dispatch::new(kernel, argument, launch.blocks[0], launch.block[0]) };
    match (state.dispatch(key, dispatch), launch.stop_event) {
        (Some(signal), Some(stop)) => state.bind_event(stop, signal),
        _ => Ok(()),
    }
}

/// Copies the kernel's one argument from `parameters`, or from `extra`, which is exactly
/// `{1, buffer, 2, &size, 3}`.
unsafe fn argument(launch: &Launch, bytes: usize) -> Status<Vec<u8>> {
    // SAFETY: the caller of `launch` guarantees that whichever pointer is not null is valid.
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
