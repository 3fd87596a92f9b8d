//! Tells from a library's calls which of RCCL's ways to order launches it has. Its version does not.

use std::ops::BitOrAssign;

/// Something that a library was seen to do. All but the last three concern a group with one stream.
#[derive(Clone, Copy)]
pub(crate) enum Habit {
    Launches,
    Stops,
    Records,
    WaitsForNothing,
    WaitsOnSameStream,
    NoWaitOnSameStream,
    UsesOwnStream,
    RecordsOnLastStream,
    WaitsAfterNull,
    NoWaitAfterNull,
    StopsOnSeveralStreams,
    NoStopOnSeveralStreams,
    /// One event serves for plain records and as a stop event.
    MixesEvents,
}

/// A set of habits, as bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Habits(pub u64);

impl BitOrAssign for Habits {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl Habits {
    pub(crate) fn note(&mut self, habit: Habit, seen: bool) {
        self.0 |= u64::from(seen) << habit as u32;
    }

    fn has(self, habit: Habit) -> bool {
        self.0 >> habit as u32 & 1 != 0
    }

    /// The variants that fit all that was seen, and why. `None` if no plain collective was seen.
    /// An empty list means a library that is like none of them.
    pub fn resemblance(self) -> Option<(Vec<&'static str>, &'static str)> {
        use Habit::*;
        let has = |habit| self.has(habit);
        let (fits, why): (&[(&str, bool)], _) = match () {
            () if !has(Launches) => return None,
            () if has(UsesOwnStream) => {
                (&[], "it orders every launch through a stream of its own, as NCCL does")
            }
            () if has(RecordsOnLastStream) => (
                &[("record-on-switch", true)],
                "at a switch it records on the stream that it remembers",
            ),
            () if has(Stops) => (
                &[
                    (
                        "null-exempt",
                        !has(WaitsAfterNull) && !has(StopsOnSeveralStreams) && !has(MixesEvents),
                    ),
                    ("fused", !has(NoWaitAfterNull) && !has(StopsOnSeveralStreams)),
                    (
                        "safe",
                        !has(NoWaitAfterNull) && !has(NoStopOnSeveralStreams) && !has(MixesEvents),
                    ),
                ],
                "it binds a stop event to each launch",
            ),
            () if has(Records) => (
                &[("tag", !has(WaitsOnSameStream)), ("safe", !has(NoWaitOnSameStream))],
                "it records an event after each launch",
            ),
            () => (
                &[
                    ("never-recorded", true),
                    ("record-on-switch", !has(WaitsForNothing) && !has(NoWaitAfterNull)),
                ],
                "it binds and records no event at a launch",
            ),
        };
        Some((fits.iter().filter(|(_, fits)| *fits).map(|&(name, _)| name).collect(), why))
    }
}
