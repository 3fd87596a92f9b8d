//! Safe collective calls and groups in RCCL and NCCL, which share one C interface.

use std::{cell::RefCell, marker::PhantomData, ops::Range, ptr, sync::atomic::AtomicU64};

use crate::{
    Buffer, Collective, CollectiveKind, Error, ReduceOp, Result, Stream,
    bindings::nccl::*,
    driver::output,
    error::{Cause, call},
    handle::Handle,
    loader,
    open_groups::{self, Resource},
};

/// An `ncclUniqueId`. One rank creates it, and every rank passes it in to join the communicator.
pub type UniqueId = [u8; size_of::<ncclUniqueId>()];

/// The collective library in the process's global scope.
pub struct Collectives {
    pub(crate) table: Nccl,
    pub(crate) early_successes: AtomicU64,
}

/// One rank's `ncclComm_t`. Dropping the value leaks the communicator, because destroying one can
/// wait for peers. Use [`Collectives::destroy`].
pub struct Communicator {
    pub(crate) handle: ncclComm_t,
    pub(crate) device: u32,
    pub(crate) ranks: u32,
    /// Whether a call has done its work on the host when it returns.
    pub(crate) is_blocking: bool,
}

// SAFETY: RCCL and NCCL let any thread use a communicator, provided that only one does so at a time.
// The type is not `Sync`, which ensures that.
unsafe impl Send for Communicator {}

/// One rank's call of a collective: the operation, and what it runs on.
#[derive(Clone, Copy)]
pub struct CollectiveCall<'a> {
    /// What the call computes.
    pub collective: Collective,
    /// The buffer to read, and the index of the first element to read.
    pub input: (&'a Buffer, usize),
    /// The buffer to write, which may be the input buffer, and the index of the first element to write.
    pub output: (&'a Buffer, usize),
    /// This rank's communicator.
    pub communicator: &'a Communicator,
    /// The stream that the work is queued on.
    pub stream: &'a Stream,
}

/// An open NCCL group, made by [`Collectives::with_group`].
///
/// The library launches a group's calls only at `ncclGroupEnd`, so the group borrows their buffers,
/// streams and communicators until then.
///
/// ```no_run
/// # use streamgate_gpu::*;
/// fn sum(library: &Collectives, call: CollectiveCall<'_>, buffer: Buffer) -> Result<()> {
///     library.with_group(|group| group.enqueue(CollectiveCall { input: (&buffer, 0), ..call }))?;
///     drop(buffer);
///     Ok(())
/// }
/// ```
///
/// Freeing the buffer before the group ends does not compile:
///
/// ```compile_fail,E0597
/// # use streamgate_gpu::*;
/// fn sum(library: &Collectives, call: CollectiveCall<'_>, buffer: Buffer) -> Result<()> {
///     library.with_group(|group| {
///         group.enqueue(CollectiveCall { input: (&buffer, 0), ..call })?;
///         drop(buffer);
///         Ok(())
///     })
/// }
/// ```
///
/// Destroying the stream before the group ends does not compile either:
///
/// ```compile_fail,E0597
/// # use streamgate_gpu::*;
/// fn sum(library: &Collectives, call: CollectiveCall<'_>, stream: Stream) -> Result<()> {
///     library.with_group(|group| {
///         group.enqueue(CollectiveCall { stream: &stream, ..call })?;
///         stream.destroy()
///     })
/// }
/// ```
pub struct Group<'a> {
    library: &'a Collectives,
    /// The non-blocking communicators among the calls, which are polled after the group's end.
    non_blocking: RefCell<Vec<ncclComm_t>>,
    /// Makes `'a` invariant, so that the compiler cannot shorten the borrows, and keeps the group on
    /// its thread, because the library's group state is thread-local.
    borrows: PhantomData<*mut &'a ()>,
}

impl<'a> Group<'a> {
    /// Adds a call to the group.
    ///
    /// # Panics
    /// If a buffer has the wrong element type, or is too short for the collective.
    pub fn enqueue(&self, call: CollectiveCall<'a>) -> Result<()> {
        if open_groups::depth() > 1 {
            call.retain_until_outermost_group_ends();
        }
        if !call.communicator.is_blocking {
            self.non_blocking.borrow_mut().push(call.communicator.handle);
        }
        // SAFETY: the call's resources are borrowed until this group ends. If an enclosing group
        // ends later, they have just been retained for it.
        unsafe { self.library.call(call) }
    }
}

