//! Launches the kernels of `streamgate-kernels`, after checking that they stay within their arrays.

use std::{ffi::CStr, ops::Range, time::Duration};

use streamgate_kernels::args::*;

use crate::{
    Buffer, DataType, Event, Hold, Mark, Result, Runtime, Stream,
    driver::Launch,
    handle::{FunctionHandle, ModuleHandle},
};

/// One of streamgate's kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kernel {
    Fill,
    Add,
    Mark,
    Hold,
    Matmul,
    Scale,
    Sgd,
    AllReduce,
    FillUpTo,
    Collective,
    SendRecv,
}

impl Kernel {
    const SYMBOLS: [&CStr; 11] = [
        c"sg_fill",
        c"sg_add",
        c"sg_mark",
        c"sg_hold",
        c"sg_matmul",
        c"sg_scale",
        c"sg_sgd",
        c"sg_all_reduce",
        c"sg_fill_up_to",
        c"sg_collective",
        c"sg_send_recv",
    ];

    /// The name that a profiler shows.
    pub const fn name(self) -> &'static str {
        match Self::SYMBOLS[self as usize].to_str() {
            Ok(name) => name,
            Err(_) => unreachable!(),
        }
    }
}

/// The function that a matrix product applies to each element of its result.
pub enum Epilogue<'a> {
    /// Leaves the element unchanged.
    Plain,
    /// Applies `x / (1 + |x|)`.
    Softsign,
    /// Multiplies by the derivative of softsign, given the buffer of softsign's forward outputs.
    SoftsignBackward(&'a Buffer),
}

