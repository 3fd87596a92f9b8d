//! The ways to decide which row a piece of GPU work belongs on.

use foldhash::HashMap;

use crate::{
    GpuEvent, GpuKind, Label, OVERLAP_TOLERANCE, Span, Trace, arrows,
    links::{Links, Stream},
};

/// A rule that gives every GPU event a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribution {
    /// Rows follow the stream that the issuing call was given. The default stream is row 0, and the
    /// others count up from 1 on each device, in the order of their first work. Branches of a graph
    /// that run side by side get further rows.
    ByStream,
    /// Kineto's defect: by hardware queue, with work that has none on row 0.
    ByQueue,
    /// Kineto's pull request 1398: as [`Self::ByQueue`], but an HtoD copy with no queue joins its
    /// stream's queue if that stream has exactly one.
    Backfill,
    /// An imitation of Kineto's defect for a source that reports no queues: all kernels go on row 1
    /// and all copies on row 0.
    Folded,
}

impl Attribution {
    /// The rule's name, as a trace file records it.
    pub fn name(self) -> &'static str {
        match self {
            Self::ByStream => "by stream",
            Self::ByQueue => "by queue",
            Self::Backfill => "by queue, with HtoD backfill",
            Self::Folded => "folded (synthetic)",
        }
    }

    /// The known-bad rule that a control uses for this trace's source.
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

/// What a row of one device belongs to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum RowOwner {
    Stream(Stream),
    /// Work whose call is unknown or names no stream. Such work is kept off every stream's row.
    Unknown {
        queue: Option<u64>,
    },
}

/// One row of a stream.
struct RowState {
    number: i64,
    /// The time of the row's latest work, if later work may run beside it and so need another row.
    last: Option<Span>,
}

/// Gives rows to the events of a trace that may come in parts. Its memory grows with the streams,
/// not with the events.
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

    /// Notes which queues each stream uses. For the backfill rule, every part must be noted before
    /// any is assigned.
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
        // Events are taken in launch order, since records arrive in an order that varies between
        // runs and ranks.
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

    /// The event's own queue, or for an HtoD copy with none, the only queue of its stream.
    fn backfill(&self, event: &GpuEvent, stream: Option<Stream>) -> u64 {
        let is_htod = event.kind == GpuKind::Copy && event.plain_name() == "HtoD";
        let stream_queue = || *self.queues.get(&(event.row.device, stream.filter(|_| is_htod)?))?;
        event.queue.filter(|&queue| queue != 0).or_else(stream_queue).unwrap_or(0)
    }

    /// Chooses a row of the event's stream. Only work that `may_branch`, such as a graph's, moves
    /// to a further row when it overlaps. Other work stays on the first row, where the checks see
    /// the overlap.
    fn stream_row(&mut self, event: &GpuEvent, stream: Option<Stream>, may_branch: bool) -> i64 {
        let owner = stream.map_or(RowOwner::Unknown { queue: event.queue }, RowOwner::Stream);
        let rows = self.rows.entry((event.row.device, owner)).or_default();
        let is_free = |row: &RowState| {
            !may_branch || row.last.is_none_or(|last| !overlap_beyond_jitter(last, event.span))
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

/// Whether two events overlap by more than clock jitter can explain.
fn overlap_beyond_jitter(first: Span, second: Span) -> bool {
    let shorter = [first, second].map(|span| span.end.saturating_sub(span.start).max(0));
    first.end.saturating_sub(second.start) > OVERLAP_TOLERANCE.min(shorter[0].min(shorter[1]) / 2)
}
