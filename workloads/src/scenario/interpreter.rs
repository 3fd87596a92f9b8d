//! Runs a compiled scenario, taking each step on every rank of this process in turn.
//!
//! A failed check does not end the run, because the other processes still need this one in their
//! collectives.

use std::{mem::ManuallyDrop, time::Instant};

use streamgate_gpu::{Buffer, CollectiveCall, CollectiveKind, HoldState, Kernel, Stream};
use streamgate_trace::WorkKind;

use super::{
    Scenario,
    format::StreamKind,
    program::{CollectiveOp, NULL, Op, StreamId, rank_seed},
    state::{Interpreter, RankResources},
    worker::Worker,
};
use crate::{
    error::{Error, Result},
    expected::Values,
    journal::{Entry, Signature, Stage},
    world::World,
};

/// The reason for no verdict when a capture blocks the host until a hold expires.
const CAPTURE_WAITED: &str = "capturing a collective waited until the hold ran out. RCCL 2.21.5 uploads captured work on a \
    new stream and waits for it, and that stream can share the held hardware queue; raise GPU_MAX_HW_QUEUES";

/// Compiles a scenario, and runs it on this process's ranks.
pub(crate) fn interpret(scenario: &Scenario, world: &mut World<'_>) -> Result<()> {
    let program = scenario
        .compile(world.setup.ranks)
        .map_err(|invalid| Error::Harness(invalid.to_string()))?;
    let communicators =
        (0..scenario.communicators).map(|_| world.communicator()).collect::<Result<_>>()?;
    let ranks = world
        .members
        .iter()
        .map(|member| RankResources::new(world, member, &program))
        .collect::<Result<_>>()?;
    world.begin()?;
    let mut interpreter = ManuallyDrop::new(Interpreter {
        world,
        program: &program,
        ranks,
        communicators,
        marks_used: 0,
        ended_by_destroy: vec![false; program.holds],
        blocked_the_host: vec![false; program.holds],
        collective_time: None,
        collective_pending: false,
    });
    let workers = program.stream_kinds.iter().map(|kind| kind.map(|_| Worker::start()).transpose());
    let workers = ManuallyDrop::new(workers.collect::<std::io::Result<Vec<_>>>()?);
    for (place, op) in &program.ops {
        interpreter.world.journal.at(&format!("taking {place}"), op.stage())?;
        match op.stream().and_then(|stream| workers[stream].as_ref()) {
            Some(worker) => worker.run(|| interpreter.run(op))?,
            None => interpreter.run(op)?,
        }
    }
    interpreter.world.journal.at("waiting for the last work", Stage::Stack)?;
    interpreter.sync(None)?;
    interpreter.destroy_graphs();
    let communicators = interpreter.communicators.drain(..).flatten().collect();
    interpreter.world.close(communicators)?;
    // Dropping the ranks' resources cannot block now, because all work has ended.
    interpreter.ranks.clear();
    Ok(())
}

impl Interpreter<'_, '_> {
    fn run(&mut self, op: &Op) -> Result<()> {
        let runtime = self.world.runtime;
        let kernel = |kernel: Kernel| (WorkKind::Kernel, kernel.name());
        match *op {
            Op::Allocate { buffer, dtype, elements } => {
                self.sync(None)?;
                let allocate = |resources: &mut RankResources| {
                    resources.buffers[buffer] = None;
                    Buffer::zeroed(runtime, dtype, elements)
                        .map(|array| resources.buffers[buffer] = Some(array))
                };
                self.for_each_rank(|_, resources| allocate(resources))?;
                self.record_launch(NULL, WorkKind::Memset, "");
                Ok(())
            }
            Op::Create { stream, .. }
                if self.program.stream_kinds[stream] == Some(StreamKind::PerThread) =>
            {
                self.ranks
                    .iter_mut()
                    .for_each(|resources| resources.install(stream, Stream::per_thread(runtime)));
                Ok(())
            }
            Op::Create { stream, handle_of: None } => self
                .for_each_rank(|_, resources| {
                    Stream::create(runtime).map(|new| resources.install(stream, new))
                })
                .map(drop),
            Op::Create { stream, handle_of: Some(old_stream) } => {
                self.create_with_handle(stream, old_stream)
            }
            Op::Destroy { stream, ref pending_holds } => self.destroy(stream, pending_holds),
            Op::Fill { stream, to, seed } => {
                self.issue(stream, kernel(Kernel::Fill), |member, resources, on| {
                    member.kernels.fill(resources.buffer(to), rank_seed(seed, member.rank), on)
                })
            }
            Op::Add { stream, from, to } => {
                self.issue(stream, kernel(Kernel::Add), |member, resources, on| {
                    member.kernels.add(resources.buffer(from), resources.buffer(to), on)
                })
            }
            Op::Copy { stream, from, to } => {
                self.issue(stream, (WorkKind::Copy, "DtoD"), |_, resources, on| {
                    resources.buffer(to).copy_from(resources.buffer(from), on)
                })
            }
            Op::Group { ref collectives, .. } => self.group(collectives),
            Op::Remake { comm } => self.remake(comm),
            Op::Capture { call } => self.capture(call),
            Op::Replay { stream, graph, kind } => self.replay(stream, graph, kind),
            Op::Record { stream, event } => self
                .for_each_rank(|_, resources| {
                    resources.stream(stream).record(&resources.events[event])
                })
                .map(drop),
            Op::Wait { stream, event } => self
                .for_each_rank(|_, resources| {
                    resources.stream(stream).wait(&resources.events[event])
                })
                .map(drop),
            Op::Sync { stream } => self.sync(stream),
            Op::Hold { stream, hold } => self.hold(stream, hold),
            Op::Release { hold } => {
                self.ranks.iter().for_each(|resources| resources.holds[hold].release());
                Ok(())
            }
            Op::ProveDangling { stream } => self.prove_dangling(stream),
            Op::ProveIndependent { stream, hold, replaceable } => {
                self.prove_independent(stream, hold, replaceable)
            }
            Op::Expect { stream, hold, expectation } => {
                self.expect_during_hold(stream, hold, expectation)
            }
            Op::Check { buffer, ref expected, signature } => {
                self.check(buffer, expected, signature)
            }
        }
    }

