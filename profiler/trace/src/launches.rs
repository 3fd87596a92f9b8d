//! The launch record: a workload's own list of what it issued, and on which stream.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What one rank issued, which is the ground truth for that rank's trace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LaunchRecord {
    /// The format's version.
    pub schema: u32,
    /// The rank that wrote the record.
    pub rank: u32,
    /// The number of ranks.
    pub world_size: u32,
    /// The rank's streams, in the order of their first work.
    pub streams: Vec<StreamRecord>,
}

/// What was issued on one stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StreamRecord {
    /// The workload's name for the stream.
    pub name: String,
    /// Whether this is the null stream.
    pub default: bool,
    /// The name of the annotation around each launch on this stream, which tells apart streams that
    /// run the same kernels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    /// The stream's work, counted by kind and name.
    pub work: Vec<Issued>,
}

/// How often work of one kind and name was issued.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Issued {
    /// The kind of work.
    pub kind: WorkKind,
    /// A kernel's symbol, a copy's direction such as `HtoD`, or the name of the annotation that the
    /// workload put around a collective call or a range. Empty for a memset.
    pub name: String,
    /// How many times the work was issued.
    pub count: u64,
}

/// The kinds of work that a workload issues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum WorkKind {
    Kernel,
    /// One call into a collective library, with all the GPU work that the library issues inside it.
    Collective,
    /// One annotated stretch of code, all of whose GPU work is on the stream, whatever that work is.
    Range,
    Copy,
    Memset,
}

impl WorkKind {
    pub(crate) fn is_annotated(self) -> bool {
        matches!(self, Self::Collective | Self::Range)
    }
}

impl fmt::Display for WorkKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl LaunchRecord {
    /// The version that this release writes.
    pub const SCHEMA: u32 = 1;

    /// An empty record.
    pub fn new(rank: u32, world_size: u32) -> Self {
        Self { schema: Self::SCHEMA, rank, world_size, streams: Vec::new() }
    }

    /// The names of the annotations that the record refers to.
    pub fn annotations(&self) -> impl Iterator<Item = &str> {
        self.streams.iter().flat_map(|stream| {
            let ranges = stream.work.iter().filter(|work| work.kind.is_annotated());
            ranges.map(|work| work.name.as_str()).chain(stream.tag.as_deref())
        })
    }

    /// Counts one more piece of work on the stream with this name.
    pub fn add(&mut self, stream: &str, default: bool, kind: WorkKind, name: &str) {
        let known = self.streams.iter().position(|known| known.name == stream);
        let index = known.unwrap_or_else(|| {
            self.streams.push(StreamRecord {
                name: stream.into(),
                default,
                tag: None,
                work: Vec::new(),
            });
            self.streams.len() - 1
        });
        let work = &mut self.streams[index].work;
        match work.iter_mut().find(|issued| issued.kind == kind && issued.name == name) {
            Some(issued) => issued.count += 1,
            None => work.push(Issued { kind, name: name.into(), count: 1 }),
        }
    }
}
