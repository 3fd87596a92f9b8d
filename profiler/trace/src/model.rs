//! The in-memory model of a trace, which is the same for every file format.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::{Arc, Mutex, PoisonError},
};

/// A name that many events share.
pub type Name = Arc<str>;

/// What one process, or several ranks merged into one file, did on their GPUs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    /// The format of the file that the trace was read from.
    pub format: Format,
    /// The interface that our collector's records came from, such as `rocprofiler-sdk 1.1.0`.
    pub source: String,
    /// How our collector chose the rows; see [`crate::Attribution::name`].
    pub attribution: String,
    /// The process's rank. In a file that merges several ranks, each event has its own.
    pub rank: Option<u32>,
    /// The number of ranks in the job.
    pub world_size: Option<u32>,
    /// Records that were lost before they reached the trace.
    pub dropped: u64,
    /// Whether the process ended without closing its recording, so that its last work may be
    /// absent.
    pub cut_short: bool,
    /// Whether the file names no streams, so that its rows are hardware queues.
    pub rows_are_queues: bool,
    /// Whether a spreadsheet has rounded the times, so that they prove nothing.
    pub times_rounded: bool,
    /// The GPU behind each row's `device`. The two differ in a file that merges several ranks.
    pub gpus: BTreeMap<Label, i64>,
    /// Kernels, copies and memsets.
    pub gpu: Vec<GpuEvent>,
    /// Calls into the runtime.
    pub calls: Vec<Call>,
    /// Ranges that the program named.
    pub annotations: Vec<Annotation>,
    /// Both ends of every arrow, which Chrome's trace format calls a flow event.
    pub arrows: Vec<ArrowEnd>,
}

/// The trace file formats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum Format {
    /// Kineto's format as streamgate's collector writes it. Only in this format are row numbers
    /// checked.
    #[default]
    Streamgate,
    Kineto,
    Rocprofv3Json,
    Rocprofv3Csv,
    Rocpd,
    /// The trace JSON of JAX and XLA.
    Jax,
    /// The JSON of the first `rocprof`.
    RocprofV1,
    /// The database of the RPD tracer.
    Rpd,
    /// The JSON that `rpd2tracing.py` exports from an RPD database.
    RpdJson,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

/// A stretch of time, in nanoseconds. A faulty trace can have it end before it starts. A time
/// that has wrapped, and so does not fit, is `i64::MAX` or `i64::MIN`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Span {
    pub start: i64,
    pub end: i64,
}

pub(crate) fn is_wrapped(time: i64) -> bool {
    matches!(time, i64::MAX | i64::MIN)
}

impl Span {
    pub(crate) fn is_wrapped(self) -> bool {
        is_wrapped(self.start) || is_wrapped(self.end)
    }

    /// The last nanosecond inside the span.
    pub(crate) fn last(self) -> i64 {
        self.end.saturating_sub(1).max(self.start)
    }
}

/// Nanoseconds, shown as the microseconds of a trace file.
pub(crate) struct Micros(pub i64);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, size) = (if self.0 < 0 { "-" } else { "" }, self.0.unsigned_abs());
        write!(f, "{sign}{}.{:03}", size / 1000, size % 1000)
    }
}

/// A process or thread id, which the Chrome format lets be a string.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Label {
    Number(i64),
    Text(&'static str),
}

impl Label {
    /// Interns `text` for the life of the process, so that labels are `Copy`. A trace has only a
    /// few such texts.
    pub fn text(text: &str) -> Self {
        static TEXTS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let mut texts = TEXTS.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = texts.get(text).copied().unwrap_or_else(|| String::leak(text.into()));
        texts.insert(kept);
        Self::Text(kept)
    }

    /// The label's number, if it is not text.
    pub fn number(self) -> Option<i64> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }
}

impl Default for Label {
    fn default() -> Self {
        Self::Number(0)
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

/// One line of a timeline, by the `pid` and `tid` under which a viewer draws it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub struct Row {
    pub device: Label,
    pub number: Label,
}

impl Row {
    /// The row with these numbers.
    pub fn new(device: i64, number: i64) -> Self {
        Self { device: Label::Number(device), number: Label::Number(number) }
    }

    /// Another row of the same device.
    pub(crate) fn with_number(self, number: i64) -> Self {
        Self { number: Label::Number(number), ..self }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "row {} of device {}", self.number, self.device)
    }
}

/// The kinds of GPU work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum GpuKind {
    #[default]
    Kernel,
    Copy,
    Memset,
}

impl GpuKind {
    /// The kind of work that a HIP or CUDA call of this name asks for. `None` for a graph launch,
    /// which can hold any kind.
    pub fn issued_by(call: &str) -> Option<Self> {
        match call {
            _ if call.contains("Graph") => None,
            _ if call.contains("Memcpy") => Some(Self::Copy),
            _ if call.contains("Memset") => Some(Self::Memset),
            _ => (call.contains("Launch") && call.contains("Kernel")).then_some(Self::Kernel),
        }
    }
}

