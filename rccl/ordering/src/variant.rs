//! The ordering variants, and what each needs from a runtime.

use std::{fmt, str::FromStr};

/// One way to order a communicator's launches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    /// RCCL before #3741.
    NullExempt,
    /// RCCL from #3741 to #5800.
    NeverRecorded,
    /// RCCL with #6130.
    RecordOnSwitch,
    /// The fix proposed in #10576.
    Tag,
    /// RCCL with #10608.
    Fused,
    /// streamgate's own variant, which keeps all eager launches in order on any runtime.
    Safe,
}

/// The two properties of a runtime that ordering depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Runtime {
    /// Whether a launch can carry a stop event, which completes when the kernel does.
    pub stop_events: bool,
    /// Whether destroying a stream waits for its work, so that a reused handle proves that the work
    /// has ended.
    pub destroy_blocks: bool,
}

impl Runtime {
    /// Whether eager work may wait for an event whose last record was captured into a graph. HIP
    /// allows that. CUDA, the runtime without stop events, returns an error.
    pub(crate) fn waits_on_captured_events(self) -> bool {
        self.stop_events
    }
}

/// The error for a variant that needs a feature which the runtime lacks.
#[derive(Debug, thiserror::Error)]
#[error("{0} binds its event to the launch as a stop event, which this runtime cannot express")]
pub struct Inexpressible(Variant);

/// The error for a name that no variant has.
#[derive(Debug, thiserror::Error)]
#[error("no variant is called `{0}`; the variants are {names}", names = Variant::ALL.map(Variant::name).join(", "))]
pub struct UnknownVariant(String);

impl Variant {
    /// Every variant, oldest first.
    pub const ALL: [Self; 6] = [
        Self::NullExempt,
        Self::NeverRecorded,
        Self::RecordOnSwitch,
        Self::Tag,
        Self::Fused,
        Self::Safe,
    ];

    /// The name that follows `ref:`.
    pub fn name(self) -> &'static str {
        match self {
            Self::NullExempt => "null-exempt",
            Self::NeverRecorded => "never-recorded",
            Self::RecordOnSwitch => "record-on-switch",
            Self::Tag => "tag",
            Self::Fused => "fused",
            Self::Safe => "safe",
        }
    }

    /// A one-line description of the variant, with the RCCL change that it comes from.
    pub fn summary(self) -> &'static str {
        match self {
            Self::NullExempt => {
                "before #3741: waits on a stop event, unless the last stream was null"
            }
            Self::NeverRecorded => "#3741 to #5800: waits on an event that nothing records",
            Self::RecordOnSwitch => "#6130: records on the remembered stream, which may be gone",
            Self::Tag => "#10576: records at every launch, waits when the handle differs",
            Self::Fused => "#10608: as tag, with the record bound to the launch",
            Self::Safe => "ours: loses no edge between eager launches, on any runtime",
        }
    }

    /// Checks that the variant can run on `runtime`.
    pub fn check(self, runtime: Runtime) -> Result<(), Inexpressible> {
        match self {
            Self::NullExempt | Self::Fused if !runtime.stop_events => Err(Inexpressible(self)),
            _ => Ok(()),
        }
    }
}

impl FromStr for Variant {
    type Err = UnknownVariant;

    fn from_str(name: &str) -> Result<Self, UnknownVariant> {
        Self::ALL
            .into_iter()
            .find(|variant| variant.name() == name)
            .ok_or_else(|| UnknownVariant(name.into()))
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
