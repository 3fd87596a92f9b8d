//! Runs a compiled scenario, taking each step on every rank of this process in turn.
//!
//! A failed check does not end the run, because the other processes still need this one in their
//! collectives. A fault that the clocks show does, because unordered collectives can deadlock.

use std::{
    collections::HashMap,
    mem,
    time::{Duration, Instant},
};

use streamgate_gpu::{Buffer, Collective, CollectiveCall, DataType, HoldState, ReduceOp};

use super::{
    communicators::Shared,
    issuer::{Checked, Issuer, new_stream},
    program::{CollectiveOp, NULL, Op, StreamId},
    state::{Interpreter, RankResources, defect},
    step::StreamKind,
    worker::Worker,
};
use crate::{
    error::Result,
    expected::Values,
    journal::{Entry, Signature, Stage},
    wait::within,
};

/// The reason for no verdict when a capture blocks the host until a hold expires.
const CAPTURE_WAITED: &str = "capturing a collective waited until the hold ran out. RCCL 2.21.5 uploads captured work on a \
    new stream and waits for it, and that stream can share the held hardware queue; raise GPU_MAX_HW_QUEUES";

impl<'w> Interpreter<'_, 'w> {
    /// Takes all steps, and waits for their work. `workers` gets the thread of each stream that has one.
    pub(super) fn run_all(&mut self, workers: &mut [Option<Worker>]) -> Result<()> {
        let program = self.program;
        for (place, op) in &program.ops {
            self.world.journal.at(&format!("taking {place}"), op.stage())?;
            if let &Op::Create { stream, .. } = op {
                if let Some((streams, worker)) =
                    self.session.kept_streams.remove(&program.stream_names[stream])
                {
                    self.ranks
                        .iter_mut()
                        .zip(streams)
                        .for_each(|(resources, kept)| resources.install(stream, kept));
                    workers[stream] = worker;
                    continue;
                }
                if let Some(StreamKind::OwnThread | StreamKind::PerThread) =
                    program.stream_kinds[stream]
                {
                    workers[stream] = Some(Worker::start()?);
                }
            }
            match op.stream().and_then(|stream| workers[stream].as_ref()) {
                Some(worker) => worker.run(|| self.run(op))?,
                None => self.run(op)?,
            }
            self.record_launches(op);
        }
        self.world.journal.at("waiting for the last work", Stage::Stack)?;
        self.sync(None)?;
        self.destroy_graphs();
        for (id, name) in
            program.stream_names.iter().enumerate().skip(1).filter(|_| self.session.is_probing)
        {
            let streams: Option<Vec<_>> =
                self.ranks.iter_mut().map(|resources| resources.streams[id].take()).collect();
            self.session
                .kept_streams
                .extend(streams.map(|streams| (name.clone(), (streams, workers[id].take()))));
        }
        Ok(())
    }

    fn issuer(&mut self) -> Issuer<'_, 'w> {
        Issuer {
            world: self.world,
            program: self.program,
            ranks: &self.ranks,
            communicators: &mut self.session.communicators,
            clocks: self.clocks,
            own_streams: HashMap::new(),
        }
    }

    fn run(&mut self, op: &Op) -> Result<()> {
        let runtime = self.world.runtime;
        match *op {
            Op::Allocate { ref arrays } => {
                self.sync(None)?;
                self.for_each_rank(|_, resources| {
                    for &(buffer, dtype, elements) in arrays {
                        resources.buffers[buffer] = None;
                        resources.buffers[buffer] =
                            Some(Buffer::uninitialised(runtime, dtype, elements)?);
                    }
                    let null = resources.stream(NULL);
                    arrays
                        .iter()
                        .try_for_each(|&(buffer, ..)| resources.buffer(buffer).clear(null))?;
                    null.synchronize()
                })
                .map(drop)
            }
            Op::Create { stream, handle_of: None } => {
                let kind = self.program.stream_kinds[stream];
                self.for_each_rank(|_, resources| {
                    new_stream(runtime, kind).map(|new| resources.install(stream, new))
                })
                .map(drop)
            }
            Op::Create { stream, handle_of: Some(old_stream) } => {
                self.create_with_handle(stream, old_stream)
            }
            Op::Destroy { stream, ref pending_holds } => self.destroy(stream, pending_holds),
            Op::Fill { .. } | Op::Add { .. } | Op::Pause { .. } => {
                self.issuer().issue(op).map(drop)
            }
            Op::Copy { stream, from, to } => self
                .for_each_rank(|_, resources| {
                    resources.buffer(to).copy_from(resources.buffer(from), resources.stream(stream))
                })
                .map(drop),
            Op::Group { .. } => self.group(op),
            Op::Remake { comm } => {
                let old = self.take_idle_communicator(comm)?;
                self.world.close(old.into_handles().collect())?;
                self.make_again(comm)
            }
            Op::Abort { comm, stream } => self.abort(comm, stream),
            Op::Capture { call } => self.capture(call),
            Op::Replay { stream, graph, comm, is_alone, .. } => {
                self.replay(stream, graph, comm, is_alone)
            }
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
            Op::Poll { stream } => self.poll(stream),
            Op::Parallel { ref threads } => self.parallel(threads),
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
            Op::Check { .. } if self.session.ignores_data => Ok(()),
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

    fn take_idle_communicator(&mut self, comm: usize) -> Result<Shared> {
        self.sync(None)?;
        self.destroy_graphs();
        Ok(mem::take(&mut self.session.communicators[comm]))
    }

    fn make_again(&mut self, comm: usize) -> Result<()> {
        let all = &mut self.session.communicators;
        all[comm] = Shared::make(self.world, self.program.made_by[comm], all)?;
        Ok(())
    }

    /// Aborts a communicator. With a `stream`, rank 0 has a kernel there that waits for its peers,
    /// and the abort must end it.
    fn abort(&mut self, comm: usize, stream: Option<StreamId>) -> Result<()> {
        let (runtime, old) = (self.world.runtime, self.take_idle_communicator(comm)?);
        let buffers = mem::ManuallyDrop::new(
            self.for_each_rank(|_, _| Buffer::zeroed(runtime, DataType::F32, 1))?,
        );
        // All ranks make a first call, because a library may connect in it and wait for its peers.
        for last_caller in stream.map(|_| [u32::MAX, 0]).into_iter().flatten() {
            self.sync(None)?;
            self.world.with_group(|group| {
                for (index, member) in self
                    .world
                    .members
                    .iter()
                    .enumerate()
                    .filter(|(_, member)| member.rank <= last_caller)
                {
                    runtime.set_device(member.device)?;
                    group.enqueue(CollectiveCall {
                        collective: Collective::all_reduce(DataType::F32, ReduceOp::Sum, 1),
                        input: (&buffers[index], 0),
                        output: (&buffers[index], 0),
                        communicator: &old.members[index].0,
                        stream: self.ranks[index].stream(stream.unwrap_or(NULL)),
                    })?;
                }
                Ok(())
            })?;
        }
        self.world.peers.barrier()?;
        old.into_handles().try_for_each(|handle| self.world.collectives.abort(runtime, handle))?;
        self.sync(None)?;
        drop(mem::ManuallyDrop::into_inner(buffers));
        self.make_again(comm)
    }

    fn replay(
        &mut self,
        stream: StreamId,
        graph: usize,
        comm: usize,
        is_alone: bool,
    ) -> Result<()> {
        if is_alone {
            self.sync(None)?;
        }
        self.for_each_rank(|_, RankResources { graphs, streams, .. }| {
            let (instance, graph) =
                graphs[graph].as_mut().expect("the compiler allows live graphs only");
            let on = streams[stream].as_ref().expect("the compiler allows live streams only");
            // SAFETY: the compiler allows only graphs whose arrays and communicator still exist.
            unsafe {
                match instance {
                    Some(instance) => instance.launch(on),
                    None => graph.launch(on).map(|new| *instance = Some(new)),
                }
            }
        })?;
        // The clocks do not see the waits inside a graph.
        self.session.communicators[comm].last_points.clear();
        if is_alone { self.sync(None) } else { Ok(()) }
    }

    /// Runs `call`, and returns the holds that expired while the host was inside the library.
    fn during_holds(&mut self, call: impl FnOnce(&mut Self) -> Result<()>) -> Result<Vec<usize>> {
        let mut holds: Vec<usize> =
            (0..self.program.holds).filter(|&hold| self.is_holding(hold)).collect();
        call(self)?;
        holds.retain(|&hold| {
            self.ranks.iter().any(|resources| resources.holds[hold].state() == HoldState::Expired)
        });
        Ok(holds)
    }

    /// Keeps what a call's checks showed. A fault ends a scenario, but not a probe.
    fn note(&mut self, checked: Checked) -> Result<()> {
        let stops = !self.session.is_probing || self.session.stops_at_fault;
        if let Some(fault) = checked.faults.iter().min_by_key(|fault| fault.kind).filter(|_| stops)
        {
            self.session.stopped_at = Some(fault.clone());
            return Err(defect(fault, ""));
        }
        self.observed.faults.extend(checked.faults);
        self.observed.was_ordered_on_host |= checked.was_ordered_on_host;
        Ok(())
    }

    fn capture(&mut self, call: CollectiveOp) -> Result<()> {
        self.for_each_rank(|_, resources| resources.stream(call.stream).begin_capture())?;
        let make_call = |this: &mut Self| {
            let checked = this.issuer().counted_call(&[call], 0)?;
            this.note(checked)
        };
        if !self.during_holds(make_call)?.is_empty() {
            self.report(Entry::Doubt(CAPTURE_WAITED.into()))?;
        }
        self.for_each_rank(|_, resources| {
            resources
                .stream(call.stream)
                .end_capture()
                .map(|graph| resources.graphs.push(Some((None, graph))))
        })
        .map(drop)
    }

    fn group(&mut self, op: &Op) -> Result<()> {
        let call = |this: &mut Self| {
            let checked = this.issuer().issue(op)?;
            this.note(checked)
        };
        for hold in self.during_holds(call)? {
            self.blocked_the_host[hold] = true;
        }
        self.collective_pending = true;
        Ok(())
    }

    fn sync(&mut self, stream: Option<StreamId>) -> Result<()> {
        let (runtime, start) = (self.world.runtime, Instant::now());
        self.for_each_rank(|_, resources| {
            stream.map_or_else(|| runtime.synchronize(), |id| resources.stream(id).synchronize())
        })?;
        if mem::take(&mut self.collective_pending) {
            let shortest = &mut self.session.collective_time;
            *shortest = shortest.iter().copied().chain([start.elapsed()]).min();
        }
        Ok(())
    }

    /// Waits for a stream's work through a flag, so that the stack does not learn that it has ended.
    fn poll(&mut self, stream: StreamId) -> Result<()> {
        let marks = &self.session.poll_marks;
        for ((member, resources), mark) in self.world.members.iter().zip(&self.ranks).zip(marks) {
            self.world.runtime.set_device(member.device)?;
            mark.clear();
            member.kernels.mark(mark, resources.stream(stream))?;
        }
        within(Duration::MAX, || marks.iter().all(|mark| mark.is_set()));
        Ok(())
    }

    fn check(&mut self, buffer: usize, expected: &Values, signature: Signature) -> Result<()> {
        self.sync(None)?;
        let name = &self.program.buffer_names[buffer];
        let mut host = mem::take(&mut self.session.downloaded);
        let wrong = self.for_each_rank(|member, resources| {
            let array = resources.buffer(buffer);
            host = array.download_into(mem::take(&mut host), resources.stream(NULL))?;
            let wrong = expected.compare(member.rank, array.dtype(), &host);
            Ok(wrong.map(|(count, first)| {
                let noun = if array.elements() == 1 { "element" } else { "elements" };
                let verb = if count == 1 { "is" } else { "are" };
                format!("{count} of {} {noun} of `{name}` {verb} wrong: {first}", array.elements())
            }))
        })?;
        self.session.downloaded = host;
        wrong
            .into_iter()
            .flatten()
            .try_for_each(|detail| self.report(Entry::Mismatch(signature, detail)))
    }
}
