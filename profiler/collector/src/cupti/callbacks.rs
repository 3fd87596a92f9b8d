//! What CUPTI calls: API entries and exits, and buffers of finished work.

use std::{
    ffi::{CStr, c_void},
    mem::offset_of,
    ptr,
};

use streamgate_gpu::loader;
use streamgate_trace::{GpuEvent, GpuKind, Row, Span};

use super::{bindings::*, session};
use crate::{
    Source, call, field,
    recording::{self, Intent},
};

const BUFFER_BYTES: usize = 4 << 20;
const PER_THREAD_STREAM: u64 = 2;

/// The driver calls that take a stream, and where it is in their parameters.
const STREAM_OFFSETS: &[(&str, u32)] = &[
    ("cuLaunchKernel", STREAM_IN_cuLaunchKernel),
    ("cuLaunchCooperativeKernel", STREAM_IN_cuLaunchCooperativeKernel),
    ("cuGraphLaunch", STREAM_IN_cuGraphLaunch),
    ("cuMemcpyAsync", STREAM_IN_cuMemcpyAsync),
    ("cuMemcpyPeerAsync", STREAM_IN_cuMemcpyPeerAsync),
    ("cuMemcpyHtoDAsync_v2", STREAM_IN_cuMemcpyHtoDAsync_v2),
    ("cuMemcpyDtoHAsync_v2", STREAM_IN_cuMemcpyDtoHAsync_v2),
    ("cuMemcpyDtoDAsync_v2", STREAM_IN_cuMemcpyDtoDAsync_v2),
    ("cuMemsetD8Async", STREAM_IN_cuMemsetD8Async),
    ("cuMemsetD16Async", STREAM_IN_cuMemsetD16Async),
    ("cuMemsetD32Async", STREAM_IN_cuMemsetD32Async),
    ("cuEventRecord", STREAM_IN_cuEventRecord),
    ("cuStreamWaitEvent", STREAM_IN_cuStreamWaitEvent),
    ("cuStreamDestroy_v2", STREAM_IN_cuStreamDestroy_v2),
];

// CUDA 12's records are read, as a prefix of CUDA 13's.
const _: () = {
    assert!(
        offset_of!(CUpti_ActivityKernel9, correlationId)
            == offset_of!(CUpti_ActivityKernel10, correlationId)
    );
    assert!(offset_of!(CUpti_ActivityKernel9, name) == offset_of!(CUpti_ActivityKernel10, name));
    assert!(
        offset_of!(CUpti_ActivityMemcpy5, correlationId)
            == offset_of!(CUpti_ActivityMemcpy6, correlationId)
    );
};

pub unsafe extern "C" fn on_call(
    _: *mut c_void,
    domain: CUpti_CallbackDomain,
    _: CUpti_CallbackId,
    data: *const c_void,
) {
    let Some(session) = session::get() else { return };
    if domain != CUPTI_CB_DOMAIN_DRIVER_API && domain != CUPTI_CB_DOMAIN_RUNTIME_API {
        return;
    }
    // SAFETY: both domains pass this struct, with the parameters of the function that it names.
    unsafe {
        let data = &*data.cast::<CUpti_CallbackData>();
        if data.callbackSite != CUPTI_API_ENTER {
            return recording::exit(session.now());
        }
        let name = CStr::from_ptr(data.functionName).to_string_lossy();
        // A runtime call's stream is taken from the driver call that it makes.
        let (stream, intent) = if domain == CUPTI_CB_DOMAIN_DRIVER_API {
            arguments(&name, data.functionParams)
        } else {
            (None, Intent::Nothing)
        };
        recording::enter(&name, data.correlationId.into(), stream, intent, session.now());
    }
}

unsafe fn arguments(name: &str, parameters: *const c_void) -> (Option<u64>, Intent) {
    let plain = name.strip_suffix("_ptsz").or(name.strip_suffix("_ptds")).unwrap_or(name);
    let intent = Intent::of(plain);
    // SAFETY: the offsets are from CUPTI's header, for this very call.
    let stream = unsafe {
        if plain == "cuLaunchKernelEx" {
            let config = field::<*const c_void>(parameters, 0);
            (!config.is_null()).then(|| field::<u64>(config, STREAM_IN_CUlaunchConfig))
        } else {
            STREAM_OFFSETS
                .iter()
                .find(|(call, _)| *call == plain)
                .map(|&(_, offset)| field(parameters, offset))
        }
    };
    let stream = stream.or(intent.implied_stream(plain));
    (
        stream.map(|handle| if plain != name && handle == 0 { PER_THREAD_STREAM } else { handle }),
        intent,
    )
}

pub unsafe extern "C" fn lend_buffer(
    buffer: *mut *mut u8,
    size: *mut usize,
    most_records: *mut usize,
) {
    // SAFETY: CUPTI passes valid pointers, and counts records as dropped if the buffer is null.
    unsafe {
        *buffer = libc::calloc(1, BUFFER_BYTES).cast();
        *size = BUFFER_BYTES;
        *most_records = 0;
    }
}

pub unsafe extern "C" fn on_records(_: CUcontext, _: u32, buffer: *mut u8, _: usize, used: usize) {
    let mut record = ptr::null_mut();
    // SAFETY: the buffer is one that `lend_buffer` gave out, and CUPTI is done with it.
    unsafe {
        while let Some(session) = session::get()
            && call!(session.table, cuptiActivityGetNextRecord(buffer, used, &mut record)).is_ok()
        {
            event(record).into_iter().for_each(recording::add_work);
        }
        libc::free(buffer.cast());
    }
}

unsafe fn event(record: *const CUpti_Activity) -> Option<GpuEvent> {
    macro_rules! event {
        ($record:expr, $kind:ident, $name:expr, $bytes:expr) => {
            Some(GpuEvent {
                kind: GpuKind::$kind,
                name: $name,
                row: Row { device: $record.deviceId, number: 0 },
                queue: None,
                correlation: $record.correlationId.into(),
                span: Span { start: $record.start, end: $record.end },
                bytes: $bytes,
            })
        };
    }
    // SAFETY: a record has the layout that goes with its kind.
    unsafe {
        match (*record).kind {
            CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => {
                let kernel = &*record.cast::<CUpti_ActivityKernel9>();
                event!(kernel, Kernel, loader::owned_string(kernel.name), None)
            }
            CUPTI_ACTIVITY_KIND_MEMCPY => {
                let copy = &*record.cast::<CUpti_ActivityMemcpy5>();
                let direction = match copy.copyKind.into() {
                    CUPTI_ACTIVITY_MEMCPY_KIND_HTOD => "HtoD",
                    CUPTI_ACTIVITY_MEMCPY_KIND_DTOH => "DtoH",
                    CUPTI_ACTIVITY_MEMCPY_KIND_DTOD => "DtoD",
                    CUPTI_ACTIVITY_MEMCPY_KIND_HTOH => "HtoH",
                    _ => "Unknown",
                };
                event!(copy, Copy, recording::copy_name(direction), Some(copy.bytes))
            }
            CUPTI_ACTIVITY_KIND_MEMCPY2 => {
                let copy = &*record.cast::<CUpti_ActivityMemcpyPtoP4>();
                event!(copy, Copy, recording::copy_name("PtoP"), Some(copy.bytes))
            }
            CUPTI_ACTIVITY_KIND_MEMSET => {
                let memset = &*record.cast::<CUpti_ActivityMemset4>();
                event!(memset, Memset, "Memset".into(), Some(memset.bytes))
            }
            _ => None,
        }
    }
}