    fn destroy_graphs(&mut self) {
        self.ranks
            .iter_mut()
            .flat_map(|resources| &mut resources.graphs)
            .for_each(|graph| *graph = None);
    }

    fn remake(&mut self, comm: usize) -> Result<()> {
        self.sync(None)?;
        self.destroy_graphs();
        self.world.close(std::mem::take(&mut self.communicators[comm]))?;
        self.communicators[comm] = self.world.communicator()?;
        Ok(())
    }

    fn replay(&mut self, stream: StreamId, graph: usize, kind: CollectiveKind) -> Result<()> {
        self.sync(None)?;
        let _running = self.for_each_rank(|_, resources| {
            let graph =
                resources.graphs[graph].as_ref().expect("the compiler allows live graphs only");
            // SAFETY: the compiler allows only graphs whose arrays and communicator still exist.
            unsafe { graph.launch(resources.stream(stream)) }
        })?;
        self.record_launch(stream, WorkKind::Collective, kind.name());
        self.sync(None)
    }

    /// Issues the collectives as one group, and returns the holds that expired while the host was
    /// inside the library.
    fn call_during_holds(&self, collectives: &[CollectiveOp]) -> Result<Vec<usize>> {
        let mut holds: Vec<usize> =
            (0..self.program.holds).filter(|&hold| self.is_holding(hold)).collect();
        self.call_library(collectives)?;
        holds.retain(|&hold| {
            self.ranks.iter().any(|resources| resources.holds[hold].state() == HoldState::Expired)
        });
        Ok(holds)
    }

    fn capture(&mut self, call: CollectiveOp) -> Result<()> {
        self.for_each_rank(|_, resources| resources.stream(call.stream).begin_capture())?;
        if !self.call_during_holds(&[call])?.is_empty() {
            self.report(Entry::Doubt(CAPTURE_WAITED.into()))?;
        }
        self.for_each_rank(|_, resources| {
            resources
                .stream(call.stream)
                .end_capture()
                .map(|graph| resources.graphs.push(Some(graph)))
        })
        .map(drop)
    }

    fn group(&mut self, collectives: &[CollectiveOp]) -> Result<()> {
        for hold in self.call_during_holds(collectives)? {
            self.blocked_the_host[hold] = true;
        }
        collectives.iter().for_each(|one| {
            self.record_launch(one.stream, WorkKind::Collective, one.collective.kind.name())
        });
        self.collective_pending = true;
        Ok(())
    }

    fn call_library(&self, collectives: &[CollectiveOp]) -> Result<()> {
        self.world.with_group(|group| {
            for one in collectives {
                for ((member, resources), communicator) in
                    self.world.members.iter().zip(&self.ranks).zip(&self.communicators[one.comm])
                {
                    // Select the device, because the null handle means the current device's null
                    // stream.
                    self.world.runtime.set_device(member.device)?;
                    group.enqueue(CollectiveCall {
                        collective: one.collective,
                        input: (resources.buffer(one.from), 0),
                        output: (resources.buffer(one.to), 0),
                        communicator,
                        stream: resources.stream(one.stream),
                    })?;
                }
            }
            Ok(())
        })
    }

    fn sync(&mut self, stream: Option<StreamId>) -> Result<()> {
        let (runtime, start) = (self.world.runtime, Instant::now());
        self.for_each_rank(|_, resources| {
            stream.map_or_else(|| runtime.synchronize(), |id| resources.stream(id).synchronize())
        })?;
        if std::mem::take(&mut self.collective_pending) {
            self.collective_time = self.collective_time.into_iter().chain([start.elapsed()]).min();
        }
        Ok(())
    }

    fn check(&mut self, buffer: usize, expected: &Values, signature: Signature) -> Result<()> {
        self.sync(None)?;
        let name = &self.program.buffer_names[buffer];
        let wrong = self.for_each_rank(|member, resources| {
            let (array, period) = (resources.buffer(buffer), &expected[member.rank as usize]);
            let bytes = array.download(resources.stream(NULL))?;
            let found = bytes.chunks(array.dtype().bytes()).map(|element| array.dtype().decode(element));
            let mut wrong = found.zip(period.iter().cycle()).enumerate().filter(|&(_, (found, &right))| found != right as f64);
            Ok(wrong.next().map(|(index, (found, right))| {
                let (count, all) = (wrong.count() + 1, array.elements());
                format!("{count} of {all} elements of `{name}` are wrong: element {index} is {found}, and should be {right}")
            }))
        })?;
        wrong
            .into_iter()
            .flatten()
            .try_for_each(|detail| self.report(Entry::Mismatch(signature, detail)))
    }
}
