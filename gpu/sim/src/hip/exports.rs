//! The C entry points. `hip-6.map` and `hip-7.map` give each its symbol version.
//!
//! Every unsafe block here relies on one contract: each pointer that a caller passes is valid as
//! HIP's header documents.

use std::{
    cell::Cell,
    ffi::{CStr, c_char, c_int, c_uint, c_ulonglong, c_void},
    mem::MaybeUninit,
    slice,
};

use streamgate_gpu::bindings::hip::*;
use streamgate_kernels::args::SG_HOST_TICKS_PER_MS;

use super::{
    Status, event, graph,
    handle::StreamHandle,
    hook, memory,
    module::{self, Launch},
    settings,
    stale::Call,
    state::{self, MemoryKind, Node},
    stream, tools,
};
use crate::{Release, release};

/// Marks the library as the simulator, so that its results cannot be mistaken for a real GPU's.
#[unsafe(no_mangle)]
pub static streamgate_simulator: u8 = 1;

thread_local! {
    static LAST_ERROR: Cell<hipError_t> = const { Cell::new(hipSuccess) };
}

/// Runs one call between the profiler's enter and exit callbacks.
fn traced<A>(
    name: &'static CStr,
    arguments: &MaybeUninit<A>,
    body: impl FnOnce() -> Status,
) -> hipError_t {
    let bridge = tools::bridge();
    // SAFETY: `exports!` zeroes the struct before it writes the fields, so padding is initialised.
    let bytes = unsafe { slice::from_raw_parts(arguments.as_ptr().cast(), size_of::<A>()) };
    bridge.inspect(|bridge| (bridge.enter)(name, bytes));
    let status = if settings::device_count() == 0 {
        Err(hipErrorNoDevice)
    } else {
        let id = || NAMES.iter().position(|&known| known == name).unwrap_or_default() as u32;
        hook::traced(name, id, bytes, body)
    }
    .err()
    .unwrap_or(hipSuccess);
    // For `hipGetLastError`, HIP 6 keeps the last status, and HIP 7 keeps the last real error until
    // it is fetched.
    let keep = match release() {
        Release::Six => true,
        Release::Seven => status != hipSuccess && status != hipErrorNotReady,
    };
    if keep && name != c"hipGetLastError" {
        LAST_ERROR.set(status);
    }
    bridge.inspect(|bridge| (bridge.exit)(status));
    status
}

/// Defines traced entry points, and has the compiler compare each with HIP's header.
macro_rules! exports {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {
        /// The name of every traced call.
        pub const NAMES: &[&CStr] = &[$(name_of!($name)),*];
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> hipError_t {
                #[repr(C)]
                struct Arguments { $($argument: $type),* }
                #[allow(unused_mut)]
                let mut arguments = MaybeUninit::<Arguments>::zeroed();
                $(
                    // SAFETY: the field lies inside `arguments`.
                    unsafe { (*arguments.as_mut_ptr()).$argument = $argument };
                )*
                #[allow(unused_unsafe, clippy::macro_metavars_in_unsafe)]
                // SAFETY: the caller's pointers are valid as HIP's header documents.
                let body = || unsafe { $body };
                traced(name_of!($name), &arguments, body)
            }
            const _: fn(&mut Hip) = |header| header.$name = Ok($name);
        )*
    };
}

macro_rules! name_of {
    ($name:ident) => {
        const {
            match CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                Ok(name) => name,
                Err(_) => unreachable!(),
            }
        }
    };
}

/// Computes a value and stores it through an output pointer. Like HIP, it checks the pointer for
/// null first.
unsafe fn write_out<T>(out: *mut T, value: impl FnOnce() -> Status<T>) -> Status {
    // SAFETY: the caller's pointers are valid as HIP's header documents.
    let out = unsafe { out.cast::<MaybeUninit<T>>().as_mut() }.ok_or(hipErrorInvalidValue)?;
    out.write(value()?);
    Ok(())
}

/// Stores a value through an output pointer that may be null.
unsafe fn write_optional<T>(out: *mut T, value: T) {
    // SAFETY: the caller's pointers are valid as HIP's header documents.
    let _ = unsafe { write_out(out, || Ok(value)) };
}

fn version() -> Status<c_int> {
    Ok(match release() {
        Release::Six => 60_300_000,
        Release::Seven => 70_200_000,
    })
}

