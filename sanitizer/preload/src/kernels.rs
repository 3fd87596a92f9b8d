//! Handles kernel launches: finds the pointers among their arguments, and gets their real accesses from
//! the virtual device.

use std::{
    slice,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use streamgate_hazards::{
    Origin, Point, StreamRef,
    log::Coverage,
    memory::{Access, Evidence, Execution, Mode, Operation},
};

use crate::{
    call::{Call, SUCCESS, with_state},
    layouts::{self, Argument, Metadata},
    operands::Operand,
    process::{State, state},
    resolve,
    role::Api,
    stacks, threads,
};

/// A larger struct is likely to have an array with unused entries, which can hold stale pointers.
const LARGEST_TRUSTED_STRUCT: usize = 128;
/// The keys in a launch's `extra` list for the buffer of arguments and for its size, in HIP and CUDA.
const BUFFER: usize = 1;
const BUFFER_SIZE: usize = 2;
/// No address is below this, or above the second.
const LOWEST_ADDRESS: usize = 1 << 16;
const HIGHEST_ADDRESS: usize = 1 << 57;

type Report = unsafe extern "C" fn(u64, *const [u64; 3], usize, bool);

/// The functions of `gpu/virtual/src/watch.rs`.
struct VirtualDevice {
    begin_launch: extern "C" fn(u64, Report),
    end_launch: extern "C" fn() -> bool,
}

#[inline]
fn virtual_device() -> Option<&'static VirtualDevice> {
    extern "C" fn flush() {
        with_state(|state| state.model.flush());
    }
    static DEVICE: OnceLock<Option<VirtualDevice>> = OnceLock::new();
    // SAFETY: the types are those of the device's exports, and neither library is ever unloaded.
    let known = DEVICE.get().unwrap_or_else(|| unsafe {
        let found = resolve::global(c"streamgate_virtual_begin_launch")
            .zip(resolve::global(c"streamgate_virtual_end_launch"));
        found.inspect(|_| _ = libc::atexit(flush));
        DEVICE.get_or_init(|| {
            found.map(|(begin_launch, end_launch)| VirtualDevice { begin_launch, end_launch })
        })
    });
    known.as_ref()
}

/// Takes the virtual device's report on a kernel, on the thread that ran it.
unsafe extern "C" fn executed(ticket: u64, ranges: *const [u64; 3], count: usize, polls: bool) {
    let access = |&[kind, start, end]: &[u64; 3]| {
        Access::exact(
            [Mode::Read, Mode::Write, Mode::Atomic][kind as usize],
            start as usize..end as usize,
        )
    };
    let execution = (!ranges.is_null()).then(|| {
        // SAFETY: the device passes an array of that length.
        let accesses = unsafe { slice::from_raw_parts(ranges, count) }.iter().map(access).collect();
        Execution { accesses, polls }
    });
    with_state(|state| {
        execution.iter().for_each(|_| state.log.cover(Coverage::ExecutedKernels));
        state.model.executed(ticket, execution);
    });
}

/// Adds a kernel to its stream, forwards its launch, and checks its accesses.
#[inline]
pub fn launch(call: &Call<'_>, on: StreamRef) -> u32 {
    static TICKETS: AtomicU64 = AtomicU64::new(0);
    let (thread, checks_memory) = (call.thread, call.checks_memory());
    if thread.in_collectives.get() {
        thread.launcher.set(Some(call.caller));
    }
    let added = call.checked(|model| {
        thread.with_group(|group| model.launch(on, call.handles.events(), group));
        checks_memory.then(|| model.last_point(on).ok_or_else(|| model.is_capturing(on)))
    });
    let point = match added.flatten() {
        Some(Ok(point)) => point,
        Some(Err(false)) => {
            state().log.cover(Coverage::Kernels);
            return call.forward();
        }
        _ => return call.forward(),
    };
    let watched = virtual_device().map(|device| (device, TICKETS.fetch_add(1, Ordering::Relaxed)));
    watched.inspect(|&(device, ticket)| (device.begin_launch)(ticket, executed));
    let status = call.forward();
    let ticket = watched.and_then(|(device, ticket)| (device.end_launch)().then_some(ticket));
    if status == SUCCESS {
        check(call, on, point, ticket);
    }
    status
}

