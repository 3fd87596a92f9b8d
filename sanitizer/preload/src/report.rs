//! Counts calls by the file that made them, and writes findings to the log.

use std::sync::atomic::{AtomicU64, Ordering};

use streamgate_hazards::{
    Hazard, Kind, Origin,
    log::{Entry, FINDING_COUNTERS, Stack, UNLOGGED},
};

use crate::{
    log::{Caller, FindingKey},
    modules,
    process::{Thread, state},
};

const MAX_FINDINGS: usize = 1000;

/// How often a destroyed handle has been used.
pub static MISUSES: AtomicU64 = AtomicU64::new(0);
/// How often work has been left unordered.
pub static UNORDERED: AtomicU64 = AtomicU64::new(0);

/// The code segment that holds `address`, with its counters.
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

fn key(hazard: &Hazard) -> FindingKey {
    (hazard.kind, hazard.used.iter().flat_map(|used| used.stack.iter().copied()).collect())
}

/// Logs a finding, unless the same call stack has had one of its kind. `hazard.used` must be set.
#[cold]
pub fn finding(hazard: Hazard, is_certain: bool) {
    match hazard.kind {
        Kind::UseAfterDestroy | Kind::DoubleDestroy => &MISUSES,
        Kind::UnorderedCollectives | Kind::EmptyWait | Kind::SkippedWait => &UNORDERED,
    }
    .fetch_add(1, Ordering::Relaxed);
    {
        let (log, key) = (&mut state().log, key(&hazard));
        if log.reported.contains(&key) {
            return;
        }
        if log.reported.len() >= MAX_FINDINGS {
            log.counter(UNLOGGED).fetch_add(1, Ordering::Relaxed);
            return;
        }
        log.reported.insert(key);
    }
    let entry = entry(hazard, is_certain, None);
    state().log.write(&entry);
}

/// Logs a provisional finding the first time that its call stack has one. Returns the counter of
/// that stack's open findings.
#[cold]
pub fn provisional_finding(hazard: &Hazard) -> &'static AtomicU64 {
    let key = key(hazard);
    let index = {
        let log = &mut state().log;
        if let Some(known) = log.provisional.get(&key) {
            return known;
        }
        let index = UNLOGGED + 1 + log.provisional.len();
        if index >= FINDING_COUNTERS {
            return log.counter(UNLOGGED);
        }
        let counter = log.counter(index);
        log.provisional.insert(key.clone(), counter);
        index
    };
    let entry = entry(hazard.clone(), true, Some(index));
    let log = &mut state().log;
    let counter = if log.write(&entry) { log.counter(index) } else { log.counter(UNLOGGED) };
    log.provisional.insert(key, counter);
    counter
}

/// Turns a hazard into a log entry. This calls the dynamic loader, so the state must not be locked.
fn entry(
    Hazard { kind, message, used, created, destroyed, earlier }: Hazard,
    is_certain: bool,
    counter: Option<usize>,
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
    Entry::Finding { kind, is_certain, tally: counter, message, stacks }
}
