//! Sharded training, as FSDP does it. A rank keeps only its part of each layer. One stream gathers
//! a layer's weights before each use, and another reduce-scatters its gradient. No call is grouped.

use std::mem::ManuallyDrop;

use streamgate_gpu::{
    Buffer, Collective, CollectiveCall, CollectiveKind, Communicator, DataType, ReduceOp, Stream,
};
use streamgate_trace::WorkKind;

use super::{
    model::{LAYERS, Shape},
    network::{self, COMPUTE, Network, Trainer, pinned, record_launch},
};
use crate::{error::Result, journal::Stage, world::World};

/// This rank's part of one layer.
struct Shard {
    weights: Buffer,
    velocity: Buffer,
    gradient: Buffer,
}

struct Sharded {
    network: Network,
    shards: Vec<Shard>,
    /// The index in a layer of this rank's first element.
    first: usize,
    gather: Stream,
    scatter: Stream,
}

pub fn train_sharded(shape: Shape, world: &mut World<'_>) -> Result<()> {
    [CollectiveKind::AllGather, CollectiveKind::ReduceScatter]
        .iter()
        .try_for_each(|kind| world.require(kind.symbol()))?;
    let communicators = world.communicator()?;
    world.journal.at("allocating the network", Stage::Stack)?;
    let trainer = ManuallyDrop::new(Sharded::new(shape, world)?);
    network::run(&*trainer, communicators, world)
}

impl Sharded {
    fn new(shape: Shape, world: &World<'_>) -> Result<Self> {
        let (runtime, rank, ranks) =
            (world.runtime, world.members[0].rank, world.setup.ranks as usize);
        // A layer is padded with zeros, so that all parts have one length.
        let part = (shape.width * shape.width).div_ceil(ranks);
        let (network, first) =
            (Network::new(shape, part * ranks, rank, runtime)?, rank as usize * part);
        let shard = |index: usize| {
            let zeros = || Buffer::zeroed(runtime, DataType::F32, part);
            let shard = Shard { weights: zeros()?, velocity: zeros()?, gradient: zeros()? };
            let mut weights = shape.initial_weights(index);
            weights.resize(part * ranks, 0.0);
            shard.weights.upload(&pinned(runtime, &weights[first..][..part])?, &network.compute)?;
            Ok(shard)
        };
        let shards = (0..LAYERS).map(shard).collect::<Result<_>>()?;
        Ok(Self {
            network,
            shards,
            first,
            gather: Stream::create(runtime)?,
            scatter: Stream::create(runtime)?,
        })
    }

    /// Gathers a layer's weights or scatters its gradient, after the compute stream's work so far.
    /// The two streams also wait for each other, so nothing depends on the library's own order.
    fn call(
        &self,
        kind: CollectiveKind,
        index: usize,
        communicator: &Communicator,
        world: &mut World<'_>,
    ) -> Result<()> {
        let (network, shard) = (&self.network, &self.shards[index]);
        let (name, stream, other, input, output) = match kind {
            CollectiveKind::AllGather => (
                "gather",
                &self.gather,
                &self.scatter,
                &shard.weights,
                &network.layers[index].weights,
            ),
            _ => (
                "scatter",
                &self.scatter,
                &self.gather,
                &network.layers[index].gradient,
                &shard.gradient,
            ),
        };
        network.order(&network.compute, stream)?;
        network.order(other, stream)?;
        let collective =
            Collective::new(kind, DataType::F32, ReduceOp::Sum, shard.weights.elements(), 0);
        let call = CollectiveCall {
            collective,
            input: (input, 0),
            output: (output, 0),
            communicator,
            stream,
        };
        world.annotated(kind.name(), || world.collectives.enqueue(call))?;
        record_launch(world, name, WorkKind::Collective, kind.name());
        Ok(())
    }

    /// Runs `work` on a layer's whole weights, and then clears them, as FSDP frees them. The layer
    /// must have been gathered. The gather of the layer that is `next` overlaps the work.
    fn with_weights(
        &self,
        (index, next): (usize, Option<usize>),
        communicator: &Communicator,
        world: &mut World<'_>,
        work: impl FnOnce(&mut World<'_>) -> Result<()>,
    ) -> Result<()> {
        let network = &self.network;
        network.order(&self.gather, &network.compute)?;
        next.map_or(Ok(()), |next| {
            self.call(CollectiveKind::AllGather, next, communicator, world)
        })?;
        work(world)?;
        record_launch(world, COMPUTE, WorkKind::Memset, "");
        Ok(network.layers[index].weights.clear(&network.compute)?)
    }
}

impl Trainer for Sharded {
    fn network(&self) -> &Network {
        &self.network
    }

    fn step(&self, step: usize, communicator: &Communicator, world: &mut World<'_>) -> Result<()> {
        let network = &self.network;
        network.load_batch(step, world)?;
        self.call(CollectiveKind::AllGather, 0, communicator, world)?;
        for index in 0..LAYERS {
            let next = Some(index + 1).filter(|&next| next < LAYERS);
            self.with_weights((index, next), communicator, world, |world| {
                network.forward(index, step, world)
            })?;
        }
        self.call(CollectiveKind::AllGather, LAYERS - 1, communicator, world)?;
        for index in (0..LAYERS).rev() {
            self.with_weights((index, index.checked_sub(1)), communicator, world, |world| {
                network.gradient(index, 0..network.shape.width, step, world)?;
                self.call(CollectiveKind::ReduceScatter, index, communicator, world)?;
                network.backward(index, world)
            })?;
        }
        network.order(&self.scatter, &network.compute)?;
        self.shards.iter().try_for_each(|shard| {
            network.descend([&shard.weights, &shard.velocity, &shard.gradient], world)
        })
    }

    fn results(&self, layer: usize) -> ([&Buffer; 2], usize) {
        ([&self.shards[layer].gradient, &self.shards[layer].velocity], self.first)
    }
}
