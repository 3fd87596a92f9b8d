//! Issues the operations that any thread can: kernels, collective calls and waits for one stream.

use std::{collections::HashMap, thread};

use streamgate_gpu::{Collective, CollectiveCall, CollectiveKind, Runtime, Stream, StreamClass};
use streamgate_hazards::{Order, Point};

use super::{
    clocks::{Clocks, Fault, FaultKind},
    communicators::Shared,
    program::{CollectiveOp, Op, Program, StreamId, rank_seed},
    state::RankResources,
    step::StreamKind,
};
use crate::{error::Result, world::World};

/// What the clocks showed of some calls.
#[derive(Default)]
pub struct Checked {
    pub faults: Vec<Fault>,
    /// Whether the host had waited for a call that the next one had to follow, so that the
    /// library's own waits were not put to the test.
    pub was_ordered_on_host: bool,
}

pub struct Issuer<'a, 'w> {
    pub world: &'a World<'w>,
    pub program: &'a Program,
    pub ranks: &'a [RankResources],
    pub communicators: &'a mut [Shared],
    pub clocks: Option<Clocks>,
    /// Each rank's handle of the streams that this thread has made for itself.
    pub own_streams: HashMap<StreamId, Vec<Stream>>,
}

/// Makes a stream of this kind on the current device.
pub fn new_stream(runtime: Runtime, kind: Option<StreamKind>) -> streamgate_gpu::Result<Stream> {
    match kind {
        None | Some(StreamKind::OwnThread) => Stream::create(runtime),
        Some(StreamKind::PerThread) => Ok(Stream::per_thread(runtime)),
        Some(StreamKind::Blocking) => Stream::create_as(runtime, StreamClass::Blocking),
        Some(StreamKind::HighPriority) => Stream::create_as(runtime, StreamClass::HighPriority),
        Some(StreamKind::LowPriority) => Stream::create_as(runtime, StreamClass::LowPriority),
    }
}

impl Issuer<'_, '_> {
    fn stream(&self, index: usize, id: StreamId) -> &Stream {
        self.own_streams
            .get(&id)
            .map_or_else(|| self.ranks[index].stream(id), |streams| &streams[index])
    }

    /// Runs `step` with each rank's index in this process, and that rank's device current.
    fn for_each_rank<T>(
        &self,
        mut step: impl FnMut(usize) -> streamgate_gpu::Result<T>,
    ) -> Result<Vec<T>> {
        let one = |index: usize| {
            self.world.runtime.set_device(self.world.members[index].device)?;
            Ok(step(index)?)
        };
        (0..self.ranks.len()).map(one).collect()
    }

    pub fn issue(&mut self, op: &Op) -> Result<Checked> {
        let (members, ranks) = (&self.world.members, self.ranks);
        match *op {
            Op::Group { ref collectives, .. } => return self.checked_call(collectives),
            Op::Create { stream, .. } => {
                let kind = self.program.stream_kinds[stream];
                let streams = self.for_each_rank(|_| new_stream(self.world.runtime, kind))?;
                self.own_streams.insert(stream, streams);
            }
            Op::Destroy { stream, .. } => {
                self.own_streams
                    .remove(&stream)
                    .into_iter()
                    .flatten()
                    .try_for_each(Stream::destroy)?;
            }
            Op::Fill { stream, to, seed, up_to } => {
                _ = self.for_each_rank(|index| {
                    let (member, to, on) =
                        (&members[index], ranks[index].buffer(to), self.stream(index, stream));
                    match up_to {
                        None => member.kernels.fill(to, rank_seed(seed, member.rank), on),
                        Some(largest) => {
                            member.kernels.fill_up_to(to, rank_seed(seed, member.rank), largest, on)
                        }
                    }
                })?
            }
            Op::Add { stream, from, to } => {
                _ = self.for_each_rank(|index| {
                    let [from, to] = [from, to].map(|id| ranks[index].buffer(id));
                    members[index].kernels.add(from, to, self.stream(index, stream))
                })?
            }
            Op::Sync { stream: Some(stream) } => {
                _ = self.for_each_rank(|index| self.stream(index, stream).synchronize())?
            }
            Op::Pause { rank, time } if members.iter().any(|member| member.rank == rank) => {
                thread::sleep(time)
            }
            Op::Pause { .. } => {}
            _ => unreachable!("the compiler allows no other step in a thread"),
        }
        Ok(Checked::default())
    }

