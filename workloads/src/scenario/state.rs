//! The interpreter's state, and the helpers that its steps and probes share.

use std::{collections::HashMap, time::Duration};

use streamgate_gpu::{
    Buffer, Event, Graph, Hold, HoldState, Kernel, Mark, Replay, Stream, StreamHandle,
};
use streamgate_trace::WorkKind;

use super::{
    clocks::{Clocks, Fault, FaultKind},
    communicators::Shared,
    heap::Reserved,
    program::{NULL, Op, Program, StreamId},
    timeouts::Timeout,
    worker::Worker,
};
use crate::{
    error::{Error, Result},
    journal::Entry,
    wait::within,
    world::{Member, World},
};

/// How often a probe replaces a stream to find another hardware queue. That is twice HIP's pool of
/// four.
pub const MAX_REPLACEMENTS: usize = 8;

/// What outlives one program. After an error it must not be dropped, since that can block.
#[derive(Default)]
pub struct Session {
    pub(super) communicators: Vec<Shared>,
    /// Whether the programs are probes. A probe's results are returned and not journalled, and its
    /// streams stay for the next probe that names them.
    pub(super) is_probing: bool,
    /// Whether the probes' `check` steps are left out.
    pub ignores_data: bool,
    /// Whether a probe ends at its first fault, as any other scenario does.
    pub stops_at_fault: bool,
    /// The fault at which a program ended.
    pub stopped_at: Option<Fault>,
    /// By name, each rank's handle of a stream that a probe has left, and the stream's thread.
    pub(super) kept_streams: HashMap<String, (Vec<Stream>, Option<Worker>)>,
    /// Each rank's flag for `poll`.
    pub(super) poll_marks: Vec<Mark>,
    /// The shortest wait for a collective so far. The probes' timeouts grow with it.
    pub(super) collective_time: Option<Duration>,
    /// The host memory that `check` steps download into.
    pub(super) downloaded: Vec<u8>,
    pub(super) has_fp8: Option<bool>,
    /// The last program's resources. They outlive the communicators, or else that program.
    pub(super) leftovers: (Vec<RankResources>, Vec<Option<Worker>>),
}

/// One rank's resources, indexed as the program indexes them.
pub struct RankResources {
    pub streams: Vec<Option<Stream>>,
    /// The null stream under its other handle.
    pub legacy: Stream,
    /// Each stream's handle, kept after the stream is destroyed.
    pub handles: Vec<StreamHandle>,
    /// The streams that a probe has replaced. They stay alive, so that their handles and queues are
    /// not reused.
    pub rejected: Vec<Stream>,
    /// The memory of destroyed streams whose handles a later step wants.
    pub reserved: HashMap<StreamId, Reserved>,
    /// The streams that `handle-of` steps get when destroyed streams are kept alive, keyed by the
    /// destroyed stream.
    pub replacements: HashMap<StreamId, Stream>,
    pub holds: Vec<Hold>,
    pub marks: Vec<Mark>,
    pub buffers: Vec<Option<Buffer>>,
    pub events: Vec<Event>,
    /// The captured graphs with their instances, each `None` once destroyed. A library may wait for
    /// its graphs when a communicator is destroyed.
    pub graphs: Vec<Option<(Option<Replay>, Graph)>>,
}

/// What a probe showed on this process's ranks.
#[derive(Default)]
pub struct Observed {
    /// What any other scenario would have written in the journal.
    pub entries: Vec<Entry>,
    pub faults: Vec<Fault>,
    /// Whether a wait on the host kept the library's waits on the device from being put to the test.
    pub was_ordered_on_host: bool,
}

pub struct Interpreter<'a, 'w> {
    pub world: &'a mut World<'w>,
    pub session: &'a mut Session,
    pub program: &'a Program,
    pub ranks: Vec<RankResources>,
    pub clocks: Option<Clocks>,
    pub observed: Observed,
    /// Whether a `prove-independent` step has failed.
    pub shares_a_queue: bool,
    pub marks_used: usize,
    /// For each hold, whether a destroy waited for it, so that nothing can overtake it any more.
    pub ended_by_destroy: Vec<bool>,
    /// For each hold, whether it expired while the host was inside a collective call.
    pub blocked_the_host: Vec<bool>,
    /// Whether a collective has been issued since the last synchronize.
    pub collective_pending: bool,
}

/// The error that ends a run at `fault`. `place` follows its description.
pub fn defect(fault: &Fault, place: &str) -> Error {
    let means =
        if fault.kind == FaultKind::EarlySuccess { "" } else { "by the sanitizer's clocks, " };
    Error::Defect(fault.kind.signature(), format!("{means}{}{place}", fault.kind.description()))
}

/// The most marks that the probe for `op` can use.
fn marks_needed(op: &Op) -> usize {
    match op {
        Op::ProveIndependent { replaceable, .. } => {
            1 + usize::from(*replaceable) * MAX_REPLACEMENTS
        }
        Op::Destroy { pending_holds, .. } => usize::from(!pending_holds.is_empty()),
        op => usize::from(matches!(op, Op::Expect { .. })),
    }
}

