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
    /// Where the stream or event was created, if that was seen.
    pub created: Option<Origin>,
    /// Where the stream or event was destroyed.
    pub destroyed: Option<Origin>,
    /// The collective that should have come first.
    pub earlier: Option<Origin>,
}

impl Hazard {
    pub(crate) fn new(kind: Kind, message: String) -> Self {
        Self { kind, message, used: None, created: None, destroyed: None, earlier: None }
    }
}
