//! All-reduce latency, measured as `all_reduce_perf` measures it out of place: for each size a
//! warm-up, a barrier, and then the mean over a run of operations that is waited for once.

use std::{mem::ManuallyDrop, rc::Rc, time::Instant};

use serde::{Deserialize, Serialize};
use streamgate_gpu::{
    Buffer, Collective, CollectiveCall, Communicator, DataType, Kernels, ReduceOp, Stream,
};

use crate::{
    error::Result,
    expected::Values,
    journal::{Entry, Signature, Stage},
    world::World,
};

/// The sizes and the repetitions of a latency measurement.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Sweep {
    /// The message sizes in bytes, each a multiple of four.
    pub sizes: Vec<u64>,
    pub iterations: u32,
    pub warm_up: u32,
}

/// One rank's stream and buffers, and the collective that runs on them.
pub(crate) struct RankBuffers {
    pub stream: Rc<Stream>,
    collective: Collective,
    input: Buffer,
    output: Buffer,
}

impl RankBuffers {
    pub fn for_each_member(world: &World<'_>, elements: usize) -> Result<ManuallyDrop<Vec<Self>>> {
        Self::on_streams_of(&[], world, elements)
    }

    /// Allocates new buffers, and reuses the streams of `others`. Switching streams would add the
    /// library's ordering code to the timing, and destroying one would crash some libraries.
    fn on_streams_of(
        others: &[Self],
        world: &World<'_>,
        elements: usize,
    ) -> Result<ManuallyDrop<Vec<Self>>> {
        let mut per_rank = ManuallyDrop::new(Vec::new());
        for (index, member) in world.members.iter().enumerate() {
            world.runtime.set_device(member.device)?;
            let stream = match others.get(index) {
                Some(other) => other.stream.clone(),
                None => Stream::create(world.runtime)?.into(),
            };
            let buffer = || Buffer::zeroed(world.runtime, DataType::F32, elements);
            let collective = Collective::all_reduce(DataType::F32, ReduceOp::Sum, elements);
            let buffers = Self { stream, collective, input: buffer()?, output: buffer()? };
            member.kernels.fill(&buffers.input, member.rank, &buffers.stream)?;
            per_rank.push(buffers);
        }
        Ok(per_rank)
    }
}

/// Queues one all-reduce, as a group with a call for each of this process's ranks.
pub(crate) fn reduce(
    world: &World<'_>,
    communicators: &[Communicator],
    per_rank: &[RankBuffers],
) -> Result<()> {
    world.with_group(|group| {
        communicators.iter().zip(per_rank).try_for_each(|(communicator, buffers)| {
            group.enqueue(CollectiveCall {
                collective: buffers.collective,
                input: (&buffers.input, 0),
                output: (&buffers.output, 0),
                communicator,
                stream: &buffers.stream,
            })
        })
    })
}

/// Compares each rank's output with the host's model, and journals the first wrong element.
pub(crate) fn check(world: &mut World<'_>, per_rank: &[RankBuffers]) -> Result<()> {
    let (collective, ranks) = (per_rank[0].collective, world.setup.ranks);
    let inputs = Values::repeating(ranks, collective.count, |rank| {
        Kernels::pattern(rank).map(|n| n as f64).collect()
    });
    let outputs = inputs
        .after(collective, &inputs, &[(0..ranks).collect()], false)
        .expect("it is no average");
    for (buffers, member) in per_rank.iter().zip(&world.members) {
        world.runtime.set_device(member.device)?;
        let bytes = buffers.output.download(&buffers.stream)?;
        if let Some((_, first)) = outputs.compare(member.rank, collective.dtype, &bytes) {
            let detail = format!("in a sum of {} bytes, {first}", bytes.len());
            world.journal.write(Entry::Mismatch(Signature::WrongData, detail))?;
        }
    }
    Ok(())
}

pub(crate) fn measure(sweep: &Sweep, world: &mut World<'_>) -> Result<()> {
    let communicators = world.communicator()?;
    world.begin()?;
    let barrier = RankBuffers::for_each_member(world, 1)?;
    for &bytes in &sweep.sizes {
        world.journal.at(&format!("timing {bytes} bytes"), Stage::Stack)?;
        let per_rank =
            RankBuffers::on_streams_of(&barrier, world, bytes as usize / size_of::<f32>())?;
        let finish = || per_rank.iter().try_for_each(|buffers| buffers.stream.synchronize());
        (0..sweep.warm_up).try_for_each(|_| reduce(world, &communicators, &per_rank))?;
        // Clear the outputs, so that the check sees only the results of the timed operations.
        for (buffers, member) in per_rank.iter().zip(&world.members) {
            world.runtime.set_device(member.device)?;
            buffers.output.clear(&buffers.stream)?;
        }
        finish()?;
        // The file barrier aligns the processes to within a millisecond, and a collective aligns
        // them further.
        world.peers.barrier()?;
        if world.setup.processes > 1 {
            reduce(world, &communicators, &barrier)?;
            finish()?;
        }

        let start = Instant::now();
        (0..sweep.iterations).try_for_each(|_| reduce(world, &communicators, &per_rank))?;
        let enqueued = start.elapsed();
        finish()?;
        let [time_us, enqueue_us] = [start.elapsed(), enqueued / per_rank.len() as u32]
            .map(|time| time.as_secs_f64() * 1e6 / f64::from(sweep.iterations));
        world.journal.write(Entry::Latency { bytes, time_us, enqueue_us })?;
        check(world, &per_rank)?;
        drop(ManuallyDrop::into_inner(per_rank));
    }
    world.close(communicators)
}
