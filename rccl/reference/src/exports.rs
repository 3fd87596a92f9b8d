//! The C entry points. `rccl.map` lists them for the linker.
//!
//! Every unsafe block here relies on one contract: each pointer that a caller passes is null, or
//! valid as `nccl.h` documents.
#![allow(non_snake_case, non_upper_case_globals)]

use std::{
    collections::BTreeMap,
    ffi::{c_char, c_int, c_void},
    sync::Arc,
};

use parking_lot::Mutex;
use streamgate_gpu::{Collective, CollectiveKind, DataType, ReduceOp, UniqueId, bindings::nccl::*};
use streamgate_ordering::Stream;

use crate::{
    communicator::{self, Call, Communicator},
    error::{Error, Result},
    group::{self, SharedCommunicator},
    segment,
};

/// Live communicators by handle, so that a stale handle is an error and not a crash.
static COMMUNICATORS: Mutex<BTreeMap<usize, SharedCommunicator>> = Mutex::new(BTreeMap::new());
/// The text for `ncclGetLastError`. It never moves, because callers keep the pointer, and its last
/// byte stays zero.
static LAST_ERROR: Mutex<[u8; 1024]> = Mutex::new([0; _]);

/// Turns a result into a status, and prints and stores the message of an error.
fn report(result: Result<()>) -> ncclResult_t {
    let Err(error) = result else { return ncclSuccess };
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

fn find(handle: ncclComm_t) -> Result<SharedCommunicator> {
    COMMUNICATORS
        .lock()
        .get(&(handle as usize))
        .cloned()
        .ok_or_else(|| invalid("the communicator is null or destroyed"))
}

/// Destroys or aborts a communicator. Dropping the last reference to it waits for its device.
fn destroy(handle: ncclComm_t, abort: bool) -> Result<()> {
    if handle.is_null() {
        return Ok(());
    }
    let communicator = find(handle)?;
    if abort {
        communicator.lock().state.segment.fail();
    }
    COMMUNICATORS.lock().remove(&(handle as usize));
    Ok(())
}

unsafe fn join(out: *mut ncclComm_t, id: &UniqueId, rank: c_int, ranks: c_int) -> Result<()> {
    // SAFETY: the caller's pointers are null, or valid as `nccl.h` documents.
    unsafe {
        write_out(out, std::ptr::null_mut())?;
        let communicator = Arc::new(Mutex::new(Communicator::join(id, rank, ranks)?));
        group::submit(|group| group.add_join(communicator.clone()))?;
        let handle = Arc::as_ptr(&communicator) as usize;
        COMMUNICATORS.lock().insert(handle, communicator);
        write_out(out, handle as ncclComm_t)
    }
}

fn data_type(code: ncclDataType_t) -> Result<DataType> {
    let dtype = DataType::ALL.get(code as usize).copied();
    dtype.ok_or_else(|| invalid("the datatype is not supported"))
}

fn reduce_op(code: ncclRedOp_t) -> Result<ReduceOp> {
    let op = ReduceOp::ALL.get(code as usize).copied();
    op.ok_or_else(|| invalid("the reduction operator is not supported"))
}

/// Adds a collective to the open group, or launches it at once if no group is open.
///
/// # Safety
/// The buffers and the stream must be valid for the collective, as `nccl.h` documents.
unsafe fn enqueue(
    communicator: SharedCommunicator,
    collective: Collective,
    input: *const c_void,
    output: *mut c_void,
    stream: cudaStream_t,
) -> Result<()> {
    if collective.count == 0 {
        return Ok(());
    }
    if input.is_null() || output.is_null() {
        return Err(invalid("an array is null"));
    }
    let (input, output, stream) = (input as u64, output as u64, Stream(stream as usize));
    let call = Call { collective, input, output, stream };
    // SAFETY: the caller guarantees that the buffers and the stream are valid.
    unsafe { group::submit(|group| group.add_call(communicator, call)) }
}

// A new kind of collective does not compile until it has an entry point. List that in `rccl.map` too.
const _: fn(CollectiveKind) -> *const () = |kind| match kind {
    CollectiveKind::AllReduce => ncclAllReduce as _,
};

exports! {
    // The version is zero, so that no variant can be mistaken for a release of RCCL.
    fn ncclGetVersion(out: *mut c_int) { write_out(out, 0) }
    fn ncclGetUniqueId(out: *mut ncclUniqueId) {
        write_out(out, ncclUniqueId { internal: segment::new_id()?.map(|byte| byte as c_char) })
    }
    fn ncclCommInitRank(out: *mut ncclComm_t, ranks: c_int, id: ncclUniqueId, rank: c_int) {
        join(out, &id.internal.map(|byte| byte as u8), rank, ranks)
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
            runtime.with_device(device as u32, || join(out.add(rank as usize), &id, rank, count))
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
        write_out(out, report(find(handle)?.lock().state.segment.check()))
    }
    fn ncclCommCount(handle: ncclComm_t, out: *mut c_int) { write_out(out, find(handle)?.lock().state.ranks as c_int) }
    fn ncclCommUserRank(handle: ncclComm_t, out: *mut c_int) { write_out(out, find(handle)?.lock().state.rank as c_int) }
    fn ncclCommCuDevice(handle: ncclComm_t, out: *mut c_int) { write_out(out, find(handle)?.lock().device as c_int) }
    fn ncclGroupStart() {
        group::start();
        Ok(())
    }
    fn ncclGroupEnd() { group::end() }
    fn ncclAllReduce(
        input: *const c_void, output: *mut c_void, count: usize, dtype: ncclDataType_t,
        operator: ncclRedOp_t, handle: ncclComm_t, stream: cudaStream_t
    ) {
        let communicator = find(handle)?;
        let collective = Collective::all_reduce(data_type(dtype)?, reduce_op(operator)?, count);
        enqueue(communicator, collective, input, output, stream)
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
