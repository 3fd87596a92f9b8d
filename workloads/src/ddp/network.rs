//! One rank's network and its kernels: compute on the null stream, and input on a second one.

use std::ops::Range;

use streamgate_gpu::{
    Buffer, Communicator, DataType, Epilogue, Event, Kernel, Matmul, Pinned, Runtime, Stream,
};
use streamgate_trace::WorkKind;

use super::{
    model::{INPUT_FACTOR, INPUT_OFFSET, LAYERS, MOMENTUM, STEPS, Shape},
    reference,
};
use crate::{
    error::Result,
    journal::{Entry, Signature, Stage},
    world::World,
};

pub const COMPUTE: &str = "compute";
const INPUT: &str = "input";

pub struct Layer {
    pub weights: Buffer,
    pub gradient: Buffer,
    output: Buffer,
    /// The gradient of the loss with respect to this layer's pre-activations. It is `None` for the
    /// last layer, where it equals the output.
    delta: Option<Buffer>,
}

pub struct Network {
    pub shape: Shape,
    pub layers: Vec<Layer>,
    /// A host and a device buffer for each step, so that an upload never overwrites a batch that is
    /// still in use.
    batches: Vec<(Pinned, Buffer)>,
    pub compute: Stream,
    input: Stream,
    event: Event,
}

/// A way to train the network on several ranks.
pub trait Trainer {
    fn network(&self) -> &Network;
    fn step(&self, step: usize, communicator: &Communicator, world: &mut World<'_>) -> Result<()>;
    /// This rank's part of a layer's summed gradient and of its velocity, and the index in the layer
    /// of that part's first element.
    fn results(&self, layer: usize) -> ([&Buffer; 2], usize);
}

/// Runs all steps, traces all but the first, and checks the results against the host's.
pub fn run(
    trainer: &impl Trainer,
    communicators: Vec<Communicator>,
    world: &mut World<'_>,
) -> Result<()> {
    world.begin()?;
    for step in 0..STEPS {
        if step == 1 {
            world.runtime.synchronize()?;
            world.start_tracing()?;
        }
        world.journal.at(&format!("training step {step}"), Stage::Stack)?;
        trainer.step(step, &communicators[0], world)?;
    }
    world.journal.at("waiting for the training to end", Stage::Stack)?;
    world.runtime.synchronize()?;
    world.save()?;
    world.journal.at("checking the gradients", Stage::OwnTime)?;
    let verdict = check(trainer, world.setup.ranks)?;
    world.journal.write(verdict)?;
    world.close(communicators)
}

fn check(trainer: &impl Trainer, ranks: u32) -> Result<Entry> {
    let (network, mut worst) = (trainer.network(), 0f32);
    for (index, host) in reference::train(network.shape, ranks).into_iter().enumerate() {
        let ([gradient, velocity], first) = trainer.results(index);
        for (name, array, expected) in
            [("gradient", gradient, host.gradient), ("velocity", velocity, host.velocity)]
        {
            let bytes = array.download(&network.compute)?;
            let found: Vec<f32> =
                bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
            // With more ranks than a narrow layer can use, the last parts hold only padding.
            let Some(expected) = expected.get(first..).filter(|rest| !rest.is_empty()) else {
                continue;
            };
            match reference::compare(&found, expected) {
                Ok(error) => worst = worst.max(error),
                Err(wrong) => {
                    return Ok(Entry::Mismatch(
                        Signature::WrongData,
                        format!("layer {index}'s {name}: {wrong}"),
                    ));
                }
            }
        }
    }
    let width = network.shape.width;
    Ok(Entry::Note(format!(
        "gradients of {LAYERS} layers of {width}x{width} match the host's within {worst:.0e} of their RMS"
    )))
}

pub fn pinned(runtime: Runtime, values: &[f32]) -> Result<Pinned> {
    Ok(Pinned::new(
        runtime,
        &values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>(),
    )?)
}

/// Adds one piece of work to the launch record.
pub fn record_launch(world: &mut World<'_>, stream: &str, kind: WorkKind, name: &str) {
    world.members[0].launches.add(stream, stream == COMPUTE, kind, name);
}

impl Network {
    /// A network of zeros, whose weights and gradients have `elements` each. That is the size of a
    /// layer, and any padding.
    pub fn new(shape: Shape, elements: usize, rank: u32, runtime: Runtime) -> Result<Self> {
        let matrix = || Buffer::zeroed(runtime, DataType::F32, elements);
        let batch = || Buffer::zeroed(runtime, DataType::F32, shape.batch() * shape.width);
        let layer = |index: usize| {
            let delta = (index + 1 < LAYERS).then(batch).transpose()?;
            Ok(Layer { weights: matrix()?, gradient: matrix()?, output: batch()?, delta })
        };
        Ok(Self {
            shape,
            layers: (0..LAYERS).map(layer).collect::<Result<_>>()?,
            batches: (0..STEPS)
                .map(|step| Ok((pinned(runtime, &shape.raw_input(rank, step))?, batch()?)))
                .collect::<Result<_>>()?,
            compute: Stream::null(runtime),
            input: Stream::create(runtime)?,
            event: Event::create(runtime)?,
        })
    }

