//! Estimates the source's clock from the CPU's cycle counter, which is much faster to read.
//!
//! Each thread reads the source's clock again after a few tens of microseconds, or when the counter
//! jumps. So neither a drifting rate nor a move to another core can cause a large error in a
//! reading.

use std::{arch::x86_64::_rdtsc, cell::Cell};

use crate::source::Source;

const STALE_AFTER_CYCLES: u64 = 1 << 16;
/// The rate is measured over this many cycles, so that one interrupted reading does not distort it.
const RATE_CYCLES: u64 = 1 << 24;
const FRACTION_BITS: u32 = 24;

#[derive(Clone, Copy)]
struct Reading {
    cycles: u64,
    time: i64,
}

struct Clock {
    /// The reading at which the current measurement of the rate began.
    base: Cell<Option<Reading>>,
    /// The latest reading of the source's clock.
    anchor: Cell<Reading>,
    /// Nanoseconds in a cycle, as a fixed-point number. Zero until it is known.
    rate: Cell<u64>,
    latest: Cell<i64>,
}

impl Clock {
    const fn new() -> Self {
        Self {
            base: Cell::new(None),
            anchor: Cell::new(Reading { cycles: 0, time: 0 }),
            rate: Cell::new(0),
            latest: Cell::new(0),
        }
    }

    #[inline]
    fn read(&self, cycles: impl Fn() -> u64, exact: impl FnOnce() -> i64) -> i64 {
        let (anchor, rate) = (self.anchor.get(), self.rate.get());
        let passed = cycles().wrapping_sub(anchor.cycles);
        let time = if rate != 0 && passed < STALE_AFTER_CYCLES {
            (anchor.time + ((passed * rate) >> FRACTION_BITS) as i64).max(self.latest.get())
        } else {
            // The cycles are read second, so that an interruption makes later readings early and
            // never late: a launch must not seem to follow its own work.
            let time = exact();
            self.adjust(Reading { cycles: cycles(), time })
        };
        self.latest.set(time);
        time
    }

    #[cold]
    fn adjust(&self, now: Reading) -> i64 {
        self.anchor.set(now);
        let base = self.base.get().unwrap_or(now);
        let (cycles, time) = (now.cycles.wrapping_sub(base.cycles), now.time - base.time);
        if cycles >= RATE_CYCLES {
            let rate = (u128::try_from(time).unwrap_or(0) << FRACTION_BITS) / u128::from(cycles);
            // No counter is slower than 100 MHz, so one of the two clocks has jumped.
            self.rate.set(if rate < 10 << FRACTION_BITS { rate as u64 } else { 0 });
        }
        self.base.set(Some(if cycles >= RATE_CYCLES { now } else { base }));
        // Time on one thread never goes backwards, unless the source's clock was itself set back.
        Some(self.latest.get())
            .filter(|latest| (0..STALE_AFTER_CYCLES as i64).contains(&(latest - now.time)))
            .unwrap_or(now.time)
    }
}

#[inline]
pub fn now(source: &(impl Source + ?Sized)) -> i64 {
    thread_local!(static CLOCK: Clock = const { Clock::new() });
    // SAFETY: every x86-64 CPU has the instruction.
    CLOCK.with(|clock| clock.read(|| unsafe { _rdtsc() }, || source.now()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readings_stay_on_the_sources_clock_which_is_seldom_asked_even_after_the_counter_jumps() {
        let (clock, mut asked) = (Clock::new(), 0);
        for time in (1_000_000..60_000_000).step_by(500) {
            let jump = if time > 30_000_000 { u64::MAX / 3 } else { 0 };
            let exact = || {
                asked += 1;
                time
            };
            let read = clock.read(|| 3 * time as u64 + jump, exact);
            assert!((time - 2..=time).contains(&read), "{read} at {time}");
        }
        assert!(asked < 30_000, "{asked}");
    }
}
