//! A trace that takes about a quarter of a [`Trace`]'s memory. Most events differ from an earlier one
//! only in their id and times, so their other fields are stored once.

use std::{collections::BTreeMap, hash::Hash, mem::take};

use foldhash::HashMap;

use crate::{
    ArrowEnd, Call, GpuEvent, Row, Span, Trace,
    events::{Events, FileFacts, Timed},
};

/// One event. `shared` is the index of its other fields.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
pub struct Entry<Time = Span> {
    pub shared: u32,
    pub id: u64,
    pub time: Time,
}

/// The index of each distinct value in a list.
#[derive(Debug)]
pub struct Distinct<T>(HashMap<T, u32>);

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T: Clone + Eq + Hash> Distinct<T> {
    /// The index of `value` in `list`, to which it is added if it is new.
    pub fn index(&mut self, list: &mut Vec<T>, value: T) -> u32 {
        *self.0.entry(value).or_insert_with_key(|value| {
            list.push(value.clone());
            list.len() as u32 - 1
        })
    }
}

/// A trace as it is read from a file.
#[derive(Debug, Default)]
pub struct PackedTrace {
    /// The trace with each distinct event once, and with zero for its id and times. A change to
    /// such an event applies to all that share it.
    pub(crate) header: Trace,
    pub(crate) facts: FileFacts,
    pub(crate) gpu: Vec<Entry>,
    pub(crate) calls: Vec<Entry>,
    pub(crate) arrows: Vec<Entry<i64>>,
    distinct: (Distinct<GpuEvent>, Distinct<Call>, Distinct<ArrowEnd>),
}

impl PackedTrace {
    pub(crate) fn new(format: crate::Format) -> Self {
        Self { header: Trace { format, ..Trace::default() }, ..Self::default() }
    }

    pub(crate) fn add_work(&mut self, mut event: GpuEvent) {
        let (id, time) = (take(&mut event.correlation), take(&mut event.span));
        let shared = self.distinct.0.index(&mut self.header.gpu, event);
        self.gpu.push(Entry { shared, id, time });
    }

    pub(crate) fn add_call(&mut self, mut call: Call) {
        let (id, time) = (take(&mut call.correlation), take(&mut call.span));
        let shared = self.distinct.1.index(&mut self.header.calls, call);
        self.calls.push(Entry { shared, id, time });
    }

    pub(crate) fn add_arrow(&mut self, mut end: ArrowEnd) {
        let (id, time) = (take(&mut end.id), take(&mut end.at));
        let shared = self.distinct.2.index(&mut self.header.arrows, end);
        self.arrows.push(Entry { shared, id, time });
    }

    /// The fields that describe the whole trace. Its lists have each distinct event once.
    pub fn distinct(&self) -> &Trace {
        &self.header
    }

    /// Gives the trace this rank, unless the file states one.
    pub fn assume_rank(&mut self, rank: Option<u32>) {
        self.header.rank = self.header.rank.or(rank);
    }

    /// The rows that hold GPU events, and how many each holds.
    pub fn rows(&self) -> BTreeMap<Row, u64> {
        let mut counts = vec![0; self.header.gpu.len()];
        self.gpu.iter().for_each(|entry| counts[entry.shared as usize] += 1);
        let mut rows = BTreeMap::new();
        for (event, count) in self.header.gpu.iter().zip(counts) {
            *rows.entry(event.row).or_default() += count;
        }
        rows
    }

    /// Adds another table of the same rocprofv3 run, such as its copies to its kernels.
    pub fn append(&mut self, table: Self) {
        let after = |earlier: usize| {
            move |entry: Entry| Entry { shared: entry.shared + earlier as u32, ..entry }
        };
        self.gpu.extend(table.gpu.into_iter().map(after(self.header.gpu.len())));
        self.calls.extend(table.calls.into_iter().map(after(self.header.calls.len())));
        self.header.append(table.header);
    }

    /// The trace with every event whole.
    pub fn unpack(&self) -> Trace {
        let call = |index| {
            let Timed { shared, correlation, span } = self.call(index);
            Call { correlation, span, ..shared.clone() }
        };
        Trace {
            gpu: (0..self.gpu.len()).map(|index| self.work(index).whole()).collect(),
            calls: (0..self.calls.len()).map(call).collect(),
            arrows: (0..self.arrows.len()).map(|index| self.arrow(index)).collect(),
            ..self.header.clone()
        }
    }
}

impl Events for PackedTrace {
    fn header(&self) -> &Trace {
        &self.header
    }

    fn facts(&self) -> Option<&FileFacts> {
        Some(&self.facts)
    }

    fn work_count(&self) -> usize {
        self.gpu.len()
    }

    fn call_count(&self) -> usize {
        self.calls.len()
    }

    fn arrow_count(&self) -> usize {
        self.arrows.len()
    }

    #[inline]
    fn work(&self, index: usize) -> Timed<'_, GpuEvent> {
        let Entry { shared, id, time } = self.gpu[index];
        Timed { shared: &self.header.gpu[shared as usize], correlation: id, span: time }
    }

    #[inline]
    fn call(&self, index: usize) -> Timed<'_, Call> {
        let Entry { shared, id, time } = self.calls[index];
        Timed { shared: &self.header.calls[shared as usize], correlation: id, span: time }
    }

    #[inline]
    fn arrow(&self, index: usize) -> ArrowEnd {
        let Entry { shared, id, time } = self.arrows[index];
        ArrowEnd { id, at: time, ..self.header.arrows[shared as usize] }
    }
}
