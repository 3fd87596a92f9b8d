//! What one launch costs: the smallest collective, again and again on one stream.
//!
//! Tracing slows launches, so a process either times them or traces them for their calls to be counted.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use streamgate_gpu::Communicator;
use streamgate_trace::WorkKind;

use crate::{
    COLLECTIVE,
    error::Result,
    journal::{Entry, Stage},
    latency::{self, Lane},
    world::World,
};

/// Eight bytes, the first size of `all_reduce_perf -b 8`.
const ELEMENTS: usize = 2;
const BATCH: u32 = 20;
const TIMED_BATCHES: u32 = 9;

/// One of the runs that a cost is made from. Each warms up first.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum CostPass {
    /// Reports its times.
    Timed,
    /// Writes a trace.
    Traced,
    /// Only issues this many collectives, for a device that counts its packets.
    Plain(u32),
}

pub fn measure(pass: CostPass, world: &mut World<'_>) -> Result<()> {
    let communicators = world.communicator()?;
    let lanes = Lane::for_each_member(world, ELEMENTS)?;
    world.begin()?;
    world.journal.at("issuing collectives on one stream", Stage::Stack)?;

    let batch = |length, world: &mut World<'_>, enqueues: &mut _| {
        batch(length, world, &communicators, &lanes, enqueues)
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
                (median(batches) / u64::from(BATCH), median(enqueues) / lanes.len() as u64);
            world.journal.write(Entry::Timing { enqueue_ns, collective_ns })?;
        }
    }

    latency::check(world, &lanes)?;
    world.close(communicators)
}

/// Returns the nanoseconds until the batch had ended, and adds each group's to `enqueues`.
fn batch(
    length: u32,
    world: &mut World<'_>,
    communicators: &[Communicator],
    lanes: &[Lane],
    enqueues: &mut Vec<u64>,
) -> Result<u64> {
    world.peers.barrier()?;
    let start = Instant::now();
    for _ in 0..length {
        let call = Instant::now();
        latency::reduce(world, communicators, lanes)?;
        enqueues.push(call.elapsed().as_nanos() as u64);
        world.members.iter_mut().for_each(|member| {
            member.launches.add("comm", false, WorkKind::Collective, COLLECTIVE)
        });
    }
    lanes.iter().try_for_each(|lane| lane.stream.synchronize())?;
    Ok(start.elapsed().as_nanos() as u64)
}

fn median(mut samples: Vec<u64>) -> u64 {
    samples.sort_unstable();
    samples[samples.len() / 2]
}
