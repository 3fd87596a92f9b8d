//! What one launch costs: the smallest collective, again and again on one stream.
//!
//! Tracing slows launches, so a process either times them or traces them for their calls to be counted.

use std::{mem::ManuallyDrop, time::Instant};

use streamgate_gpu::{AllReduce, Buffer, Communicator, DataType, Kernels, Stream};
use streamgate_trace::WorkKind;

use crate::{
    COLLECTIVE,
    error::Result,
    journal::{Entry, Signature},
    world::World,
};

/// Eight bytes, the first size of `all_reduce_perf -b 8`.
const ELEMENTS: usize = 2;
const BATCH: u32 = 20;
const TIMED_BATCHES: u32 = 9;

struct Lane {
    stream: Stream,
    input: Buffer,
    output: Buffer,
}

pub fn measure(traced: bool, world: &mut World<'_>) -> Result<()> {
    let communicators = world.communicator()?;
    let mut lanes = ManuallyDrop::new(Vec::new());
    for member in &world.members {
        world.runtime.set_device(member.device)?;
        let buffer = || Buffer::zeroed(world.runtime, DataType::F32, ELEMENTS);
        let lane =
            Lane { stream: Stream::create(world.runtime)?, input: buffer()?, output: buffer()? };
        member.kernels.fill(&lane.input, member.rank, &lane.stream)?;
        lanes.push(lane);
    }
    world.begin()?;
    world.journal.at("issuing collectives on one stream", false)?;

    batch(world, &communicators, &lanes, &mut Vec::new())?;
    if traced {
        world.start_tracing()?;
        batch(world, &communicators, &lanes, &mut Vec::new())?;
        world.save()?;
    } else {
        let mut enqueues = Vec::new();
        let batches: Result<Vec<u64>> = (0..TIMED_BATCHES)
            .map(|_| batch(world, &communicators, &lanes, &mut enqueues))
            .collect();
        let timing = Entry::Timing {
            collective_ns: median(batches?) / u64::from(BATCH),
            enqueue_ns: median(enqueues) / lanes.len() as u64,
        };
        world.journal.write(timing)?;
    }

    let term = |rank, index| Kernels::pattern(rank).nth(index).unwrap_or_default();
    let expected: Vec<f64> = (0..ELEMENTS)
        .map(|index| (0..world.job.ranks).map(|rank| term(rank, index)).sum::<u64>() as f64)
        .collect();
    for (lane, member) in lanes.iter().zip(&world.members) {
        world.runtime.set_device(member.device)?;
        let bytes = lane.output.download(&lane.stream)?;
        let found: Vec<f64> =
            bytes.chunks(size_of::<f32>()).map(|element| DataType::F32.decode(element)).collect();
        if found != expected {
            let detail = format!("the sums are {found:?}, and should be {expected:?}");
            world.journal.write(Entry::Failure(Signature::WrongData, detail))?;
        }
    }
    world.close(communicators)
}

/// Returns the nanoseconds until the batch had ended, and adds each group's to `enqueues`.
fn batch(
    world: &mut World<'_>,
    communicators: &[Communicator],
    lanes: &[Lane],
    enqueues: &mut Vec<u64>,
) -> Result<u64> {
    world.peers.meet(&[])?;
    let start = Instant::now();
    for _ in 0..BATCH {
        let call = Instant::now();
        world.group(|| {
            communicators.iter().zip(lanes).try_for_each(|(communicator, lane)| {
                let sum =
                    AllReduce { input: &lane.input, output: &lane.output, range: 0..ELEMENTS };
                world.collectives.all_reduce(communicator, &sum, &lane.stream)
            })
        })?;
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
