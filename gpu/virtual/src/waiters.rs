//! Lets host threads sleep while they wait for a signal. The HSA runtime would spin, and so take a
//! core from the queue that it waits for.

use std::{
    sync::atomic::{AtomicI64, Ordering},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// A signal can also be changed by a kernel or by another process, which wake nobody.
const LONGEST_SLEEP: Duration = Duration::from_millis(2);

/// A signal's value, and what it is compared with.
#[derive(Clone, Copy)]
pub struct Condition {
    pub value: &'static AtomicI64,
    pub compare: fn(&i64, &i64) -> bool,
    pub wanted: i64,
}

impl Condition {
    fn is_met(&self) -> bool {
        (self.compare)(&self.value.load(Ordering::SeqCst), &self.wanted)
    }
}

static WAITERS: Mutex<Vec<(Condition, Thread)>> = Mutex::new(Vec::new());

/// The comparison that an `hsa_signal_condition_t` selects.
pub fn comparison(condition: u32) -> Option<fn(&i64, &i64) -> bool> {
    [i64::eq, i64::ne, i64::lt, i64::ge].get(condition as usize).copied()
}

/// Sleeps until the condition is met or `limit` has passed, and returns whether it is met. The
/// condition's value is not used afterwards.
pub fn wait(condition: Condition, limit: Duration) -> bool {
    if condition.is_met() {
        return true;
    }
    let (start, own) = (Instant::now(), thread::current());
    WAITERS.lock().push((condition, own.clone()));
    while !condition.is_met() && start.elapsed() < limit {
        thread::park_timeout(limit.saturating_sub(start.elapsed()).min(LONGEST_SLEEP));
    }
    WAITERS.lock().retain(|(_, thread)| thread.id() != own.id());
    condition.is_met()
}

/// Wakes each thread whose condition is met.
pub fn wake() {
    let waiters = WAITERS.lock();
    waiters
        .iter()
        .filter(|(condition, _)| condition.is_met())
        .for_each(|(_, thread)| thread.unpark());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_ends_when_its_condition_is_met_or_its_time_is_up() {
        static VALUE: AtomicI64 = AtomicI64::new(1);
        let below_one = Condition { value: &VALUE, compare: comparison(2).unwrap(), wanted: 1 };
        assert!(!wait(below_one, Duration::from_millis(5)));
        let waiter = thread::spawn(move || wait(below_one, Duration::MAX));
        VALUE.store(0, Ordering::SeqCst);
        wake();
        assert!(waiter.join().unwrap() && WAITERS.lock().is_empty());
    }
}
