//! Polling for a kernel's progress, without a call into the runtime.

use std::{
    thread,
    time::{Duration, Instant},
};

/// The most time that one gap between polls counts for. In a longer gap, the process was not
/// running.
const MAX_POLL_GAP: Duration = Duration::from_millis(100);

/// Polls until `done` returns true, and returns whether that happened within `limit`. Time in which
/// the process was suspended does not count.
pub fn within(limit: Duration, done: impl Fn() -> bool) -> bool {
    let (mut waited, mut polled) = (Duration::ZERO, Instant::now());
    loop {
        // Read the clock before `done`, so that a thread that was stalled checks once more before
        // it times out.
        let step = polled.elapsed();
        (waited, polled) = (waited + step.min(MAX_POLL_GAP), polled + step);
        let late = waited > limit;
        if done() {
            return true;
        }
        if late {
            return false;
        }
        // Polls become rarer as the wait goes on, so that a long wait costs little CPU time.
        thread::sleep((waited / 8).clamp(Duration::from_micros(20), Duration::from_millis(10)));
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_pause_that_outlasts_the_limit_does_not_end_the_wait() {
        let polls = Cell::new(0);
        let third_poll = || {
            if polls.replace(polls.get() + 1) == 0 {
                thread::sleep(4 * MAX_POLL_GAP);
            }
            polls.get() == 3
        };
        assert!(within(3 * MAX_POLL_GAP, third_poll));
        assert!(!within(Duration::from_millis(1), || false));
    }
}
