//! Checks the buffers of a thread's collective calls, and logs their order. A grouped call takes its place
//! in its stream only when the outermost group ends.

use std::{cell::RefCell, ffi::c_int, process};

use streamgate_hazards::{
    Point, StreamRef,
    log::{Coverage, Entry},
    memory::Operation,
};

use crate::{
    call::{Call, with_state},
    communicators::{Member, identity},
    operands::Operand,
    process::{State, state},
    ranges::Declared,
    report, resolve, threads,
};

struct Collective {
    operation: Operation,
    declared: Option<Declared>,
    /// The call's site in the log, if the order of collectives is logged.
    site: Option<u32>,
    point: Option<Point>,
    /// If every rank's result needs every rank, what identifies the collective on them all.
    shared: Option<(u64, u64)>,
}

/// A thread's calls in its open group.
#[derive(Default)]
struct Pending {
    collectives: Vec<Collective>,
    /// Where each new communicator's handle will be, and its identity.
    communicators: Vec<(*const usize, Option<u64>)>,
}

thread_local!(static PENDING: RefCell<Pending> = RefCell::default());

fn with_pending(work: impl FnOnce(&mut Pending)) {
    let _ = PENDING.try_with(|pending| work(&mut pending.borrow_mut()));
}

/// Asks the library about a communicator, the first time that it is used.
fn member(call: &Call<'_>, comm: usize) -> Option<Member> {
    let known = state().communicators.by_handle.get(&comm).and_then(|one| one.member);
    known.or_else(|| {
        let [rank, ranks, device] = [c"ncclCommUserRank", c"ncclCommCount", c"ncclCommCuDevice"]
            .map(|name| {
                let mut value: c_int = 0;
                // SAFETY: each function has this type, and the program is about to use the handle.
                let status = call.in_runtime(|| unsafe {
                    let ask = resolve::function_beside::<
                        unsafe extern "C" fn(usize, &mut c_int) -> u32,
                    >(call.function.real, name);
                    ask.filter(|_| comm != 0).map(|ask| ask(comm, &mut value))
                });
                (status == Some(0)).then_some(value as usize)
            });
        let member = Member { rank: rank?, ranks: ranks?, device: device? };
        state().communicators.by_handle.entry(comm).or_default().member = Some(member);
        Some(member)
    })
}

fn site(operation: &Operation) -> Option<u32> {
    let id = {
        let communicators = &mut state().communicators;
        let next = communicators.is_logging().then_some(communicators.sites.len() as u32)?;
        let id = *communicators.sites.entry(operation.origin.stack.clone()).or_insert(next);
        if id != next {
            return Some(id);
        }
        id
    };
    let entry = Entry::Site { id, stack: report::stack(&operation.origin) };
    state().log.write(&entry);
    Some(id)
}

/// Adds a collective call to the thread's group.
pub fn add(call: &Call<'_>, on: StreamRef) {
    let (name, comm) = (call.function.name, call.handles.comm);
    // SAFETY: the library is about to read the same arrays.
    let declared = member(call, comm).and_then(|one| unsafe {
        Declared::of_collective(name, call.operands(), one.rank, one.ranks)
    });
    let operation = Operation { origin: call.origin(), on, kernel: None, communicator: Some(comm) };
    let site = site(&operation);
    with_pending(|pending| {
        pending.collectives.push(Collective {
            operation,
            declared,
            site,
            point: None,
            shared: None,
        })
    });
}

/// Adds the group's calls to their streams. Call this before the library launches them, which can hang.
pub fn place() {
    with_pending(|pending| {
        let State { model, communicators, log, .. } = &mut *state();
        communicators.groups += 1;
        for Collective {
            operation: Operation { on, origin, communicator, .. },
            site,
            point,
            shared,
            ..
        } in &mut pending.collectives
        {
            if model.check_stream(on.handle, false).is_some() {
                continue;
            }
            model.work(*on);
            *point = model.last_point(*on);
            let is_capturing = model.is_capturing(*on);
            if point.is_none() && !is_capturing {
                log.cover(Coverage::OtherWork);
            }
            // Only two ranks take part in the other calls, so those have no number that all ranks agree on.
            if !["Send", "Recv", "Signal"].iter().any(|word| origin.call.contains(word)) {
                communicators.issue(communicator.unwrap_or(0), site.filter(|_| !is_capturing));
            }
            if origin.call.starts_with("ncclAll") && !origin.call.ends_with('v')
                || origin.call.ends_with("ReduceScatter")
            {
                *shared =
                    point.and(*communicator).and_then(|comm| communicators.latest_collective(comm));
            }
        }
    });
}

/// Takes back the last call, which the library has refused.
pub fn withdraw() {
    with_pending(|pending| _ = pending.collectives.pop());
}

/// Notes the communicators that a call makes. In a group, their handles are written when it ends.
pub fn create(call: &Call<'_>) {
    let operands = call.operands();
    let Some(out) = operands.get(Operand::To).filter(|&out| out != 0) else { return };
    let first_id = || {
        Some(
            (0..16)
                // SAFETY: the library has accepted the call, whose array has at least one id of 16 words.
                .map_while(|index| unsafe { operands.element(Operand::From, index) })
                .collect::<Vec<_>>(),
        )
        .filter(|id| !id.is_empty())
    };
    let count = operands.int(Operand::Count);
    let identity = match operands.unique_id().map(Vec::from).or_else(first_id) {
        Some(id) => Some(identity(id)),
        None if count.is_some() => Some(identity((process::id(), std::time::Instant::now()))),
        None => {
            state().communicators.child_identity(call.handles.comm, operands.int(Operand::Color))
        }
    };
    let handles = (0..count.unwrap_or(1) as usize)
        .map(|index| ((out as *const usize).wrapping_add(index), identity));
    with_pending(|pending| pending.communicators.extend(handles));
}

/// Ends the thread's group. If the library has accepted it, its buffers are checked.
pub fn finish(is_accepted: bool) {
    with_pending(|Pending { collectives, communicators: made }| {
        if !is_accepted {
            collectives.clear();
            made.clear();
        }
        with_state(|State { model, communicators, log, .. }| {
            for (out, identity) in made.drain(..) {
                // SAFETY: the program must keep the output valid until its group has ended.
                let handle = unsafe { out.read_volatile() };
                (handle != 0).then(|| communicators.add(handle, identity, log));
            }
            let mut ranks = Vec::from_iter(
                collectives.iter().filter_map(|one| Some((one.shared?, one.operation.on))),
            );
            for Collective { operation, declared, point, .. } in collectives.drain(..) {
                let Some(point) = point else { continue };
                log.cover(if declared.is_some() {
                    Coverage::Collectives
                } else {
                    Coverage::OtherWork
                });
                model.access(
                    &operation,
                    point,
                    threads::own_number(),
                    &declared.unwrap_or_default().accesses,
                );
            }
            // One thread can call for several ranks, each of which then ends only after all have begun.
            ranks.sort_by_key(|&(collective, _)| collective);
            for same in ranks.chunk_by(|one, other| one.0 == other.0).filter(|same| same.len() > 1)
            {
                model.join_streams(&Vec::from_iter(same.iter().map(|&(_, on)| on)));
            }
        });
    });
}
