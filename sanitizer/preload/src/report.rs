//! Counts calls by the file that made them, and writes findings to the log.

use std::sync::atomic::{AtomicU64, Ordering};

use streamgate_hazards::{
    Hazard, Origin,
    log::{Entry, Stack, TALLIES, UNLOGGED},
};

use crate::{
    log::{Caller, Place},
    modules,
    process::{Thread, state},
};

const MOST_FINDINGS: usize = 1000;

#[inline]
pub fn caller(thread: &Thread, address: usize) -> Caller {
    thread.caller.get().filter(|last| last.holds(address)).unwrap_or_else(|| {
        let known = state().log.callers.iter().copied().find(|caller| caller.holds(address));
        let caller = known.unwrap_or_else(|| new_caller(address));
        thread.caller.set(Some(caller));
        caller
    })
}

#[cold]
fn new_caller(address: usize) -> Caller {
    const PAGE: usize = 4096;
    let generated =
        || ("(generated code)".into(), address / PAGE * PAGE..(address / PAGE + 1) * PAGE);
    let (path, segment) =
        modules::at(address).map_or_else(generated, |module| (module.file(), module.segment));
    state().log.add_caller(path, segment)
}

pub fn origin(call: &'static str, caller: usize) -> Origin {
    Origin { call: crate::role::base_name(call), stack: modules::stack(caller) }
}

fn place(hazard: &Hazard) -> Place {
    (hazard.kind, hazard.used.iter().flat_map(|used| used.stack.iter().copied()).collect())
}

/// Its `used` must be set.
#[cold]
pub fn finding(hazard: Hazard, is_certain: bool) {
    {
        let (log, place) = (&mut state().log, place(&hazard));
        if log.reported.contains(&place) {
            return;
        }
        if log.reported.len() >= MOST_FINDINGS {
            log.tally(UNLOGGED).fetch_add(1, Ordering::Relaxed);
            return;
        }
        log.reported.insert(place);
    }
    let entry = entry(hazard, is_certain, None);
    state().log.write(&entry);
}

/// Logs a suspect the first time, and returns the counter of those from its place that are still open.
#[cold]
pub fn suspect(hazard: &Hazard) -> &'static AtomicU64 {
    let place = place(hazard);
    let index = {
        let log = &mut state().log;
        if let Some(known) = log.suspected.get(&place) {
            return known;
        }
        let index = UNLOGGED + 1 + log.suspected.len();
        if index >= TALLIES {
            return log.tally(UNLOGGED);
        }
        let tally = log.tally(index);
        log.suspected.insert(place.clone(), tally);
        index
    };
    let entry = entry(hazard.clone(), true, Some(index));
    let log = &mut state().log;
    let tally = if log.write(&entry) { log.tally(index) } else { log.tally(UNLOGGED) };
    log.suspected.insert(place, tally);
    tally
}

/// It asks the loader, so the lock must not be held.
fn entry(
    Hazard { kind, message, used, created, destroyed, earlier }: Hazard,
    is_certain: bool,
    tally: Option<usize>,
) -> Entry {
    let locate = |&address: &usize| {
        let module = modules::at(address).filter(|_| !modules::is_ours(address))?;
        Some((module.file(), (address - module.bias) as u64))
    };
    let stack = |(role, origin): (&str, Option<Origin>)| {
        origin.map(|origin| {
            (
                role.into(),
                Stack {
                    call: origin.call.into(),
                    frames: origin.stack.iter().filter_map(locate).collect(),
                },
            )
        })
    };
    let stacks = [("use", used), ("destroy", destroyed), ("create", created), ("earlier", earlier)]
        .into_iter()
        .filter_map(stack)
        .collect();
    Entry::Finding { kind, is_certain, tally, message, stacks }
}
