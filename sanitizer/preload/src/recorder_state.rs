//! What a process under `streamgate record` remembers between its calls.

use foldhash::HashMap;
use streamgate_hazards::StreamRef;

use crate::journal::Journal;

/// What the calls of one operation have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pub function: usize,
    pub stream: usize,
    pub kernel: usize,
    pub may_be_empty: bool,
}

/// The journal, and the numbers of what has been defined in it.
#[derive(Default)]
pub struct Recorder {
    pub journal: Option<Journal>,
    pub live_streams: HashMap<StreamRef, usize>,
    pub known_operations: HashMap<Key, u32>,
    pub threads: u32,
    pub streams: usize,
    pub operations: u32,
}
