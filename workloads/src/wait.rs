//! Waiting for what a kernel does, without a call into the runtime.

use std::{
    thread,
    time::{Duration, Instant},
};

/// Polls until `done`, and returns whether that came in time.
pub fn within(limit: Duration, done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    loop {
        // The clock first: if this thread was stalled, the flags get one more look.
        let late = start.elapsed() > limit;
        if done() {
            return true;
        }
        if late {
            return false;
        }
        thread::sleep(Duration::from_micros(200));
    }
}