    /// Makes later work on `to` follow all work so far on `from`.
    pub fn order(&self, from: &Stream, to: &Stream) -> Result<()> {
        from.record(&self.event)?;
        Ok(to.wait(&self.event)?)
    }

    pub fn load_batch(&self, step: usize, world: &mut World<'_>) -> Result<()> {
        let (host, batch) = &self.batches[step];
        batch.upload(host, &self.input)?;
        record_launch(world, INPUT, WorkKind::Copy, "HtoD");
        // A kernel on the input stream shows which trace row that stream's copies belong on.
        world.members[0].kernels.scale(batch, INPUT_FACTOR, INPUT_OFFSET, &self.input)?;
        record_launch(world, INPUT, WorkKind::Kernel, Kernel::Scale.name());
        self.order(&self.input, &self.compute)
    }

    fn input_of(&self, index: usize, step: usize) -> &Buffer {
        index.checked_sub(1).map_or(&self.batches[step].1, |below| &self.layers[below].output)
    }

    fn delta_of(&self, index: usize) -> &Buffer {
        self.layers[index].delta.as_ref().unwrap_or(&self.layers[index].output)
    }

    fn multiply(&self, product: &Matmul<'_>, world: &mut World<'_>) -> Result<()> {
        record_launch(world, COMPUTE, WorkKind::Kernel, Kernel::Matmul.name());
        Ok(world.members[0].kernels.matmul(product, &self.compute)?)
    }

    /// Computes a layer's output from its input and its weights.
    pub fn forward(&self, index: usize, step: usize, world: &mut World<'_>) -> Result<()> {
        let (Layer { weights, output: out, .. }, width) = (&self.layers[index], self.shape.width);
        let epilogue = if index + 1 < LAYERS { Epilogue::Softsign } else { Epilogue::Plain };
        let (left, right, rows) =
            ((self.input_of(index, step), width, 1), (weights, 1, width), 0..self.shape.batch());
        self.multiply(
            &Matmul { left, right, out, rows, columns: width, inner: width, epilogue },
            world,
        )
    }

    /// Computes some rows of a layer's gradient, for this rank's samples.
    pub fn gradient(
        &self,
        index: usize,
        rows: Range<usize>,
        step: usize,
        world: &mut World<'_>,
    ) -> Result<()> {
        let (out, columns, inner) =
            (&self.layers[index].gradient, self.shape.width, self.shape.batch());
        let (left, right) =
            ((self.delta_of(index), 1, columns), (self.input_of(index, step), columns, 1));
        self.multiply(
            &Matmul { left, right, out, rows, columns, inner, epilogue: Epilogue::Plain },
            world,
        )
    }

    /// Passes the gradient of the loss through a layer's weights to the layer below, if there is one.
    pub fn backward(&self, index: usize, world: &mut World<'_>) -> Result<()> {
        let Some(Layer { output, delta: Some(out), .. }) =
            index.checked_sub(1).map(|below| &self.layers[below])
        else {
            return Ok(());
        };
        let (width, epilogue) = (self.shape.width, Epilogue::SoftsignBackward(output));
        let (left, right, rows) = (
            (self.delta_of(index), width, 1),
            (&self.layers[index].weights, width, 1),
            0..self.shape.batch(),
        );
        self.multiply(
            &Matmul { left, right, out, rows, columns: width, inner: width, epilogue },
            world,
        )
    }

    /// Takes a step of gradient descent on `[weights, velocity, gradient]`.
    pub fn descend(&self, arrays: [&Buffer; 3], world: &mut World<'_>) -> Result<()> {
        record_launch(world, COMPUTE, WorkKind::Kernel, Kernel::Sgd.name());
        Ok(world.members[0].kernels.sgd(
            arrays,
            self.shape.rate(world.setup.ranks),
            MOMENTUM,
            &self.compute,
        )?)
    }
}