/// One piece of work that ran on a GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct GpuEvent {
    /// The kind of work.
    pub kind: GpuKind,
    /// A kernel's name, or Kineto's name for other work, such as `Memcpy HtoD`.
    pub name: Name,
    /// The row on which the trace shows the event.
    pub row: Row,
    /// The `stream` in the event's arguments, if that differs from its row's number.
    pub labelled: Option<i64>,
    /// The event's rank, in a file that merges several ranks.
    pub rank: Option<u32>,
    /// The hardware queue that ran the work. A copy engine has none, and CUPTI reports none.
    pub queue: Option<u64>,
    /// The id that the event shares with the call that issued it. Zero means none.
    pub correlation: u64,
    /// When the work ran.
    pub span: Span,
    /// How much a copy or memset moved.
    pub bytes: Option<u64>,
}

impl GpuEvent {
    /// Whether the event's row was inferred. That is so for a copy with no queue, since nothing
    /// shows where it ran.
    pub fn is_attributed(&self) -> bool {
        self.kind == GpuKind::Copy && self.queue.is_none()
    }

    /// Whether this may be a copy between two GPUs. rocprofiler-sdk calls every such copy
    /// device-to-device.
    pub(crate) fn may_be_peer_copy(&self) -> bool {
        self.is_attributed() && self.plain_name() == "DtoD"
    }

    /// What identifies the work whichever profiler named it: a kernel's name or a copy's direction.
    pub(crate) fn plain_name(&self) -> &str {
        match self.kind {
            GpuKind::Kernel => self.name.strip_suffix(".kd").unwrap_or(&self.name),
            GpuKind::Copy => self.name.split(' ').nth(1).unwrap_or(&self.name),
            GpuKind::Memset => "",
        }
    }
}

/// One call into the runtime.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Call {
    /// The name of the C function.
    pub name: Name,
    /// The calling process and thread.
    pub thread: Row,
    /// The call's rank, in a file that merges several ranks.
    pub rank: Option<u32>,
    /// The id that the call shares with the work that it issued.
    pub correlation: u64,
    /// When the call ran.
    pub span: Span,
    /// The stream handle that the call was given.
    pub stream: Option<u64>,
    /// The event that the call recorded, waited on, or bound to its kernel.
    pub event: Option<u64>,
    /// Identifies the device that was current. Each device has its own null stream.
    pub context: u32,
}

impl Call {
    pub(crate) fn launches_graph(&self) -> bool {
        self.name.contains("GraphLaunch")
    }
}

/// A named range on one thread.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Annotation {
    pub name: Name,
    pub thread: Row,
    pub span: Span,
}

/// What an arrow means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ArrowKind {
    /// An arrow from a call to its work.
    Launch,
    /// An arrow from work to the first work of another stream that waits for it.
    Wait,
}

/// The tail or the head of an arrow. The two share a kind and an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct ArrowEnd {
    pub kind: ArrowKind,
    pub id: u64,
    pub is_head: bool,
    pub row: Row,
    pub at: i64,
}

impl Trace {
    /// The rows that hold GPU events, and how many each holds.
    pub fn rows(&self) -> BTreeMap<Row, u64> {
        let mut rows = BTreeMap::new();
        self.gpu.iter().for_each(|event| *rows.entry(event.row).or_default() += 1);
        rows
    }

    /// Whether this is work on a hardware queue that our collector could not match to a call, and so
    /// left without a correlation id.
    pub(crate) fn is_unproved(&self, event: &GpuEvent, correlation: u64) -> bool {
        self.format == Format::Streamgate && event.queue.is_some() && correlation == 0
    }

    pub(crate) fn unproved(&self) -> impl Iterator<Item = &GpuEvent> {
        self.gpu.iter().filter(|event| self.is_unproved(event, event.correlation))
    }

    /// The ranks that have GPU events here, as far as the file names them.
    pub fn ranks(&self) -> BTreeSet<u32> {
        self.gpu.iter().filter_map(|event| event.rank.or(self.rank)).collect()
    }

    /// For each call, the index of the innermost annotation around it whose name is `wanted`.
    pub fn annotation_of_calls(&self, wanted: impl Fn(&str) -> bool) -> Vec<Option<usize>> {
        let mut ranges: Vec<_> =
            self.annotations.iter().enumerate().filter(|(_, range)| wanted(&range.name)).collect();
        ranges.sort_by_key(|(_, range)| (range.thread, range.span.start, !range.span.end));
        let mut calls: Vec<_> = self.calls.iter().enumerate().collect();
        calls.sort_by_key(|(_, call)| (call.thread, call.span.start));

        let (mut found, mut open) = (vec![None; calls.len()], Vec::new());
        let mut ranges = ranges.into_iter().peekable();
        for (index, call) in calls {
            let now = (call.thread, call.span.start);
            while let Some(range) =
                ranges.next_if(|(_, range)| (range.thread, range.span.start) <= now)
            {
                open.push(range);
            }
            while open.pop_if(|(_, range)| (range.thread, range.span.last()) < now).is_some() {}
            found[index] = open.last().map(|&(range, _)| range);
        }
        found
    }
}