    /// The library calls that one rank makes for `op`.
    fn calls(&self, index: usize, op: &CollectiveOp) -> Vec<CollectiveCall<'_>> {
        let (shared, resources) = (&self.communicators[op.comm], &self.ranks[index]);
        let (&(ref communicator, rank), size) = (&shared.members[index], shared.size);
        let Collective { kind, count, root, .. } = op.collective;
        // In place, a rank's own part of the array is its input or its output.
        let own_part = |of| usize::from(op.from == op.to && kind == of) * rank as usize * count;
        let collective = |kind, root| {
            let mut own = op.collective;
            (own.kind, own.root) = (kind, root);
            own
        };
        let call = |kind, root| CollectiveCall {
            collective: collective(kind, root),
            input: (resources.buffer(op.from), own_part(CollectiveKind::AllGather)),
            output: (resources.buffer(op.to), own_part(CollectiveKind::ReduceScatter)),
            communicator,
            stream: if op.has_legacy_handle {
                &resources.legacy
            } else {
                self.stream(index, op.stream)
            },
        };
        if kind != CollectiveKind::Send {
            return vec![call(kind, root)];
        }
        let receiver = (rank + root) % size;
        let (send, receive) =
            (call(kind, receiver), call(CollectiveKind::Recv, (rank + size - root) % size));
        // Outside a group a send waits for its receiver, so some rank of each ring must receive first.
        if receiver > rank { vec![send, receive] } else { vec![receive, send] }
    }

    /// Makes the library calls of one step, for every rank of this process.
    fn call(&self, ops: &[CollectiveOp]) -> Result<()> {
        let runtime = self.world.runtime;
        let devices = if ops.iter().any(|op| op.on_other_device) {
            runtime.device_count()?
        } else {
            u32::MAX
        };
        let mut calls = Vec::new();
        for op in ops {
            for (index, member) in self.world.members.iter().enumerate() {
                let device = (member.device + u32::from(op.on_other_device)) % devices;
                calls.extend(self.calls(index, op).into_iter().map(|call| (device, op, call)));
            }
        }
        // The device is selected for each call, because the null handle means the current device's
        // null stream.
        if ops[0].is_grouped {
            return self.world.with_group(|group| {
                calls.iter().try_for_each(|&(device, op, call)| {
                    let enqueue = || runtime.set_device(device).and_then(|()| group.enqueue(call));
                    if op.is_nested { self.world.collectives.group(enqueue) } else { enqueue() }
                })
            });
        }
        let alone = |&(device, _, call): &(u32, _, _)| {
            runtime.set_device(device).and_then(|()| self.world.collectives.enqueue(call))
        };
        Ok(calls.iter().try_for_each(alone)?)
    }

    /// Makes the calls, and returns the fault of one that has claimed success too early.
    pub fn counted_call(&self, ops: &[CollectiveOp], earlier_calls: u64) -> Result<Checked> {
        let (library, rank) = (&self.world.collectives, self.world.members[0].rank);
        let before = library.early_successes();
        self.call(ops)?;
        let fault = Fault { kind: FaultKind::EarlySuccess, rank, earlier_calls };
        let faults = Vec::from_iter((library.early_successes() > before).then_some(fault));
        Ok(Checked { faults, ..Checked::default() })
    }

    /// Makes the calls. With clocks, then checks that each call's stream follows its communicator's
    /// last call and the other streams of its group, and that the sanitizer found nothing.
    fn checked_call(&mut self, ops: &[CollectiveOp]) -> Result<Checked> {
        let earlier_calls = self.communicators[ops[0].comm].calls;
        ops.iter().for_each(|op| self.communicators[op.comm].calls += 1);
        let Some(clocks) = self.clocks else { return self.counted_call(ops, earlier_calls) };
        let point = |index, op: &CollectiveOp| clocks.point(self.stream(index, op.stream));
        let points =
            self.for_each_rank(|index| Ok(Vec::from_iter(ops.iter().map(|op| point(index, op)))))?;
        let of_communicator = |index: usize, comm: usize| -> Vec<Point> {
            ops.iter()
                .zip(&points[index])
                .filter(|(op, _)| op.comm == comm)
                .map(|(_, &point)| point)
                .collect()
        };
        let before = clocks.findings();
        let mut checked = self.counted_call(ops, earlier_calls)?;

        let mut fault = |kind, index: usize| {
            checked.faults.push(Fault {
                kind,
                rank: self.world.members[index].rank,
                earlier_calls,
            });
        };
        let mut was_ordered_on_host = false;
        let mut saw_call_order = false;
        self.for_each_rank(|index| {
            for op in ops {
                let order = |point: &Point| clocks.order(self.stream(index, op.stream), *point);
                if of_communicator(index, op.comm).iter().any(|point| order(point) == Order::None) {
                    fault(FaultKind::GroupOrder, index);
                }
                let last = self.communicators[op.comm]
                    .last_points
                    .get(index)
                    .filter(|_| op.relies_on_call_order);
                for order in last.into_iter().flatten().map(order) {
                    was_ordered_on_host |= order == Order::OnHost;
                    if order == Order::None {
                        saw_call_order = true;
                        fault(FaultKind::CallOrder, index);
                    }
                }
            }
            Ok(())
        })?;
        // The sanitizer's own findings are counted for the process, so they go to its first rank.
        for ((kind, now), (_, before)) in clocks.findings().into_iter().zip(before) {
            if now > before && !(kind == FaultKind::CallOrder && saw_call_order) {
                fault(kind, 0);
            }
        }
        for op in ops {
            self.communicators[op.comm].last_points =
                (0..points.len()).map(|index| of_communicator(index, op.comm)).collect();
        }
        Ok(Checked { was_ordered_on_host, ..checked })
    }
}
