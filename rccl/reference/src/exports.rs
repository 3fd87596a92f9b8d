//! The C entry points. `rccl.map` lists them for the linker.
//!
//! Every unsafe block here relies on one contract: each pointer that a caller passes is null, or
//! valid as `nccl.h` documents.
#![allow(non_snake_case, non_upper_case_globals)]

use std::ffi::{c_char, c_int, c_void};

use parking_lot::Mutex;
use streamgate_gpu::{
    Collective,
    CollectiveKind::{self, *},
    DataType, UniqueId,
    bindings::nccl::*,
};
use streamgate_ordering::Stream;

use crate::{
    communicator,
    error::{Error, Result},
    group,
    kernels::Call,
    lifetime::{self, Split, destroy, find},
    operators::Factor,
    segment,
};

/// The text for `ncclGetLastError`. It never moves, because callers keep the pointer, and its last
/// byte stays zero.
static LAST_ERROR: Mutex<[u8; 1024]> = Mutex::new([0; _]);

/// Turns a result into a status, and prints and stores the message of an error.
fn report(result: Result<()>) -> ncclResult_t {
    let error = match result {
        Ok(()) => return ncclSuccess,
        Err(Error::InProgress) => return ncclInProgress,
        Err(error) => error,
    };
    let text = error.to_string();
    eprintln!("ref:{} WARN {text}", communicator::variant_name().to_string_lossy());
    let mut last = LAST_ERROR.lock();
    let length = text.len().min(last.len() - 1);
    last[..length].copy_from_slice(&text.as_bytes()[..length]);
    last[length] = 0;
    error.code()
}

/// Defines entry points that return a status, and has the compiler compare each with `nccl.h`.
macro_rules! exports {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> ncclResult_t {
            #[allow(unused_unsafe, clippy::macro_metavars_in_unsafe)]
            // SAFETY: the caller's pointers are null, or valid as `nccl.h` documents.
            let body = || unsafe { $body };
            report(body())
        }
        const _: fn(&mut Nccl) = |header| header.$name = Ok($name);
    )*};
}

fn invalid(what: &str) -> Error {
    Error::InvalidArgument(what.into())
}

unsafe fn write_out<T>(out: *mut T, value: T) -> Result<()> {
    if out.is_null() {
        return Err(invalid("an output pointer is null"));
    }
    // SAFETY: the caller's pointers are null, or valid as `nccl.h` documents.
    unsafe { out.write(value) };
    Ok(())
}

fn datatype(code: ncclDataType_t) -> Result<DataType> {
    let dtype = DataType::ALL.into_iter().chain(DataType::FP8).nth(code as usize);
    dtype.ok_or_else(|| invalid("the datatype is not supported"))
}

unsafe fn join(
    out: *mut ncclComm_t,
    id: &UniqueId,
    rank: c_int,
    ranks: c_int,
    is_blocking: bool,
) -> Result<()> {
    // SAFETY: the caller's pointers are null, or valid as `nccl.h` documents.
    unsafe {
        write_out(out, std::ptr::null_mut())?;
        let communicator = lifetime::join(id, rank, ranks, is_blocking)?;
        let handle = lifetime::handle_of(&communicator);
        match group::submit(|group| group.add_join(communicator)) {
            joined @ (Ok(()) | Err(Error::InProgress)) => write_out(out, handle).and(joined),
            Err(error) => destroy(handle, true).and(Err(error)),
        }
    }
}

/// Adds a call to the open group, or launches it at once if no group is open. `root` is the peer of
/// a send or a receive.
///
/// # Safety
/// The buffers and the stream must be valid for the collective, as `nccl.h` documents.
unsafe fn enqueue(
    kind: CollectiveKind,
    (input, output, count): (*const c_void, *mut c_void, usize),
    (dtype, op, root): (ncclDataType_t, ncclRedOp_t, c_int),
    handle: ncclComm_t,
    stream: cudaStream_t,
) -> Result<()> {
    let communicator = find(handle)?;
    let (rank, ranks) = {
        let planner = &communicator.lock().state.planner;
        (planner.rank, planner.ranks)
    };
    let dtype = datatype(dtype)?;
    let (op, factor) = communicator.lock().operators.resolve(op, dtype)?;
    let root = u32::try_from(root).ok().filter(|&root| root < ranks);
    let root =
        root.ok_or_else(|| invalid("the root or the peer is no rank of the communicator"))?;
    if count == 0 {
        return Ok(());
    }
    let reads = kind != Recv && (kind != Broadcast || rank == root);
    let writes = kind != Send && (kind != Reduce || rank == root);
    if reads && input.is_null() || writes && output.is_null() {
        return Err(invalid("an array is null"));
    }
    let (input, output, stream) = (input as u64, output as u64, Stream(stream as usize));
    let collective = Collective::new(kind, dtype, op, count, root);
    let call = Call { collective, factor, input, output, stream };
    // SAFETY: the caller guarantees that the buffers and the stream are valid.
    unsafe { group::submit(|group| group.add_call(communicator, call)) }
}

