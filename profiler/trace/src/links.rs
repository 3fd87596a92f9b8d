//! Links each GPU event to the call that issued it, and each call to its stream.

use std::fmt;

use foldhash::HashMap;

use crate::{Call, Label, Trace};

/// Identifies a stream. A handle alone does not, since handles are reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stream {
    Default,
    PerThread(Label),
    /// A created stream's handle, and how many earlier streams with that handle have been
    /// destroyed.
    Created(u64, u32),
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("the default stream"),
            Self::PerThread(thread) => write!(f, "the stream of thread {thread}"),
            Self::Created(handle, 0) => write!(f, "stream {handle:#x}"),
            Self::Created(handle, earlier) => write!(f, "stream {handle:#x} (use {})", earlier + 1),
        }
    }
}

/// Counts the stream destroys of each process. The counts carry over between the parts of a trace
/// that is too long to hold at once.
#[derive(Default)]
pub struct Lifetimes {
    generations: HashMap<(Label, u64), u32>,
    epochs: HashMap<Label, u32>,
}

/// The stream that one call was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallStream {
    pub process: Label,
    /// How many earlier destroys have no handle in the trace. After such a destroy any handle may
    /// be a new stream, and roctracer renumbers its rows, so only work of one epoch can be
    /// compared.
    pub epoch: u32,
    pub stream: Stream,
}

impl Lifetimes {
    /// Identifies the stream of `call`, and counts the call if it is a destroy. Handles 0, 1 and 2
    /// are HIP's null, legacy and per-thread streams.
    fn call_stream(&mut self, call: &Call) -> Option<CallStream> {
        let (process, destroys) = (call.thread.device, call.name.contains("StreamDestroy"));
        let epoch = self.epochs.entry(process).or_default();
        *epoch += u32::from(destroys && call.stream.is_none());
        let stream = match call.stream? {
            0 | 1 if !call.name.ends_with("_spt") => Stream::Default,
            0..=2 => Stream::PerThread(call.thread.number),
            handle => {
                let generation = self.generations.entry((process, handle)).or_default();
                *generation += u32::from(destroys);
                Stream::Created(handle, *generation - u32::from(destroys))
            }
        };
        Some(CallStream { process, epoch: *epoch, stream })
    }
}

/// The links between one trace's calls, streams and GPU events.
pub struct Links {
    /// The calls' indices in time order.
    pub order: Vec<usize>,
    /// The stream of each call, if the call names one.
    pub call_streams: Vec<Option<CallStream>>,
    /// For each GPU event, the index of its call.
    pub launches: Vec<Option<usize>>,
    /// How many events have a correlation id that several processes used, and no rank to tell them
    /// apart.
    pub ambiguous: usize,
}

impl Links {
    pub fn of(trace: &Trace) -> Self {
        Self::continuing(trace, &mut Lifetimes::default())
    }

    /// Links one part of a trace, given the destroys of the parts before it.
    pub fn continuing(trace: &Trace, lifetimes: &mut Lifetimes) -> Self {
        let calls = &trace.calls;
        let mut order: Vec<usize> = (0..calls.len()).collect();
        order.sort_by_key(|&index| (calls[index].span.start, calls[index].correlation));
        let mut call_streams = vec![None; calls.len()];
        let mut by_id: HashMap<_, Option<usize>> = HashMap::default();
        for &index in &order {
            let call = &calls[index];
            call_streams[index] = lifetimes.call_stream(call);
            let known = by_id.entry((call.rank, call.correlation)).or_insert(Some(index));
            // Nested calls share an id. The outermost call that names a stream is the one that is
            // linked.
            *known = known.filter(|&first| calls[first].thread.device == call.thread.device).map(
                |first| {
                    if calls[first].stream.is_none() && call.stream.is_some() {
                        index
                    } else {
                        first
                    }
                },
            );
        }
        let found = trace.gpu.iter().map(|event| {
            by_id.get(&(event.rank, event.correlation)).filter(|_| event.correlation != 0)
        });
        Self {
            ambiguous: found.clone().filter(|call| *call == Some(&None)).count(),
            launches: found.map(|call| call.copied().flatten()).collect(),
            order,
            call_streams,
        }
    }

    pub fn call<'a>(&self, trace: &'a Trace, event: usize) -> Option<&'a Call> {
        self.launches[event].map(|call| &trace.calls[call])
    }

    pub fn call_stream(&self, event: usize) -> Option<CallStream> {
        self.call_streams[self.launches[event]?]
    }

    /// For each call, its GPU events in time order.
    pub fn work_of_calls(&self, trace: &Trace) -> Vec<Vec<usize>> {
        let mut work = vec![Vec::new(); trace.calls.len()];
        for (event, call) in self.launches.iter().enumerate() {
            call.inspect(|&call| work[call].push(event));
        }
        work.iter_mut().for_each(|events| events.sort_by_key(|&event| trace.gpu[event].span.start));
        work
    }
}
