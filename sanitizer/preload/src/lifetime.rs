//! Handles the creation and destruction of streams and events, with the sanitizer's quarantine and
//! the guard's delayed destroy.
//!
//! Both keep a destroyed handle's object alive, so that the runtime does not reuse its address. On
//! HIP the stream is synchronised instead, which blocks for as long as the destroy would have.

use std::{collections::VecDeque, mem};

use streamgate_hazards::{StreamRef, log::Count};

use crate::{
    call::{Call, SUCCESS, with_state},
    process::{PendingDestroy, SETTINGS, state},
    report, resolve,
    role::{Api, Role},
};

const INVALID_HANDLE: u32 = 400;
const NOT_READY: u32 = 600;
/// The flags for a non-blocking stream and an interprocess event, in both HIP and CUDA.
const NON_BLOCKING: u32 = 1;
const INTERPROCESS: u32 = 4;
/// The quarantine holds this many events for each stream, because events are cheaper and
/// shorter-lived.
const EVENTS_PER_STREAM: usize = 16;

/// Calls a function of the runtime that takes one handle.
fn call_with_handle(call: &Call<'_>, real: usize, handle: usize) -> u32 {
    // SAFETY: each caller passes a function that takes one handle, and a handle that is still live
    // in the runtime.
    call.in_runtime(|| unsafe {
        mem::transmute::<usize, unsafe extern "C" fn(usize) -> u32>(real)(handle)
    })
}

fn call_hip(call: &Call<'_>, name: &str, handle: usize) -> u32 {
    resolve::find(name).map_or(SUCCESS, |real| call_with_handle(call, real, handle))
}

fn destroy_all(call: &Call<'_>, pending: impl IntoIterator<Item = PendingDestroy>) {
    pending
        .into_iter()
        .for_each(|(handle, destroy)| _ = call_with_handle(call, destroy.real, handle));
}

/// Adds a handle to a quarantine. If that is then over capacity, removes and returns its oldest
/// handle.
fn quarantine(
    queue: &mut VecDeque<PendingDestroy>,
    pending: PendingDestroy,
    capacity: usize,
) -> Option<PendingDestroy> {
    queue.push_back(pending);
    if queue.len() > capacity { queue.pop_front() } else { None }
}

/// Forwards a call that creates a stream or an event, and adds the new handle to the model.
pub fn create(call: &Call<'_>) -> u32 {
    let status = call.forward();
    if status == SUCCESS {
        // SAFETY: the call succeeded, so it has written the new handle through this pointer.
        let handle = unsafe { *(call.handles.out as *const usize) };
        let (origin, flags, device) =
            (call.origin(), call.handles.flags, call.thread.device(call.function.api));
        let is_stream = call.function.role == Role::CreateStream;
        let leak = SETTINGS.races.then(|| state().leaks.create(handle, is_stream, &origin, device));
        if let Some(hazard) = leak.flatten() {
            let counter = report::provisional_finding(&hazard);
            state().leaks.set_counter(handle, counter);
        }
        if is_stream {
            // A stream of a green or an execution context need not be on the current device.
            let device =
                if call.function.name.contains("Ctx") { StreamRef::ANY_DEVICE } else { device };
            state().model.create_stream(
                StreamRef { handle, device, thread: 0 },
                flags & NON_BLOCKING == 0,
                origin,
            );
        } else {
            let is_shared = flags & INTERPROCESS != 0
                || ["Ipc", "From"].iter().any(|word| call.function.name.contains(word));
            state().model.create_event(handle, is_shared, origin);
        }
    }
    status
}

/// Handles an event's destroy. The event goes into quarantine, unless it is shared.
pub fn destroy_event(call: &Call<'_>, handle: usize) -> u32 {
    let origin = call.origin();
    let Some((is_shared, provisional)) =
        call.checked(|model| (model.is_shared(handle), model.destroy_event(handle, origin)))
    else {
        return INVALID_HANDLE;
    };
    state().leaks.destroy(handle);
    provisional.into_iter().for_each(|hazard| report::finding(hazard, true));
    match SETTINGS.quarantine.unwrap_or(0).saturating_mul(EVENTS_PER_STREAM) {
        capacity @ 1.. if !is_shared && call.thread.doubted.get().is_none() => {
            let evicted =
                quarantine(&mut state().quarantined_events, (handle, call.function), capacity);
            destroy_all(call, evicted);
            SUCCESS
        }
        _ => call.forward(),
    }
}

