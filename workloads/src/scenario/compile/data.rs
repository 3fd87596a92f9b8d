//! Compiles the steps that use arrays, and tracks the values that each array must hold.

use std::sync::Arc;

use streamgate_gpu::{DataType, Kernels};

use super::state::{Array, Checked, Compiler};
use crate::{
    expected::Values,
    journal::Signature,
    scenario::{
        order::{Race, Uses},
        program::{CollectiveOp, Op, StreamId, rank_seed},
        step::Kernel,
    },
};

/// The largest number that a fill writes, unless its step names a smaller one.
const LARGEST_FILL: u32 = 7;
const MAX_BYTES: usize = 16 << 30;
/// The most elements in an array. HIP refuses a launch of 2^32 work-items, which 16 GiB of one-byte
/// elements would take.
const MAX_ELEMENTS: usize = 1 << 33;

impl Compiler {
    pub fn array(&self, name: &str) -> Checked<usize> {
        let found = self.program.buffer_names.iter().position(|known| known == name);
        found.ok_or_else(|| format!("no `buffers` step has declared `{name}`"))
    }

    /// Resolves two arrays. They must have the same length, and the same type unless the step
    /// `converts`.
    fn pair(&self, from: &str, to: &str, converts: bool) -> Checked<(usize, usize)> {
        let ids = (self.array(from)?, self.array(to)?);
        let (source, target) = (&self.arrays[ids.0], &self.arrays[ids.1]);
        if source.elements != target.elements || (source.dtype != target.dtype && !converts) {
            return Err(self.mismatch(ids.0, ids.1));
        }
        Ok(ids)
    }

    /// The error message for two buffers whose types or lengths do not go together.
    pub fn mismatch(&self, from: usize, to: usize) -> String {
        let describe = |id: usize| {
            let Array { elements, dtype, .. } = self.arrays[id];
            format!("`{}` holds {elements} of {dtype}", self.program.buffer_names[id])
        };
        format!("{}, but {}", describe(from), describe(to))
    }

    /// Adds work on `stream` that reads `from` and writes `values` to `to`. Fails on a race, or on
    /// a value that `to` cannot hold exactly.
    fn compute(
        &mut self,
        stream: StreamId,
        from: Option<usize>,
        to: usize,
        values: Arc<Values>,
    ) -> Checked<()> {
        let now = self.enqueue(stream);
        let (clock, program) = (&self.streams[stream].clock, &self.program);
        let race = |array: usize, Race(other)| {
            let comm = self.communicators.iter().position(|comm| comm.virtual_stream == other);
            let other = comm.map_or_else(
                || format!("stream `{}`", program.stream_names[other]),
                |comm| format!("a collective of communicator {comm}"),
            );
            let name = &program.buffer_names[array];
            format!(
                "it races with {other} on `{name}`; order them with `record` and `wait`, or with `sync`"
            )
        };
        from.map_or(Ok(()), |from| {
            self.arrays[from].uses.read(now, clock).map_err(|found| race(from, found))
        })?;
        let target = &mut self.arrays[to];
        target.uses.write(now, clock).map_err(|found| race(to, found))?;
        if let Some(reason) = values.reason_not_to_check(target.dtype) {
            return Err(format!(
                "with {} ranks `{}` {reason}",
                self.ranks, program.buffer_names[to]
            ));
        }
        target.values = values;
        Ok(())
    }

