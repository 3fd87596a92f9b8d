//! Data-parallel training: every rank has all weights, and a third stream all-reduces the gradients.

use std::mem::ManuallyDrop;

use streamgate_gpu::{
    Buffer, Collective, CollectiveCall, Communicator, DataType, ReduceOp, Runtime, Stream,
};
use streamgate_trace::WorkKind;

use super::{
    model::{LAYERS, Shape},
    network::{self, Network, Trainer, pinned, record_launch},
};
use crate::{error::Result, journal::Stage, world::World};

const COMM: &str = "comm";

struct DataParallel {
    network: Network,
    velocities: Vec<Buffer>,
    comm: Stream,
}

pub fn train(shape: Shape, world: &mut World<'_>) -> Result<()> {
    let communicators = world.communicator()?;
    world.journal.at("allocating the network", Stage::Stack)?;
    let trainer =
        ManuallyDrop::new(DataParallel::new(shape, world.members[0].rank, world.runtime)?);
    network::run(&*trainer, communicators, world)
}

impl DataParallel {
    fn new(shape: Shape, rank: u32, runtime: Runtime) -> Result<Self> {
        let elements = shape.width * shape.width;
        let velocity = |_| Ok(Buffer::zeroed(runtime, DataType::F32, elements)?);
        let (velocities, comm) =
            ((0..LAYERS).map(velocity).collect::<Result<_>>()?, Stream::create(runtime)?);
        let network = Network::new(shape, elements, rank, runtime)?;
        for (index, layer) in network.layers.iter().enumerate() {
            layer
                .weights
                .upload(&pinned(runtime, &shape.initial_weights(index))?, &network.compute)?;
        }
        Ok(Self { network, velocities, comm })
    }

    /// Computes a layer's gradient a bucket at a time, and reduces each while the next is computed.
    fn reduce_gradient(
        &self,
        index: usize,
        step: usize,
        communicator: &Communicator,
        world: &mut World<'_>,
    ) -> Result<()> {
        let network = &self.network;
        let (width, bucket, out) =
            (network.shape.width, network.shape.rows_per_bucket(), &network.layers[index].gradient);
        for first in (0..width).step_by(bucket) {
            let rows = first..width.min(first + bucket);
            let sum = CollectiveCall {
                collective: Collective::all_reduce(out.dtype(), ReduceOp::Sum, rows.len() * width),
                input: (out, first * width),
                output: (out, first * width),
                communicator,
                stream: &self.comm,
            };
            network.gradient(index, rows, step, world)?;
            network.order(&network.compute, &self.comm)?;
            world.with_group(|group| group.enqueue(sum))?;
            record_launch(world, COMM, WorkKind::Collective, sum.collective.kind.name());
        }
        Ok(())
    }
}

impl Trainer for DataParallel {
    fn network(&self) -> &Network {
        &self.network
    }

    fn step(&self, step: usize, communicator: &Communicator, world: &mut World<'_>) -> Result<()> {
        let network = &self.network;
        network.load_batch(step, world)?;
        (0..LAYERS).try_for_each(|index| network.forward(index, step, world))?;
        for index in (0..LAYERS).rev() {
            self.reduce_gradient(index, step, communicator, world)?;
            network.backward(index, world)?;
        }
        network.order(&self.comm, &network.compute)?;
        (network.layers.iter().zip(&self.velocities)).try_for_each(|(layer, velocity)| {
            network.descend([&layer.weights, velocity, &layer.gradient], world)
        })
    }

    fn results(&self, layer: usize) -> ([&Buffer; 2], usize) {
        ([&self.network.layers[layer].gradient, &self.velocities[layer]], 0)
    }
}
