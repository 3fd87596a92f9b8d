//! HIP's tracer hook, `hipRegisterTracerCallback`. The layouts are declared here and not shared
//! with the collector, so that a mistake in either shows up in the tests.

use std::{
    cell::Cell,
    ffi::{CStr, c_int, c_void},
    mem::{self, MaybeUninit},
    ptr,
};

use parking_lot::{Mutex, RwLock};

use super::kernel::known_kernel;
use crate::bridge::Work;

const DOMAIN_OPERATIONS: u32 = 2;
const DOMAIN_API: u32 = 3;
const DISPATCH: u32 = 0;
const COPY: u32 = 1;
/// As in HIP, records are buffered until there are this many, or until a call in [`ENDS_BATCH`].
const BATCH: usize = 1000;
const ENDS_BATCH: [&CStr; 3] =
    [c"hipStreamSynchronize", c"hipDeviceSynchronize", c"hipStreamDestroy"];

type Callback = unsafe extern "C" fn(u32, u32, *mut c_void) -> c_int;

#[repr(C)]
struct CallData {
    correlation: u64,
    phase: u32,
    arguments: [u64; 187],
    phase_data: *mut u64,
    tool_data: [u64; 2],
    enter: Option<unsafe extern "C" fn(u32, *mut CallData)>,
    exit: Option<unsafe extern "C" fn(u32, *mut CallData)>,
}

#[repr(C)]
struct Record {
    domain: u32,
    kind: u32,
    operation: u32,
    correlation: u64,
    span: [u64; 2],
    node: u32,
    stream: u64,
    bytes_or_name: usize,
}

static CALLBACK: RwLock<Option<Callback>> = RwLock::new(None);
static BUFFERED: Mutex<Vec<Record>> = Mutex::new(Vec::new());

thread_local! {
    static CORRELATION: Cell<u64> = const { Cell::new(0) };
}

#[unsafe(no_mangle)]
extern "C" fn hipRegisterTracerCallback(callback: Option<Callback>) {
    *CALLBACK.write() = callback;
}

/// Calls the tool's callback, and returns whether the tool wants to trace the operation.
fn notify_tool(domain: u32, operation: u32, data: *mut c_void) -> bool {
    let callback = *CALLBACK.read();
    // SAFETY: the tool registered this function, and each caller passes the data that belongs to
    // `domain`.
    callback.is_some_and(|callback| unsafe { callback(domain, operation, data) } == 0)
}

/// Runs a HIP call between the tool's enter and exit callbacks. `id` gives the call's number in the
/// hook.
pub fn traced<T>(
    name: &CStr,
    id: impl FnOnce() -> u32,
    arguments: &[u8],
    body: impl FnOnce() -> T,
) -> T {
    let body = || {
        let result = body();
        if ENDS_BATCH.contains(&name) {
            deliver(&mut BUFFERED.lock());
        }
        result
    };
    if CALLBACK.read().is_none() {
        return body();
    }
    let id = id();
    let mut data = MaybeUninit::<CallData>::zeroed();
    let data = data.as_mut_ptr();
    if !notify_tool(DOMAIN_API, id, data.cast()) {
        return body();
    }
    // SAFETY: the data is zeroed or set by the tool, and has room for any call's arguments.
    unsafe {
        CORRELATION.set((*data).correlation);
        ptr::copy_nonoverlapping(
            arguments.as_ptr(),
            (&raw mut (*data).arguments).cast(),
            arguments.len(),
        );
        (*data).enter.inspect(|enter| enter(id, data));
        let result = body();
        (*data).exit.inspect(|exit| exit(id, data));
        CORRELATION.set(0);
        result
    }
}

/// A kernel or a copy that will be reported to the tool when it completes.
pub struct TracedWork {
    correlation: u64,
    stream: u64,
    work: Work,
}

/// The hook's operation code, and the copy's size or the address of the kernel's name. The hook
/// reports HIP's own copy and fill kernels as copies.
fn describe(work: Work) -> (u32, usize) {
    match work {
        Work::Copy { bytes, .. } => (COPY, bytes),
        Work::Dispatch { kernel, .. } => known_kernel(kernel as usize)
            .map_or((COPY, 0), |kernel| (DISPATCH, kernel.name().as_ptr() as usize)),
    }
}

/// Starts to trace `work`, if a tool is registered and wants it.
pub fn trace_work(work: Work, stream: u64) -> Option<TracedWork> {
    CALLBACK.read().as_ref()?;
    notify_tool(DOMAIN_OPERATIONS, describe(work).0, ptr::null_mut()).then(|| TracedWork {
        correlation: CORRELATION.get(),
        stream,
        work,
    })
}

impl TracedWork {
    pub fn report(self, device: u32, start: u64, end: u64) {
        let ((operation, bytes_or_name), Self { correlation, stream, .. }) =
            (describe(self.work), self);
        let record = Record {
            domain: DOMAIN_OPERATIONS,
            kind: 0,
            operation,
            correlation,
            span: [start, end],
            node: device + 1,
            stream,
            bytes_or_name,
        };
        let mut buffered = BUFFERED.lock();
        buffered.push(record);
        if buffered.len() == BATCH {
            deliver(&mut buffered);
        }
    }
}

fn deliver(buffered: &mut Vec<Record>) {
    for mut record in mem::take(buffered) {
        notify_tool(DOMAIN_OPERATIONS, record.operation, (&raw mut record).cast());
    }
}