    /// Declares an array. Declaring a name again replaces its array. Arrays that are declared one
    /// after another share one operation, and so one wait for the device.
    pub fn allocate(&mut self, name: &str, dtype: DataType, elements: usize) -> Checked<()> {
        if !(1..=MAX_ELEMENTS.min(MAX_BYTES / dtype.bytes())).contains(&elements) {
            return Err(format!(
                "an array has from 1 to {MAX_ELEMENTS} elements, and at most {} GiB",
                MAX_BYTES >> 30
            ));
        }
        self.sync(None)?;
        let values =
            Values::repeating(self.ranks, elements, |_| vec![0.0; Kernels::pattern(0).len()])
                .into();
        let array = Array { dtype, elements, values, uses: Uses::default() };
        let buffer = self.array(name).unwrap_or(self.arrays.len());
        if buffer == self.arrays.len() {
            self.program.buffer_names.push(name.into());
            self.arrays.push(array);
        } else {
            self.arrays[buffer] = array;
            self.graphs.retain(|_, (_, captured)| ![captured.from, captured.to].contains(&buffer));
        }
        match self.program.ops.last_mut() {
            Some((_, Op::Allocate { arrays })) => arrays.push((buffer, dtype, elements)),
            _ => self.program.ops.push((
                self.place.clone(),
                Op::Allocate { arrays: vec![(buffer, dtype, elements)] },
            )),
        }
        Ok(())
    }

    pub fn launch(
        &mut self,
        stream: &str,
        kernel: Kernel,
        from: Option<&str>,
        to: &str,
        up_to: Option<u32>,
    ) -> Checked<Op> {
        let stream = self.live(stream)?;
        match (kernel, from) {
            (Kernel::Fill, None)
                if up_to.is_some_and(|up_to| !(1..=LARGEST_FILL).contains(&up_to)) =>
            {
                Err(format!("`up-to` is from 1 to {LARGEST_FILL}"))
            }
            (Kernel::Fill, None) => {
                self.fills += 1;
                let (to, seed, largest) =
                    (self.array(to)?, self.fills, up_to.unwrap_or(LARGEST_FILL));
                let period = |rank| {
                    Kernels::pattern_up_to(rank_seed(seed, rank), largest)
                        .map(|n| n as f64)
                        .collect()
                };
                let values = Values::repeating(self.ranks, self.arrays[to].elements, period);
                self.compute(stream, None, to, values.into()).map(|()| Op::Fill {
                    stream,
                    to,
                    seed,
                    up_to,
                })
            }
            (Kernel::Add, _) if up_to.is_some() => Err("the kernel `add` takes no `up-to`".into()),
            (Kernel::Add, Some(from)) => {
                let (from, to) = self.pair(from, to, true)?;
                let target = &self.arrays[to];
                let values = target.values.plus(&self.arrays[from].values, target.dtype).into();
                self.compute(stream, Some(from), to, values).map(|()| Op::Add { stream, from, to })
            }
            (Kernel::Fill, Some(_)) => Err("the kernel `fill` takes no `from`".into()),
            (Kernel::Add, None) => Err("the kernel `add` needs `from`".into()),
        }
    }

    pub fn copy(&mut self, stream: &str, from: &str, to: &str) -> Checked<Op> {
        if from == to {
            return Err("a copy needs two different arrays".into());
        }
        let (stream, (from, to)) = (self.live(stream)?, self.pair(from, to, false)?);
        self.compute(stream, Some(from), to, self.arrays[from].values.clone()).map(|()| Op::Copy {
            stream,
            from,
            to,
        })
    }

    /// Adds a collective to its stream, and updates the model of its output buffer.
    pub fn apply_collective(&mut self, call: CollectiveOp) -> Checked<()> {
        let (source, teams) = (&self.arrays[call.from], &self.communicators[call.comm].teams);
        let values = self.arrays[call.to].values.after(
            call.collective,
            &source.values,
            teams,
            call.from == call.to,
        );
        let values = values.map(Arc::new).map_err(|sum| {
            format!(
                "with {} ranks a partial result reaches {sum}, which {} does not hold exactly",
                self.ranks, source.dtype
            )
        })?;
        self.program.reduced_bytes += (source.elements * source.dtype.bytes()) as u64;
        self.compute(call.stream, Some(call.from), call.to, values)
    }

    pub fn check(&mut self, name: &str, signature: Option<Signature>) -> Checked<Op> {
        let buffer = self.array(name)?;
        self.sync(None)?;
        Ok(Op::Check {
            buffer,
            expected: self.arrays[buffer].values.clone(),
            signature: signature.unwrap_or(Signature::WrongData),
        })
    }
}