impl CollectiveCall<'_> {
    fn retain_until_outermost_group_ends(&self) {
        open_groups::retain([
            Resource::Buffer(self.input.0.address),
            Resource::Buffer(self.output.0.address),
            Resource::Stream(self.stream.handle),
            Resource::Communicator(self.communicator.handle as usize),
        ]);
    }

    /// The device addresses of the input and the output, after a check of their types and lengths.
    fn addresses(&self) -> [u64; 2] {
        let dtype = self.collective.dtype;
        let [read, written] = self.collective.buffer_lengths(self.communicator.ranks);
        [(self.input, read), (self.output, written)].map(|((buffer, first), length)| {
            let fits = first.checked_add(length).is_some_and(|end| end <= buffer.elements());
            assert!(buffer.dtype() == dtype && fits, "outside the array");
            buffer.address + (first * dtype.bytes()) as u64
        })
    }
}

/// The buffers of a sum over all ranks, for [`Collectives::all_reduce`].
pub struct AllReduce<'a> {
    /// This rank's input.
    pub input: &'a Buffer,
    /// The buffer for the result, which may be `input`.
    pub output: &'a Buffer,
    /// The elements to reduce.
    pub range: Range<usize>,
}

impl Collectives {
    /// The functions that are traced to their file, to show which library a process really uses.
    pub const KEY_SYMBOLS: &[&str] = &[
        "ncclAllReduce",
        "ncclGroupStart",
        "ncclGroupEnd",
        "ncclGetUniqueId",
        "ncclCommInitRank",
        "ncclCommDestroy",
    ];

    /// Binds to whichever library was preloaded or passed to [`loader::load`].
    pub fn bind() -> Result<Self> {
        // SAFETY: the table's types are generated from NCCL's header.
        let table = unsafe { Nccl::from_library(loader::global_scope()) };
        match table {
            Ok(mut table) if table.ncclAllReduce.is_ok() => {
                if let (None, Ok(older)) = (loader::bound_file("ncclAlltoAll"), &table.ncclAllToAll)
                {
                    table.ncclAlltoAll = Ok(*older);
                }
                Ok(Self { table, early_successes: AtomicU64::new(0) })
            }
            _ => Err(Error::MissingSymbol("ncclAllReduce")),
        }
    }

    /// Whether the library has the function with this name. Old releases lack several.
    pub fn has(&self, function: &str) -> bool {
        loader::bound_file(function).is_some()
            || function == CollectiveKind::AllToAll.symbol() && self.has("ncclAllToAll")
    }

    pub(crate) fn failure(&self, function: &'static str, code: ncclResult_t) -> Error {
        // SAFETY: both functions return strings that the library owns, and `ncclGetLastError`
        // ignores its argument.
        let [status, warning] = unsafe {
            [
                self.table.ncclGetErrorString.as_ref().map(|describe| describe(code)),
                self.table.ncclGetLastError.as_ref().map(|last| last(ptr::null_mut())),
            ]
            .map(|text| loader::owned_string(text.unwrap_or(ptr::null())))
        };
        let text = match warning.trim() {
            "" => status,
            warning => format!("{status}: {warning}"),
        };
        let cause = if code == ncclInvalidUsage { Cause::InvalidUsage } else { Cause::Other };
        Error::Call { function, code, text, cause }
    }

    /// The version that the library reports, or `None` if it reports zero, as the reference does.
    pub fn version(&self) -> Result<Option<String>> {
        // SAFETY: `output` gives a valid pointer.
        let code = output(|out| unsafe { call!(self.ncclGetVersion(out)) })?;
        Ok((code > 0).then(|| format!("{}.{}.{}", code / 10_000, code / 100 % 100, code % 100)))
    }

    /// Runs `calls` between `ncclGroupStart` and `ncclGroupEnd`, and gives it the open [`Group`].
    pub fn with_group<'a>(&'a self, calls: impl FnOnce(&Group<'a>) -> Result<()>) -> Result<()> {
        let group = Group { library: self, non_blocking: RefCell::default(), borrows: PhantomData };
        let ended = self.group(|| calls(&group));
        self.complete_launch(ended, &group.non_blocking.take())
    }

    /// Runs `calls` between `ncclGroupStart` and `ncclGroupEnd`.
    ///
    /// A buffer, stream or communicator that the group uses is leaked if it is dropped before the
    /// group ends. Prefer [`Self::with_group`], with which that mistake does not compile.
    pub fn group(&self, calls: impl FnOnce() -> Result<()>) -> Result<()> {
        // SAFETY: the call takes no pointers.
        unsafe { call!(self.ncclGroupStart()) }?;
        open_groups::enter();
        // If `calls` panics, the group stays open permanently, so the library never launches its
        // work.
        let result = calls();
        // SAFETY: every deferred call's resources are borrowed by a `Group` or listed in `open_groups`.
        let ended = unsafe { call!(self.ncclGroupEnd()) };
        open_groups::leave();
        result.and(ended)
    }

