//! Intercepts the HSA calls after which a queue may have work, so that its thread need not poll often,
//! and the call in which a host thread waits for a queue.

use std::{
    sync::{OnceLock, atomic::AtomicI64},
    time::Duration,
};

use super::lookup::hsa_function;
use crate::{
    queue::{self, Sleep},
    waiters::{self, Condition},
    watch,
};

/// The HSA runtime's own function, which is looked up once.
macro_rules! real {
    ($name:literal as $type:ty) => {{
        static REAL: OnceLock<$type> = OnceLock::new();
        *REAL.get_or_init(|| hsa_function($name))
    }};
}

type Store = unsafe extern "C" fn(*const i64, i64);
type AsyncCopy = unsafe extern "C" fn(u64, u64, u64, u64, u64, u32, u64, u64) -> u32;
type CopyOnEngine = unsafe extern "C" fn(u64, u64, u64, u64, u64, u32, u64, u64, u32, bool) -> u32;

/// Stores to a signal, and wakes the queues that may wait for that.
unsafe fn store(real: Store, signal: *const i64, value: i64) {
    // SAFETY: the caller's pointers are valid for the real function. A signal begins with its kind,
    // which is negative for a doorbell. It is read first, since the store may let the signal be freed.
    let is_doorbell = unsafe { *signal < 0 };
    if is_doorbell {
        // SAFETY: as above. A doorbell's seventh word is the address of its queue.
        watch::ring_doorbell(unsafe { *signal.add(6) } as u64, value as u64);
    }
    // SAFETY: as above.
    unsafe { real(signal, value) };
    queue::wake(if is_doorbell { Sleep::ForPacket } else { Sleep::InPacket });
}

fn after_copy(status: u32) -> u32 {
    queue::wake(Sleep::ForPacket);
    status
}

hooks! {
    fn [virtual_hsa_signal_store_relaxed](signal: *const i64, value: i64) -> () {
        store(real!(c"hsa_signal_store_relaxed" as Store), signal, value)
    }
    fn [virtual_hsa_signal_store_screlease](signal: *const i64, value: i64) -> () {
        store(real!(c"hsa_signal_store_screlease" as Store), signal, value)
    }

    // The runtime rings a copy engine's doorbell itself.
    fn [virtual_hsa_amd_memory_async_copy](to: u64, to_agent: u64, from: u64, from_agent: u64, bytes: u64, count: u32, awaited: u64, done: u64) -> u32 {
        after_copy(real!(c"hsa_amd_memory_async_copy" as AsyncCopy)(to, to_agent, from, from_agent, bytes, count, awaited, done))
    }
    fn [virtual_hsa_amd_memory_async_copy_on_engine](to: u64, to_agent: u64, from: u64, from_agent: u64, bytes: u64, count: u32, awaited: u64, done: u64, engine: u32, forces_engine: bool) -> u32 {
        let real = real!(c"hsa_amd_memory_async_copy_on_engine" as CopyOnEngine);
        after_copy(real(to, to_agent, from, from_agent, bytes, count, awaited, done, engine, forces_engine))
    }

    // The timeout is in ticks of the system's clock, which are nanoseconds here. A signal's value is
    // its second word.
    fn [virtual_hsa_signal_wait_scacquire](signal: *mut i64, condition: u32, wanted: i64, timeout: u64, state: u32) -> i64 {
        queue::wake(Sleep::ForPacket);
        let has_timed_out = waiters::comparison(condition).is_some_and(|compare| {
            let value = AtomicI64::from_ptr(signal.add(1));
            !waiters::wait(Condition { value, compare, wanted }, Duration::from_nanos(timeout))
        });
        let real = real!(c"hsa_signal_wait_scacquire" as unsafe extern "C" fn(*mut i64, u32, i64, u64, u32) -> i64);
        real(signal, condition, wanted, if has_timed_out { 0 } else { timeout }, state)
    }
}
