//! HIP's tracer hook. As with the SDK, the layouts are written out here and not shared with the collector.

use std::{
    cell::Cell,
    ffi::{CStr, c_int, c_void},
    mem::{self, MaybeUninit},
    ptr,
};

use parking_lot::{Mutex, RwLock};

use super::kernel::known_kernel;
use crate::tap::Work;

const DOMAIN_OPERATIONS: u32 = 2;
const DOMAIN_API: u32 = 3;
const DISPATCH: u32 = 0;
const COPY: u32 = 1;
/// As in HIP, records are held back until there are this many, or until one of these calls.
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
    tools_own: [u64; 2],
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
static HELD: Mutex<Vec<Record>> = Mutex::new(Vec::new());

thread_local! {
    static CORRELATION: Cell<u64> = const { Cell::new(0) };
}

#[unsafe(no_mangle)]
extern "C" fn hipRegisterTracerCallback(callback: Option<Callback>) {
    *CALLBACK.write() = callback;
}

fn is_wanted(domain: u32, operation: u32, data: *mut c_void) -> bool {
    let callback = *CALLBACK.read();
    // SAFETY: the tool gave this function, and each caller passes the domain's data.
    callback.is_some_and(|callback| unsafe { callback(domain, operation, data) } == 0)
}

/// Runs a call between the tool's two phases.
pub fn traced<T>(
    name: &CStr,
    id: impl FnOnce() -> u32,
    arguments: &[u8],
    body: impl FnOnce() -> T,
) -> T {
    let body = || {
        let result = body();
        if ENDS_BATCH.contains(&name) {
            deliver(&mut HELD.lock());
        }
        result
    };
    if CALLBACK.read().is_none() {
        return body();
    }
    let id = id();
    let mut data = MaybeUninit::<CallData>::zeroed();
    let data = data.as_mut_ptr();
    if !is_wanted(DOMAIN_API, id, data.cast()) {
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

/// A piece of work that the tool will hear of.
pub struct Watched {
    correlation: u64,
    stream: u64,
    work: Work,
}

/// The operation, and its size or its name. To the hook a blit kernel is a copy.
fn describe(work: Work) -> (u32, usize) {
    match work {
        Work::Copy { bytes, .. } => (COPY, bytes),
        Work::Dispatch { kernel, .. } => known_kernel(kernel as usize)
            .map_or((COPY, 0), |kernel| (DISPATCH, kernel.name().as_ptr() as usize)),
    }
}

pub fn watch(work: Work, stream: u64) -> Option<Watched> {
    CALLBACK.read().as_ref()?;
    is_wanted(DOMAIN_OPERATIONS, describe(work).0, ptr::null_mut()).then(|| Watched {
        correlation: CORRELATION.get(),
        stream,
        work,
    })
}

impl Watched {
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
        let mut held = HELD.lock();
        held.push(record);
        if held.len() == BATCH {
            deliver(&mut held);
        }
    }
}

fn deliver(held: &mut Vec<Record>) {
    for mut record in mem::take(held) {
        is_wanted(DOMAIN_OPERATIONS, record.operation, (&raw mut record).cast());
    }
}
