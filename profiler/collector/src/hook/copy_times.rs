//! Corrects the wrong times that HIP is known to report for copies and memsets.
//!
//! HIP takes a command's times from the signals of its packets, and can take one from the wrong
//! signal. The true time is then lost, so the work is recorded with zero duration at its other
//! time.

use std::{
    ffi::c_int,
    ops::{Range, RangeInclusive},
    sync::{
        Once,
        atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering},
    },
};

/// These HIP versions report the end time of the signal that they read last. After a synchronize,
/// that can be the signal of a barrier which came before the copy.
const KEEPS_LAST_END: Range<c_int> = 70_200_000..70_300_000;
/// OpenCL's commands that read, write and copy a rectangle. The HSA runtime refuses one that starts
/// at an unaligned address. HIP then uses a kernel, and still reads the refused copy's unused signal.
const RECTANGLE_COPIES: RangeInclusive<u32> = 0x1201..=0x1203;
const RECENT_CALLS: usize = 4096;

pub struct CopyTimes {
    keeps_last_end: AtomicBool,
    /// The correlation id and the start of each recent call.
    calls: [(AtomicU64, AtomicI64); RECENT_CALLS],
}

impl CopyTimes {
    pub const fn new() -> Self {
        Self {
            keeps_last_end: AtomicBool::new(false),
            calls: [const { (AtomicU64::new(0), AtomicI64::new(0)) }; _],
        }
    }

    pub fn set_version(&self, version: c_int) {
        self.keeps_last_end.store(KEEPS_LAST_END.contains(&version), Ordering::Relaxed);
    }

    #[inline]
    pub fn note_call(&self, correlation: u64, time: i64) {
        let (id, start) = &self.calls[correlation as usize % RECENT_CALLS];
        id.store(correlation, Ordering::Relaxed);
        start.store(time, Ordering::Release);
    }

    fn call_start(&self, correlation: u64) -> Option<i64> {
        let (id, start) = &self.calls[correlation as usize % RECENT_CALLS];
        Some(start.load(Ordering::Acquire)).filter(|_| id.load(Ordering::Relaxed) == correlation)
    }

    /// Returns the start and the end to record. Times that are wrong in any other way are left for
    /// the trace checks to find.
    pub fn corrected(&self, command: u32, correlation: u64, times: [u64; 2]) -> [u64; 2] {
        let [start, end] = times.map(|time| time as i64);
        let spans_its_call =
            || self.call_start(correlation).is_some_and(|call| start < call && call <= end);
        let is_rectangle = RECTANGLE_COPIES.contains(&command);
        let reliable =
            if end < start && (is_rectangle || self.keeps_last_end.load(Ordering::Relaxed)) {
                start
            } else if is_rectangle && spans_its_call() {
                end
            } else {
                return times;
            };
        static WARNED: Once = Once::new();
        WARNED.call_once(|| {
            eprintln!("streamgate: HIP reported an impossible time for a copy or a memset; the trace gives such work no duration");
        });
        [reliable as u64; 2]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINEAR: u32 = 0x11f5;
    const RECTANGLE: u32 = 0x1203;

    #[test]
    fn an_end_before_the_start_is_corrected_only_on_hip_7_2_or_for_a_rectangle() {
        let times = CopyTimes::new();
        times.set_version(70_253_211);
        assert_eq!(times.corrected(LINEAR, 1, [50, 40]), [50, 50]);
        assert_eq!(times.corrected(LINEAR, 1, [50, 60]), [50, 60]);
        times.set_version(60_443_484);
        assert_eq!(times.corrected(LINEAR, 1, [50, 40]), [50, 40]);
        assert_eq!(times.corrected(RECTANGLE, 1, [50, 0]), [50, 50]);
    }

    #[test]
    fn a_start_before_the_call_is_corrected_only_for_a_rectangle_that_ends_after_it() {
        let times = CopyTimes::new();
        times.note_call(7, 100);
        assert_eq!(times.corrected(RECTANGLE, 7, [-9i64 as u64, 120]), [120, 120]);
        for (command, correlation, reported) in [
            (RECTANGLE, 7, [110, 120]),
            (RECTANGLE, 7, [80, 90]),
            (RECTANGLE, 7 + RECENT_CALLS as u64, [90, 120]),
            (LINEAR, 7, [90, 120]),
        ] {
            assert_eq!(times.corrected(command, correlation, reported), reported);
        }
    }
}
