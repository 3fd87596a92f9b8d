//! Creating and destroying, with the sanitizer's quarantine and the guard's delay.
//!
//! Either keeps a destroyed handle's object alive, so that its address is not given out again. On HIP
//! the stream is waited for in place of the destroy, which would have blocked as long.

use std::{collections::VecDeque, mem};

use streamgate_hazards::{On, log::Count};

use crate::{
    call::{Call, SUCCESS},
    process::{Doomed, SETTINGS, state},
    report, resolve,
    role::{Api, Role},
};

const INVALID_HANDLE: u32 = 400;
const NOT_READY: u32 = 600;
/// In both runtimes.
const NON_BLOCKING: u32 = 1;
const INTERPROCESS: u32 = 4;
/// Events are cheaper to keep than streams, and come and go faster.
const EVENTS_PER_STREAM: usize = 16;

/// Calls a function of the runtime that takes one handle.
fn apply(call: &Call<'_>, real: usize, handle: usize) -> u32 {
    // SAFETY: each caller passes such a function, and a handle that the runtime still has.
    call.in_runtime(|| unsafe {
        mem::transmute::<usize, unsafe extern "C" fn(usize) -> u32>(real)(handle)
    })
}

fn ask_hip(call: &Call<'_>, name: &str, handle: usize) -> u32 {
    resolve::find(name).map_or(SUCCESS, |real| apply(call, real, handle))
}

fn destroy_all(call: &Call<'_>, doomed: impl IntoIterator<Item = Doomed>) {
    doomed.into_iter().for_each(|(handle, destroy)| _ = apply(call, destroy.real, handle));
}

/// Returns the oldest, if there is now one too many.
fn quarantine(queue: &mut VecDeque<Doomed>, doomed: Doomed, room: usize) -> Option<Doomed> {
    queue.push_back(doomed);
    if queue.len() > room { queue.pop_front() } else { None }
}

pub fn create(call: &Call<'_>) -> u32 {
    let status = call.forward();
    if status == SUCCESS {
        // SAFETY: the call has just written it.
        let handle = unsafe { *(call.handles.out as *const usize) };
        let (origin, flags, device) =
            (call.origin(), call.handles.flags, call.thread.device(call.function.api));
        if call.function.role == Role::CreateStream {
            state().model.create_stream(
                On { handle, device, thread: 0 },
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

pub fn destroy_event(call: &Call<'_>, handle: usize) -> u32 {
    let origin = call.origin();
    let Some((is_shared, suspect)) =
        call.checked(|model| (model.is_shared(handle), model.destroy_event(handle, origin)))
    else {
        return INVALID_HANDLE;
    };
    suspect.into_iter().for_each(|hazard| report::finding(hazard, true));
    match SETTINGS.quarantine.unwrap_or(0).saturating_mul(EVENTS_PER_STREAM) {
        room @ 1.. if !is_shared => {
            let evicted =
                quarantine(&mut state().quarantined_events, (handle, call.function), room);
            destroy_all(call, evicted);
            SUCCESS
        }
        _ => call.forward(),
    }
}

/// It comes before the real destroy: once the runtime has freed the address, another thread can be given it.
fn bury(call: &Call<'_>, stream: usize) {
    if SETTINGS.quarantine.is_some() {
        let origin = call.origin();
        state().model.destroy_stream(stream, origin);
    } else {
        state().model.forget_stream(stream);
    }
}

pub fn destroy_stream(call: &Call<'_>) -> u32 {
    let (on, is_hip) = (call.on(), call.function.api == Api::Hip);
    if On::is_special(on.handle) {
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
    // A wait would spoil any capture that is under way, and a capturing stream must really go.
    let may_wait = is_hip && !state().model.is_any_capturing();
    let room = SETTINGS.quarantine.filter(|_| may_wait || !is_hip).unwrap_or(0);
    if !is_kept {
        bury(call, on.handle);
    }
    let status = match (is_kept || room > 0, may_wait) {
        (true, true) => ask_hip(call, "hipStreamSynchronize", on.handle),
        (true, false) => SUCCESS,
        (false, _) => call.forward(),
    };
    if let (Some(Some(awaited)), true) = (awaited, is_hip) {
        state().model.awaited(&awaited);
    }
    if is_kept {
        call.caller.count(Count::Kept);
    } else if room > 0 {
        let evicted =
            quarantine(&mut state().quarantined_streams, (on.handle, call.function), room);
        destroy_all(call, evicted);
    }
    status
}

/// Destroys the guard's streams that no communicator remembers. That is done only inside the
/// program's own destroys, so a launch gains no call; and unless `may_block`, only once they are idle.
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
            && ask_hip(call, "hipStreamQuery", handle) == NOT_READY
        {
            state().guard.give_back(handle);
            continue;
        }
        bury(call, handle);
        apply(call, destroy.real, handle);
        call.caller.count(Count::Released);
    }
}

/// A reset takes the device's streams and events with it, so nothing of ours may outlast one.
pub fn reset(call: &Call<'_>) -> u32 {
    let doomed: Vec<Doomed> = {
        let state = &mut *state();
        state.model.awaited(&state.model.await_device(None));
        state.quarantined_streams.drain(..).chain(state.quarantined_events.drain(..)).collect()
    };
    destroy_all(call, doomed);
    release_forgotten(call, true);
    state().guard.abandon();
    call.forward()
}
