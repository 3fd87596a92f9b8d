//! The hazards that the model reports.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

/// The kinds of misuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// A call was given a destroyed stream or event.
    UseAfterDestroy,
    /// A stream or event was destroyed again.
    DoubleDestroy,
    /// Nothing orders two collectives of one communicator.
    UnorderedCollectives,
    /// Work is left unordered by a wait for an event that was never recorded.
    EmptyWait,
    /// Work is left unordered by a wait that HIP skips, because the event's stream has been
    /// destroyed.
    SkippedWait,
    /// Two accesses to memory overlap, one writes, and nothing orders them.
    MemoryRace,
    /// The same, where an access is only inferred, or an order may have gone unseen.
    PossibleRace,
    /// A query or a synchronize makes HIP read the destroyed stream that the event remembers.
    StaleEvent,
    /// Two ranks issue collectives of two communicators in opposite orders.
    CommunicatorOrder,
    /// A call that should have queued work or made an edge returned an error.
    FailedCall,
    /// Very many streams or events from one place are alive.
    Leak,
}

impl Kind {
    /// Whether a finding of this kind is a warning, which does not fail a run.
    pub fn is_warning(self) -> bool {
        matches!(self, Self::PossibleRace | Self::FailedCall | Self::Leak)
    }

    /// Whether a finding of this kind is about two accesses to memory.
    pub fn is_race(self) -> bool {
        matches!(self, Self::MemoryRace | Self::PossibleRace)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A call, and the return addresses that led to it, innermost first.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Origin {
    pub call: &'static str,
    pub stack: Arc<[usize]>,
}

/// One misuse of a stream, an event or a communicator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hazard {
    /// The kind of misuse.
    pub kind: Kind,
    /// A description for the user.
    pub message: String,
    /// The call at fault. The model's caller fills this in, because unwinding takes the dynamic
    /// loader's lock.
    pub used: Option<Origin>,
    /// Where the stream, the event or the memory was created, if that was seen.
    pub created: Option<Origin>,
    /// Where the stream or event was destroyed.
    pub destroyed: Option<Origin>,
    /// The collective or the access that should have come first.
    pub earlier: Option<Origin>,
}

impl Hazard {
    /// A hazard with no call stacks yet.
    pub fn new(kind: Kind, message: String) -> Self {
        Self { kind, message, used: None, created: None, destroyed: None, earlier: None }
    }
}
