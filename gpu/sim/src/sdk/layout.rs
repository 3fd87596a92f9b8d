//! The SDK's constants and records.
//!
//! The layouts follow the SDK's source and are shared with no other crate. If the collector's
//! generated layouts were used here, a mistake in them would cancel out.

use std::ffi::{c_char, c_void};

pub const SUCCESS: u32 = 0;
pub const CONTEXT_NOT_FOUND: u32 = 2;
pub const BUFFER_NOT_FOUND: u32 = 3;
pub const KIND_NOT_FOUND: u32 = 4;
pub const OPERATION_NOT_FOUND: u32 = 5;
pub const CONTEXT_ID_NOT_ZERO: u32 = 13;
pub const SERVICE_ALREADY_CONFIGURED: u32 = 15;
pub const CONFIGURATION_LOCKED: u32 = 16;
pub const INCOMPATIBLE_ABI: u32 = 18;
pub const INVALID_ARGUMENT: u32 = 19;

pub const CALLBACK_HIP_RUNTIME_API: u32 = 5;
pub const CALLBACK_CODE_OBJECT: u32 = 10;
pub const CALLBACK_KERNEL_DISPATCH: u32 = 12;
pub const CALLBACK_MEMORY_COPY: u32 = 13;
pub const BUFFER_MEMORY_COPY: u32 = 10;
pub const BUFFER_KERNEL_DISPATCH: u32 = 11;
pub const PHASE_NONE: u32 = 0;
pub const PHASE_ENTER: u32 = 1;
pub const PHASE_EXIT: u32 = 2;
pub const CATEGORY_TRACING: u32 = 1;
pub const COPY_HOST_TO_DEVICE: i32 = 2;
pub const COPY_DEVICE_TO_HOST: i32 = 3;
pub const COPY_DEVICE_TO_DEVICE: i32 = 4;
pub const KERNEL_SYMBOL_REGISTER: i32 = 2;
pub const DISPATCH_ENQUEUE: i32 = 1;
pub const DISPATCH_COMPLETE: i32 = 2;
pub const TABLE_HSA: u32 = 1;
pub const AGENT_CPU: u32 = 1;
pub const AGENT_GPU: u32 = 2;

/// The callback record. `IDS` is the number of correlation ids: 2 before ROCm 7 (internal and
/// external), and 3 since (ancestor too).
#[repr(C)]
pub struct CallbackRecord<const IDS: usize> {
    pub context: u64,
    pub thread: u64,
    pub correlation: [u64; IDS],
    pub kind: u32,
    pub operation: i32,
    pub phase: u32,
    pub payload: *mut c_void,
}

pub type Callback<const IDS: usize> =
    unsafe extern "C" fn(CallbackRecord<IDS>, *mut u64, *mut c_void);

#[repr(C)]
pub struct HipPayload {
    pub size: u64,
    pub arguments: [u8; 144],
    pub status: u64,
}

#[repr(C)]
pub struct KernelSymbol {
    pub size: u64,
    pub kernel: u64,
    pub code_object: u64,
    pub name: *const c_char,
    pub rest: [u64; 5],
}

#[repr(C)]
pub struct Header {
    pub category: u32,
    pub kind: u32,
    pub payload: *const c_void,
}

pub type BufferCallback =
    unsafe extern "C" fn(u64, u64, *const *const Header, usize, *mut c_void, u64);

/// The fields with which both a dispatch record and a copy record begin.
#[repr(C)]
pub struct Span {
    pub size: u64,
    pub kind: u32,
    pub operation: i32,
    pub correlation: [u64; 2],
    pub thread: u64,
    pub start: u64,
    pub end: u64,
}

#[repr(C)]
pub struct Dispatch {
    pub span: Span,
    pub info: DispatchInfo,
}

/// The callback payload for newly queued work. `T` is a dispatch's info, or a copy's agents and
/// size.
#[repr(C)]
pub struct Queued<T> {
    pub size: u64,
    pub times: [u64; 2],
    pub work: T,
}

pub type TableCallback = unsafe extern "C" fn(u32, u64, u64, *mut *mut c_void, u64, *mut c_void);

#[repr(C)]
pub struct DispatchInfo {
    pub size: u64,
    pub agent: u64,
    pub queue: u64,
    pub kernel: u64,
    pub dispatch: u64,
    pub segment_sizes: [u32; 2],
    pub workgroup: [u32; 3],
    pub grid: [u32; 3],
    pub reserved: [u64; 7],
}

/// A memory copy record, which names neither a queue nor a stream. The addresses are new in ROCm 7.
#[repr(C)]
pub struct Copy {
    pub span: Span,
    pub to_agent: u64,
    pub from_agent: u64,
    pub bytes: u64,
    pub addresses: [u64; 2],
}

#[repr(C)]
pub struct Agent {
    pub size: u64,
    pub id: u64,
    pub kind: u32,
    pub before_name: [u32; 57],
    pub name: *const c_char,
    pub other_names: [usize; 3],
    pub node: u32,
    pub logical_node: i32,
    pub index_in_kind: i32,
    pub reserved: i32,
}

pub type AgentCallback = unsafe extern "C" fn(u32, *const *const Agent, usize, *mut c_void) -> u32;

#[repr(C)]
pub struct ClientIdV0 {
    pub name: *const c_char,
    pub handle: u32,
}

#[repr(C)]
pub struct ClientIdV1 {
    pub size: usize,
    pub id: ClientIdV0,
}

#[repr(C)]
pub struct ConfigureResult {
    pub size: usize,
    pub initialise: Option<unsafe extern "C" fn(*const c_void, *mut c_void) -> i32>,
    pub finalise: Option<unsafe extern "C" fn(*mut c_void)>,
    pub data: *mut c_void,
}

pub type Configure =
    unsafe extern "C" fn(u32, *const c_char, u32, *mut c_void) -> *const ConfigureResult;

const _: () = assert!(size_of::<CallbackRecord<2>>() == 56 && size_of::<CallbackRecord<3>>() == 64);
const _: () =
    assert!(size_of::<Dispatch>() == 184 && size_of::<Copy>() == 96 && size_of::<Agent>() == 296);
