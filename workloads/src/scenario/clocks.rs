//! Checks the order of collective calls with the preloaded sanitizer's vector clocks.
//!
//! The clocks follow every record, wait and launch that the library makes. So they tell at once
//! whether a call is ordered, where a hold must wait to see that a stream stays blocked.

use serde::{Deserialize, Serialize};
use streamgate_gpu::{Api, Stream, loader};
use streamgate_hazards::{Order, Point};

use crate::{
    error::{Error, Result},
    journal::Signature,
};

/// What a call did wrong, from the gravest on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FaultKind {
    /// The library used a destroyed stream or event.
    DestroyedHandle,
    /// A call returned `ncclSuccess` before its work was queued. This takes no clocks to see.
    EarlySuccess,
    /// One of a group's streams does not follow another, which NCCL's guide promises.
    GroupOrder,
    /// A call does not follow its communicator's last one.
    CallOrder,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    pub rank: u32,
    /// How many collective steps the communicator had taken before this one.
    pub earlier_calls: u64,
}

impl FaultKind {
    pub fn signature(self) -> Signature {
        match self {
            Self::DestroyedHandle => Signature::StaleStream,
            Self::EarlySuccess | Self::GroupOrder | Self::CallOrder => Signature::LostEdge,
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::DestroyedHandle => "the library used a destroyed stream or event",
            Self::EarlySuccess => {
                "a call returned ncclSuccess, and not ncclInProgress, before its work was queued"
            }
            Self::GroupOrder => "nothing orders one of a group's streams after the other",
            Self::CallOrder => "nothing orders a call after its communicator's last one",
        }
    }
}

/// The functions of `sanitizer/preload/src/query.rs`.
#[derive(Clone, Copy)]
pub struct Clocks {
    is_cuda: bool,
    point: extern "C" fn(usize, bool) -> Point,
    order: extern "C" fn(usize, bool, Point) -> Order,
    findings: extern "C" fn(bool) -> u64,
}

impl Clocks {
    pub fn bind(api: Api) -> Result<Self> {
        let (scope, absent) =
            (loader::global_scope(), |_| Error::Harness("the sanitizer is not loaded".into()));
        // SAFETY: the types are those of the sanitizer's exports, and it is never unloaded.
        unsafe {
            Ok(Self {
                is_cuda: api == Api::Cuda,
                point: *scope.get("streamgate_sanitizer_point").map_err(absent)?,
                order: *scope.get("streamgate_sanitizer_order").map_err(absent)?,
                findings: *scope.get("streamgate_sanitizer_findings").map_err(absent)?,
            })
        }
    }

    /// Marks the place that `stream` has reached. Its device must be current.
    pub fn point(&self, stream: &Stream) -> Point {
        (self.point)(stream.handle().0, self.is_cuda)
    }

    /// Whether the next work on `stream` comes after `point`. Its device must be current.
    pub fn order(&self, stream: &Stream, point: Point) -> Order {
        (self.order)(stream.handle().0, self.is_cuda, point)
    }

    /// How often the sanitizer has seen a destroyed handle used, and a kernel left unordered.
    pub fn findings(&self) -> [(FaultKind, u64); 2] {
        [
            (FaultKind::DestroyedHandle, (self.findings)(true)),
            (FaultKind::CallOrder, (self.findings)(false)),
        ]
    }
}