    /// Queues one collective, without a group of its own.
    ///
    /// # Panics
    /// If a buffer has the wrong element type, or is too short for the collective.
    pub fn enqueue(&self, call: CollectiveCall<'_>) -> Result<()> {
        if open_groups::depth() > 0 {
            call.retain_until_outermost_group_ends();
        }
        // SAFETY: outside a group, the library launches the work before it returns. Inside one, the
        // call's resources have just been retained.
        unsafe { self.call(call) }
    }

    /// Queues a sum over all ranks, as [`Self::enqueue`] does.
    pub fn all_reduce(
        &self,
        communicator: &Communicator,
        sum: &AllReduce<'_>,
        stream: &Stream,
    ) -> Result<()> {
        self.enqueue(CollectiveCall {
            collective: Collective::all_reduce(sum.input.dtype(), ReduceOp::Sum, sum.range.len()),
            input: (sum.input, sum.range.start),
            output: (sum.output, sum.range.start),
            communicator,
            stream,
        })
    }

    /// Makes the call. As under PyTorch, an operator with a factor exists only during that.
    ///
    /// # Safety
    /// The call's buffers, stream and communicator must exist until the outermost open group ends.
    unsafe fn call(&self, call: CollectiveCall<'_>) -> Result<()> {
        let (Collective { dtype, op, factor, .. }, comm) =
            (call.collective, call.communicator.handle);
        let Some(factor) = factor else {
            // SAFETY: the caller meets this function's safety requirements.
            return unsafe { self.call_with(call, op as ncclRedOp_t) };
        };
        let bits = dtype.encode(factor).filter(|_| op == ReduceOp::Sum);
        let mut bits =
            bits.ok_or(Error::Unsupported("a factor needs a sum, and no 8-bit floats"))?;
        let (scalar, dtype) = (ptr::from_mut(&mut bits).cast(), dtype as ncclDataType_t);
        // SAFETY: as above. The library copies the scalar at once, and a call copies its operator.
        unsafe {
            let op = output(|out| {
                call!(self.ncclRedOpCreatePreMulSum(
                    out,
                    scalar,
                    dtype,
                    ncclScalarHostImmediate,
                    comm
                ))
            })?;
            let called = self.call_with(call, op);
            called.and(call!(self.ncclRedOpDestroy(op, comm)))
        }
    }

    /// Calls the collective's C function, with the operator `op`.
    ///
    /// # Safety
    /// As for [`Self::call`].
    unsafe fn call_with(&self, call: CollectiveCall<'_>, op: ncclRedOp_t) -> Result<()> {
        let Collective { kind, dtype, count, root, .. } = call.collective;
        let [input, output] = call.addresses().map(|address| address as *mut _);
        let (dtype, root) = (dtype as ncclDataType_t, root as i32);
        let (comm, stream) = (call.communicator.handle, call.stream.handle.raw());
        // SAFETY: `addresses` checked the ranges, and the caller keeps the resources alive until the
        // work is launched. After that, dropping a buffer waits for the device.
        let returned = unsafe {
            match kind {
                CollectiveKind::AllReduce => {
                    call!(self.ncclAllReduce(input, output, count, dtype, op, comm, stream))
                }
                CollectiveKind::AllGather => {
                    call!(self.ncclAllGather(input, output, count, dtype, comm, stream))
                }
                CollectiveKind::ReduceScatter => {
                    call!(self.ncclReduceScatter(input, output, count, dtype, op, comm, stream))
                }
                CollectiveKind::Broadcast => {
                    call!(self.ncclBroadcast(input, output, count, dtype, root, comm, stream))
                }
                CollectiveKind::Reduce => {
                    call!(self.ncclReduce(input, output, count, dtype, op, root, comm, stream))
                }
                CollectiveKind::AllToAll => {
                    call!(self.ncclAlltoAll(input, output, count, dtype, comm, stream))
                }
                CollectiveKind::Send => {
                    call!(self.ncclSend(input, count, dtype, root, comm, stream))
                }
                CollectiveKind::Recv => {
                    call!(self.ncclRecv(output, count, dtype, root, comm, stream))
                }
            }
        };
        self.complete_launch(returned, (!call.communicator.is_blocking).then_some(comm).as_slice())
    }

    pub(crate) fn async_error(&self, handle: ncclComm_t) -> Result<()> {
        // SAFETY: the handle is live, and `output` gives a valid pointer.
        match output(|out| unsafe { call!(self.ncclCommGetAsyncError(handle, out)) })? {
            0 => Ok(()),
            code => Err(self.failure("ncclCommGetAsyncError", code)),
        }
    }

    /// Returns the communicator's asynchronous error, if its queued work has had one.
    pub fn check(&self, communicator: &Communicator) -> Result<()> {
        self.async_error(communicator.handle)
    }
}
