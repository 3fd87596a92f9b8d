//! Links each GPU event to the call that issued it, and each call to its stream.

use std::fmt;

use foldhash::HashMap;

use crate::{Call, Label, Trace, events::Events};

/// The index that stands for none. It takes half the memory of an `Option`.
const NONE: u32 = u32::MAX;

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
    /// The distinct streams, and for each call the index of the one that it names.
    streams: Vec<CallStream>,
    call_streams: Vec<u32>,
    /// For each GPU event, the index of its call.
    launches: Vec<u32>,
    /// For each call, whether a GPU event has its id.
    has_work: Vec<bool>,
    /// How many events have a correlation id that several processes used, and no rank to tell them
    /// apart.
    pub ambiguous: usize,
}

impl Links {
    pub fn of(trace: &impl Events) -> Self {
        Self::continuing(trace, &mut Lifetimes::default())
    }

    /// Links one part of a trace, given the destroys of the parts before it.
    pub fn continuing(trace: &impl Events, lifetimes: &mut Lifetimes) -> Self {
        let mut order: Vec<usize> = (0..trace.call_count()).collect();
        order.sort_by_key(|&index| (trace.call(index).span.start, trace.call(index).correlation));
        let (mut streams, mut known) = (Vec::new(), HashMap::default());
        let mut call_streams = vec![NONE; order.len()];
        for &index in &order {
            if let Some(stream) = lifetimes.call_stream(&trace.call(index)) {
                call_streams[index] = *known.entry(stream).or_insert_with(|| {
                    streams.push(stream);
                    streams.len() as u32 - 1
                });
            }
        }

        let call = |index: &u32| trace.call(*index as usize);
        let id = |index: &u32| (call(index).rank, call(index).correlation);
        let mut by_id: Vec<u32> = order.iter().map(|&index| index as u32).collect();
        by_id.sort_by_key(id);
        let (mut has_work, mut ambiguous) = (vec![false; order.len()], 0);
        let mut link = |event: usize| {
            let wanted = (trace.work(event).rank, trace.work(event).correlation);
            let later = &by_id[by_id.partition_point(|index| id(index) < wanted)..];
            let mut calls = later.iter().take_while(|index| id(index) == wanted && wanted.1 != 0);
            let first = calls.clone().next()?;
            calls.clone().for_each(|&index| has_work[index as usize] = true);
            if calls.clone().any(|index| call(index).thread.device != call(first).thread.device) {
                ambiguous += 1;
                return None;
            }
            // Nested calls share an id. The outermost call that names a stream is the one that is
            // linked.
            Some(*calls.find(|index| call(index).stream.is_some()).unwrap_or(first))
        };
        let launches = (0..trace.work_count()).map(|event| link(event).unwrap_or(NONE)).collect();
        Self { order, streams, call_streams, launches, has_work, ambiguous }
    }

    /// The index of the call that issued a GPU event.
    pub fn launch(&self, event: usize) -> Option<usize> {
        Some(self.launches[event]).filter(|&call| call != NONE).map(|call| call as usize)
    }

    /// The index of each GPU event that has a call, with that of the call.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.launches.len()).filter_map(|event| Some((event, self.launch(event)?)))
    }

    pub fn has_work(&self, call: usize) -> bool {
        self.has_work[call]
    }

    pub fn call<'a>(&self, trace: &'a Trace, event: usize) -> Option<&'a Call> {
        self.launch(event).map(|call| &trace.calls[call])
    }

    /// The stream that a call names.
    pub fn stream_of_call(&self, call: usize) -> Option<CallStream> {
        self.streams.get(self.call_streams[call] as usize).copied()
    }

    /// The stream that a GPU event's call names.
    pub fn call_stream(&self, event: usize) -> Option<CallStream> {
        self.stream_of_call(self.launch(event)?)
    }

    /// For each call, its GPU events in time order.
    pub fn work_of_calls(&self, trace: &Trace) -> Vec<Vec<usize>> {
        let mut work = vec![Vec::new(); trace.calls.len()];
        self.pairs().for_each(|(event, call)| work[call].push(event));
        work.iter_mut().for_each(|events| events.sort_by_key(|&event| trace.gpu[event].span.start));
        work
    }
}
