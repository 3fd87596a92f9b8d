//! Measures the cost of one launch, by repeating the smallest collective on one stream.
//!
//! Tracing slows launches down, so one process times them and another traces them to count their
//! calls.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use streamgate_gpu::Communicator;
use streamgate_trace::WorkKind;

use crate::{
    COLLECTIVE,
    error::Result,
    journal::{Entry, Stage},
    latency::{self, RankBuffers},
    world::World,
};

/// The elements in each collective. Two floats are the eight bytes of `all_reduce_perf -b 8`.
const ELEMENTS: usize = 2;
const BATCH: u32 = 20;
const TIMED_BATCHES: u32 = 9;

/// One of the runs that make up a cost measurement. Each run warms up first.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum CostPass {
    /// Times the collectives.
    Timed,
    /// Writes a trace of the collectives.
    Traced,
    /// Only issues this many collectives, for a device that counts its packets.
    Plain(u32),
}

pub fn measure(pass: CostPass, world: &mut World<'_>) -> Result<()> {
    let communicators = world.communicator()?;
    let per_rank = RankBuffers::for_each_member(world, ELEMENTS)?;
    world.begin()?;
    world.journal.at("issuing collectives on one stream", Stage::Stack)?;

    let batch = |length, world: &mut World<'_>, enqueues: &mut _| {
        batch(length, world, &communicators, &per_rank, enqueues)
    };
    batch(BATCH, world, &mut Vec::new())?;
    let mut enqueues = Vec::new();
    match pass {
        CostPass::Plain(length) => _ = batch(length, world, &mut enqueues)?,
        CostPass::Traced => {
            world.start_tracing()?;
            batch(BATCH, world, &mut enqueues)?;
            world.save()?;
        }
        CostPass::Timed => {
            let batches = (0..TIMED_BATCHES)
                .map(|_| batch(BATCH, world, &mut enqueues))
                .collect::<Result<_>>()?;
            let (collective_ns, enqueue_ns) =
                (median(batches) / u64::from(BATCH), median(enqueues) / per_rank.len() as u64);
            world.journal.write(Entry::Timing { enqueue_ns, collective_ns })?;
        }
    }

    latency::check(world, &per_rank)?;
    world.close(communicators)
}

/// Runs `length` collectives, and returns the nanoseconds until all had ended. Adds each group's
/// enqueue time to `enqueues`.
fn batch(
    length: u32,
    world: &mut World<'_>,
    communicators: &[Communicator],
    per_rank: &[RankBuffers],
    enqueues: &mut Vec<u64>,
) -> Result<u64> {
    world.peers.barrier()?;
    let start = Instant::now();
    for _ in 0..length {
        let call = Instant::now();
        latency::reduce(world, communicators, per_rank)?;
        enqueues.push(call.elapsed().as_nanos() as u64);
        world.members.iter_mut().for_each(|member| {
            member.launches.add("comm", false, WorkKind::Collective, COLLECTIVE)
        });
    }
    per_rank.iter().try_for_each(|buffers| buffers.stream.synchronize())?;
    Ok(start.elapsed().as_nanos() as u64)
}

fn median(mut samples: Vec<u64>) -> u64 {
    samples.sort_unstable();
    samples[samples.len() / 2]
}