// A new kind of collective does not compile until it has an entry point. List that in `rccl.map` too.
const _: fn(CollectiveKind) -> *const () = |kind| match kind {
    AllReduce => ncclAllReduce as _,
    AllGather => ncclAllGather as _,
    ReduceScatter => ncclReduceScatter as _,
    Broadcast => ncclBroadcast as _,
    Reduce => ncclReduce as _,
    AllToAll => ncclAlltoAll as _,
    Send => ncclSend as _,
    Recv => ncclRecv as _,
};

exports! {
    // The version is zero, so that no variant can be mistaken for a release of RCCL.
    fn ncclGetVersion(out: *mut c_int) { write_out(out, 0) }
    fn ncclGetUniqueId(out: *mut ncclUniqueId) {
        write_out(out, ncclUniqueId { internal: segment::new_id()?.map(|byte| byte as c_char) })
    }
    fn ncclCommInitRank(out: *mut ncclComm_t, ranks: c_int, id: ncclUniqueId, rank: c_int) {
        join(out, &id.internal.map(|byte| byte as u8), rank, ranks, true)
    }
    fn ncclCommInitRankConfig(out: *mut ncclComm_t, ranks: c_int, id: ncclUniqueId, rank: c_int, config: *mut ncclConfig_t) {
        // The structure of an older release is shorter, so only the one field is read.
        let is_blocking = config.is_null() || (*config).blocking != 0;
        join(out, &id.internal.map(|byte| byte as u8), rank, ranks, is_blocking)
    }
    fn ncclCommSplit(parent: ncclComm_t, colour: c_int, key: c_int, out: *mut ncclComm_t, _config: *mut ncclConfig_t) {
        write_out(out, std::ptr::null_mut())?;
        let split = Split::request(find(parent)?, colour, key);
        group::submit(|group| group.add_split(split, out))
    }
    fn ncclCommInitAll(out: *mut ncclComm_t, count: c_int, listed: *const c_int) {
        let runtime = communicator::runtime()?;
        if out.is_null() || count < 1 {
            return Err(invalid("ncclCommInitAll needs an array and at least one device"));
        }
        let devices: Vec<c_int> = (0..count).map(|rank| if listed.is_null() { rank } else { *listed.add(rank as usize) }).collect();
        let visible = runtime.device_count()? as c_int;
        for (rank, device) in devices.iter().enumerate() {
            if !(0..visible).contains(device) {
                return Err(Error::InvalidArgument(format!("device {device} is not among the {visible} visible")));
            }
            if devices[..rank].contains(device) {
                return Err(Error::InvalidUsage(format!("device {device} is listed twice")));
            }
        }
        let id = segment::new_id()?;
        group::start();
        let joined = (0..count).zip(devices).try_for_each(|(rank, device)| {
            runtime.with_device(device as u32, || join(out.add(rank as usize), &id, rank, count, true))
        });
        if joined.is_err() {
            // Fail the communicator, or the ranks that did join would wait for the one that did
            // not.
            let _ = find(*out).map(|first| first.lock().state.segment.fail());
        }
        joined.and(group::end())
    }
    fn ncclCommFinalize(handle: ncclComm_t) {
        let (runtime, device) = (communicator::runtime()?, find(handle)?.lock().device);
        Ok(runtime.with_device(device, || runtime.synchronize())?)
    }
    fn ncclCommDestroy(handle: ncclComm_t) { destroy(handle, false) }
    fn ncclCommAbort(handle: ncclComm_t) { destroy(handle, true) }
    fn ncclCommGetAsyncError(handle: ncclComm_t, out: *mut ncclResult_t) {
        write_out(out, report(find(handle)?.lock().status()))
    }
    fn ncclCommCount(handle: ncclComm_t, out: *mut c_int) { write_out(out, find(handle)?.lock().state.planner.ranks as c_int) }
    fn ncclCommUserRank(handle: ncclComm_t, out: *mut c_int) { write_out(out, find(handle)?.lock().state.planner.rank as c_int) }
    fn ncclCommCuDevice(handle: ncclComm_t, out: *mut c_int) { write_out(out, find(handle)?.lock().device as c_int) }
    fn ncclRedOpCreatePreMulSum(
        out: *mut ncclRedOp_t, scalar: *mut c_void, dtype: ncclDataType_t, residence: ncclScalarResidence_t, handle: ncclComm_t
    ) {
        let (communicator, dtype, mut bits) = (find(handle)?, datatype(dtype)?, [0; 8]);
        let factor = match residence {
            _ if out.is_null() || scalar.is_null() => return Err(invalid("the operator or its scalar is null")),
            ncclScalarDevice => Factor::Address(scalar as u64),
            ncclScalarHostImmediate => {
                bits.as_mut_ptr().copy_from(scalar.cast(), dtype.bytes());
                Factor::Value(u64::from_le_bytes(bits))
            }
            _ => return Err(invalid("the scalar is neither on the host nor on the device")),
        };
        write_out(out, communicator.lock().operators.create(dtype, factor))
    }
    fn ncclRedOpDestroy(operator: ncclRedOp_t, handle: ncclComm_t) { find(handle)?.lock().operators.destroy(operator) }
    fn ncclGroupStart() {
        group::start();
        Ok(())
    }
    fn ncclGroupEnd() { group::end() }
    fn ncclAllReduce(
        input: *const c_void, output: *mut c_void, count: usize, dtype: ncclDataType_t,
        operator: ncclRedOp_t, handle: ncclComm_t, stream: cudaStream_t
    ) {
        enqueue(AllReduce, (input, output, count), (dtype, operator, 0), handle, stream)
    }
    fn ncclAllGather(input: *const c_void, output: *mut c_void, count: usize, dtype: ncclDataType_t, handle: ncclComm_t, stream: cudaStream_t) {
        enqueue(AllGather, (input, output, count), (dtype, ncclSum, 0), handle, stream)
    }
    fn ncclReduceScatter(
        input: *const c_void, output: *mut c_void, count: usize, dtype: ncclDataType_t,
        operator: ncclRedOp_t, handle: ncclComm_t, stream: cudaStream_t
    ) {
        enqueue(ReduceScatter, (input, output, count), (dtype, operator, 0), handle, stream)
    }
    fn ncclBroadcast(
        input: *const c_void, output: *mut c_void, count: usize, dtype: ncclDataType_t,
        root: c_int, handle: ncclComm_t, stream: cudaStream_t
    ) {
        enqueue(Broadcast, (input, output, count), (dtype, ncclSum, root), handle, stream)
    }
    fn ncclBcast(array: *mut c_void, count: usize, dtype: ncclDataType_t, root: c_int, handle: ncclComm_t, stream: cudaStream_t) {
        enqueue(Broadcast, (array, array, count), (dtype, ncclSum, root), handle, stream)
    }
    fn ncclReduce(
        input: *const c_void, output: *mut c_void, count: usize, dtype: ncclDataType_t,
        operator: ncclRedOp_t, root: c_int, handle: ncclComm_t, stream: cudaStream_t
    ) {
        enqueue(Reduce, (input, output, count), (dtype, operator, root), handle, stream)
    }
    fn ncclAlltoAll(input: *const c_void, output: *mut c_void, count: usize, dtype: ncclDataType_t, handle: ncclComm_t, stream: cudaStream_t) {
        enqueue(AllToAll, (input, output, count), (dtype, ncclSum, 0), handle, stream)
    }
    fn ncclAllToAll(input: *const c_void, output: *mut c_void, count: usize, dtype: ncclDataType_t, handle: ncclComm_t, stream: cudaStream_t) {
        enqueue(AllToAll, (input, output, count), (dtype, ncclSum, 0), handle, stream)
    }
    fn ncclSend(input: *const c_void, count: usize, dtype: ncclDataType_t, peer: c_int, handle: ncclComm_t, stream: cudaStream_t) {
        enqueue(Send, (input, std::ptr::null_mut(), count), (dtype, ncclSum, peer), handle, stream)
    }
    fn ncclRecv(output: *mut c_void, count: usize, dtype: ncclDataType_t, peer: c_int, handle: ncclComm_t, stream: cudaStream_t) {
        enqueue(Recv, (std::ptr::null(), output, count), (dtype, ncclSum, peer), handle, stream)
    }
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetErrorString(status: ncclResult_t) -> *const c_char {
    let text = match status {
        ncclSuccess => c"no error",
        ncclUnhandledCudaError => c"unhandled cuda error",
        ncclSystemError => c"unhandled system error",
        ncclInternalError => c"internal error",
        ncclInvalidArgument => c"invalid argument",
        ncclInvalidUsage => c"invalid usage",
        ncclRemoteError => c"remote error",
        ncclInProgress => c"in progress",
        _ => c"unknown result code",
    };
    text.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetLastError(_handle: ncclComm_t) -> *const c_char {
    LAST_ERROR.data_ptr().cast()
}

/// Marks the library as a reference, whatever its file is called, and names its variant.
#[unsafe(no_mangle)]
extern "C" fn streamgate_reference_variant() -> *const c_char {
    communicator::variant_name().as_ptr()
}
