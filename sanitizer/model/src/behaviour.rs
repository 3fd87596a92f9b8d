//! Infers a library's ordering variant from the runtime calls that it makes. A library's version
//! number does not identify its variant.

use std::ops::BitOrAssign;

/// One thing that a library was seen to do. All but the last three apply to a group with one
/// stream.
#[derive(Clone, Copy)]
pub(crate) enum Behaviour {
    Launches,
    /// The launch has a stop event.
    Stops,
    Records,
    /// The library waits for an event that has never been recorded.
    WaitsForNothing,
    WaitsOnSameStream,
    NoWaitOnSameStream,
    UsesOwnStream,
    RecordsOnLastStream,
    WaitsAfterNull,
    NoWaitAfterNull,
    StopsOnSeveralStreams,
    NoStopOnSeveralStreams,
    /// The library uses one event both for plain records and as a stop event.
    MixesEvents,
}

/// The set of behaviours that a library has shown, as bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Behaviours(pub u64);

impl BitOrAssign for Behaviours {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl Behaviours {
    pub(crate) fn note(&mut self, behaviour: Behaviour, seen: bool) {
        self.0 |= u64::from(seen) << behaviour as u32;
    }

    fn has(self, behaviour: Behaviour) -> bool {
        self.0 >> behaviour as u32 & 1 != 0
    }

    /// The ordering variants that fit every observed behaviour, and the reason in words. The list
    /// is empty if the library is like none of them. Returns `None` if no single-stream collective
    /// was seen.
    pub fn matching_variants(self) -> Option<(Vec<&'static str>, &'static str)> {
        use Behaviour::*;
        let has = |behaviour| self.has(behaviour);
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

    /// An alias, for compatibility with release 0.1.0, of [`Self::matching_variants`].
    #[doc(hidden)]
    pub fn resemblance(self) -> Option<(Vec<&'static str>, &'static str)> {
        self.matching_variants()
    }
}
