//! Waiting for what a kernel does, without a call into the runtime.

use std::{
    thread,
    time::{Duration, Instant},
};

/// Of a longer gap between two polls, the rest is time in which this process could not run.
const LONGEST_STEP: Duration = Duration::from_millis(100);

/// Polls until `done`, and returns whether that came in time. Time in which the process was
/// suspended does not count.
pub fn within(limit: Duration, done: impl Fn() -> bool) -> bool {
    let (mut waited, mut polled) = (Duration::ZERO, Instant::now());
    loop {
        // The clock first: if this thread was stalled, the flags get one more look.
        let step = polled.elapsed();
        (waited, polled) = (waited + step.min(LONGEST_STEP), polled + step);
        let late = waited > limit;
        if done() {
            return true;
        }
        if late {
            return false;
        }
        thread::sleep(Duration::from_micros(200));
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
                thread::sleep(4 * LONGEST_STEP);
            }
            polls.get() == 3
        };
        assert!(within(3 * LONGEST_STEP, third_poll));
        assert!(!within(Duration::from_millis(1), || false));
    }
}