/// Tells the model that a stream is destroyed. Call this before the real destroy, because after
/// that another thread can get the same address.
fn mark_destroyed(call: &Call<'_>, stream: usize) {
    if SETTINGS.quarantine.is_some() {
        let origin = call.origin();
        let mut state = state();
        state.model.destroy_stream(stream, origin);
        state.leaks.destroy(stream);
    } else {
        state().model.forget_stream(stream);
    }
}

/// Handles a stream's destroy. The guard keeps the stream, or the quarantine takes it, or the
/// runtime destroys it. A second destroy returns an error without reaching the runtime.
pub fn destroy_stream(call: &Call<'_>) -> u32 {
    let (on, is_hip) = (call.stream_ref(), call.function.api == Api::Hip);
    if StreamRef::is_special(on.handle) {
        return call.forward();
    }
    if SETTINGS.guards {
        release_forgotten(call, false);
    }
    let awaited = SETTINGS.quarantine.map(|_| call.checked(|model| model.await_stream(on)));
    if matches!(awaited, Some(None)) || state().guard.is_kept(on.handle) {
        return INVALID_HANDLE;
    }
    let is_kept = SETTINGS.guards && {
        let mut state = state();
        state.destroy_stream = Some(call.function);
        state.guard.keep(on.handle)
    };
    // Synchronising would invalidate any capture in progress, and a capturing stream must really be
    // destroyed.
    let may_wait = is_hip && !state().model.is_any_capturing();
    let capacity = SETTINGS
        .quarantine
        .filter(|_| (may_wait || !is_hip) && call.thread.doubted.get().is_none())
        .unwrap_or(0);
    if !is_kept {
        mark_destroyed(call, on.handle);
    }
    let status = match (is_kept || capacity > 0, may_wait) {
        (true, true) => call_hip(call, "hipStreamSynchronize", on.handle),
        (true, false) => SUCCESS,
        (false, _) => call.forward(),
    };
    if let (Some(Some(awaited)), true) = (awaited, is_hip) {
        with_state(|state| call.learn(&mut state.model, &awaited));
    }
    if is_kept {
        call.caller.count(Count::Kept);
    } else if capacity > 0 {
        let evicted =
            quarantine(&mut state().quarantined_streams, (on.handle, call.function), capacity);
        destroy_all(call, evicted);
    }
    status
}

/// Destroys the kept streams that no communicator remembers. Unless `may_block` is set, busy
/// streams stay kept. This runs only inside the program's own destroy calls, so that launches cost
/// no more.
pub fn release_forgotten(call: &Call<'_>, may_block: bool) {
    let (forgotten, destroy) = {
        let mut state = state();
        if !may_block && state.model.is_any_capturing() {
            return;
        }
        (state.guard.take_forgotten(), state.destroy_stream)
    };
    for (handle, destroy) in forgotten.into_iter().filter_map(|handle| Some((handle, destroy?))) {
        if !may_block
            && destroy.api == Api::Hip
            && call_hip(call, "hipStreamQuery", handle) == NOT_READY
        {
            state().guard.give_back(handle);
            continue;
        }
        mark_destroyed(call, handle);
        call_with_handle(call, destroy.real, handle);
        call.caller.count(Count::Released);
    }
}

/// Handles a device reset. The reset invalidates the device's streams and events, so the
/// quarantined and kept handles are released first.
pub fn reset(call: &Call<'_>) -> u32 {
    let pending: Vec<PendingDestroy> = with_state(|state| {
        state.model.awaited(&state.model.await_device(None));
        state.layouts.launched.clear();
        // A release only drops one reference to a context, which usually lives on.
        if !call.function.name.contains("Release") {
            state.model.free(0..usize::MAX);
        }
        state.quarantined_streams.drain(..).chain(state.quarantined_events.drain(..)).collect()
    });
    destroy_all(call, pending);
    release_forgotten(call, true);
    state().guard.abandon();
    call.forward()
}
