//! Runs a compiled scenario, taking each step on every rank of this process in turn.
//!
//! A finding does not end the run: the other processes still need this one in their collectives.

use std::{mem::ManuallyDrop, time::Instant};

use streamgate_gpu::{Buffer, CollectiveCall, CollectiveKind, HoldState, Kernel, Stream};
use streamgate_trace::WorkKind;

use super::{
    Scenario,
    format::StreamKind,
    program::{CollectiveOp, NULL, Op, StreamId, rank_seed},
    state::{Interpreter, Lane},
    worker::Worker,
};
use crate::{
    error::{Error, Result},
    expected::Values,
    journal::{Entry, Signature, Stage},
    world::World,
};

const CAPTURE_WAITED: &str = "capturing a collective waited until the hold ran out. RCCL 2.21.5 uploads captured work on a \
    new stream and waits for it, and that stream can share the held hardware queue; raise GPU_MAX_HW_QUEUES";

pub(crate) fn interpret(scenario: &Scenario, world: &mut World<'_>) -> Result<()> {
    let program = scenario
        .compile(world.setup.ranks)
        .map_err(|invalid| Error::Harness(invalid.to_string()))?;
    let communicators =
        (0..scenario.communicators).map(|_| world.communicator()).collect::<Result<_>>()?;
    let lanes = world
        .members
        .iter()
        .map(|member| Lane::new(world, member, &program))
        .collect::<Result<_>>()?;
    world.begin()?;
    let mut interpreter = ManuallyDrop::new(Interpreter {
        world,
        program: &program,
        lanes,
        communicators,
        marks_used: 0,
        outlasted: vec![false; program.holds],
        blocked_the_host: vec![false; program.holds],
        pace: None,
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
    // All work has ended, so nothing that is dropped can wait.
    interpreter.lanes.clear();
    Ok(())
}

impl Interpreter<'_, '_> {
    fn run(&mut self, op: &Op) -> Result<()> {
        let runtime = self.world.runtime;
        let kernel = |kernel: Kernel| (WorkKind::Kernel, kernel.name());
        match *op {
            Op::Allocate { buffer, dtype, elements } => {
                self.sync(None)?;
                let allocate = |lane: &mut Lane| {
                    lane.buffers[buffer] = None;
                    Buffer::zeroed(runtime, dtype, elements)
                        .map(|array| lane.buffers[buffer] = Some(array))
                };
                self.each(|_, lane| allocate(lane))?;
                self.issued(NULL, WorkKind::Memset, "");
                Ok(())
            }
            Op::Create { stream, .. }
                if self.program.stream_kinds[stream] == Some(StreamKind::PerThread) =>
            {
                self.lanes
                    .iter_mut()
                    .for_each(|lane| lane.install(stream, Stream::per_thread(runtime)));
                Ok(())
            }
            Op::Create { stream, handle_of: None } => self
                .each(|_, lane| Stream::create(runtime).map(|new| lane.install(stream, new)))
                .map(drop),
            Op::Create { stream, handle_of: Some(dead) } => self.create_with_handle(stream, dead),
            Op::Destroy { stream, ref spans } => self.destroy(stream, spans),
            Op::Fill { stream, to, seed } => {
                self.issue(stream, kernel(Kernel::Fill), |member, lane, on| {
                    member.kernels.fill(lane.buffer(to), rank_seed(seed, member.rank), on)
                })
            }
            Op::Add { stream, from, to } => {
                self.issue(stream, kernel(Kernel::Add), |member, lane, on| {
                    member.kernels.add(lane.buffer(from), lane.buffer(to), on)
                })
            }
            Op::Copy { stream, from, to } => {
                self.issue(stream, (WorkKind::Copy, "DtoD"), |_, lane, on| {
                    lane.buffer(to).copy_from(lane.buffer(from), on)
                })
            }
            Op::Group { ref collectives, .. } => self.group(collectives),
            Op::Remake { comm } => self.remake(comm),
            Op::Capture { call } => self.capture(call),
            Op::Replay { stream, graph, kind } => self.replay(stream, graph, kind),
            Op::Record { stream, event } => {
                self.each(|_, lane| lane.stream(stream).record(&lane.events[event])).map(drop)
            }
            Op::Wait { stream, event } => {
                self.each(|_, lane| lane.stream(stream).wait(&lane.events[event])).map(drop)
            }
            Op::Sync { stream } => self.sync(stream),
            Op::Hold { stream, hold } => self.hold(stream, hold),
            Op::Release { hold } => {
                self.lanes.iter().for_each(|lane| lane.holds[hold].release());
                Ok(())
            }
            Op::ProveDangling { stream } => self.prove_dangling(stream),
            Op::ProveIndependent { stream, hold, replaceable } => {
                self.prove_independent(stream, hold, replaceable)
            }
            Op::Watch { stream, hold, expectation } => self.watch(stream, hold, expectation),
            Op::Check { buffer, ref expected, signature } => {
                self.check(buffer, expected, signature)
            }
        }
    }

    fn destroy_graphs(&mut self) {
        self.lanes.iter_mut().flat_map(|lane| &mut lane.graphs).for_each(|graph| *graph = None);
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
        let _running = self.each(|_, lane| {
            let graph = lane.graphs[graph].as_ref().expect("the compiler allows live graphs only");
            // SAFETY: the compiler allows only graphs whose arrays and communicator still exist.
            unsafe { graph.launch(lane.stream(stream)) }
        })?;
        self.issued(stream, WorkKind::Collective, kind.name());
        self.sync(None)
    }

    /// Calls the library, and returns the holds that ran out while the host was inside it.
    fn call_during_holds(&self, collectives: &[CollectiveOp]) -> Result<Vec<usize>> {
        let mut holds: Vec<usize> =
            (0..self.program.holds).filter(|&hold| self.is_holding(hold)).collect();
        self.call_library(collectives)?;
        holds.retain(|&hold| {
            self.lanes.iter().any(|lane| lane.holds[hold].state() == HoldState::Expired)
        });
        Ok(holds)
    }

    fn capture(&mut self, call: CollectiveOp) -> Result<()> {
        self.each(|_, lane| lane.stream(call.stream).begin_capture())?;
        if !self.call_during_holds(&[call])?.is_empty() {
            self.report(Entry::Doubt(CAPTURE_WAITED.into()))?;
        }
        self.each(|_, lane| {
            lane.stream(call.stream).end_capture().map(|graph| lane.graphs.push(Some(graph)))
        })
        .map(drop)
    }

    fn group(&mut self, collectives: &[CollectiveOp]) -> Result<()> {
        for hold in self.call_during_holds(collectives)? {
            self.blocked_the_host[hold] = true;
        }
        collectives.iter().for_each(|one| {
            self.issued(one.stream, WorkKind::Collective, one.collective.kind.name())
        });
        self.collective_pending = true;
        Ok(())
    }

    fn call_library(&self, collectives: &[CollectiveOp]) -> Result<()> {
        self.world.with_group(|group| {
            for one in collectives {
                for ((member, lane), communicator) in
                    self.world.members.iter().zip(&self.lanes).zip(&self.communicators[one.comm])
                {
                    // The null handle means the current device's stream.
                    self.world.runtime.set_device(member.device)?;
                    group.enqueue(CollectiveCall {
                        collective: one.collective,
                        input: (lane.buffer(one.from), 0),
                        output: (lane.buffer(one.to), 0),
                        communicator,
                        stream: lane.stream(one.stream),
                    })?;
                }
            }
            Ok(())
        })
    }

    fn sync(&mut self, stream: Option<StreamId>) -> Result<()> {
        let (runtime, start) = (self.world.runtime, Instant::now());
        self.each(|_, lane| {
            stream.map_or_else(|| runtime.synchronize(), |id| lane.stream(id).synchronize())
        })?;
        if std::mem::take(&mut self.collective_pending) {
            self.pace = self.pace.into_iter().chain([start.elapsed()]).min();
        }
        Ok(())
    }

    fn check(&mut self, buffer: usize, expected: &Values, signature: Signature) -> Result<()> {
        self.sync(None)?;
        let name = &self.program.buffer_names[buffer];
        let wrong = self.each(|member, lane| {
            let (array, period) = (lane.buffer(buffer), &expected[member.rank as usize]);
            let bytes = array.download(lane.stream(NULL))?;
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
