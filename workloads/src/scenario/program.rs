//! A compiled scenario: loops unrolled, names turned into indices, expected values worked out.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use streamgate_gpu::{Collective, CollectiveKind, DataType};

use super::step::{MadeBy, StreamKind};
use crate::{
    expected::Values,
    journal::{Signature, Stage},
};

/// The index of a stream. Each `create` makes a new index, even for a name that was used before.
/// Index 0 is the null stream.
pub type StreamId = usize;
pub const NULL: StreamId = 0;

/// Operations, each with the label of the step that it came from.
pub type Ops = Vec<(Arc<str>, Op)>;

/// Something that not every stack, or every spread of ranks over processes, can give a program.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Function(&'static str),
    Fp8,
    LegacyHandle,
    ImplicitOrder,
    /// Threads call at once, so implicit order would differ between the ranks.
    NoImplicitOrder,
    SecondDevice,
    /// All ranks are in one process.
    OneProcess,
    /// Each rank has a process of its own. One thread can drive several ranks only in a group.
    OwnProcess,
}

#[derive(Default)]
pub struct Program {
    pub ops: Ops,
    /// Each need, with the label of the first step that has it.
    pub needs: BTreeMap<Need, Arc<str>>,
    pub made_by: Vec<MadeBy>,
    /// Whether the sanitizer's clocks check each call.
    pub checks_order: bool,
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
    /// A send stands for a send to the rank that is `root` ahead, and a receive from the rank that
    /// is as far behind.
    pub collective: Collective,
    pub stream: StreamId,
    pub comm: usize,
    pub from: usize,
    pub to: usize,
    pub is_grouped: bool,
    pub is_nested: bool,
    pub on_other_device: bool,
    pub has_legacy_handle: bool,
    /// Whether only the library orders the call after its communicator's last one.
    pub relies_on_call_order: bool,
    /// Whether the call waits for a hold that has not been released.
    pub is_held: bool,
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
    /// Makes arrays of zeros, each given by its index, its type and its length.
    Allocate {
        arrays: Vec<(usize, DataType, usize)>,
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
        up_to: Option<u32>,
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
    /// Aborts a communicator, and makes it again. With a stream, rank 0 first queues a collective
    /// there that its peers never join.
    Abort {
        comm: usize,
        stream: Option<StreamId>,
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
        comm: usize,
        /// Whether the host waits for the device before and after.
        is_alone: bool,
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
    Poll {
        stream: StreamId,
    },
    Pause {
        rank: u32,
        time: Duration,
    },
    Parallel {
        threads: Vec<Ops>,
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
        expected: Arc<Values>,
        signature: Signature,
    },
}

impl Op {
    /// The stream whose thread runs the operation, or `None` for the main thread.
    pub fn stream(&self) -> Option<StreamId> {
        match *self {
            Self::Allocate { .. }
            | Self::Remake { .. }
            | Self::Pause { .. }
            | Self::Parallel { .. }
            | Self::Release { .. }
            | Self::ProveDangling { .. }
            | Self::Check { .. } => None,
            Self::Sync { stream } | Self::Abort { stream, .. } => stream,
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
            | Self::Poll { stream }
            | Self::Hold { stream, .. }
            | Self::ProveIndependent { stream, .. }
            | Self::Expect { stream, .. } => Some(stream),
        }
    }

    /// The stage that the journal shows during the operation.
    pub fn stage(&self) -> Stage {
        match self {
            Self::Group { after_destroy: true, .. } => Stage::AfterDestroy,
            Self::Pause { .. }
            | Self::Hold { .. }
            | Self::ProveIndependent { .. }
            | Self::Expect { .. } => Stage::OwnTime,
            Self::Destroy { pending_holds, .. } if !pending_holds.is_empty() => Stage::OwnTime,
            _ => Stage::Stack,
        }
    }
}

/// Derives one rank's seed from the seed of a fill step.
pub fn rank_seed(seed: u32, rank: u32) -> u32 {
    seed.wrapping_mul(1021).wrapping_add(rank)
}
