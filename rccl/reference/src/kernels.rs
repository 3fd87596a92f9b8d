//! Turns one group's calls on a communicator into the kernels that carry them out.

use std::collections::BTreeMap;

use streamgate_gpu::{Collective, CollectiveKind, Event, Kernels, Stream};
use streamgate_kernels::args::*;
use streamgate_ordering as ordering;

use crate::{error::Result, operators::Factor, segment::Segment};

/// One call whose arguments have been checked. The buffers are device addresses.
pub struct Call {
    pub collective: Collective,
    pub factor: Option<Factor>,
    pub input: u64,
    pub output: u64,
    pub stream: ordering::Stream,
}

impl Call {
    pub fn is_point_to_point(&self) -> bool {
        matches!(self.collective.kind, CollectiveKind::Send | CollectiveKind::Recv)
    }

    fn bytes(&self) -> u64 {
        (self.collective.count * self.collective.dtype.bytes()) as u64
    }
}

pub enum Launch {
    Collective(sg_collective_args),
    SendRecv(sg_send_recv_args),
}

impl Launch {
    /// # Safety
    /// The segment and the call's buffers must be valid until the kernel has ended.
    pub unsafe fn on(
        &self,
        kernels: &Kernels,
        stream: &Stream,
        stop: Option<&Event>,
    ) -> Result<()> {
        // SAFETY: the segment has the sizes that the kernels need, and the caller keeps it alive.
        Ok(unsafe {
            match self {
                Self::Collective(sg_collective_args {
                    call,
                    kind: SG_ALL_REDUCE,
                    scaling: SG_UNSCALED,
                    ..
                }) => kernels.all_reduce(call, stream, stop),
                Self::Collective(argument) => kernels.collective(argument, stream, stop),
                Self::SendRecv(argument) => kernels.send_recv(argument, stream, stop),
            }
        }?)
    }
}

/// One rank's place in its communicator, and the counts from which both ends of a transfer choose
/// the same part of the segment.
pub struct Planner {
    pub rank: u32,
    pub ranks: u32,
    /// The segment's address on the device.
    base: u64,
    limit_ticks: u64,
    collectives: u64,
    sent: Vec<u64>,
    received: Vec<u64>,
}

impl Planner {
    pub fn new(rank: u32, ranks: u32, base: u64, limit_ticks: u64) -> Self {
        let zeros = vec![0; ranks as usize];
        Self {
            rank,
            ranks,
            base,
            limit_ticks,
            collectives: 0,
            sent: zeros.clone(),
            received: zeros,
        }
    }

    /// The kernels for `calls`: first the collectives, and then the sends and receives. As in NCCL,
    /// the send to the rank that is some distance ahead goes with the receive from the rank that is
    /// as far behind, so a group cannot deadlock whatever the order of its calls.
    pub fn plan(&mut self, segment: &Segment, calls: &[Call]) -> Vec<Launch> {
        let mut launches = Vec::new();
        let mut by_distance: BTreeMap<u32, [Vec<&Call>; 2]> = BTreeMap::new();
        for call in calls {
            let peer = call.collective.root;
            let (side, ahead, behind) = match call.collective.kind {
                CollectiveKind::Send => (0, peer, self.rank),
                CollectiveKind::Recv => (1, self.rank, peer),
                _ => {
                    launches.push(self.collective(segment, call));
                    continue;
                }
            };
            by_distance.entry((self.ranks + ahead - behind) % self.ranks).or_default()[side]
                .push(call);
        }
        for [sends, receives] in by_distance.values() {
            for index in 0..sends.len().max(receives.len()) {
                launches.push(self.send_recv(segment, sends.get(index), receives.get(index)));
            }
        }
        launches
    }

    fn collective(&mut self, segment: &Segment, call: &Call) -> Launch {
        let Collective { kind, dtype, op, count, root, .. } = call.collective;
        let (counters, staging) = segment.slot(take_next(&mut self.collectives));
        let input_bytes = call.collective.buffer_lengths(self.ranks)[0] * dtype.bytes();
        let (scaling, factor) = match call.factor {
            None => (SG_UNSCALED, 0),
            Some(Factor::Value(bits)) => (SG_FACTOR_IS_VALUE, bits),
            Some(Factor::Address(address)) => (SG_FACTOR_IS_ADDRESS, address),
        };
        let call = sg_all_reduce_args {
            in_: call.input,
            out: call.output,
            count: count as u64,
            counters: self.base + counters,
            staging: self.base + staging,
            failed: self.base,
            limit_ticks: self.limit_ticks,
            rank: self.rank,
            ranks: self.ranks,
            channels: input_bytes.div_ceil(SG_CHUNK_BYTES as usize).min(SG_CHANNELS as usize)
                as u32,
            dtype: dtype as u32,
            op: op as u32,
            reserved: 0,
        };
        Launch::Collective(sg_collective_args {
            call,
            factor,
            kind: kind as u32,
            root,
            scaling,
            reserved: 0,
        })
    }

    fn send_recv(
        &mut self,
        segment: &Segment,
        send: Option<&&Call>,
        receive: Option<&&Call>,
    ) -> Launch {
        let outbox = send.map(|send| {
            segment.outbox(self.rank, take_next(&mut self.sent[send.collective.root as usize]))
        });
        let inbox = receive.map(|receive| {
            let peer = receive.collective.root;
            segment.outbox(peer, take_next(&mut self.received[peer as usize]))
        });
        Launch::SendRecv(sg_send_recv_args {
            in_: send.map_or(0, |send| send.input),
            out: receive.map_or(0, |receive| receive.output),
            send_bytes: send.map_or(0, |send| send.bytes()),
            recv_bytes: receive.map_or(0, |receive| receive.bytes()),
            outbox: self.base + outbox.unwrap_or(0),
            inbox: self.base + inbox.unwrap_or(0),
            failed: self.base,
            limit_ticks: self.limit_ticks,
            rank: self.rank,
            receiver: send.map_or(0, |send| send.collective.root),
        })
    }
}

fn take_next(counter: &mut u64) -> u64 {
    *counter += 1;
    *counter - 1
}
