//! Allocations, and the choice of engine for each copy. Device memory is ordinary host memory.

use std::{ptr, sync::Arc};

use streamgate_gpu::bindings::hip::*;

use super::{
    Status,
    handle::StreamHandle,
    kernel::{COPY_KERNEL, FILL_KERNEL},
    packet::{Job, Signal},
    stale::Call,
    state::{self, Allocation, MemoryKind, State},
};
use crate::bridge::Work;

/// Copies up to this size run as a kernel on the stream's queue. Larger ones use a copy engine.
const MAX_BLIT: usize = 16 << 10;
/// Copies from one GPU to another run as a kernel up to this size.
const MAX_PEER_BLIT: usize = 1 << 20;

impl Allocation {
    fn new(bytes: usize, kind: MemoryKind) -> Self {
        Self { bytes, kind, device: state::current_device() }
    }
}

impl State {
    /// The kind of memory that holds a range, or `None` for pageable host memory. A range that runs
    /// past the end of its allocation is an error.
    fn kind_of(&self, address: usize, bytes: usize) -> Status<Option<MemoryKind>> {
        match self.allocations.range(..=address).next_back() {
            _ if address == 0 => Err(hipErrorInvalidValue),
            Some((start, found)) if address - start < found.bytes => {
                if bytes <= found.bytes - (address - start) {
                    Ok(Some(found.kind))
                } else {
                    Err(hipErrorInvalidValue)
                }
            }
            _ => Ok(None),
        }
    }

    /// The GPU that holds an address in device memory.
    fn gpu_of(&self, address: usize) -> Option<u32> {
        self.allocations.range(..=address).next_back().map(|(_, found)| found.device)
    }

    fn enqueue_blit(
        &mut self,
        key: StreamHandle,
        kernel: u64,
        run: Box<dyn FnOnce() + Send>,
    ) -> Arc<Signal> {
        let work = Work::Dispatch { queue: self.queue_id(key), kernel, blocks: 1, block: 1 };
        self.enqueue(key, None, Some(Job { run, work }))
    }
}

pub fn allocate(bytes: usize, kind: MemoryKind) -> Status<usize> {
    if bytes == 0 {
        return Ok(0);
    }
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping touches no existing memory.
    let address = unsafe { libc::mmap(ptr::null_mut(), bytes, access, flags, -1, 0) };
    if address == libc::MAP_FAILED {
        return Err(hipErrorOutOfMemory);
    }
    // Without huge pages, the page faults of a large array cost more than the kernels that use it.
    // SAFETY: the advice changes no contents, and the range was just mapped.
    unsafe { libc::madvise(address, bytes, libc::MADV_HUGEPAGE) };
    state::lock().allocations.insert(address as usize, Allocation::new(bytes, kind));
    Ok(address as usize)
}

pub fn register(address: usize, bytes: usize) -> Status {
    let mut state = state::lock();
    if bytes == 0 || state.kind_of(address, bytes)?.is_some() {
        return Err(if bytes == 0 {
            hipErrorInvalidValue
        } else {
            hipErrorHostMemoryAlreadyRegistered
        });
    }
    state.allocations.insert(address, Allocation::new(bytes, MemoryKind::Registered));
    Ok(())
}

/// Frees or unregisters memory. Like HIP, it first waits for the device.
pub fn release(address: usize, kind: MemoryKind) -> Status {
    if address == 0 && kind != MemoryKind::Registered {
        return Ok(());
    }
    state::drain(state::current_device());
    let mut state = state::lock();
    let found = state.allocations.get(&address).filter(|found| found.kind == kind);
    let unknown = if kind == MemoryKind::Registered {
        hipErrorHostMemoryNotRegistered
    } else {
        hipErrorInvalidValue
    };
    let bytes = found.ok_or(unknown)?.bytes;
    state.allocations.remove(&address);
    if kind != MemoryKind::Registered {
        // SAFETY: `allocate` mapped exactly this range.
        unsafe { libc::munmap(address as _, bytes) };
    }
    Ok(())
}

pub fn device_address(host: usize) -> Status<usize> {
    match state::lock().kind_of(host, 1)? {
        Some(MemoryKind::Pinned | MemoryKind::Registered) => Ok(host),
        _ => Err(hipErrorInvalidValue),
    }
}

/// Queues a copy. The call waits for the copy if `wait` is set, or if either side is pageable
/// memory.
///
/// # Safety
/// A source or destination that the simulator did not allocate must be valid host memory of `bytes`
/// bytes.
pub unsafe fn copy(
    to: usize,
    from: usize,
    bytes: usize,
    stream: StreamHandle,
    wait: bool,
) -> Status {
    let mut state = state::lock();
    let key = state.resolve(stream, Call::Copy)?;
    state.check_not_capturing(key)?;
    if bytes == 0 {
        return Ok(());
    }
    let ends = [state.kind_of(to, bytes)?, state.kind_of(from, bytes)?];
    let [to_device, from_device] = ends.map(|kind| kind == Some(MemoryKind::Device));
    // SAFETY: the simulator frees memory only after waiting for the device, and this call waits for
    // a copy that uses pageable memory.
    let run = Box::new(move || unsafe { ptr::copy(from as *const u8, to as *mut u8, bytes) });
    let device = state.streams[&key].device;
    let (to_gpu, from_gpu, largest_blit) = match (to_device, from_device) {
        (true, true) => (state.gpu_of(to), state.gpu_of(from), MAX_PEER_BLIT),
        _ => (to_device.then_some(device), from_device.then_some(device), MAX_BLIT),
    };
    let signal = if to_gpu != from_gpu && bytes > largest_blit {
        let work = Work::Copy { to_gpu, from_gpu, to, from, bytes };
        state.enqueue_copy(key, to_device, Job { run, work })
    } else {
        state.enqueue_blit(key, COPY_KERNEL, run)
    };
    drop(state);
    if wait || ends.contains(&None) {
        signal.wait();
    }
    Ok(())
}

pub fn fill(address: usize, value: u8, bytes: usize, stream: StreamHandle) -> Status {
    let mut state = state::lock();
    let key = state.resolve(stream, Call::Copy)?;
    state.check_not_capturing(key)?;
    if bytes > 0 {
        state.kind_of(address, bytes)?.ok_or(hipErrorInvalidValue)?;
        // SAFETY: the range is inside an allocation, which is freed only after waiting for the
        // device.
        let run = Box::new(move || unsafe { ptr::write_bytes(address as *mut u8, value, bytes) });
        state.enqueue_blit(key, FILL_KERNEL, run);
    }
    Ok(())
}
