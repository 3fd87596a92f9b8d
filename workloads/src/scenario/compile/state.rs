//! What the compiler knows at some step of a scenario. The sibling modules hold its methods.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use streamgate_gpu::DataType;

use crate::{
    expected::Values,
    scenario::{
        order::{Clock, Timestamp, Uses},
        program::{CollectiveOp, Need, Program, StreamId},
    },
};

/// The result of compiling one step. The error is only the reason, to which [`Compiler::steps`]
/// adds the step's label.
pub type Checked<T> = Result<T, String>;

#[derive(Default)]
pub struct Compiler {
    pub ranks: u32,
    pub program: Program,
    pub steps_seen: usize,
    /// The label of the step that is being compiled.
    pub place: Arc<str>,
    /// Whether that step belongs to a thread of a `parallel` step.
    pub is_in_thread: bool,
    /// The latest stream of each name.
    pub stream_ids: HashMap<String, StreamId>,
    pub streams: Vec<StreamInfo>,
    pub arrays: Vec<Array>,
    pub events: HashMap<String, (usize, Clock)>,
    /// The unreleased holds, keyed by the held stream's name.
    pub holds: HashMap<String, ActiveHold>,
    /// The pairs of a stream and a held stream that a `prove-independent` step has covered.
    pub independent: HashSet<(StreamId, StreamId)>,
    pub communicators: Vec<Communicator>,
    /// Under implicit order, the work that the last launch of any communicator had to wait for.
    pub last_launch: Option<Clock>,
    /// The graphs whose arrays and communicator still exist, each with its number.
    pub graphs: HashMap<String, (usize, CollectiveOp)>,
    pub captures: usize,
    /// The work that the host has waited for.
    pub host: Clock,
    pub fills: u32,
}

impl Compiler {
    pub fn need(&mut self, need: Need) {
        self.program.needs.entry(need).or_insert_with(|| self.place.clone());
    }
}

pub struct Communicator {
    /// The ranks of each part, in that part's order. Only a split has several parts.
    pub teams: Vec<Vec<u32>>,
    /// A virtual stream that models the order of the communicator's collectives. No step can name
    /// it.
    pub virtual_stream: StreamId,
    /// Whether a stream has been destroyed since the communicator's last collective.
    pub after_destroy: bool,
}

pub struct StreamInfo {
    pub live: bool,
    /// Whether a thread of a `parallel` step made the stream, and so alone knows its handle.
    pub is_of_thread: bool,
    /// Whether the interpreter may swap the stream for a new one, because it has had no work and
    /// needs no particular handle.
    pub replaceable: bool,
    pub clock: Clock,
}

#[derive(Clone, Copy)]
pub struct ActiveHold {
    pub index: usize,
    pub timestamp: Timestamp,
}

pub struct Array {
    pub dtype: DataType,
    pub elements: usize,
    pub values: Arc<Values>,
    pub uses: Uses,
}
