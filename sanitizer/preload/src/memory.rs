//! Handles allocations, frees, copies and memsets.

use std::ops::Range;

use streamgate_hazards::{
    Model, Point, StreamRef,
    log::Coverage,
    memory::{Access, Location, Mode, Operation},
};

use crate::{
    call::{Call, SUCCESS, with_state},
    operands::Operand,
    process::State,
    ranges::Declared,
    role::{Api, Role},
    threads,
};

/// The flag for write-combined host memory, in both HIP and CUDA.
const WRITE_COMBINED: u32 = 4;
/// A larger source is hashed in evenly spaced pieces that add up to this.
const MOST_HASHED_BYTES: usize = 4 << 20;
const PIECE_BYTES: usize = 4096;

fn operation(call: &Call<'_>, on: StreamRef) -> Operation {
    Operation { origin: call.origin(), on, kernel: None, communicator: None }
}

/// Hashes pinned memory, which other threads may be writing.
fn hash(range: Range<usize>) -> u64 {
    let mix =
        |sum: u64, word: u64| (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let (mut sums, stride) = ([0; 4], PIECE_BYTES * range.len().div_ceil(MOST_HASHED_BYTES).max(1));
    for start in range.clone().step_by(stride) {
        let bytes = PIECE_BYTES.min(range.end - start);
        let tail = start + bytes - bytes % size_of_val(&sums);
        for address in (start..tail).step_by(size_of_val(&sums)) {
            // SAFETY: the model passes only pinned memory that is still allocated.
            let words = unsafe { (address as *const [u64; 4]).read_unaligned() };
            sums = std::array::from_fn(|index| mix(sums[index], words[index]));
        }
        (tail..start + bytes)
            // SAFETY: as above.
            .for_each(|address| sums[0] = mix(sums[0], unsafe { *(address as *const u8) }.into()));
    }
    sums.into_iter().fold(0, mix)
}

/// The range of a new allocation.
///
/// # Safety
/// The call must have succeeded, so that its outputs are written.
unsafe fn new_range(call: &Call<'_>) -> Option<Range<usize>> {
    let (operands, name) = (call.operands(), call.function.name);
    let is_given = name.contains("Register") || name.contains("MemMap");
    // SAFETY: the outputs are words. `hipMalloc3D` returns the pitch after the address.
    unsafe {
        let pitch = if name.ends_with("3D") {
            operands.element(Operand::To, 1)
        } else {
            operands.element(Operand::ToPitch, 0)
        };
        let rows =
            [Operand::Height, Operand::Depth].map(|operand| operands.get(operand).unwrap_or(1));
        let bytes =
            operands.get(Operand::Width).map(|width| pitch.unwrap_or(width) * rows[0] * rows[1])?;
        let start =
            if is_given { operands.get(Operand::To) } else { operands.element(Operand::To, 0) }?;
        Some(start..start + bytes)
    }
}

/// Forwards a call that makes or registers memory. A stream-ordered allocation counts as a write.
pub fn allocate(call: &Call<'_>, on: StreamRef) -> u32 {
    let has_stream = call.handles.stream.is_some();
    let point = has_stream.then(|| call.add_work(on)).flatten();
    let status = call.forward();
    if status != SUCCESS || !crate::process::SETTINGS.races {
        return status;
    }
    let (operands, name, operation) = (call.operands(), call.function.name, operation(call, on));
    if let Some(host) = operands.get(Operand::From) {
        // SAFETY: the call has written the device's address of host memory, which can differ from the host's.
        let device = unsafe { operands.element(Operand::To, 0) }.unwrap_or(host);
        with_state(|State { model, .. }| {
            if let (Some((whole, _)), None) = (model.allocation(host), model.allocation(device)) {
                model.allocate(
                    device..device + (whole.end - host),
                    Location::Managed,
                    operation.origin,
                );
            }
        });
        return status;
    }
    let is_write_combined = !name.contains("Register")
        && operands.int(Operand::AllocationFlags).is_some_and(|flags| flags & WRITE_COMBINED != 0);
    let location = match () {
        () if name.contains("Managed") || is_write_combined => Location::Managed,
        () if name.contains("Host") => Location::Pinned,
        () => Location::Device,
    };
    // SAFETY: the call has succeeded.
    if let Some(range) = unsafe { new_range(call) } {
        with_state(|state| {
            state.model.allocate(range.clone(), location, operation.origin.clone());
            point.into_iter().for_each(|point| write(state, &operation, point, range.clone()));
        });
    }
    status
}

fn write(state: &mut State, operation: &Operation, point: Point, range: Range<usize>) {
    state.log.cover(Coverage::Transfers);
    state.model.access(
        operation,
        point,
        threads::own_number(),
        &[Access::exact(Mode::Write, range)],
    );
}

/// Handles a stream-ordered free, which counts as a write. It is checked first, since another thread can
/// get the memory as soon as the call is made. The allocation stays known until the free has ended.
pub fn free_on_stream(call: &Call<'_>, on: StreamRef) -> u32 {
    if let Some((point, address)) = call.add_work(on).zip(call.operands().get(Operand::To)) {
        let operation = operation(call, on);
        with_state(|state| {
            if let Some((range, _)) =
                state.model.allocation(address).filter(|(range, _)| range.start == address)
            {
                write(state, &operation, point, range);
                state.model.free_at(address, point);
            }
        });
    }
    call.forward()
}

/// Forgets the memory that a call frees or unmaps, if it does. Call this before the real one.
pub fn free(call: &Call<'_>, model: &mut Model) {
    let operands = call.operands();
    let Some(start) = operands.get(Operand::To) else { return };
    let given = operands.get(Operand::Width).map(|bytes| start..start.saturating_add(bytes));
    let range = given.or_else(|| {
        model.allocation(start).map(|(range, _)| range).filter(|range| range.start == start)
    });
    range.into_iter().for_each(|range| model.free(range));
}

/// Forwards a copy or a memset, checks its accesses, and notes whether it has waited.
pub fn copy(call: &Call<'_>, on: StreamRef) -> u32 {
    let (is_blocking, checks_memory) =
        (call.function.role == Role::BlockingCopy, call.checks_memory());
    let added = call.checked(|model| {
        model.work(on);
        is_blocking.then(|| model.before_wait());
        (
            model.last_point(on),
            model.is_capturing(on),
            (is_blocking || checks_memory).then(|| model.await_stream(on)),
        )
    });
    let status = call.forward();
    let (Some((point, false, Some(awaited))), SUCCESS) = (added, status) else { return status };
    if !checks_memory {
        with_state(|state| call.learn(&mut state.model, &awaited));
        return status;
    }
    // SAFETY: the runtime has accepted the call.
    let Declared { mut accesses, is_partial } =
        unsafe { Declared::of_copy(call.function.name, call.function.api, call.operands()) };
    let operation = operation(call, on);
    with_state(|State { model, log, .. }| {
        let (mut has_pageable, mut writes_pageable, mut reaches_host) = (false, false, is_partial);
        // The runtime is done with pageable memory when the call returns.
        accesses.retain(|access| {
            let location = model.allocation(access.range.start).map(|(_, location)| location);
            has_pageable |= location.is_none();
            writes_pageable |= location.is_none() && access.mode == Mode::Write;
            reaches_host |= location != Some(Location::Device);
            location.is_some()
        });
        // HIP waits for any copy with pageable memory. CUDA stages a pageable source, and goes on.
        let waits = writes_pageable
            || has_pageable && call.function.api == Api::Hip
            || is_blocking && (reaches_host || call.function.name.contains("WithStream"));
        log.cover(if is_partial || point.is_none() {
            Coverage::OtherWork
        } else {
            Coverage::Transfers
        });
        if let Some(point) = point {
            model.access(&operation, point, threads::own_number(), &accesses);
            let sources = accesses
                .iter()
                .filter(|access| access.mode == Mode::Read && !is_blocking && !waits);
            sources.for_each(|source| {
                model.watch_source(&operation, point, source.range.clone(), hash)
            });
        }
        if waits {
            call.learn(model, &awaited);
        } else if is_blocking {
            model.possibly_awaited(&awaited);
        }
    });
    status
}
