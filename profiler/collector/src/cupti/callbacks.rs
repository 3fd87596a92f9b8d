//! The callbacks that CUPTI calls: on API entries and exits, and with buffers of finished work.

use std::{
    ffi::{CStr, c_void},
    mem::offset_of,
    ptr,
    sync::atomic::Ordering,
};

use streamgate_gpu::loader;
use streamgate_trace::{GpuKind, spool::Direction};

use super::{bindings::*, session};
use crate::{
    calls, clock,
    ffi::call,
    recording::{self, Work},
};

const BUFFER_BYTES: usize = 1 << 20;

// The collector reads CUDA 12's record layouts, which must be a prefix of CUDA 13's.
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

/// Handles the entry and exit of a driver call. Runtime calls are not traced: each ends in a driver
/// call, which has the same correlation id and the real stream.
pub unsafe extern "C" fn on_call(
    _: *mut c_void,
    domain: CUpti_CallbackDomain,
    operation: CUpti_CallbackId,
    data: *const c_void,
) {
    let Some(session) = session::get().filter(|_| domain == CUPTI_CB_DOMAIN_DRIVER_API) else {
        return;
    };
    // SAFETY: the domain passes this struct, with the parameters of the function that it names.
    unsafe {
        let data = &*data.cast::<CUpti_CallbackData>();
        let signature =
            session.signatures.get(operation, || loader::owned_string(data.functionName));
        if data.callbackSite != CUPTI_API_ENTER {
            return calls::exit(clock::now(session));
        }
        let mut values = signature.read(data.functionParams);
        values.device = Some(data.contextUid);
        calls::enter(signature, values, data.correlationId.into(), clock::now(session));
    }
}

pub unsafe extern "C" fn allocate_buffer(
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
    // SAFETY: the buffer came from `allocate_buffer`, and CUPTI is done with it.
    unsafe {
        while let Some(session) = session::get()
            && call!(session.table, cuptiActivityGetNextRecord(buffer, used, &mut record)).is_ok()
        {
            match work(record) {
                // Work that is still running when the recording ends has no times. At any earlier
                // point, missing times mean that CUPTI has lost them.
                Some(Work { times: [_, 0], .. }) => {
                    recording::add_dropped((!session.is_ending.load(Ordering::Relaxed)).into())
                }
                Some(work) => recording::add_work(work),
                None => {}
            }
        }
        libc::free(buffer.cast());
    }
}

unsafe fn work<'a>(record: *const CUpti_Activity) -> Option<Work<'a>> {
    macro_rules! work {
        ($record:expr, $kind:ident, $($field:ident: $value:expr),*) => {
            Some(Work {
                kind: GpuKind::$kind,
                device: $record.deviceId,
                correlation: $record.correlationId.into(),
                times: [$record.start, $record.end],
                $($field: $value,)*
                ..Work::default()
            })
        };
    }
    // SAFETY: a record has the layout that goes with its kind, and CUPTI keeps a kernel's name.
    unsafe {
        match (*record).kind {
            CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => {
                let kernel = &*record.cast::<CUpti_ActivityKernel9>();
                work!(kernel, Kernel, name: if kernel.name.is_null() { &[] } else { CStr::from_ptr(kernel.name).to_bytes() })
            }
            CUPTI_ACTIVITY_KIND_MEMCPY => {
                let copy = &*record.cast::<CUpti_ActivityMemcpy5>();
                let direction = match copy.copyKind.into() {
                    CUPTI_ACTIVITY_MEMCPY_KIND_HTOD => Direction::HtoD,
                    CUPTI_ACTIVITY_MEMCPY_KIND_DTOH => Direction::DtoH,
                    CUPTI_ACTIVITY_MEMCPY_KIND_DTOD => Direction::DtoD,
                    CUPTI_ACTIVITY_MEMCPY_KIND_HTOH => Direction::HtoH,
                    _ => Direction::Unknown,
                };
                work!(copy, Copy, direction: direction, bytes: copy.bytes)
            }
            CUPTI_ACTIVITY_KIND_MEMCPY2 => {
                let copy = &*record.cast::<CUpti_ActivityMemcpyPtoP4>();
                work!(copy, Copy, direction: Direction::PtoP, bytes: copy.bytes)
            }
            CUPTI_ACTIVITY_KIND_MEMSET => {
                let memset = &*record.cast::<CUpti_ActivityMemset4>();
                work!(memset, Memset, bytes: memset.bytes)
            }
            _ => None,
        }
    }
}