exports! {
    fn hipInit(flags: c_uint) { if flags == 0 { Ok(()) } else { Err(hipErrorInvalidValue) } }
    fn hipRuntimeGetVersion(out: *mut c_int) { write_out(out, version) }
    fn hipDriverGetVersion(out: *mut c_int) { write_out(out, version) }
    fn hipGetLastError() { Err(LAST_ERROR.replace(hipSuccess)) }
    fn hipPeekAtLastError() { Err(LAST_ERROR.get()) }

    fn hipGetDeviceCount(out: *mut c_int) { write_out(out, || Ok(settings::device_count() as c_int)) }
    fn hipGetDevice(out: *mut c_int) { write_out(out, || Ok(state::current_device() as c_int)) }
    fn hipSetDevice(device: c_int) { state::set_device(device) }
    fn hipDeviceSynchronize() {
        state::drain(state::current_device());
        Ok(())
    }
    fn hipDeviceGetName(name: *mut c_char, length: c_int, device: hipDevice_t) {
        state::valid_device(device)?;
        if name.is_null() || length <= 0 {
            return Err(hipErrorInvalidValue);
        }
        libc::snprintf(name, length as usize, c"simulated GPU".as_ptr());
        Ok(())
    }
    fn hipDeviceGetAttribute(out: *mut c_int, attribute: hipDeviceAttribute_t, device: c_int) {
        state::valid_device(device)?;
        write_out(out, || match attribute {
            hipDeviceAttributeWallClockRate => Ok(SG_HOST_TICKS_PER_MS as c_int),
            _ => Err(hipErrorInvalidValue),
        })
    }

    fn hipMalloc(out: *mut *mut c_void, bytes: usize) {
        write_out(out, || Ok(memory::allocate(bytes, MemoryKind::Device)? as _))
    }
    fn hipHostMalloc(out: *mut *mut c_void, bytes: usize, _flags: c_uint) {
        write_out(out, || Ok(memory::allocate(bytes, MemoryKind::Pinned)? as _))
    }
    fn hipFree(address: *mut c_void) { memory::release(address as usize, MemoryKind::Device) }
    fn hipHostFree(address: *mut c_void) { memory::release(address as usize, MemoryKind::Pinned) }
    fn hipHostRegister(host: *mut c_void, bytes: usize, _flags: c_uint) { memory::register(host as usize, bytes) }
    fn hipHostUnregister(host: *mut c_void) { memory::release(host as usize, MemoryKind::Registered) }
    fn hipHostGetDevicePointer(out: *mut *mut c_void, host: *mut c_void, _flags: c_uint) {
        write_out(out, || Ok(memory::device_address(host as usize)? as _))
    }
    fn hipMemcpy(to: *mut c_void, from: *const c_void, bytes: usize, _kind: hipMemcpyKind) {
        memory::copy(to as usize, from as usize, bytes, StreamHandle::NULL, true)
    }
    fn hipMemcpyAsync(to: *mut c_void, from: *const c_void, bytes: usize, _kind: hipMemcpyKind, on: hipStream_t) {
        memory::copy(to as usize, from as usize, bytes, on.into(), false)
    }
    fn hipMemset(to: *mut c_void, value: c_int, bytes: usize) { memory::fill(to as usize, value as u8, bytes, StreamHandle::NULL) }
    fn hipMemsetAsync(to: *mut c_void, value: c_int, bytes: usize, on: hipStream_t) {
        memory::fill(to as usize, value as u8, bytes, on.into())
    }

    fn hipStreamCreate(out: *mut hipStream_t) { write_out(out, || Ok(stream::create(hipStreamDefault, 0)?.into())) }
    fn hipStreamCreateWithFlags(out: *mut hipStream_t, flags: c_uint) { write_out(out, || Ok(stream::create(flags, 0)?.into())) }
    fn hipStreamCreateWithPriority(out: *mut hipStream_t, flags: c_uint, priority: c_int) {
        write_out(out, || Ok(stream::create(flags, priority)?.into()))
    }
    fn hipDeviceGetStreamPriorityRange(lowest: *mut c_int, highest: *mut c_int) {
        write_optional(lowest, stream::LOWEST_PRIORITY);
        write_optional(highest, stream::HIGHEST_PRIORITY);
        Ok(())
    }
    fn hipStreamGetPriority(on: hipStream_t, out: *mut c_int) {
        write_out(out, || stream::inspect(on.into(), Call::GetDevice, |stream| stream.priority))
    }
    fn hipStreamDestroy(on: hipStream_t) { stream::destroy(on.into()) }
    fn hipStreamQuery(on: hipStream_t) { stream::query(on.into()) }
    fn hipStreamSynchronize(on: hipStream_t) { stream::synchronize(on.into()) }
    fn hipStreamWaitEvent(on: hipStream_t, awaited: hipEvent_t, flags: c_uint) {
        if flags == 0 { event::stream_wait(on.into(), awaited.into()) } else { Err(hipErrorInvalidValue) }
    }
    fn hipStreamGetDevice(on: hipStream_t, out: *mut hipDevice_t) {
        write_out(out, || stream::inspect(on.into(), Call::GetDevice, |stream| stream.device as hipDevice_t))
    }
    fn hipStreamGetId(on: hipStream_t, out: *mut c_ulonglong) {
        write_out(out, || stream::inspect(on.into(), Call::GetId, |stream| stream.id))
    }
    fn hipStreamIsCapturing(on: hipStream_t, out: *mut hipStreamCaptureStatus) {
        write_out(out, || Ok(hipStreamCaptureStatusNone))?;
        let capturing = stream::inspect(on.into(), Call::IsCapturing, |stream| stream.capture.is_some())?;
        write_out(out, || Ok(if capturing { hipStreamCaptureStatusActive } else { hipStreamCaptureStatusNone }))
    }
    fn hipStreamBeginCapture(on: hipStream_t, _mode: hipStreamCaptureMode) { graph::begin(on.into()) }
    fn hipStreamEndCapture(on: hipStream_t, out: *mut hipGraph_t) { write_out(out, || Ok(graph::end(on.into())?.into())) }
    // A graph here is a list, so a node follows all earlier ones and no dependencies are kept.
    fn hipStreamGetCaptureInfo_v2(
        on: hipStream_t, status: *mut hipStreamCaptureStatus, id: *mut c_ulonglong, captured: *mut hipGraph_t,
        dependencies: *mut *const hipGraphNode_t, count: *mut usize
    ) {
        let capture = stream::inspect(on.into(), Call::IsCapturing, |stream| stream.capture)?;
        write_out(status, || Ok(capture.map_or(hipStreamCaptureStatusNone, |_| hipStreamCaptureStatusActive)))?;
        if let Some(graph) = capture {
            write_optional(id, graph.0 as c_ulonglong);
            write_optional(captured, graph.into());
            write_optional(dependencies, std::ptr::null());
            write_optional(count, 0);
        }
        Ok(())
    }
    fn hipStreamUpdateCaptureDependencies(on: hipStream_t, _nodes: *mut hipGraphNode_t, _count: usize, _flags: c_uint) {
        stream::inspect(on.into(), Call::IsCapturing, |stream| stream.capture)?.map(drop).ok_or(hipErrorIllegalState)
    }
    fn hipGraphAddEventRecordNode(
        out: *mut hipGraphNode_t, captured: hipGraph_t, _after: *const hipGraphNode_t, _count: usize, handle: hipEvent_t
    ) {
        write_out(out, || Ok(graph::add_node(captured.into(), Node::Record(handle.into()))? as _))
    }
    fn hipGraphAddEventWaitNode(
        out: *mut hipGraphNode_t, captured: hipGraph_t, _after: *const hipGraphNode_t, _count: usize, handle: hipEvent_t
    ) {
        write_out(out, || Ok(graph::add_node(captured.into(), Node::Wait(handle.into()))? as _))
    }
    fn hipGraphInstantiateWithFlags(out: *mut hipGraphExec_t, captured: hipGraph_t, _flags: c_ulonglong) {
        write_out(out, || Ok(graph::instantiate(captured.into())?.into()))
    }
    fn hipGraphLaunch(instance: hipGraphExec_t, on: hipStream_t) { graph::launch(instance.into(), on.into()) }
    fn hipGraphExecDestroy(instance: hipGraphExec_t) { graph::destroy(instance.into()) }
    fn hipGraphDestroy(captured: hipGraph_t) { graph::destroy(captured.into()) }

    fn hipEventCreate(out: *mut hipEvent_t) { write_out(out, || Ok(event::create(0)?.into())) }
    fn hipEventCreateWithFlags(out: *mut hipEvent_t, flags: c_uint) { write_out(out, || Ok(event::create(flags)?.into())) }
    fn hipEventDestroy(handle: hipEvent_t) { event::destroy(handle.into()) }
    fn hipEventRecord(handle: hipEvent_t, on: hipStream_t) { event::record(handle.into(), on.into()) }
    fn hipEventQuery(handle: hipEvent_t) { event::query(handle.into()) }
    fn hipEventSynchronize(handle: hipEvent_t) { event::synchronize(handle.into()) }
    fn hipEventElapsedTime(out: *mut f32, start: hipEvent_t, stop: hipEvent_t) {
        write_out(out, || event::elapsed_ms(start.into(), stop.into()))
    }

    fn hipModuleLoadData(out: *mut hipModule_t, image: *const c_void) { write_out(out, || Ok(module::load(image.cast())? as _)) }
    fn hipModuleUnload(handle: hipModule_t) { module::unload(handle as usize) }
    fn hipModuleGetFunction(out: *mut hipFunction_t, handle: hipModule_t, name: *const c_char) {
        if name.is_null() {
            return Err(hipErrorInvalidValue);
        }
        write_out(out, || Ok(module::function(handle as usize, CStr::from_ptr(name))? as _))
    }
    fn hipModuleLaunchKernel(
        function: hipFunction_t, blocks_x: c_uint, blocks_y: c_uint, blocks_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint, _shared: c_uint, on: hipStream_t,
        parameters: *mut *mut c_void, extra: *mut *mut c_void
    ) {
        module::launch(&Launch {
            function: function as usize,
            blocks: [blocks_x, blocks_y, blocks_z],
            block: [block_x, block_y, block_z],
            stream: on.into(),
            parameters,
            extra,
            start_event: None,
            stop_event: None,
        })
    }
    fn hipExtModuleLaunchKernel(
        function: hipFunction_t, items_x: u32, items_y: u32, items_z: u32,
        block_x: u32, block_y: u32, block_z: u32, _shared: usize, on: hipStream_t,
        parameters: *mut *mut c_void, extra: *mut *mut c_void,
        start: hipEvent_t, stop: hipEvent_t, _flags: u32
    ) {
        let sizes = [(items_x, block_x), (items_y, block_y), (items_z, block_z)];
        module::launch(&Launch {
            function: function as usize,
            blocks: sizes.map(|(items, block)| items.div_ceil(block.max(1))),
            block: sizes.map(|(items, block)| items.min(block)),
            stream: on.into(),
            parameters,
            extra,
            start_event: (!start.is_null()).then(|| start.into()),
            stop_event: (!stop.is_null()).then(|| stop.into()),
        })
    }
}

