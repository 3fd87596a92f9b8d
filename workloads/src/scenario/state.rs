//! The interpreter's state, and the helpers that its steps and probes share.

use std::{collections::HashMap, time::Duration};

use streamgate_gpu::{
    Buffer, Communicator, Event, Graph, Hold, HoldState, Mark, Stream, StreamHandle,
};
use streamgate_trace::WorkKind;

use super::{
    heap::Reserved,
    program::{NULL, Op, Program, StreamId},
    timeouts::Patience,
};
use crate::{
    error::Result,
    journal::Entry,
    wait::within,
    world::{Member, World},
};

/// Twice around HIP's pool of four queues.
pub const MOST_REPLACEMENTS: usize = 8;

/// One rank's resources, indexed as the program indexes them.
pub struct Lane {
    pub streams: Vec<Option<Stream>>,
    /// Each stream's handle, kept after the stream is destroyed.
    pub handles: Vec<StreamHandle>,
    /// Streams that a probe turned down. They stay alive, so that their handle and queue stay taken.
    pub parked: Vec<Stream>,
    /// The memory of destroyed streams whose handles a later step wants.
    pub reserved: HashMap<StreamId, Reserved>,
    /// The streams that those steps get instead, where no handle is recycled.
    pub successors: HashMap<StreamId, Stream>,
    pub holds: Vec<Hold>,
    pub marks: Vec<Mark>,
    pub buffers: Vec<Option<Buffer>>,
    pub events: Vec<Event>,
    /// `None` once destroyed. A library may wait for its graphs when a communicator is destroyed.
    pub graphs: Vec<Option<Graph>>,
}

pub struct Interpreter<'a, 'w> {
    pub world: &'a mut World<'w>,
    pub program: &'a Program,
    pub lanes: Vec<Lane>,
    /// For each communicator, each member's end.
    pub communicators: Vec<Vec<Communicator>>,
    pub marks_used: usize,
    /// For each hold, whether a destroy waited for it, so that nothing can overtake it any more.
    pub outlasted: Vec<bool>,
    /// For each hold, whether it ran out while the host was inside a collective call.
    pub blocked_the_host: Vec<bool>,
    /// The quickest that a collective has been waited for. Probes scale their patience by it.
    pub pace: Option<Duration>,
    pub collective_pending: bool,
}

/// The most marks that the probe for `op` can use.
fn marks_needed(op: &Op) -> usize {
    match op {
        Op::ProveIndependent { replaceable, .. } => {
            1 + usize::from(*replaceable) * MOST_REPLACEMENTS
        }
        Op::Destroy { spans, .. } => usize::from(!spans.is_empty()),
        op => usize::from(matches!(op, Op::Watch { .. })),
    }
}

impl Lane {
    /// Makes now all that could wait for the device if it were made during a hold.
    pub fn new(world: &World<'_>, member: &Member, program: &Program) -> Result<Self> {
        fn many<T>(count: usize, make: impl Fn() -> streamgate_gpu::Result<T>) -> Result<Vec<T>> {
            (0..count).map(|_| Ok(make()?)).collect()
        }
        let runtime = world.runtime;
        runtime.set_device(member.device)?;
        let streams = program.stream_names.len();
        Ok(Self {
            streams: (0..streams).map(|id| (id == NULL).then(|| Stream::null(runtime))).collect(),
            handles: vec![StreamHandle(0); streams],
            parked: Vec::new(),
            reserved: HashMap::with_capacity(program.wanted_handles.len()),
            successors: HashMap::new(),
            graphs: Vec::new(),
            holds: many(program.holds, || Hold::new(runtime))?,
            marks: many(program.ops.iter().map(|(_, op)| marks_needed(op)).sum(), || {
                Mark::new(runtime)
            })?,
            buffers: program.buffer_names.iter().map(|_| None).collect(),
            events: many(program.events, || Event::create(runtime))?,
        })
    }

    pub fn stream(&self, id: StreamId) -> &Stream {
        self.streams[id].as_ref().expect("the compiler allows live streams only")
    }

    /// Makes `stream` the one with this id. Any that had the id is parked.
    pub fn install(&mut self, id: StreamId, stream: Stream) {
        self.handles[id] = stream.handle();
        self.parked.extend(self.streams[id].replace(stream));
    }

    pub fn buffer(&self, id: usize) -> &Buffer {
        self.buffers[id].as_ref().expect("the compiler allows declared arrays only")
    }
}

impl Interpreter<'_, '_> {
    /// Takes a step on each rank, with that rank's device current.
    pub fn each<T>(
        &mut self,
        mut step: impl FnMut(&Member, &mut Lane) -> streamgate_gpu::Result<T>,
    ) -> Result<Vec<T>> {
        let one = |(member, lane): (&Member, _)| {
            self.world.runtime.set_device(member.device)?;
            Ok(step(member, lane)?)
        };
        self.world.members.iter().zip(&mut self.lanes).map(one).collect()
    }

    /// The same for a step that the launch record must list.
    pub fn issue(
        &mut self,
        stream: StreamId,
        (kind, name): (WorkKind, &str),
        mut step: impl FnMut(&Member, &Lane, &Stream) -> streamgate_gpu::Result<()>,
    ) -> Result<()> {
        self.each(|member, lane| step(member, lane, lane.stream(stream)))?;
        self.issued(stream, kind, name);
        Ok(())
    }

    pub fn issued(&mut self, stream: StreamId, kind: WorkKind, name: &str) {
        // A name can be created again, and then means another stream.
        let names = &self.program.stream_names;
        let label =
            match names[..stream].iter().filter(|&earlier| *earlier == names[stream]).count() {
                0 => names[stream].clone(),
                earlier => format!("{} #{}", names[stream], earlier + 1),
            };
        self.world
            .members
            .iter_mut()
            .for_each(|member| member.launches.add(&label, stream == NULL, kind, name));
    }

    pub fn report(&mut self, entry: Entry) -> Result<()> {
        Ok(self.world.journal.write(entry)?)
    }

    pub fn limit(&self, Patience(floor, round_trips): Patience) -> Duration {
        floor + self.pace.unwrap_or_default() * round_trips
    }

    /// Polls until `done`, and returns whether that came in time.
    pub fn wait_until(&self, patience: Patience, done: impl Fn(&[Lane]) -> bool) -> bool {
        within(self.limit(patience), || done(&self.lanes))
    }

    pub fn is_holding(&self, hold: usize) -> bool {
        self.lanes.iter().all(|lane| lane.holds[hold].state() == HoldState::Running)
    }
}