#[inline]
fn check(call: &Call<'_>, on: StreamRef, point: Point, ticket: Option<u64>) {
    let operands = call.operands();
    let host_function = operands.get(Operand::HostKernel);
    let handle = host_function.or_else(|| operands.get(Operand::Kernel)).unwrap_or(0);
    let origin =
        Origin { call: call.function.base_name, stack: stacks::of(call.frame, Some(handle)) };
    let mut operation = Operation { origin, on, kernel: None, communicator: None };
    let mut check_if_known = |State { model, layouts, log, pointers, integers, .. }: &mut State| {
        pointers.clear();
        integers.clear();
        let kernel = layouts.launched.get(&handle)?;
        operation.kernel = kernel.name;
        log.cover(Coverage::Kernels);
        match &kernel.arguments {
            Some(arguments) => {
                log.cover(Coverage::InferredKernels);
                // SAFETY: the runtime has accepted these arguments for this kernel.
                unsafe { scan(call, arguments, pointers, integers) };
            }
            None => model.unchecked_work(point),
        }
        model.access_by_kernel(
            &operation,
            (point, threads::own_number()),
            pointers,
            integers,
            ticket,
        );
        Some(())
    };
    while with_state(&mut check_if_known).is_none() {
        // SAFETY: the kernel has just been launched.
        let (name, arguments) = call.in_runtime(|| unsafe {
            match call.function.api {
                _ if handle == 0 => (None, None),
                Api::Cuda => {
                    layouts::ask_cuda(handle).map_or((None, None), |(name, all)| (name, Some(all)))
                }
                _ => (layouts::hip_name(handle, host_function.is_some()), None),
            }
        });
        state().layouts.add_launched(handle, name, arguments);
    }
}

/// The address and the size of the buffer of arguments in a launch's `extra` list.
///
/// # Safety
/// The list must be valid: pairs of a key and a value, and then another key.
#[cold]
unsafe fn packed_arguments(mut list: *const usize) -> Option<(usize, usize)> {
    let (mut start, mut size) = (None, None);
    // SAFETY: the caller meets this function's safety requirements. The size is passed by pointer.
    unsafe {
        loop {
            match *list {
                BUFFER => start = Some(*list.add(1)),
                BUFFER_SIZE => size = (*list.add(1) as *const usize).as_ref().copied(),
                _ => return start.zip(size),
            }
            list = list.add(2);
        }
    }
}

/// Collects the words of a launch's arguments that may be pointers, and its small integers.
///
/// # Safety
/// The launch's arguments must be valid, and have this layout.
#[inline]
unsafe fn scan(
    call: &Call<'_>,
    arguments: &[Argument],
    pointers: &mut Vec<Access>,
    integers: &mut Vec<usize>,
) {
    let operands = call.operands();
    // SAFETY: the caller meets this function's safety requirements.
    let buffer = operands
        .get(Operand::Extra)
        .filter(|&list| list != 0)
        .and_then(|list| unsafe { packed_arguments(list as _) });
    let list = operands.get(Operand::Arguments).filter(|&list| list != 0);
    for (index, &Argument { offset, bytes, mode }) in arguments.iter().enumerate() {
        let start = match buffer {
            Some((start, size)) => (offset + bytes <= size).then_some(start + offset),
            // SAFETY: the array has a pointer for each argument.
            None => list.map(|list| unsafe { *(list as *const usize).add(index) }),
        };
        let Some(start) = start.filter(|&start| start != 0) else { return };
        // SAFETY: the argument has that many bytes.
        let value = unsafe { slice::from_raw_parts(start as *const u8, bytes) };
        if let Ok(integer) = value.try_into() {
            integers.push(u32::from_ne_bytes(integer) as usize);
        }
        let evidence =
            if bytes <= LARGEST_TRUSTED_STRUCT { Evidence::Pointer } else { Evidence::Weak };
        for word in value.as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word)) {
            if bytes == size_of::<usize>() && word <= u32::MAX as usize {
                integers.push(word);
            }
            let access = Access { range: word..word.wrapping_add(1), mode, evidence };
            if (LOWEST_ADDRESS..HIGHEST_ADDRESS).contains(&word) && pointers.last() != Some(&access)
            {
                pointers.push(access);
            }
        }
    }
}

/// Reads the metadata of a code object that HIP gives to the HSA runtime.
///
/// # Safety
/// `elf` must be null, or point to that many bytes.
pub unsafe fn load_code(elf: *const u8, bytes: usize) {
    // SAFETY: the caller meets this function's safety requirements.
    let elf = (!elf.is_null()).then(|| unsafe { slice::from_raw_parts(elf, bytes) });
    if let Some(metadata) = elf.and_then(Metadata::of_code_object) {
        state().layouts.add_code_object(metadata);
    }
}
