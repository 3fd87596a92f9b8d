//! The launch record that `streamgate record` writes. Besides the counts of a
//! [`LaunchRecord`](crate::LaunchRecord), it lists every call, so that a trace of any part of the
//! run can be matched to it.

use serde::{Deserialize, Serialize};

use crate::{GpuKind, Issued, Label, StreamRecord, WorkKind, links::Stream};

/// What one process issued, call by call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recording {
    /// The format's version.
    pub schema: u32,
    /// The process's rank, if a launcher gave it one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// The number of ranks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub world_size: Option<u32>,
    /// The work of the whole run, counted for people to read. The checks use only the sequence.
    pub streams: Vec<StreamRecord>,
    /// The calls.
    pub sequence: Sequence,
}

/// A process's calls, and the tables that their indices refer to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sequence {
    /// The process's id.
    pub process: u32,
    /// Each thread's id in the kernel, and its `pthread_t`. Profilers use either.
    pub threads: Vec<(i64, u64)>,
    /// Each stream's handle, and the index of the thread that first used it. A handle that the
    /// runtime reused comes again. Handle 0 is a null stream, and 2 a per-thread stream.
    pub streams: Vec<(u64, u32)>,
    /// What the calls did.
    pub operations: Vec<Operation>,
    /// The calls, in the order in which they began.
    pub calls: Vec<RecordedCall>,
}

/// What many calls have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Operation {
    /// The name of the C function.
    pub call: String,
    /// The index of the stream. A wait for a device has that device's null stream.
    pub stream: usize,
    /// The kernel's symbol, if the runtime tells it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// Whether the call may have given the GPU nothing to do, as when it was captured or failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_be_empty: bool,
}

/// One call, which the file has as `[operation, thread, start, duration]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(u32, u32, u64, u64)", into = "(u32, u32, u64, u64)")]
pub struct RecordedCall {
    /// The index of the call's operation.
    pub operation: u32,
    /// The index of the calling thread.
    pub thread: u32,
    /// When the call began, in nanoseconds since the first call began.
    pub start: u64,
    /// How many nanoseconds it took.
    pub duration: u64,
}

impl From<(u32, u32, u64, u64)> for RecordedCall {
    fn from((operation, thread, start, duration): (u32, u32, u64, u64)) -> Self {
        Self { operation, thread, start, duration }
    }
}

impl From<RecordedCall> for (u32, u32, u64, u64) {
    fn from(call: RecordedCall) -> Self {
        (call.operation, call.thread, call.start, call.duration)
    }
}

/// What a call of the runtime does, as far as matching goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Work(GpuKind),
    Graph,
    AwaitStream,
    AwaitDevice,
}

impl Effect {
    pub(crate) fn of(call: &str) -> Option<Self> {
        match GpuKind::issued_by(call) {
            Some(kind) => Some(Self::Work(kind)),
            None if call.contains("GraphLaunch") => Some(Self::Graph),
            None if call.contains("Stream") => Some(Self::AwaitStream),
            None => call.contains("Synchronize").then_some(Self::AwaitDevice),
        }
    }
}

impl Sequence {
    /// Says what is wrong, if an index is outside its table or the times are impossible.
    pub fn validate(&self) -> Result<(), String> {
        /// No run lasts this many nanoseconds, and sums of a few such times do not overflow.
        const LONGEST: u64 = 1 << 58;
        let has_thread = |thread: u32| (thread as usize) < self.threads.len();
        let is_sound = |call: &RecordedCall| {
            (call.operation as usize) < self.operations.len()
                && has_thread(call.thread)
                && call.start.max(call.duration) < LONGEST
        };
        if let Some(index) = self.streams.iter().position(|&(_, thread)| !has_thread(thread)) {
            Err(format!("stream {index} names no thread of the record"))
        } else if let Some(index) =
            self.operations.iter().position(|operation| operation.stream >= self.streams.len())
        {
            Err(format!("operation {index} names no stream of the record"))
        } else if let Some(index) = self.calls.iter().position(|call| !is_sound(call)) {
            Err(format!("call {index} has an operation, a thread or a time that is out of range"))
        } else if !self.calls.is_sorted_by_key(|call| call.start) {
            Err("its calls are not in the order of their starts".into())
        } else {
            Ok(())
        }
    }

    /// Identifies each stream as a trace's calls would.
    pub(crate) fn identities(&self) -> Vec<Stream> {
        let mut uses = foldhash::HashMap::<u64, u32>::default();
        let identity = |&(handle, thread): &(u64, u32)| match handle {
            0 | 1 => Stream::Default,
            2 => Stream::PerThread(Label::Number(self.threads[thread as usize].0)),
            _ => Stream::Created(handle, *uses.entry(handle).and_modify(|n| *n += 1).or_default()),
        };
        self.streams.iter().map(identity).collect()
    }

    /// Counts the work of each stream that has any. The sequence must be valid.
    pub fn counts(&self) -> Vec<StreamRecord> {
        let mut counts = vec![0; self.operations.len()];
        self.calls.iter().for_each(|call| counts[call.operation as usize] += 1);
        let mut work = vec![std::collections::BTreeMap::new(); self.streams.len()];
        for (operation, count) in self.operations.iter().zip(counts) {
            let direction =
                ["HtoD", "DtoH", "DtoD"].into_iter().find(|&word| operation.call.contains(word));
            let key = match GpuKind::issued_by(&operation.call) {
                Some(GpuKind::Kernel) => (WorkKind::Kernel, operation.kernel.as_deref()),
                Some(GpuKind::Copy) => (WorkKind::Copy, direction),
                Some(GpuKind::Memset) => (WorkKind::Memset, None),
                None => continue,
            };
            *work[operation.stream].entry(key).or_insert(0) += count;
        }
        let streams = self.identities().into_iter().zip(work).filter(|(_, work)| !work.is_empty());
        streams
            .map(|(stream, work)| StreamRecord {
                name: stream.to_string(),
                default: stream == Stream::Default,
                tag: None,
                work: (work.into_iter())
                    .map(|((kind, name), count)| Issued {
                        kind,
                        name: name.unwrap_or_default().into(),
                        count,
                    })
                    .collect(),
            })
            .collect()
    }
}
