//! What the compiler knows at some step of a scenario. The sibling modules hold its methods.

use std::collections::{HashMap, HashSet};

use streamgate_gpu::DataType;

use crate::{
    expected::Values,
    scenario::{
        order::{Clock, Moment, Uses},
        program::{CollectiveOp, Program, StreamId},
    },
};

/// The error is the reason alone; [`Compiler::steps`] adds the place.
pub type Checked<T> = Result<T, String>;

#[derive(Default)]
pub struct Compiler {
    pub ranks: u32,
    pub program: Program,
    pub steps_seen: usize,
    /// The latest stream of each name.
    pub stream_ids: HashMap<String, StreamId>,
    pub streams: Vec<StreamState>,
    pub arrays: Vec<Array>,
    pub events: HashMap<String, (usize, Clock)>,
    /// By the name of the held stream.
    pub holds: HashMap<String, ActiveHold>,
    /// Pairs of a stream and a held stream that a step proves independent.
    pub independent: HashSet<(StreamId, StreamId)>,
    pub communicators: Vec<Communicator>,
    /// The graphs whose arrays and communicator still exist, each with its number.
    pub graphs: HashMap<String, (usize, CollectiveOp)>,
    pub captures: usize,
    /// The work that the host has waited for.
    pub host: Clock,
    pub fills: u32,
}

pub struct Communicator {
    /// A stream that no step can name, which stands for its order.
    pub line: StreamId,
    /// A stream has been destroyed since its last collective.
    pub after_destroy: bool,
}

pub struct StreamState {
    pub live: bool,
    pub replaceable: bool,
    pub clock: Clock,
}

#[derive(Clone, Copy)]
pub struct ActiveHold {
    pub index: usize,
    pub moment: Moment,
}

pub struct Array {
    pub dtype: DataType,
    pub elements: usize,
    pub values: Values,
    pub uses: Uses,
}
