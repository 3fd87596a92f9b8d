//! A compiled scenario: loops unrolled, names turned into indices, expected values worked out.

use std::sync::Arc;

use streamgate_gpu::{Collective, CollectiveKind, DataType};

use super::format::StreamKind;
use crate::{
    expected::Values,
    journal::{Signature, Stage},
};

/// The index of a stream. Each `create` makes a new index, even for a name that was used before.
/// Index 0 is the null stream.
pub type StreamId = usize;
pub const NULL: StreamId = 0;

#[derive(Default)]
pub struct Program {
    /// The operations, each with the label of the step that it came from.
    pub ops: Vec<(Arc<str>, Op)>,
    pub stream_names: Vec<String>,
    pub stream_kinds: Vec<Option<StreamKind>>,
    /// The streams whose handles a `create` asks for.
    pub wanted_handles: Vec<StreamId>,
    pub buffer_names: Vec<String>,
    pub events: usize,
    pub holds: usize,
    /// Whether the scenario may pass when a blocking destroy ends a hold before its expectation is
    /// checked.
    pub allows_blocking_destroy: bool,
    /// Whether two calls of one communicator are ever in flight with only the library to order
    /// them.
    pub relies_on_call_order: bool,
    /// The size of all collectives' inputs together, for one rank.
    pub reduced_bytes: u64,
}

/// A collective, with the indices of its stream, its communicator and its two buffers.
#[derive(Clone, Copy)]
pub struct CollectiveOp {
    pub collective: Collective,
    pub stream: StreamId,
    pub comm: usize,
    pub from: usize,
    pub to: usize,
}

/// What a stream must do during a hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expectation {
    /// The stream must not finish. If it does, an edge is lost.
    Blocked,
    /// The stream must finish. If it does not, there is a false edge.
    Free,
    /// The stream must finish. If it does not, a shared queue may have faked or hidden an edge, and
    /// the run is inconclusive.
    FreeForProof,
}

/// One operation of a compiled scenario.
pub enum Op {
    Allocate {
        buffer: usize,
        dtype: DataType,
        elements: usize,
    },
    Create {
        stream: StreamId,
        handle_of: Option<StreamId>,
    },
    /// Destroys a stream. `pending_holds` are the unreleased holds that the stream's work waits
    /// for.
    Destroy {
        stream: StreamId,
        pending_holds: Vec<usize>,
    },
    Fill {
        stream: StreamId,
        to: usize,
        seed: u32,
    },
    Add {
        stream: StreamId,
        from: usize,
        to: usize,
    },
    Copy {
        stream: StreamId,
        from: usize,
        to: usize,
    },
    Group {
        collectives: Vec<CollectiveOp>,
        after_destroy: bool,
    },
    Remake {
        comm: usize,
    },
    /// Captures a collective into a graph. Graphs are numbered in the order of their capture.
    Capture {
        call: CollectiveOp,
    },
    Replay {
        stream: StreamId,
        graph: usize,
        /// The collective that the graph holds.
        kind: CollectiveKind,
    },
    Record {
        stream: StreamId,
        event: usize,
    },
    Wait {
        stream: StreamId,
        event: usize,
    },
    Sync {
        stream: Option<StreamId>,
    },
    Hold {
        stream: StreamId,
        hold: usize,
    },
    Release {
        hold: usize,
    },
    ProveDangling {
        stream: StreamId,
    },
    /// Proves that a stream and a hold are on different queues. The stream is `replaceable` if it
    /// has had no work and needs no particular handle.
    ProveIndependent {
        stream: StreamId,
        hold: usize,
        replaceable: bool,
    },
    Expect {
        stream: StreamId,
        hold: usize,
        expectation: Expectation,
    },
    Check {
        buffer: usize,
        expected: Values,
        signature: Signature,
    },
}

impl Op {
    /// The stream whose thread runs the operation, or `None` for the main thread.
    pub fn stream(&self) -> Option<StreamId> {
        match *self {
            Self::Allocate { .. }
            | Self::Remake { .. }
            | Self::Release { .. }
            | Self::ProveDangling { .. }
            | Self::Check { .. } => None,
            Self::Sync { stream } => stream,
            Self::Group { ref collectives, .. } => Some(collectives[0].stream),
            Self::Capture { call } => Some(call.stream),
            Self::Create { stream, .. }
            | Self::Destroy { stream, .. }
            | Self::Fill { stream, .. }
            | Self::Add { stream, .. }
            | Self::Copy { stream, .. }
            | Self::Replay { stream, .. }
            | Self::Record { stream, .. }
            | Self::Wait { stream, .. }
            | Self::Hold { stream, .. }
            | Self::ProveIndependent { stream, .. }
            | Self::Expect { stream, .. } => Some(stream),
        }
    }

    /// The stage that the journal shows during the operation.
    pub fn stage(&self) -> Stage {
        match self {
            Self::Group { after_destroy: true, .. } => Stage::AfterDestroy,
            Self::Hold { .. } | Self::ProveIndependent { .. } | Self::Expect { .. } => {
                Stage::OwnTime
            }
            Self::Destroy { pending_holds, .. } if !pending_holds.is_empty() => Stage::OwnTime,
            _ => Stage::Stack,
        }
    }
}

/// Derives one rank's seed from the seed of a fill step.
pub fn rank_seed(seed: u32, rank: u32) -> u32 {
    seed.wrapping_mul(1021).wrapping_add(rank)
}
