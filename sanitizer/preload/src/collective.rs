//! The collective library's calls, which tell whose kernels the launches inside them are.

use streamgate_hazards::{Member, log::Count};

use crate::{
    call::{Call, SUCCESS},
    lifetime,
    process::{SETTINGS, state},
    report,
    role::Role,
};

pub fn run(call: &Call<'_>) -> u32 {
    let (thread, role, comm) = (call.thread, call.function.role, call.handles.comm);
    if role == Role::Collective {
        SETTINGS.quarantine.and_then(|_| call.checked(|_| ()));
        let member = Member {
            comm,
            on: call.on(),
            call: call.function.name,
            caller: call.frame.return_address(),
        };
        thread.open_group(|group| group.add(member));
    }
    thread.in_collectives.set(true);
    // SAFETY: the stub belongs to this function.
    let status = unsafe { call.frame.forward(call.function.real) };
    thread.in_collectives.set(false);
    match role {
        Role::GroupStart => {
            thread.group_depth.set(thread.group_depth.get() + u32::from(status == SUCCESS))
        }
        Role::GroupEnd => thread.group_depth.set(thread.group_depth.get().saturating_sub(1)),
        Role::DestroyCommunicator => {
            let mut state = state();
            state.model.destroy_communicator(comm);
            state.guard.destroy_communicator(comm);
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
    let (Some((hazards, habits)), Some(library)) = (ended, call.thread.launcher.take()) else {
        return;
    };
    library.add_habits(habits.0);
    for hazard in hazards {
        // A library that has never made an event must keep its order some other way, if it does.
        let is_certain = library.has(Count::EventsMade);
        // The call at fault is the library's own, which made no wait.
        let used = hazard.used.clone().unwrap_or_else(|| {
            let mut origin = call.origin();
            origin.stack =
                [call.function.real + 1].into_iter().chain(origin.stack.iter().copied()).collect();
            origin
        });
        report::finding(streamgate_hazards::Hazard { used: Some(used), ..hazard }, is_certain);
    }
}
