//! The ways to decide which row a piece of GPU work belongs on.

use foldhash::HashMap;

use crate::{
    GpuEvent, GpuKind, Label, OVERLAP_TOLERANCE, Span, Trace, arrows,
    links::{Links, Stream},
};

/// A rule that gives every GPU event a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribution {
    /// By the stream that the issuing call was given. The default stream is row 0, and the others
    /// count up from 1 on each device, in the order of their first work. Branches of a graph that
    /// run side by side get further rows.
    ByStream,
    /// Kineto's defect: by hardware queue, with work that has none on row 0.
    ByQueue,
    /// Kineto's pull request 1398: as [`Self::ByQueue`], but an HtoD copy with no queue joins its
    /// stream's queue if that stream has exactly one.
    Backfill,
    /// The defect made up for a source that tells no queues: kernels are folded onto row 1 and
    /// copies onto row 0.
    Folded,
}

impl Attribution {
    /// The label that a trace carries.
    pub fn name(self) -> &'static str {
        match self {
            Self::ByStream => "by stream",
            Self::ByQueue => "by queue",
            Self::Backfill => "by queue, with HtoD backfill",
            Self::Folded => "folded (synthetic)",
        }
    }

    /// The known-bad rule that suits this trace's source.
    pub fn control_for(trace: &Trace) -> Self {
        if trace.gpu.iter().any(|event| event.queue.is_some()) {
            Self::ByQueue
        } else {
            Self::Folded
        }
    }

    /// Renumbers the rows of `trace`. Arrows follow their work, and nothing else changes but the label.
    pub fn apply(self, trace: &mut Trace) {
        let (links, mut assigner) = (Links::of(trace), RowAssigner::new(self));
        let before: Vec<_> = trace.gpu.iter().map(|event| event.row).collect();
        assigner.note_queues(trace, &links);
        assigner.assign(trace, &links);
        arrows::move_with_events(trace, &before);
        trace.attribution = self.name().into();
    }
}

/// Whose row it is, on one device.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum RowOwner {
    Stream(Stream),
    /// No call with a stream was seen. Such work never hides on a stream's row.
    Unknown {
        queue: Option<u64>,
    },
}

/// One of an owner's rows, and the last work on it that might have a neighbour.
struct RowState {
    number: i64,
    last: Option<Span>,
}

/// Applies a rule to a trace that may come in parts. It remembers streams, never events.
pub(crate) struct RowAssigner {
    rule: Attribution,
    /// Each stream's queue, or `None` if it has used several.
    queues: HashMap<(Label, Stream), Option<u64>>,
    rows: HashMap<(Label, RowOwner), Vec<RowState>>,
    rows_made: HashMap<Label, i64>,
}

impl RowAssigner {
    pub fn new(rule: Attribution) -> Self {
        Self {
            rule,
            queues: HashMap::default(),
            rows: HashMap::default(),
            rows_made: HashMap::default(),
        }
    }

    /// Backfill must have learnt from every part before it places any.
    pub fn note_queues(&mut self, trace: &Trace, links: &Links) {
        for (index, event) in trace.gpu.iter().enumerate() {
            if let (Some(queue @ 1..), Some(call_stream)) = (event.queue, links.call_stream(index))
            {
                let known = self
                    .queues
                    .entry((event.row.device, call_stream.stream))
                    .or_insert(Some(queue));
                *known = known.filter(|&known| known == queue);
            }
        }
    }

    pub fn assign(&mut self, trace: &mut Trace, links: &Links) {
        // By launch, not by record: records arrive in an order that varies between runs and ranks.
        let mut order: Vec<usize> = (0..trace.gpu.len()).collect();
        order.sort_by_cached_key(|&index| {
            let launch = links.call(trace, index).map(|call| (call.span.start, call.correlation));
            (launch.is_none(), launch, trace.gpu[index].span.start)
        });
        for index in order {
            let (event, stream) =
                (&trace.gpu[index], links.call_stream(index).map(|call| call.stream));
            let number = match self.rule {
                Attribution::ByStream => {
                    let in_graph =
                        links.call(trace, index).is_some_and(|call| call.launches_graph());
                    self.stream_row(event, stream, in_graph || stream.is_none())
                }
                Attribution::ByQueue => event.queue.unwrap_or(0) as i64,
                Attribution::Backfill => self.backfill(event, stream) as i64,
                Attribution::Folded => (event.kind != GpuKind::Copy).into(),
            };
            trace.gpu[index].row.number = Label::Number(number);
        }
    }

    fn backfill(&self, event: &GpuEvent, stream: Option<Stream>) -> u64 {
        let is_htod = event.kind == GpuKind::Copy && event.plain_name() == "HtoD";
        let stream_queue = || *self.queues.get(&(event.row.device, stream.filter(|_| is_htod)?))?;
        event.queue.filter(|&queue| queue != 0).or_else(stream_queue).unwrap_or(0)
    }

    /// Eager work always takes its stream's first row, so that an overlap there stays in sight.
    fn stream_row(&mut self, event: &GpuEvent, stream: Option<Stream>, may_branch: bool) -> i64 {
        let owner = stream.map_or(RowOwner::Unknown { queue: event.queue }, RowOwner::Stream);
        let rows = self.rows.entry((event.row.device, owner)).or_default();
        let is_free = |row: &RowState| {
            !may_branch || row.last.is_none_or(|last| !side_by_side(last, event.span))
        };
        let index = rows.iter().position(is_free).unwrap_or_else(|| {
            let made = self.rows_made.entry(event.row.device).or_default();
            let is_zero = rows.is_empty() && stream == Some(Stream::Default);
            *made += i64::from(!is_zero);
            rows.push(RowState { number: if is_zero { 0 } else { *made }, last: None });
            rows.len() - 1
        });
        rows[index].last = may_branch.then_some(event.span);
        rows[index].number
    }
}

/// More overlap than the clocks' jitter gives to neighbours on one stream.
fn side_by_side(first: Span, second: Span) -> bool {
    let shorter = [first, second].map(|span| span.end.saturating_sub(span.start).max(0));
    first.end.saturating_sub(second.start) > OVERLAP_TOLERANCE.min(shorter[0].min(shorter[1]) / 2)
}
