//! Tells how long a thread may be paused that retries a call in a tight loop.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

/// A call continues a loop if it comes this soon after the last one returned.
const LONGEST_GAP: Duration = Duration::from_micros(100);
/// A loop is not paused before it has lasted this long.
const PATIENCE: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(4);

thread_local! {
    /// When the thread's loop began, and when its last call returned.
    static LOOP: Cell<Option<(Instant, Instant)>> = const { Cell::new(None) };
}

/// Notes a call that found nothing to do, and calls `pause`. Its argument is zero, or in a loop a
/// quarter of the time that the loop has lasted. So the loop ends at most that much later.
pub fn retry<T>(pause: impl FnOnce(Duration) -> T) -> T {
    let now = Instant::now();
    let ongoing = LOOP.get().filter(|&(_, returned)| now - returned < LONGEST_GAP);
    let began = ongoing.map_or(now, |(began, _)| began);
    let lasted = Some(now - began).filter(|&lasted| lasted >= PATIENCE).unwrap_or_default();
    let result = pause(LONGEST_PAUSE.min(lasted / 4));
    LOOP.set(Some((began, Instant::now())));
    result
}

/// Notes a call that had something to do, which ends the thread's loop.
pub fn succeed() {
    LOOP.set(None);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loop_with_no_gaps_is_paused_and_never_for_long() {
        let (now, short) = (Instant::now(), Duration::from_millis(2));
        let pause = |lasted, returned| {
            LOOP.set(Some((now - lasted, returned)));
            retry(|pause| pause)
        };
        // A return in the future leaves no gap, however slowly this test runs.
        let no_gap = now + Duration::from_secs(100);
        assert_eq!(pause(100 * short, no_gap), LONGEST_PAUSE);
        assert!(pause(short, no_gap) >= short / 4);
        assert_eq!(pause(100 * short, now - short), Duration::ZERO);
        LOOP.set(Some((now - short, no_gap)));
        succeed();
        assert_eq!(retry(|pause| pause), Duration::ZERO);
    }
}
