//! Builds a trace from the records of any of rocprofv3's three formats.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::keep::{Keep, Names};
use crate::{
    Call, Format, GpuEvent, GpuKind, Label, PackedTrace, Row, Span, Trace, spool::Direction,
};

/// A kernel or a copy.
pub struct Work<'a> {
    pub process: u32,
    /// The GPU's agent id. For a copy, [`gpu_end`] chooses it.
    pub agent: i64,
    /// The stream id, which ROCm 6 does not report.
    pub stream: Option<i64>,
    pub queue: Option<u64>,
    /// A kernel's name, or a copy's direction.
    pub kernel: Result<&'a str, Direction>,
    pub correlation: u64,
    pub span: Span,
    pub bytes: Option<u64>,
}

/// Parses a copy's direction from a name such as `MEMORY_COPY_HOST_TO_DEVICE` or `CopyHostToDevice`.
pub fn direction(name: &str) -> Direction {
    let name = name.to_ascii_uppercase().replace('_', "");
    let ways = [
        ("HOSTTODEVICE", Direction::HtoD),
        ("DEVICETOHOST", Direction::DtoH),
        ("DEVICETODEVICE", Direction::DtoD),
        ("HOSTTOHOST", Direction::HtoH),
    ];
    ways.into_iter()
        .find(|(words, _)| name.contains(words))
        .map_or(Direction::Unknown, |(_, way)| way)
}

/// Chooses the end of a copy that is a GPU. A copy between GPUs gets its source, which
/// [`Trace::place_peer_copies`] may change.
pub fn gpu_end<T>(direction: Direction, source: T, destination: T) -> T {
    if matches!(direction, Direction::DtoH | Direction::DtoD) { source } else { destination }
}

impl Trace {
    /// Adds another table of the same rocprofv3 run, such as its copies to its kernels.
    pub fn append(&mut self, mut table: Self) {
        self.gpu.append(&mut table.gpu);
        self.calls.append(&mut table.calls);
        self.rows_are_queues |= table.rows_are_queues;
        self.times_rounded |= table.times_rounded;
        self.place_peer_copies();
    }

    /// Moves each copy between GPUs to the GPU of its stream's other work. A stream's id is unique
    /// in its process, except for 0, which is the null stream of every GPU.
    fn place_peer_copies(&mut self) {
        if self.rows_are_queues {
            return;
        }
        let mut devices = HashMap::default();
        for event in self.gpu.iter().filter(|event| event.row.number != Label::Number(0)) {
            // Work on a queue is the best evidence, and another copy between GPUs the worst.
            let evidence = (event.queue.is_some(), !event.may_be_peer_copy(), event.row.device);
            let best = devices.entry((event.rank, event.row.number)).or_insert(evidence);
            *best = evidence.max(*best);
        }
        for copy in self.gpu.iter_mut().filter(|event| event.may_be_peer_copy()) {
            if let Some(&(.., device)) = devices.get(&(copy.rank, copy.row.number)) {
                copy.row.device = device;
            }
        }
    }
}

pub struct Builder<'a> {
    keep: &'a Keep,
    names: Names,
    pub trace: PackedTrace,
}

impl<'a> Builder<'a> {
    pub fn new(format: Format, keep: &'a Keep) -> Self {
        Self { keep, names: Names::default(), trace: PackedTrace::new(format) }
    }

    pub fn work(&mut self, work: Work<'_>) {
        let Work { process, agent, stream, kernel, correlation, span, bytes, .. } = work;
        let queue = work.queue.filter(|&queue| queue != 0);
        self.trace.header.rows_are_queues |= stream.is_none();
        let (kind, name) = match kernel {
            Ok(name) => (GpuKind::Kernel, self.names.get(name)),
            Err(direction) => (GpuKind::Copy, self.names.get(&direction.copy_name())),
        };
        let row = Row::new(agent, stream.unwrap_or(queue.unwrap_or(0) as i64));
        self.trace.add_work(GpuEvent {
            kind,
            name,
            row,
            labelled: None,
            rank: Some(process),
            queue,
            correlation,
            span,
            bytes,
        });
    }

    /// Adds a call, without its stream id. That id is assigned by the profiler, like the work's,
    /// and so is no evidence.
    pub fn call(&mut self, name: &str, process: u32, thread: i64, correlation: u64, span: Span) {
        if self.keep.call(name) {
            let (name, thread) = (self.names.get(name), Row::new(process.into(), thread));
            self.trace.add_call(Call {
                name,
                thread,
                rank: Some(process),
                correlation,
                span,
                ..Call::default()
            });
        }
    }

    pub fn finish(mut self) -> PackedTrace {
        self.trace.header.place_peer_copies();
        make_processes_ranks(&mut self.trace.header);
        self.trace
    }
}

/// Takes a trace whose `rank` fields hold process ids. If it has several processes, each becomes a
/// rank with its own rows, in the order of their ids.
pub fn make_processes_ranks(trace: &mut Trace) {
    let processes: BTreeSet<_> = trace.gpu.iter().filter_map(|event| event.rank).collect();
    let processes: Vec<_> = processes.into_iter().collect();
    let several = processes.len() > 1;
    let rank_of = |process: Option<u32>| {
        Some(processes.binary_search(&process?).ok()? as u32).filter(|_| several)
    };
    for event in &mut trace.gpu {
        if let (true, Some(process), Some(agent)) = (several, event.rank, event.row.device.number())
        {
            event.row.device = Label::text(&format!("{agent} in process {process}"));
            trace.gpus.insert(event.row.device, agent);
        }
        event.rank = rank_of(event.rank);
    }
    trace.calls.iter_mut().for_each(|call| call.rank = rank_of(call.rank));
}
