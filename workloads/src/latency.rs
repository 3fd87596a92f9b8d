//! All-reduce latency, measured as `all_reduce_perf` measures it out of place: for each size a
//! warm-up, a barrier, and then the mean over a run of operations that is waited for once.

use std::{mem::ManuallyDrop, rc::Rc, time::Instant};

use serde::{Deserialize, Serialize};
use streamgate_gpu::{
    Buffer, Collective, CollectiveCall, Communicator, DataType, Kernels, ReduceOp, Stream,
};

use crate::{
    error::Result,
    expected,
    journal::{Entry, Signature, Stage},
    world::World,
};

/// What to measure.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Sweep {
    /// In bytes, each a multiple of four.
    pub sizes: Vec<u64>,
    pub iterations: u32,
    pub warm_up: u32,
}

/// One member's stream and arrays.
pub(crate) struct Lane {
    pub stream: Rc<Stream>,
    collective: Collective,
    input: Buffer,
    output: Buffer,
}

impl Lane {
    pub fn for_each_member(world: &World<'_>, elements: usize) -> Result<ManuallyDrop<Vec<Self>>> {
        Self::on_streams_of(&[], world, elements)
    }

    /// New arrays on the same streams. A stream that changed would be timed with the library's
    /// ordering code, and one that was destroyed would crash some libraries.
    fn on_streams_of(
        others: &[Self],
        world: &World<'_>,
        elements: usize,
    ) -> Result<ManuallyDrop<Vec<Self>>> {
        let mut lanes = ManuallyDrop::new(Vec::new());
        for (index, member) in world.members.iter().enumerate() {
            world.runtime.set_device(member.device)?;
            let stream = match others.get(index) {
                Some(other) => other.stream.clone(),
                None => Stream::create(world.runtime)?.into(),
            };
            let buffer = || Buffer::zeroed(world.runtime, DataType::F32, elements);
            let collective = Collective::all_reduce(DataType::F32, ReduceOp::Sum, elements);
            let lane = Self { stream, collective, input: buffer()?, output: buffer()? };
            member.kernels.fill(&lane.input, member.rank, &lane.stream)?;
            lanes.push(lane);
        }
        Ok(lanes)
    }
}

/// One operation: a group with a call for each member.
pub(crate) fn reduce(
    world: &World<'_>,
    communicators: &[Communicator],
    lanes: &[Lane],
) -> Result<()> {
    world.with_group(|group| {
        communicators.iter().zip(lanes).try_for_each(|(communicator, lane)| {
            group.enqueue(CollectiveCall {
                collective: lane.collective,
                input: (&lane.input, 0),
                output: (&lane.output, 0),
                communicator,
                stream: &lane.stream,
            })
        })
    })
}

/// Compares each rank's output with the host's model, and journals the first wrong element.
pub(crate) fn check(world: &mut World<'_>, lanes: &[Lane]) -> Result<()> {
    let inputs = (0..world.setup.ranks).map(|rank| Kernels::pattern(rank).collect()).collect();
    let outputs = expected::outputs(lanes[0].collective, &inputs).expect("a sum is a whole number");
    for (lane, member) in lanes.iter().zip(&world.members) {
        world.runtime.set_device(member.device)?;
        let bytes = lane.output.download(&lane.stream)?;
        let found = bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes);
        if let Some((index, (found, right))) = found
            .zip(outputs[member.rank as usize].iter().cycle())
            .enumerate()
            .find(|&(_, (found, &right))| found != right as f32)
        {
            let detail = format!(
                "element {index} of a sum of {} bytes is {found}, and should be {right}",
                bytes.len()
            );
            world.journal.write(Entry::Mismatch(Signature::WrongData, detail))?;
        }
    }
    Ok(())
}

pub(crate) fn measure(sweep: &Sweep, world: &mut World<'_>) -> Result<()> {
    let communicators = world.communicator()?;
    world.begin()?;
    let barrier = Lane::for_each_member(world, 1)?;
    for &bytes in &sweep.sizes {
        world.journal.at(&format!("timing {bytes} bytes"), Stage::Stack)?;
        let lanes = Lane::on_streams_of(&barrier, world, bytes as usize / size_of::<f32>())?;
        let finish = || lanes.iter().try_for_each(|lane| lane.stream.synchronize());
        (0..sweep.warm_up).try_for_each(|_| reduce(world, &communicators, &lanes))?;
        // So that the check is of the timed operations.
        for (lane, member) in lanes.iter().zip(&world.members) {
            world.runtime.set_device(member.device)?;
            lane.output.clear(&lane.stream)?;
        }
        finish()?;
        // Files bring the processes to within a millisecond. A collective takes out the rest.
        world.peers.barrier()?;
        if world.setup.processes > 1 {
            reduce(world, &communicators, &barrier)?;
            finish()?;
        }

        let start = Instant::now();
        (0..sweep.iterations).try_for_each(|_| reduce(world, &communicators, &lanes))?;
        let enqueued = start.elapsed();
        finish()?;
        let [time_us, enqueue_us] = [start.elapsed(), enqueued / lanes.len() as u32]
            .map(|time| time.as_secs_f64() * 1e6 / f64::from(sweep.iterations));
        world.journal.write(Entry::Latency { bytes, time_us, enqueue_us })?;
        check(world, &lanes)?;
        drop(ManuallyDrop::into_inner(lanes));
    }
    world.close(communicators)
}
