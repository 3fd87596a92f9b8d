//! Handles calls into the collective library, so that the launches inside them are attributed to
//! their communicators.

use streamgate_hazards::{CollectiveCall, log::Count};

use crate::{
    call::{Call, SUCCESS},
    group_memory, lifetime,
    process::{SETTINGS, state},
    report,
    role::Role,
};

/// Forwards a call into the collective library, and tracks the thread's group around it.
pub fn run(call: &Call<'_>) -> u32 {
    let (thread, role, comm) = (call.thread, call.function.role, call.handles.comm);
    if role == Role::Collective {
        SETTINGS.quarantine.and_then(|_| call.checked(|_| ()));
        let collective = CollectiveCall {
            comm,
            on: call.stream_ref(),
            call: call.function.name,
            caller: call.frame.return_address(),
        };
        thread.open_group(|group| group.add(collective));
        SETTINGS.races.then(|| group_memory::add(call, collective.on));
    }
    let launches =
        matches!((role, thread.group_depth.get()), (Role::Collective, 0) | (Role::GroupEnd, 1));
    if SETTINGS.races && launches {
        group_memory::place();
    }
    thread.in_collectives.set(true);
    // SAFETY: `real` is the function that this call's stub intercepts.
    let status = unsafe { call.frame.forward(call.function.real) };
    thread.in_collectives.set(false);
    if SETTINGS.races && launches {
        group_memory::finish(call.is_accepted(status));
    } else if SETTINGS.races && role == Role::Collective && !call.is_accepted(status) {
        group_memory::withdraw();
    }
    match role {
        Role::GroupStart => {
            thread.group_depth.set(thread.group_depth.get() + u32::from(status == SUCCESS))
        }
        Role::GroupEnd => thread.group_depth.set(thread.group_depth.get().saturating_sub(1)),
        Role::DestroyCommunicator => {
            let mut state = state();
            state.model.destroy_communicator(comm);
            state.guard.destroy_communicator(comm);
            state.communicators.by_handle.remove(&comm);
            drop(state);
            lifetime::release_forgotten(call, true);
        }
        _ => {}
    }
    if thread.group_depth.get() == 0 {
        end_group(call);
    }
    status
}

/// Forwards a call that makes communicators.
pub fn create(call: &Call<'_>) -> u32 {
    // SAFETY: `real` is the function that this call's stub intercepts.
    let status = unsafe { call.frame.forward(call.function.real) };
    if SETTINGS.races && call.is_accepted(status) {
        group_memory::create(call);
        (call.thread.group_depth.get() == 0).then(|| group_memory::finish(true));
    }
    status
}

/// Closes this thread's group, and reports the collectives in it that nothing orders.
fn end_group(call: &Call<'_>) {
    let ended = call.thread.open_group(|group| {
        let mut state = state();
        if SETTINGS.guards {
            state.guard.end_group(group);
        }
        let ended = state.model.end_group(group);
        group.clear();
        ended
    });
    let (Some((hazards, behaviours)), Some(library)) = (ended, call.thread.launcher.take()) else {
        return;
    };
    library.add_behaviours(behaviours.0);
    for hazard in hazards {
        // A library that has never created an event may keep its order in some way that the model
        // cannot see.
        let is_certain = library.has(Count::EventsMade);
        // The fault is the library's missing wait, so put the library at the top of the stack.
        let used = hazard.used.clone().unwrap_or_else(|| {
            let mut origin = call.origin();
            origin.stack =
                [call.function.real + 1].into_iter().chain(origin.stack.iter().copied()).collect();
            origin
        });
        report::finding(streamgate_hazards::Hazard { used: Some(used), ..hazard }, is_certain);
    }
}
