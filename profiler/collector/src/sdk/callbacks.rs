//! The callbacks that rocprofiler-sdk calls: on API entries and exits, kernel names, and work that
//! is queued or has finished.
//!
//! The SDK's buffers are not used, since in 1.0 a flush can lose a record that is being added.

use std::{collections::BTreeMap, ffi::c_void};

use parking_lot::Mutex;
use streamgate_gpu::loader;
use streamgate_trace::{GpuKind, spool::Direction};

use super::{
    bindings::*,
    layout::{CallbackRecordV0, CallbackRecordV1, CopyPayload, DispatchPayload, KernelSymbol},
    queues,
    tool::{self, Tool},
};
use crate::{
    calls, clock,
    recording::{self, Work},
};

static KERNEL_NAMES: Mutex<BTreeMap<u64, String>> = Mutex::new(BTreeMap::new());

pub type CallbackV0 =
    unsafe extern "C" fn(CallbackRecordV0, *mut rocprofiler_user_data_t, *mut c_void);

pub unsafe extern "C" fn on_callback_v0(
    record: CallbackRecordV0,
    _: *mut rocprofiler_user_data_t,
    _: *mut c_void,
) {
    // SAFETY: the SDK gives the payload that goes with the kind and operation.
    unsafe {
        on_callback(record.kind, record.operation, record.phase, record.internal, record.payload)
    }
}

pub unsafe extern "C" fn on_callback_v1(
    record: CallbackRecordV1,
    _: *mut rocprofiler_user_data_t,
    _: *mut c_void,
) {
    // SAFETY: the SDK gives the payload that goes with the kind and operation.
    unsafe {
        on_callback(
            record.kind,
            record.operation,
            record.phase,
            record.correlation_id.internal,
            record.payload,
        )
    }
}

unsafe fn on_callback(
    kind: u32,
    operation: i32,
    phase: u32,
    correlation: u64,
    payload: *const c_void,
) {
    let entering = phase == ROCPROFILER_CALLBACK_PHASE_ENTER;
    if kind == ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT {
        if entering && operation == ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER as i32 {
            let symbol = payload.cast::<KernelSymbol>();
            // SAFETY: these two fields are in every release's payload for this operation.
            let (id, name) =
                unsafe { ((*symbol).kernel_id, loader::owned_string((*symbol).kernel_name)) };
            KERNEL_NAMES.lock().insert(id, name.strip_suffix(".kd").unwrap_or(&name).into());
        }
    } else if kind == ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH {
        // SAFETY: a kernel dispatch callback has this payload.
        let payload = unsafe { &*payload.cast::<DispatchPayload>() };
        if operation == ROCPROFILER_KERNEL_DISPATCH_COMPLETE as i32 {
            let names = KERNEL_NAMES.lock();
            let work = tool::get().and_then(|tool| dispatch(tool, &names, payload));
            // Work that cannot be read stays expected, and is counted as lost at the end.
            work.into_iter().for_each(recording::add_work);
        } else if entering {
            queues::announce(&payload.dispatch_info);
        }
    } else if kind == ROCPROFILER_CALLBACK_TRACING_MEMORY_COPY {
        if entering {
            recording::expect_work(correlation);
        } else {
            // SAFETY: a memory copy callback has this payload.
            let payload = unsafe { &*payload.cast::<CopyPayload>() };
            let work = tool::get().and_then(|tool| copy(tool, operation, correlation, payload));
            work.into_iter().for_each(recording::add_work);
        }
    } else if let Some(tool) = tool::get() {
        if entering {
            let name = || {
                tool.operations.get(operation as usize).cloned().unwrap_or("unknown call".into())
            };
            let signature = tool.signatures.get(operation as u32, name);
            // SAFETY: the payload holds the arguments of the call with this name.
            calls::enter(
                signature,
                unsafe { signature.read(payload) },
                correlation,
                clock::now(tool),
            );
        } else {
            calls::exit(clock::now(tool));
        }
    }
}

fn dispatch<'a>(
    tool: &Tool,
    names: &'a BTreeMap<u64, String>,
    record: &DispatchPayload,
) -> Option<Work<'a>> {
    let info = &record.dispatch_info;
    Some(Work {
        name: names.get(&info.kernel_id).map_or(&[], |name| name.as_bytes()),
        device: *tool.gpus.get(&info.agent_id.handle)?,
        queue: info.queue_id.handle,
        correlation: queues::take_launch(info.dispatch_id),
        times: [record.start_timestamp, record.end_timestamp],
        ..Work::default()
    })
}

fn copy(
    tool: &Tool,
    operation: i32,
    correlation: u64,
    record: &CopyPayload,
) -> Option<Work<'static>> {
    // A copy's device is its GPU end. A copy between two GPUs is moved to its stream's GPU when the
    // trace is made.
    let gpu = [record.src_agent_id, record.dst_agent_id]
        .iter()
        .find_map(|agent| tool.gpus.get(&agent.handle));
    let direction = match operation as u32 {
        ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE => Direction::HtoD,
        ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST => Direction::DtoH,
        ROCPROFILER_MEMORY_COPY_DEVICE_TO_DEVICE => Direction::DtoD,
        _ => Direction::HtoH,
    };
    Some(Work {
        kind: GpuKind::Copy,
        device: gpu.copied().or((direction == Direction::HtoH).then_some(0))?,
        correlation,
        times: [record.start_timestamp, record.end_timestamp],
        direction,
        bytes: record.bytes,
        ..Work::default()
    })
}
