//! One rank's training: compute on the null stream, all-reduce on a second, input on a third.

use std::mem::ManuallyDrop;

use streamgate_gpu::{
    Buffer, Collective, CollectiveCall, Communicator, DataType, Epilogue, Event, Kernel, Matmul,
    Pinned, ReduceOp, Runtime, Stream,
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

const COMPUTE: &str = "compute";
const COMM: &str = "comm";
const INPUT: &str = "input";

struct Layer {
    weights: Buffer,
    velocity: Buffer,
    gradient: Buffer,
    output: Buffer,
    /// The gradient of the loss with respect to this layer's pre-activations. It is `None` for the
    /// last layer, where it equals the output.
    delta: Option<Buffer>,
}

struct Trainer {
    shape: Shape,
    layers: Vec<Layer>,
    /// A host and a device buffer for each step, so that an upload never overwrites a batch that is
    /// still in use.
    batches: Vec<(Pinned, Buffer)>,
    compute: Stream,
    comm: Stream,
    input: Stream,
    event: Event,
}

pub fn train(shape: Shape, world: &mut World<'_>) -> Result<()> {
    let communicators = world.communicator()?;
    world.journal.at("allocating the network", Stage::Stack)?;
    let trainer = ManuallyDrop::new(Trainer::new(shape, world.members[0].rank, world.runtime)?);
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
    let verdict = trainer.check(world.setup.ranks)?;
    world.journal.write(verdict)?;
    world.close(communicators)
}

fn pinned(runtime: Runtime, values: &[f32]) -> Result<Pinned> {
    Ok(Pinned::new(
        runtime,
        &values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>(),
    )?)
}

/// Adds one piece of work to the launch record.
fn record_launch(world: &mut World<'_>, stream: &str, kind: WorkKind, name: &str) {
    world.members[0].launches.add(stream, stream == COMPUTE, kind, name);
}

impl Trainer {
    fn new(shape: Shape, rank: u32, runtime: Runtime) -> Result<Self> {
        let matrix = || Buffer::zeroed(runtime, DataType::F32, shape.width * shape.width);
        let batch = || Buffer::zeroed(runtime, DataType::F32, shape.batch() * shape.width);
        let compute = Stream::null(runtime);
        let layer = |index: usize| {
            let delta = (index + 1 < LAYERS).then(batch).transpose()?;
            let layer = Layer {
                weights: matrix()?,
                velocity: matrix()?,
                gradient: matrix()?,
                output: batch()?,
                delta,
            };
            layer.weights.upload(&pinned(runtime, &shape.initial_weights(index))?, &compute)?;
            Ok(layer)
        };
        Ok(Self {
            shape,
            layers: (0..LAYERS).map(layer).collect::<Result<_>>()?,
            batches: (0..STEPS)
                .map(|step| Ok((pinned(runtime, &shape.raw_input(rank, step))?, batch()?)))
                .collect::<Result<_>>()?,
            comm: Stream::create(runtime)?,
            input: Stream::create(runtime)?,
            event: Event::create(runtime)?,
            compute,
        })
    }

    fn record_and_wait(&self, from: &Stream, to: &Stream) -> Result<()> {
        from.record(&self.event)?;
        Ok(to.wait(&self.event)?)
    }

    fn multiply(&self, product: &Matmul<'_>, world: &mut World<'_>) -> Result<()> {
        record_launch(world, COMPUTE, WorkKind::Kernel, Kernel::Matmul.name());
        Ok(world.members[0].kernels.matmul(product, &self.compute)?)
    }

    fn step(&self, step: usize, communicator: &Communicator, world: &mut World<'_>) -> Result<()> {
        let (host, batch) = &self.batches[step];
        batch.upload(host, &self.input)?;
        record_launch(world, INPUT, WorkKind::Copy, "HtoD");
        // A kernel on the input stream shows which trace row that stream's copies belong on.
        world.members[0].kernels.scale(batch, INPUT_FACTOR, INPUT_OFFSET, &self.input)?;
        record_launch(world, INPUT, WorkKind::Kernel, Kernel::Scale.name());
        self.record_and_wait(&self.input, &self.compute)?;

        let (width, samples) = (self.shape.width, self.shape.batch());
        let input_of =
            |index: usize| index.checked_sub(1).map_or(batch, |below| &self.layers[below].output);
        for (index, layer) in self.layers.iter().enumerate() {
            let epilogue = if index + 1 < LAYERS { Epilogue::Softsign } else { Epilogue::Plain };
            let (left, right) = ((input_of(index), width, 1), (&layer.weights, 1, width));
            self.multiply(
                &Matmul {
                    left,
                    right,
                    out: &layer.output,
                    rows: 0..samples,
                    columns: width,
                    inner: width,
                    epilogue,
                },
                world,
            )?;
        }
        for (index, layer) in self.layers.iter().enumerate().rev() {
            let delta = layer.delta.as_ref().unwrap_or(&layer.output);
            self.reduce_gradient(layer, delta, input_of(index), communicator, world)?;
            if let Some(Layer { output, delta: Some(out), .. }) =
                index.checked_sub(1).map(|below| &self.layers[below])
            {
                let (left, right, epilogue) = (
                    (delta, width, 1),
                    (&layer.weights, width, 1),
                    Epilogue::SoftsignBackward(output),
                );
                self.multiply(
                    &Matmul {
                        left,
                        right,
                        out,
                        rows: 0..samples,
                        columns: width,
                        inner: width,
                        epilogue,
                    },
                    world,
                )?;
            }
        }

        self.record_and_wait(&self.comm, &self.compute)?;
        for layer in &self.layers {
            let (arrays, rate) = (
                [&layer.weights, &layer.velocity, &layer.gradient],
                self.shape.rate(world.setup.ranks),
            );
            world.members[0].kernels.sgd(arrays, rate, MOMENTUM, &self.compute)?;
            record_launch(world, COMPUTE, WorkKind::Kernel, Kernel::Sgd.name());
        }
        Ok(())
    }

    /// Computes a layer's gradient a bucket at a time, and reduces each while the next is computed.
    fn reduce_gradient(
        &self,
        layer: &Layer,
        delta: &Buffer,
        input: &Buffer,
        communicator: &Communicator,
        world: &mut World<'_>,
    ) -> Result<()> {
        let (width, bucket, out) =
            (self.shape.width, self.shape.rows_per_bucket(), &layer.gradient);
        for first in (0..width).step_by(bucket) {
            let rows = first..width.min(first + bucket);
            let sum = CollectiveCall {
                collective: Collective::all_reduce(out.dtype(), ReduceOp::Sum, rows.len() * width),
                input: (out, first * width),
                output: (out, first * width),
                communicator,
                stream: &self.comm,
            };
            let (left, right, inner) = ((delta, 1, width), (input, width, 1), self.shape.batch());
            self.multiply(
                &Matmul {
                    left,
                    right,
                    out,
                    rows,
                    columns: width,
                    inner,
                    epilogue: Epilogue::Plain,
                },
                world,
            )?;
            self.record_and_wait(&self.compute, &self.comm)?;
            world.with_group(|group| group.enqueue(sum))?;
            record_launch(world, COMM, WorkKind::Collective, sum.collective.kind.name());
        }
        Ok(())
    }

    fn check(&self, ranks: u32) -> Result<Entry> {
        let mut worst = 0f32;
        for (index, (layer, host)) in
            self.layers.iter().zip(reference::train(self.shape, ranks)).enumerate()
        {
            for (name, array, expected) in [
                ("gradient", &layer.gradient, host.gradient),
                ("velocity", &layer.velocity, host.velocity),
            ] {
                let bytes = array.download(&self.compute)?;
                let found: Vec<f32> =
                    bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
                match reference::compare(&found, &expected) {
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
        let width = self.shape.width;
        Ok(Entry::Note(format!(
            "gradients of {LAYERS} layers of {width}x{width} match the host's within {worst:.0e} of their RMS"
        )))
    }
}