impl RankResources {
    /// Allocates in advance everything whose allocation could wait for the device during a hold.
    pub fn new(world: &World<'_>, member: &Member, program: &Program) -> Result<Self> {
        fn create_many<T>(
            count: usize,
            make: impl Fn() -> streamgate_gpu::Result<T>,
        ) -> Result<Vec<T>> {
            (0..count).map(|_| Ok(make()?)).collect()
        }
        let runtime = world.runtime;
        runtime.set_device(member.device)?;
        let streams = program.stream_names.len();
        Ok(Self {
            streams: (0..streams).map(|id| (id == NULL).then(|| Stream::null(runtime))).collect(),
            legacy: Stream::legacy(runtime),
            handles: vec![StreamHandle(0); streams],
            rejected: Vec::new(),
            reserved: HashMap::with_capacity(program.wanted_handles.len()),
            replacements: HashMap::new(),
            graphs: Vec::new(),
            holds: create_many(program.holds, || Hold::new(runtime))?,
            marks: create_many(program.ops.iter().map(|(_, op)| marks_needed(op)).sum(), || {
                Mark::new(runtime)
            })?,
            buffers: program.buffer_names.iter().map(|_| None).collect(),
            events: create_many(program.events, || Event::create(runtime))?,
        })
    }

    pub fn stream(&self, id: StreamId) -> &Stream {
        self.streams[id].as_ref().expect("the compiler allows live streams only")
    }

    /// Gives `stream` this id. A stream that had the id moves to `rejected`.
    pub fn install(&mut self, id: StreamId, stream: Stream) {
        self.handles[id] = stream.handle();
        self.rejected.extend(self.streams[id].replace(stream));
    }

    pub fn buffer(&self, id: usize) -> &Buffer {
        self.buffers[id].as_ref().expect("the compiler allows declared arrays only")
    }
}

impl<'a, 'w> Interpreter<'a, 'w> {
    pub fn new(
        world: &'a mut World<'w>,
        session: &'a mut Session,
        program: &'a Program,
        ranks: Vec<RankResources>,
        clocks: Option<Clocks>,
    ) -> Self {
        Self {
            world,
            session,
            program,
            ranks,
            clocks,
            observed: Observed::default(),
            shares_a_queue: false,
            marks_used: 0,
            ended_by_destroy: vec![false; program.holds],
            blocked_the_host: vec![false; program.holds],
            collective_pending: false,
        }
    }

    /// Runs `step` for each rank, with that rank's device current.
    pub fn for_each_rank<T>(
        &mut self,
        mut step: impl FnMut(&Member, &mut RankResources) -> streamgate_gpu::Result<T>,
    ) -> Result<Vec<T>> {
        let one = |(member, resources): (&Member, _)| {
            self.world.runtime.set_device(member.device)?;
            Ok(step(member, resources)?)
        };
        self.world.members.iter().zip(&mut self.ranks).map(one).collect()
    }

    /// Runs `step` on `stream` for each rank, and adds it to the launch records.
    pub fn issue(
        &mut self,
        stream: StreamId,
        (kind, name): (WorkKind, &str),
        mut step: impl FnMut(&Member, &RankResources, &Stream) -> streamgate_gpu::Result<()>,
    ) -> Result<()> {
        self.for_each_rank(|member, resources| step(member, resources, resources.stream(stream)))?;
        self.record_launch(stream, kind, name);
        Ok(())
    }

    /// Adds the work of `op` to the launch records, unless the step does that as it launches.
    pub fn record_launches(&mut self, op: &Op) {
        let (stream, kind, name) = match *op {
            Op::Allocate { ref arrays } => {
                return arrays.iter().for_each(|_| self.record_launch(NULL, WorkKind::Memset, ""));
            }
            Op::Fill { stream, up_to: None, .. } => (stream, WorkKind::Kernel, Kernel::Fill.name()),
            Op::Fill { stream, .. } => (stream, WorkKind::Kernel, Kernel::FillUpTo.name()),
            Op::Add { stream, .. } => (stream, WorkKind::Kernel, Kernel::Add.name()),
            Op::Poll { stream } => (stream, WorkKind::Kernel, Kernel::Mark.name()),
            Op::Copy { stream, .. } => (stream, WorkKind::Copy, "DtoD"),
            Op::Replay { stream, kind, .. } => (stream, WorkKind::Collective, kind.name()),
            Op::Group { ref collectives, .. } => {
                return collectives.iter().for_each(|one| {
                    self.record_launch(one.stream, WorkKind::Collective, one.collective.kind.name())
                });
            }
            _ => return,
        };
        self.record_launch(stream, kind, name);
    }

    fn record_launch(&mut self, stream: StreamId, kind: WorkKind, name: &str) {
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
        if self.session.is_probing {
            self.observed.entries.push(entry);
            return Ok(());
        }
        Ok(self.world.journal.write(entry)?)
    }

    pub fn limit(&self, Timeout(floor, round_trips): Timeout) -> Duration {
        floor + self.session.collective_time.unwrap_or_default() * round_trips
    }

    /// Polls until `done` returns true, and returns whether that happened within the timeout.
    pub fn wait_until(&self, timeout: Timeout, done: impl Fn(&[RankResources]) -> bool) -> bool {
        within(self.limit(timeout), || done(&self.ranks))
    }

    pub fn is_holding(&self, hold: usize) -> bool {
        self.ranks.iter().all(|resources| resources.holds[hold].state() == HoldState::Running)
    }
}
