//! Counts calls by the file that made them, and writes findings to the log.

use std::sync::atomic::{AtomicU64, Ordering};

use streamgate_hazards::{
    Hazard, Kind, Origin,
    log::{Coverage, Entry, Stack, UNLOGGED},
};

use crate::{
    log::{Caller, FindingKey, PYTHON_FRAME, Traits},
    modules,
    process::{SETTINGS, Thread, state},
    resolve, threads,
};

/// The most different errors and notes, and the most different warnings, that a process logs.
const MAX_FINDINGS: usize = 1000;
const MAX_WARNINGS: usize = 200;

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
    let Some(module) = modules::at(address) else {
        let page = address / PAGE * PAGE;
        return state().log.add_caller(
            "(generated code)".into(),
            page..page + PAGE,
            Traits::default(),
        );
    };
    let traits = Traits {
        is_cuda_runtime: module.is_named(&["libcudart"]),
        is_collective_library: module.is_named(&["libnccl", "librccl"]),
        has_own_locks: SETTINGS.races
            && module.has_symbol_with(&[
                "syscall\0",
                "futex",
                "GOMP_",
                "__kmpc_",
                "pthread_once",
                "mtx_unlock",
                "thrd_join",
            ]),
    };
    if traits.is_cuda_runtime {
        let driver = resolve::find("cuCtxGetCurrent").and_then(modules::at).unwrap_or_default();
        threads::ignore_calls_from([module.segment.clone(), driver.segment]);
    }
    let path = module.file();
    state().log.add_caller(path, module.segment, traits)
}

fn key(hazard: &Hazard) -> FindingKey {
    let origins = hazard.used.iter().chain(hazard.earlier.iter().filter(|_| hazard.kind.is_race()));
    (hazard.kind, origins.flat_map(|origin| origin.stack.iter().copied()).collect())
}

/// Logs a finding, or counts a repeat if the same call stack has had one of its kind. `hazard.used` must
/// be set.
#[cold]
pub fn finding(hazard: Hazard, is_certain: bool) {
    let total = match hazard.kind {
        Kind::UseAfterDestroy | Kind::DoubleDestroy => Some(&MISUSES),
        Kind::UnorderedCollectives | Kind::EmptyWait | Kind::SkippedWait => Some(&UNORDERED),
        _ => None,
    };
    total.into_iter().for_each(|total| _ = total.fetch_add(1, Ordering::Relaxed));
    let counter = {
        let (log, key) = (&mut state().log, key(&hazard));
        if let Some(repeats) = log.reported.get(&key) {
            repeats.fetch_add(1, Ordering::Relaxed);
            return;
        }
        let (has_room, overflow) = match hazard.kind.is_warning() {
            true => (log.warnings < MAX_WARNINGS, Coverage::DroppedWarnings as usize),
            false => (log.reported.len() - log.warnings < MAX_FINDINGS, UNLOGGED),
        };
        let Some(index) = has_room.then(|| log.new_counter()).flatten() else {
            log.counter(overflow).fetch_add(1, Ordering::Relaxed);
            return;
        };
        let repeats = log.counter(index);
        repeats.fetch_add(1, Ordering::Relaxed);
        log.warnings += usize::from(hazard.kind.is_warning());
        log.reported.insert(key, repeats);
        index
    };
    let entry = Entry::Counted { counter, finding: entry(hazard, is_certain, None).into() };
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
        let index = (log.provisional.len() < MAX_FINDINGS).then(|| log.new_counter());
        let Some(index) = index.flatten() else { return log.counter(UNLOGGED) };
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
    let creation = if kind.is_race() { "allocate" } else { "create" };
    let mut origins =
        [("use", used), ("destroy", destroyed), (creation, created), ("earlier", earlier)];
    if kind.is_race() {
        origins.swap(2, 3);
    }
    let stacks = origins
        .into_iter()
        .filter_map(|(role, origin)| Some((role.into(), stack(&origin?))))
        .collect();
    Entry::Finding { kind, is_certain, tally: counter, message, stacks }
}

/// A call stack as the log has it. This calls the dynamic loader, so the state must not be locked.
pub fn stack(origin: &Origin) -> Stack {
    let locate = |&address: &usize| {
        if address & PYTHON_FRAME != 0 {
            return Some((Default::default(), (address & !PYTHON_FRAME) as u64));
        }
        let module = modules::at(address).filter(|_| !modules::is_ours(address))?;
        Some((module.file(), (address - module.bias) as u64))
    };
    Stack { call: origin.call.into(), frames: origin.stack.iter().filter_map(locate).collect() }
}
