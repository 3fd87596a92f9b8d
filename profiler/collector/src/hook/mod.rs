//! Traces through HIP's own tracer hook, which is what roctracer reads. The hook is used where HIP
//! never loads rocprofiler-sdk.

#[allow(dead_code, non_camel_case_types, non_upper_case_globals)]
#[rustfmt::skip]
mod bindings;

#[rustfmt::skip]
mod arguments;
mod copy_times;
mod held_records;

use std::{
    cell::Cell,
    ffi::{CStr, c_char, c_int, c_void},
    fs,
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

pub use arguments::CALLS;
use libloading::os::unix::{Library, RTLD_LAZY};
use streamgate_gpu::loader;
use streamgate_trace::GpuKind;

use self::{bindings::API_DATA_BYTES, copy_times::CopyTimes, held_records::HeldRecords};
use crate::{
    calls, clock,
    recording::{self, Work},
    session,
    signature::Signatures,
    source::{Result, Source},
};

/// HIP 6.0 to 7.2, whose headers all give a call's data one size. The two function pointers that
/// HIP calls lie after that data, so with any other size HIP would jump to an invalid address.
const KNOWN_VERSIONS: std::ops::Range<c_int> = 60_000_000..70_300_000;
const _: () = assert!(API_DATA_BYTES == 1520);
const SONAMES: [&str; 3] = ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"];
const MOST_NODES: usize = 256;

const DOMAIN_OPERATIONS: u32 = 2;
const DOMAIN_API: u32 = 3;
const DISPATCH: u32 = 0;
const COPY: u32 = 1;
/// OpenCL's `CL_COMMAND_FILL_BUFFER`, which HIP still uses for a memset.
const FILL: u32 = 0x1207;
const TRACING: c_int = 0;
const NOT_TRACING: c_int = -1;

type Phase = unsafe extern "C" fn(u32, *mut CallData);
type Callback = unsafe extern "C" fn(u32, u32, *mut c_void) -> c_int;

/// HIP's `hip_api_trace_data_t`, which it passes to the callback uninitialised.
#[repr(C)]
struct CallData {
    correlation: u64,
    phase_and_arguments: [u8; API_DATA_BYTES as usize - size_of::<u64>()],
    tool_data: [u64; 2],
    enter: Phase,
    exit: Phase,
}

/// HIP's `activity_record_t`: one piece of finished GPU work.
#[repr(C)]
struct Record {
    domain_kind_and_operation: [u32; 3],
    correlation: u64,
    start: u64,
    end: u64,
    node: u32,
    /// HIP's number for the stream, which shifts when a stream is destroyed. This is not a hardware
    /// queue.
    stream_index: u64,
    bytes_or_name: u64,
}

impl Record {
    /// Whether this is work from before tracing `started`. HIP times a launch that has a stop event
    /// even when nobody traces, and can report it much later with no correlation id.
    fn predates(&self, started: u64) -> bool {
        self.correlation == 0 && self.start < started
    }
}

struct Hook {
    register: unsafe extern "C" fn(Option<Callback>),
    call_name: unsafe extern "C" fn(u32) -> *const c_char,
    version: unsafe extern "C" fn(*mut c_int) -> u32,
    signatures: Signatures,
    /// Set only under `profile`. A program that asks for its own trace has already waited for its
    /// streams.
    held: Option<HeldRecords>,
    /// For each of the driver's topology nodes, its index among the GPUs.
    gpus: [OnceLock<u32>; MOST_NODES],
}

static HOOK: OnceLock<Result<Hook>> = OnceLock::new();
static STARTED: AtomicU64 = AtomicU64::new(0);
static IS_KNOWN: AtomicBool = AtomicBool::new(false);
static COPY_TIMES: CopyTimes = CopyTimes::new();

impl Hook {
    /// Looks up the hook's functions. Under Python, HIP is loaded but is not in the global scope.
    fn find() -> Result<Self> {
        let local = || {
            SONAMES.into_iter().find_map(|name| {
                // SAFETY: nothing is loaded that was not there.
                unsafe { Library::open(Some(name), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()
            })
        };
        let hip = loader::bound_file("hipApiName")
            .map(|_| Library::this())
            .or_else(local)
            .ok_or("no HIP is loaded")?;
        let (hip, absent) =
            (&*Box::leak(Box::new(hip)), |_| "this HIP exports no tracer hook".to_owned());
        // SAFETY: the types are those of HIP's exports, and the handle is never closed.
        unsafe {
            Ok(Self {
                register: *hip.get("hipRegisterTracerCallback").map_err(absent)?,
                call_name: *hip.get("hipApiName").map_err(absent)?,
                version: *hip.get("hipRuntimeGetVersion").map_err(absent)?,
                signatures: Signatures::new(CALLS),
                held: HeldRecords::new(hip).filter(|_| session::is_profiled()),
                gpus: [const { OnceLock::new() }; _],
            })
        }
    }

    fn get() -> Result<&'static Self> {
        HOOK.get_or_init(Self::find).as_ref().map_err(String::clone)
    }

    /// Converts the driver's topology node, which records name, to an index among the GPUs. The
    /// first nodes are CPUs.
    fn gpu_index(&self, node: u32) -> u32 {
        let is_cpu = |node: &u32| {
            let id = fs::read_to_string(format!("/sys/class/kfd/kfd/topology/nodes/{node}/gpu_id"));
            id.map_or(*node == 0, |id| id.trim() == "0")
        };
        self.gpus.get(node as usize).map_or(node, |index| {
            *index.get_or_init(|| node - (0..node).filter(is_cpu).count() as u32)
        })
    }
}

/// Returns the hook as a source, if this HIP's version is known. HIP must have started.
pub fn source() -> Result<&'static dyn Source> {
    let (hook, mut version) = (Hook::get()?, 0);
    // SAFETY: the pointer is valid.
    unsafe { (hook.version)(&mut version) };
    if !KNOWN_VERSIONS.contains(&version) {
        return Err(
            "the layout of this HIP's tracer hook is not known; it is for HIP 6.0 to 7.2".into()
        );
    }
    COPY_TIMES.set_version(version);
    IS_KNOWN.store(true, Ordering::Release);
    Ok(hook)
}

/// Registers a callback while HIP starts. HIP's version cannot be queried yet, so that check waits
/// for the first callback.
pub fn attach() {
    match Hook::get() {
        // SAFETY: the callback has the hook's type, and this library is never unloaded.
        Ok(hook) => unsafe { (hook.register)(Some(on_first_event)) },
        Err(problem) => session::attach(Err(problem)),
    }
}

unsafe extern "C" fn on_first_event(domain: u32, operation: u32, data: *mut c_void) -> c_int {
    static ONCE: OnceLock<()> = OnceLock::new();
    thread_local!(static IS_ASKING: Cell<bool> = const { Cell::new(false) });
    if domain != DOMAIN_API || IS_ASKING.replace(true) {
        return NOT_TRACING;
    }
    ONCE.get_or_init(|| session::attach(source()));
    IS_ASKING.set(false);
    if IS_KNOWN.load(Ordering::Acquire) {
        // SAFETY: the arguments are HIP's own, and their layout is now known.
        unsafe { on_event(domain, operation, data) }
    } else {
        NOT_TRACING
    }
}

impl Source for Hook {
    fn name(&self) -> String {
        "HIP's tracer hook".into()
    }

    #[inline]
    fn now(&self) -> i64 {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is valid.
        unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
        time.tv_sec * 1_000_000_000 + time.tv_nsec
    }

    fn start(&self) -> Result<()> {
        STARTED.store(self.now() as u64, Ordering::Relaxed);
        // SAFETY: the callback has the hook's type, and this library is never unloaded.
        unsafe { (self.register)(Some(on_event)) };
        Ok(())
    }

    /// The hook does not buffer records, so there is nothing to flush.
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn release_held_records(&self) {
        HOOK.get().into_iter().flatten().flat_map(|hook| &hook.held).for_each(HeldRecords::release);
    }

    fn stop(&self) -> Result<()> {
        // SAFETY: passing null unregisters the callback.
        unsafe { (self.register)(None) };
        Ok(())
    }
}

unsafe extern "C" fn on_event(domain: u32, operation: u32, data: *mut c_void) -> c_int {
    static CORRELATIONS: AtomicU64 = AtomicU64::new(1);
    // SAFETY: HIP passes the data that goes with the domain.
    unsafe {
        match (domain, operation) {
            (DOMAIN_API, _) if !data.is_null() && !held_records::is_own_call() => {
                let call = data.cast::<CallData>();
                (*call).correlation = CORRELATIONS.fetch_add(1, Ordering::Relaxed);
                ((*call).enter, (*call).exit) = (on_enter, on_exit);
            }
            // Null data asks whether to trace work that is being queued, and the value 1 announces
            // that a record will follow.
            (DOMAIN_OPERATIONS, DISPATCH | COPY) if data as usize <= 1 => {
                if let (Some((stream, device)), Some(Ok(Hook { held: Some(held), .. }))) =
                    (calls::expect_work(), HOOK.get())
                {
                    held.note_work(stream, device);
                }
            }
            (DOMAIN_OPERATIONS, DISPATCH | COPY) => {
                let record = &*data.cast::<Record>();
                if let (Some(Ok(hook)), false) =
                    (HOOK.get(), record.predates(STARTED.load(Ordering::Relaxed)))
                {
                    recording::add_work(work(hook, operation, record));
                }
            }
            _ => return NOT_TRACING,
        }
    }
    TRACING
}

unsafe extern "C" fn on_enter(operation: u32, call: *mut CallData) {
    let Some(Ok(hook)) = HOOK.get() else { return };
    // SAFETY: a name is a string literal, and HIP has filled in that call's arguments.
    unsafe {
        let signature =
            hook.signatures.get(operation, || loader::owned_string((hook.call_name)(operation)));
        let (values, now) = (signature.read(call.cast()), clock::now(hook));
        if let (true, Some(held)) = (signature.destroys_streams, &hook.held) {
            held.forget(values.stream);
        }
        COPY_TIMES.note_call((*call).correlation, now);
        calls::enter(signature, values, (*call).correlation, now);
    }
}

unsafe extern "C" fn on_exit(_operation: u32, _call: *mut CallData) {
    if let Some(Ok(hook)) = HOOK.get() {
        calls::exit(clock::now(hook));
    }
}

unsafe fn work<'a>(hook: &Hook, operation: u32, record: &'a Record) -> Work<'a> {
    let (device, times) = (hook.gpu_index(record.node), [record.start, record.end]);
    let work = Work { device, correlation: record.correlation, times, ..Work::default() };
    match (operation, record.domain_kind_and_operation[1], record.bytes_or_name) {
        (DISPATCH, _, 0) => work,
        (DISPATCH, _, name) => {
            // SAFETY: a dispatch's record holds the kernel's name.
            Work { name: unsafe { CStr::from_ptr(name as _) }.to_bytes(), ..work }
        }
        (_, command, bytes) => {
            let kind = if command == FILL { GpuKind::Memset } else { GpuKind::Copy };
            let times = COPY_TIMES.corrected(command, record.correlation, times);
            Work { kind, bytes, times, ..work }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_untraced_work_from_before_the_start_is_left_out() {
        let record = |correlation, start| Record {
            domain_kind_and_operation: [0; 3],
            correlation,
            start,
            end: 0,
            node: 1,
            stream_index: 0,
            bytes_or_name: 0,
        };
        assert_eq!(
            [record(0, 5), record(0, 15), record(3, 5)].map(|record| record.predates(10)),
            [true, false, false]
        );
    }
}
