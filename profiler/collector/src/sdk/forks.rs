//! Stops a child that was forked after HSA started from using the HSA and SDK state that it
//! inherited.
//!
//! Such a child cannot use the GPU. The SDK's
//! exit handler runs in it too, and waits on HSA signals that only the parent has: the child would
//! stall or crash. So the functions for that wait return at once there.

use std::sync::{
    Once,
    atomic::{AtomicBool, Ordering},
};

use super::hsa::{CoreTable, Entry};

type Wait = unsafe extern "C" fn(u64, u32, i64, u64, u32) -> i64;

static DESTROY_SIGNAL: Entry<unsafe extern "C" fn(u64) -> u32> = Entry::at(320);
static WAIT_RELAXED: Entry<Wait> = Entry::at(360);
static WAIT_ACQUIRE: Entry<Wait> = Entry::at(368);

static IS_INHERITED: AtomicBool = AtomicBool::new(false);

/// Whether this process was forked from one in which HSA had started.
#[inline]
pub fn hsa_is_inherited() -> bool {
    IS_INHERITED.load(Ordering::Relaxed)
}

/// Registers the fork handler. Call this once HSA has started.
pub fn watch() {
    static ONCE: Once = Once::new();
    extern "C" fn in_child() {
        IS_INHERITED.store(true, Ordering::Relaxed);
    }
    // SAFETY: this library is never unloaded.
    ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

/// Wraps HSA's signal functions. This must happen before the SDK gets the table, since the SDK
/// calls HSA through a copy of it.
pub fn guard_signals(table: CoreTable) {
    DESTROY_SIGNAL.wrap(table, destroy_signal);
    WAIT_RELAXED.wrap(table, wait::<false>);
    WAIT_ACQUIRE.wrap(table, wait::<true>);
}

unsafe extern "C" fn destroy_signal(signal: u64) -> u32 {
    // SAFETY: the caller's argument is passed unchanged to the wrapped function.
    if hsa_is_inherited() { 0 } else { unsafe { DESTROY_SIGNAL.original()(signal) } }
}

unsafe extern "C" fn wait<const ACQUIRES: bool>(
    signal: u64,
    condition: u32,
    value: i64,
    timeout: u64,
    state: u32,
) -> i64 {
    if hsa_is_inherited() {
        // The SDK waits for counts of unfinished work to reach zero.
        return 0;
    }
    let entry = if ACQUIRES { &WAIT_ACQUIRE } else { &WAIT_RELAXED };
    // SAFETY: the caller's arguments are passed unchanged to the wrapped function.
    unsafe { entry.original()(signal, condition, value, timeout, state) }
}
