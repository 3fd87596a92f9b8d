//! One process's trace, whatever produced it.

use std::{collections::HashMap, fmt};

/// What one process did on its GPUs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    /// The interface that the records came from, such as `rocprofiler-sdk 1.1.0`.
    pub source: String,
    /// How rows were chosen; see [`crate::Attribution::name`].
    pub attribution: String,
    /// The traced process's id.
    pub process: u32,
    /// The process's rank, and the number of ranks.
    pub rank: Option<(u32, u32)>,
    /// Records that were lost before they reached the trace.
    pub dropped: u64,
    /// Kernels, copies and memsets.
    pub gpu: Vec<GpuEvent>,
    /// Calls into the runtime.
    pub calls: Vec<Call>,
    /// Ranges that the program named.
    pub annotations: Vec<Annotation>,
}

/// A stretch of time, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

/// One line of a timeline: a device, and what the trace calls a stream on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub struct Row {
    pub device: u32,
    pub number: u64,
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "row {} of device {}", self.number, self.device)
    }
}

/// The sorts of GPU work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum GpuKind {
    Kernel,
    Copy,
    Memset,
}

/// One piece of work that ran on a GPU.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuEvent {
    /// What sort of work it is.
    pub kind: GpuKind,
    /// A kernel's symbol, or Kineto's name for other work, such as `Memcpy HtoD`.
    pub name: String,
    /// Where the trace shows it.
    pub row: Row,
    /// The hardware queue that ran it. A copy engine has none, and CUPTI tells none.
    pub queue: Option<u64>,
    /// Shared with the call that issued it.
    pub correlation: u64,
    /// When it ran.
    pub span: Span,
    /// How much a copy or memset moved.
    pub bytes: Option<u64>,
}

/// One call into the runtime.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// The C function.
    pub name: String,
    /// The calling thread.
    pub thread: u64,
    /// Shared with the work that the call issued.
    pub correlation: u64,
    /// When it ran.
    pub span: Span,
    /// The stream handle that it was given.
    pub stream: Option<u64>,
}

/// A named range on one thread.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Annotation {
    pub name: String,
    pub thread: u64,
    pub span: Span,
}

impl Trace {
    /// The calls made inside each annotation called `name`, in time order.
    pub fn calls_within(&self, name: &str) -> Vec<Vec<&Call>> {
        let mut by_thread: HashMap<u64, Vec<&Call>> = HashMap::new();
        for call in &self.calls {
            by_thread.entry(call.thread).or_default().push(call);
        }
        by_thread.values_mut().for_each(|calls| calls.sort_by_key(|call| call.span.start));
        let inside = |annotation: &Annotation| {
            let calls = by_thread.get(&annotation.thread).map_or(&[][..], Vec::as_slice);
            let first = calls.partition_point(|call| call.span.start < annotation.span.start);
            calls[first..]
                .iter()
                .copied()
                .take_while(|call| call.span.start < annotation.span.end)
                .collect()
        };
        self.annotations.iter().filter(|annotation| annotation.name == name).map(inside).collect()
    }
}