fn describe(status: hipError_t) -> (&'static CStr, &'static CStr) {
    match status {
        hipSuccess => (c"hipSuccess", c"no error"),
        hipErrorInvalidValue => (c"hipErrorInvalidValue", c"invalid argument"),
        hipErrorOutOfMemory => (c"hipErrorOutOfMemory", c"out of memory"),
        hipErrorNoDevice => (c"hipErrorNoDevice", c"no ROCm-capable device is detected"),
        hipErrorInvalidDevice => (c"hipErrorInvalidDevice", c"invalid device ordinal"),
        hipErrorInvalidImage => (c"hipErrorInvalidImage", c"device kernel image is invalid"),
        hipErrorInvalidHandle => (c"hipErrorInvalidHandle", c"invalid resource handle"),
        hipErrorNotFound => (c"hipErrorNotFound", c"named symbol not found"),
        hipErrorNotReady => (c"hipErrorNotReady", c"device not ready"),
        hipErrorContextIsDestroyed => (c"hipErrorContextIsDestroyed", c"context is destroyed"),
        hipErrorHostMemoryAlreadyRegistered => {
            (c"hipErrorHostMemoryAlreadyRegistered", c"memory is already mapped")
        }
        hipErrorHostMemoryNotRegistered => {
            (c"hipErrorHostMemoryNotRegistered", c"memory is not registered")
        }
        _ => (c"hipErrorUnknown", c"unknown error"),
    }
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(status: hipError_t) -> *const c_char {
    describe(status).0.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorString(status: hipError_t) -> *const c_char {
    describe(status).1.as_ptr()
}

/// The name of the call that has this id in the tracer hook.
#[unsafe(no_mangle)]
extern "C" fn hipApiName(id: u32) -> *const c_char {
    NAMES.get(id as usize).unwrap_or(&c"unknown").as_ptr()
}
