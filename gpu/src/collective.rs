//! RCCL and NCCL, which share one C interface.

use std::{ops::Range, ptr};

use crate::{
    Buffer, Error, Result, Runtime, Stream,
    bindings::nccl::*,
    driver::output,
    error::{Cause, call},
    loader,
};

/// What one rank makes, and all ranks pass in, to join one communicator.
pub type UniqueId = [u8; size_of::<ncclUniqueId>()];

/// The collective library in the process's global scope.
pub struct Collectives {
    table: Nccl,
}

/// One rank's end of a communicator. Dropping it leaks it, since destroying can wait for peers.
pub struct Communicator {
    handle: ncclComm_t,
    device: u32,
}

/// A sum over all ranks.
pub struct AllReduce<'a> {
    /// This rank's terms.
    pub input: &'a Buffer,
    /// Where the sums go. May be `input`.
    pub output: &'a Buffer,
    /// The elements to reduce.
    pub range: Range<usize>,
}

impl Collectives {
    /// The functions whose binding shows which library a process really uses.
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
            Ok(table) if table.ncclAllReduce.is_ok() => Ok(Self { table }),
            _ => Err(Error::MissingSymbol("ncclAllReduce")),
        }
    }

    fn failure(&self, function: &'static str, code: ncclResult_t) -> Error {
        // SAFETY: both return strings that the library keeps; the second ignores its argument.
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

    /// The release that the library claims to be, if it claims one.
    pub fn version(&self) -> Result<Option<String>> {
        // SAFETY: `output` gives a valid pointer.
        let code = output(|out| unsafe { call!(self.ncclGetVersion(out)) })?;
        Ok((code > 0).then(|| format!("{}.{}.{}", code / 10_000, code / 100 % 100, code % 100)))
    }

    /// An id for a new communicator.
    pub fn unique_id(&self) -> Result<UniqueId> {
        let mut id = ncclUniqueId { internal: [0; _] };
        // SAFETY: the pointer is valid.
        unsafe { call!(self.ncclGetUniqueId(&mut id)) }?;
        Ok(id.internal.map(|byte| byte as u8))
    }

    /// Joins a communicator of `ranks` as each `(rank, device)` of this process.
    pub fn join(
        &self,
        runtime: Runtime,
        id: &UniqueId,
        ranks: u32,
        members: &[(u32, u32)],
    ) -> Result<Vec<Communicator>> {
        let id = ncclUniqueId { internal: id.map(|byte| byte as _) };
        // The library may write the handles as late as the end of the group.
        let mut handles = vec![ptr::null_mut(); members.len()];
        self.group(|| {
            members.iter().zip(&mut handles).try_for_each(|(&(rank, device), handle)| {
                runtime.set_device(device)?;
                // SAFETY: `handle` outlives the group.
                unsafe { call!(self.ncclCommInitRank(handle, ranks as i32, id, rank as i32)) }
            })
        })?;
        Ok(handles
            .into_iter()
            .zip(members)
            .map(|(handle, &(_, device))| Communicator { handle, device })
            .collect())
    }

    /// Runs `calls` between `ncclGroupStart` and `ncclGroupEnd`.
    pub fn group(&self, calls: impl FnOnce() -> Result<()>) -> Result<()> {
        // SAFETY: no pointers.
        unsafe { call!(self.ncclGroupStart()) }?;
        let result = calls();
        // SAFETY: no pointers.
        let ended = unsafe { call!(self.ncclGroupEnd()) };
        result.and(ended)
    }

    /// Queues a sum. Inside a group, the arrays and the stream must outlive the group.
    pub fn all_reduce(
        &self,
        communicator: &Communicator,
        sum: &AllReduce<'_>,
        stream: &Stream,
    ) -> Result<()> {
        let dtype = sum.input.dtype();
        let [input, output] = [sum.input, sum.output].map(|array| {
            assert!(
                array.dtype() == dtype && sum.range.end <= array.elements(),
                "outside the array"
            );
            array.address + (sum.range.start * dtype.bytes()) as u64
        });
        let (count, stream) = (sum.range.len(), stream.handle as cudaStream_t);
        // SAFETY: the ranges were checked, and the handles are live.
        unsafe {
            call!(self.ncclAllReduce(
                input as _,
                output as _,
                count,
                dtype as u32,
                ncclSum,
                communicator.handle,
                stream
            ))
        }
    }

    /// Reports any failure that the communicator's queued work has met.
    pub fn check(&self, communicator: &Communicator) -> Result<()> {
        // SAFETY: the handle is live, and `output` gives a valid pointer.
        match output(|out| unsafe { call!(self.ncclCommGetAsyncError(communicator.handle, out)) })?
        {
            0 => Ok(()),
            code => Err(self.failure("ncclCommGetAsyncError", code)),
        }
    }

    /// Destroys a communicator whose work has ended.
    pub fn destroy(&self, runtime: Runtime, communicator: Communicator) -> Result<()> {
        // SAFETY: the handle is live, and is given up here.
        runtime.with_device(communicator.device, || unsafe {
            call!(self.ncclCommDestroy(communicator.handle))
        })
    }
}
