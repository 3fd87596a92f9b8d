//! One view of a trace's events, whether they are stored whole or packed.

use std::ops::Deref;

use foldhash::{HashMap, HashSet};

use crate::{ArrowEnd, Call, GpuEvent, Span, Trace};

/// An event's own id and times. Its other fields are reached through `Deref`, and may be stored
/// once for many events.
pub struct Timed<'a, T> {
    pub shared: &'a T,
    pub correlation: u64,
    pub span: Span,
}

impl<T> Deref for Timed<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.shared
    }
}

impl Timed<'_, GpuEvent> {
    pub fn whole(&self) -> GpuEvent {
        GpuEvent { correlation: self.correlation, span: self.span, ..self.shared.clone() }
    }
}

/// What a reader learns of a file beyond the fields of a [`Trace`].
#[derive(Clone, Debug, Default)]
pub struct FileFacts {
    pub lenient_json: Option<LenientJson>,
    /// The rank and correlation id of each call that rightly has no GPU work, such as a copy of no bytes.
    pub calls_without_work: HashSet<(Option<u32>, u64)>,
    /// The id of the graph that a launch replayed, by the launch's rank and correlation id.
    pub graphs: HashMap<(Option<u32>, u64), u64>,
    /// Whether the file writes the ids of its GPU rows as strings.
    pub row_ids_are_text: bool,
}

/// The values that we read and that the JSON standard forbids.
#[derive(Clone, Debug)]
pub struct LenientJson {
    pub count: usize,
    /// The first such value in words, and its offset.
    pub first: String,
    pub offset: u64,
}

/// Gives a trace's events by their index.
pub trait Events {
    /// The fields that describe the whole trace. Its lists hold each distinct event at least once,
    /// but maybe without its id and times.
    fn header(&self) -> &Trace;
    fn facts(&self) -> Option<&FileFacts>;
    fn work_count(&self) -> usize;
    fn call_count(&self) -> usize;
    fn arrow_count(&self) -> usize;
    fn work(&self, index: usize) -> Timed<'_, GpuEvent>;
    fn call(&self, index: usize) -> Timed<'_, Call>;
    fn arrow(&self, index: usize) -> ArrowEnd;

    /// The indices of the GPU events that pass `test`.
    fn work_where(&self, test: impl Fn(Timed<'_, GpuEvent>) -> bool) -> Vec<usize> {
        (0..self.work_count()).filter(|&index| test(self.work(index))).collect()
    }
}

impl Events for Trace {
    fn header(&self) -> &Trace {
        self
    }

    fn facts(&self) -> Option<&FileFacts> {
        None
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

    fn work(&self, index: usize) -> Timed<'_, GpuEvent> {
        let shared = &self.gpu[index];
        Timed { shared, correlation: shared.correlation, span: shared.span }
    }

    fn call(&self, index: usize) -> Timed<'_, Call> {
        let shared = &self.calls[index];
        Timed { shared, correlation: shared.correlation, span: shared.span }
    }

    fn arrow(&self, index: usize) -> ArrowEnd {
        self.arrows[index]
    }
}
