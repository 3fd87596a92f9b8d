//! HIP's own tracer hook, which is what roctracer reads. It serves where HIP never loads the SDK.

#[allow(dead_code, non_camel_case_types, non_upper_case_globals)]
#[rustfmt::skip]
mod bindings;

use std::{
    collections::BTreeMap,
    ffi::{CStr, c_char, c_int, c_void},
    fs,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use streamgate_gpu::loader;
use streamgate_trace::{GpuEvent, GpuKind, Row, Span};

use self::bindings::*;
use crate::{
    Result, Source,
    hip_calls::{Offsets, offsets},
    recording,
};

/// HIP 6.0 to 7.2, whose headers all give a call's data one size. The two function pointers that HIP
/// calls lie after that data, so with any other size it would jump to garbage.
const KNOWN_VERSIONS: std::ops::Range<c_int> = 60_000_000..70_300_000;
const _: () = assert!(API_DATA_BYTES == 1520);
const OFFSETS: Offsets = offsets!();

const DOMAIN_OPERATIONS: u32 = 2;
const DOMAIN_API: u32 = 3;
const DISPATCH: u32 = 0;
const COPY: u32 = 1;
const TRACING: c_int = 0;
const NOT_TRACING: c_int = -1;

type Phase = unsafe extern "C" fn(u32, *mut CallData);
type Callback = unsafe extern "C" fn(u32, u32, *mut c_void) -> c_int;

/// `hip_api_trace_data_t`. HIP hands it over uninitialised.
#[repr(C)]
struct CallData {
    correlation: u64,
    phase_and_arguments: [u8; API_DATA_BYTES as usize - size_of::<u64>()],
    tools_own: [u64; 2],
    enter: Phase,
    exit: Phase,
}

/// `activity_record_t`.
#[repr(C)]
struct Record {
    domain_kind_and_operation: [u32; 3],
    correlation: u64,
    start: u64,
    end: u64,
    node: u32,
    /// A number for each stream, which shifts when one is destroyed. It is no hardware queue.
    stream_index: u64,
    bytes_or_name: u64,
}

impl Record {
    /// HIP times a launch that has a stop event even when nobody traces, and can report it long
    /// after it has ended. Such a record has no correlation id.
    fn predates(&self, started: u64) -> bool {
        self.correlation == 0 && self.start < started
    }
}

struct Hook {
    register: unsafe extern "C" fn(Option<Callback>),
    call_name: unsafe extern "C" fn(u32) -> *const c_char,
}

static HOOK: OnceLock<Hook> = OnceLock::new();
static STARTED: AtomicU64 = AtomicU64::new(0);

pub fn source() -> Result<&'static dyn Source> {
    let (hip, absent) = (loader::global_scope(), |_| "this HIP exports no tracer hook".to_owned());
    let mut version = 0;
    // SAFETY: the types are those of HIP's exports, and HIP is never unloaded.
    let hook = unsafe {
        hip.get::<unsafe extern "C" fn(*mut c_int) -> u32>("hipRuntimeGetVersion")
            .map_err(absent)?(&mut version);
        Hook {
            register: *hip.get("hipRegisterTracerCallback").map_err(absent)?,
            call_name: *hip.get("hipApiName").map_err(absent)?,
        }
    };
    if !KNOWN_VERSIONS.contains(&version) {
        return Err(
            "the layout of this HIP's tracer hook is not known; it is for HIP 6.0 to 7.2".into()
        );
    }
    Ok(HOOK.get_or_init(|| hook))
}

impl Source for Hook {
    fn name(&self) -> String {
        "HIP's tracer hook".into()
    }

    fn now(&self) -> u64 {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is valid.
        unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }

    fn start(&self) -> Result<()> {
        STARTED.store(self.now(), Ordering::Relaxed);
        // SAFETY: the callback has the hook's type, and this library is never unloaded.
        unsafe { (self.register)(Some(on_event)) };
        Ok(())
    }

    /// Records are not buffered.
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn stop(&self) -> Result<()> {
        // SAFETY: null is how the hook is taken off.
        unsafe { (self.register)(None) };
        Ok(())
    }
}

unsafe extern "C" fn on_event(domain: u32, operation: u32, data: *mut c_void) -> c_int {
    static CORRELATIONS: AtomicU64 = AtomicU64::new(1);
    // SAFETY: HIP passes the data that goes with the domain.
    unsafe {
        match (domain, operation) {
            (DOMAIN_API, _) if !data.is_null() => {
                let call = data.cast::<CallData>();
                (*call).correlation = CORRELATIONS.fetch_add(1, Ordering::Relaxed);
                ((*call).enter, (*call).exit) = (on_enter, on_exit);
            }
            // Null asks whether to trace, and 1 announces that a record will follow.
            (DOMAIN_OPERATIONS, DISPATCH | COPY) if data as usize <= 1 => {}
            (DOMAIN_OPERATIONS, DISPATCH | COPY) => {
                let record = &*data.cast::<Record>();
                if !record.predates(STARTED.load(Ordering::Relaxed)) {
                    recording::add_work(event(operation, record));
                }
            }
            _ => return NOT_TRACING,
        }
    }
    TRACING
}

unsafe extern "C" fn on_enter(operation: u32, call: *mut CallData) {
    let Some(hook) = HOOK.get() else { return };
    // SAFETY: a name is a string literal, and HIP has filled in that call's arguments.
    unsafe {
        let name = CStr::from_ptr((hook.call_name)(operation)).to_string_lossy();
        let (stream, intent) = OFFSETS.read(&name, call.cast());
        recording::enter(&name, (*call).correlation, stream, intent, hook.now());
    }
}

unsafe extern "C" fn on_exit(_operation: u32, _call: *mut CallData) {
    HOOK.get().inspect(|hook| recording::exit(hook.now()));
}

unsafe fn event(operation: u32, record: &Record) -> GpuEvent {
    let (kind, name, bytes) = if operation == DISPATCH {
        // SAFETY: a dispatch's record holds the kernel's name or null.
        (GpuKind::Kernel, unsafe { loader::owned_string(record.bytes_or_name as _) }, None)
    } else {
        (GpuKind::Copy, recording::copy_name("Unknown"), Some(record.bytes_or_name))
    };
    let (row, span) = (
        Row { device: gpu_index(record.node), number: 0 },
        Span { start: record.start, end: record.end },
    );
    GpuEvent { kind, name, row, queue: None, correlation: record.correlation, span, bytes }
}

/// Records name the driver's topology node, of which the first are CPUs.
fn gpu_index(node: u32) -> u32 {
    static INDICES: Mutex<BTreeMap<u32, u32>> = Mutex::new(BTreeMap::new());
    let is_cpu = |node: &u32| {
        let id = fs::read_to_string(format!("/sys/class/kfd/kfd/topology/nodes/{node}/gpu_id"));
        id.map_or(*node == 0, |id| id.trim() == "0")
    };
    *INDICES.lock().entry(node).or_insert_with(|| node - (0..node).filter(is_cpu).count() as u32)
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