/// Rows `rows` of a row-major product of `f32` matrices. Strides count elements.
pub struct Matmul<'a> {
    /// The left factor, with its strides between rows and along the inner dimension.
    pub left: (&'a Buffer, usize, usize),
    /// The right factor, with its strides along the inner dimension and between columns.
    pub right: (&'a Buffer, usize, usize),
    /// The whole product.
    pub out: &'a Buffer,
    /// The rows to compute.
    pub rows: Range<usize>,
    /// The product's width.
    pub columns: usize,
    /// The size of the inner dimension.
    pub inner: usize,
    /// The function to apply to each element of the result.
    pub epilogue: Epilogue<'a>,
}

/// The kernels, loaded on one device.
pub struct Kernels {
    runtime: Runtime,
    device: u32,
    module: ModuleHandle,
    functions: [FunctionHandle; Kernel::SYMBOLS.len()],
    ticks_per_ms: u64,
}

impl Kernels {
    /// Loads every kernel on the current device at once, because a lazy load could wait for a held
    /// stream.
    pub fn load(runtime: Runtime) -> Result<Self> {
        let device = runtime.current_device()?;
        let ticks_per_ms = runtime.0.ticks_per_ms(device)?;
        let module = runtime.0.load_kernels()?;
        let mut kernels =
            Self { runtime, device, module, functions: Default::default(), ticks_per_ms };
        for (function, symbol) in kernels.functions.iter_mut().zip(Kernel::SYMBOLS) {
            // SAFETY: the module was just loaded.
            *function = unsafe { runtime.0.function(module, symbol) }?;
        }
        Ok(kernels)
    }

    /// Converts a duration to ticks of the clock that this device's kernels read.
    pub fn ticks(&self, time: Duration) -> u64 {
        self.ticks_per_ms.saturating_mul(time.as_millis() as u64)
    }

    /// # Safety
    /// `A` must be the kernel's argument type, and its addresses valid until the kernel ends.
    unsafe fn launch<A>(
        &self,
        kernel: Kernel,
        blocks: u32,
        argument: &A,
        stream: &Stream,
        stop: Option<&Event>,
    ) -> Result<()> {
        // SAFETY: the argument structs have no padding, so all their bytes are initialised. The
        // caller guarantees the argument's type and addresses.
        unsafe {
            self.runtime.0.launch(&Launch {
                function: self.functions[kernel as usize],
                blocks,
                argument: std::slice::from_raw_parts((&raw const *argument).cast(), size_of::<A>()),
                stream: stream.handle,
                stop_event: stop.map(|event| event.handle),
            })
        }
    }

    /// Writes the pattern that [`Kernels::pattern`] describes.
    pub fn fill(&self, out: &Buffer, seed: u32, stream: &Stream) -> Result<()> {
        let argument = fill_argument(out, seed);
        // SAFETY: the kernel writes only the `count` elements of `out`.
        unsafe { self.launch(Kernel::Fill, tiles(argument.count), &argument, stream, None) }
    }

    /// Writes the pattern that [`Kernels::pattern_up_to`] describes.
    pub fn fill_up_to(&self, out: &Buffer, seed: u32, largest: u32, stream: &Stream) -> Result<()> {
        assert!(largest > 0, "the pattern starts at 1");
        let argument = sg_fill_up_to_args { fill: fill_argument(out, seed), largest, reserved: 0 };
        // SAFETY: the kernel writes only the `count` elements of `out`.
        unsafe {
            self.launch(Kernel::FillUpTo, tiles(argument.fill.count), &argument, stream, None)
        }
    }

    /// One period of what [`Kernels::fill`] writes, computed on the host.
    pub fn pattern(seed: u32) -> impl ExactSizeIterator<Item = u64> {
        Self::pattern_up_to(seed, 7)
    }

    /// One period of whole numbers from 1 to `largest`, as [`Kernels::fill_up_to`] writes them.
    pub fn pattern_up_to(seed: u32, largest: u32) -> impl ExactSizeIterator<Item = u64> {
        (0..SG_PERIOD).map(move |index| {
            let mixed = seed.wrapping_mul(SG_PERIOD).wrapping_add(index).wrapping_mul(0x9e37_79b1);
            let mixed = (mixed ^ (mixed >> 15)).wrapping_mul(0x85eb_ca6b);
            u64::from(1 + (mixed >> 16) % largest)
        })
    }

    /// Adds `from` to `to`, element by element. Their types may differ.
    pub fn add(&self, from: &Buffer, to: &Buffer, stream: &Stream) -> Result<()> {
        assert_eq!(from.elements(), to.elements(), "a sum needs arrays of one length");
        let argument = sg_add_args {
            in_: from.address,
            out: to.address,
            count: to.elements() as u64,
            in_dtype: from.dtype() as u32,
            out_dtype: to.dtype() as u32,
        };
        // SAFETY: both arrays have `count` elements.
        unsafe { self.launch(Kernel::Add, tiles(argument.count), &argument, stream, None) }
    }

    /// Replaces each `x` of `data` by `x * factor + offset`.
    pub fn scale(&self, data: &Buffer, factor: f32, offset: f32, stream: &Stream) -> Result<()> {
        let count = data.elements();
        let argument =
            sg_scale_args { data: floats(data, 0..count), count: count as u64, factor, offset };
        // SAFETY: `floats` checked the range.
        unsafe { self.launch(Kernel::Scale, tiles(argument.count), &argument, stream, None) }
    }

    /// Queues one step of gradient descent with momentum. `arrays` is `[weights, velocity,
    /// gradient]`.
    pub fn sgd(
        &self,
        arrays: [&Buffer; 3],
        rate: f32,
        momentum: f32,
        stream: &Stream,
    ) -> Result<()> {
        let count = arrays[0].elements();
        let [weights, velocity, gradient] = arrays.map(|array| floats(array, 0..count));
        let argument =
            sg_sgd_args { weights, velocity, gradient, count: count as u64, rate, momentum };
        // SAFETY: `floats` checked the ranges.
        unsafe { self.launch(Kernel::Sgd, tiles(argument.count), &argument, stream, None) }
    }

    /// Computes some rows of a matrix product.
    pub fn matmul(&self, product: &Matmul<'_>, stream: &Stream) -> Result<()> {
        let Matmul {
            left: (left, a_row, a_inner),
            right: (right, b_inner, b_column),
            columns,
            inner,
            ..
        } = *product;
        let Range { start, end } = product.rows;
        assert!(start < end && columns > 0 && inner > 0, "the product is empty");
        let written = start * columns..end * columns;
        let (epilogue, activation) = match product.epilogue {
            Epilogue::Plain => (SG_PLAIN, 0),
            Epilogue::Softsign => (SG_SOFTSIGN, 0),
            Epilogue::SoftsignBackward(outputs) => {
                (SG_SOFTSIGN_BACKWARD, floats(outputs, written.clone()))
            }
        };
        let narrow = |size: usize| u32::try_from(size).expect("a dimension fits 32 bits");
        let argument = sg_matmul_args {
            a: floats(left, start * a_row..(end - 1) * a_row + (inner - 1) * a_inner + 1),
            b: floats(right, 0..(inner - 1) * b_inner + (columns - 1) * b_column + 1),
            out: floats(product.out, written.clone()),
            activation,
            rows: narrow(end - start),
            columns: narrow(columns),
            inner: narrow(inner),
            a_row: narrow(a_row),
            a_inner: narrow(a_inner),
            b_inner: narrow(b_inner),
            b_column: narrow(b_column),
            epilogue,
        };
        // SAFETY: `floats` checked the furthest element that each stride reaches.
        unsafe { self.launch(Kernel::Matmul, tiles(written.len() as u64), &argument, stream, None) }
    }

    /// Queues a kernel that sets `mark` when the stream gets this far.
    pub fn mark(&self, mark: &Mark, stream: &Stream) -> Result<()> {
        // SAFETY: dropping a `Mark` waits for the device, so the flag outlives the kernel.
        unsafe { self.launch(Kernel::Mark, 1, &sg_mark_args { flag: mark.address }, stream, None) }
    }

    /// Queues a kernel that runs until `hold` is released, or for `limit` at most. `stop`
    /// completes when the kernel does.
    pub fn hold(
        &self,
        hold: &Hold,
        limit: Duration,
        stream: &Stream,
        stop: Option<&Event>,
    ) -> Result<()> {
        let argument = sg_hold_args {
            release: hold.address,
            state: hold.address + 4,
            limit_ticks: self.ticks(limit),
        };
        // SAFETY: dropping a `Hold` waits for the device, so both flags outlive the kernel.
        unsafe { self.launch(Kernel::Hold, 1, &argument, stream, stop) }
    }

    /// Queues one rank's part of an all-reduce. `stop` completes when the kernel does.
    ///
    /// # Safety
    /// The addresses must have the extents that `kernels.h` gives, until the kernel ends.
    pub unsafe fn all_reduce(
        &self,
        argument: &sg_all_reduce_args,
        stream: &Stream,
        stop: Option<&Event>,
    ) -> Result<()> {
        // SAFETY: the caller meets this function's safety requirements.
        unsafe { self.launch(Kernel::AllReduce, argument.channels, argument, stream, stop) }
    }

    /// Queues one rank's part of any collective of all ranks. `stop` completes when the kernel does.
    ///
    /// # Safety
    /// The addresses must have the extents that `kernels.h` gives, until the kernel ends.
    pub unsafe fn collective(
        &self,
        argument: &sg_collective_args,
        stream: &Stream,
        stop: Option<&Event>,
    ) -> Result<()> {
        // SAFETY: the caller meets this function's safety requirements.
        unsafe { self.launch(Kernel::Collective, argument.call.channels, argument, stream, stop) }
    }

    /// Queues a send, a receive or both. `stop` completes when the kernel does.
    ///
    /// # Safety
    /// The addresses must have the extents that `kernels.h` gives, until the kernel ends.
    pub unsafe fn send_recv(
        &self,
        argument: &sg_send_recv_args,
        stream: &Stream,
        stop: Option<&Event>,
    ) -> Result<()> {
        let chunks = argument.send_bytes.max(argument.recv_bytes).div_ceil(SG_CHUNK_BYTES.into());
        let blocks = chunks.min(SG_CHANNELS.into()) as u32;
        // SAFETY: the caller meets this function's safety requirements.
        unsafe { self.launch(Kernel::SendRecv, blocks, argument, stream, stop) }
    }
}

impl Drop for Kernels {
    fn drop(&mut self) {
        // SAFETY: this value owns the module, and the device is idle.
        self.runtime
            .release_when_idle(self.device, || unsafe { self.runtime.0.unload(self.module) });
    }
}

fn fill_argument(out: &Buffer, seed: u32) -> sg_fill_args {
    sg_fill_args { out: out.address, count: out.elements() as u64, dtype: out.dtype() as u32, seed }
}

/// The number of blocks that an element-wise kernel needs for this many elements.
fn tiles(elements: u64) -> u32 {
    u32::try_from(elements.div_ceil(SG_TILE.into())).expect("no device holds an array that long")
}

/// The device address of `range` in an `f32` array. Panics if the type or the range is wrong.
fn floats(array: &Buffer, range: Range<usize>) -> u64 {
    assert!(array.dtype() == DataType::F32 && range.end <= array.elements(), "outside the array");
    array.address + (range.start * size_of::<f32>()) as u64
}
