//! What differs between SDK 0.x (ROCm 6) and 1.x (ROCm 7), and the offsets that must hold.
//!
//! The generated bindings are 1.x. The literals below were computed from the SDK's own headers of
//! each release, so a regenerated binding that moves a field stops the build.

use std::{ffi::c_void, mem::offset_of};

use super::{arguments::CALLS, bindings::*};
use crate::signature::stream_offset;

/// The callback record of 0.x, whose correlation id has no ancestor. It is passed by value.
#[repr(C)]
pub struct CallbackRecordV0 {
    pub context: u64,
    pub thread: u64,
    pub internal: u64,
    pub external: u64,
    pub kind: u32,
    pub operation: i32,
    pub phase: u32,
    pub payload: *mut c_void,
}

/// The size of an agent in ROCm 6.2. Later releases only append fields, and the SDK refuses a size
/// larger than its own.
pub const AGENT_BYTES: usize = 296;

pub type CallbackRecordV1 = rocprofiler_callback_tracing_record_t;
pub type CopyPayload = rocprofiler_callback_tracing_memory_copy_data_t;
pub type DispatchPayload = rocprofiler_callback_tracing_kernel_dispatch_data_t;
pub type KernelSymbol = rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;

macro_rules! assert_layout {
    ($type:ty $(= $size:literal)?: $($($field:ident).+ = $offset:literal),*) => {
        const _: () = {
            $(assert!(size_of::<$type>() == $size);)?
            $(assert!(offset_of!($type, $($field).+) == $offset);)*
        };
    };
}

assert_layout!(CallbackRecordV0 = 56: thread = 8, internal = 16, external = 24, kind = 32, operation = 36, phase = 40, payload = 48);
assert_layout!(CallbackRecordV1 = 64: thread_id = 8, correlation_id.internal = 16, kind = 40, operation = 44, phase = 48, payload = 56);
assert_layout!(rocprofiler_client_id_t: size = 0, name = 8, handle = 16);
assert_layout!(KernelSymbol: kernel_id = 8, code_object_id = 16, kernel_name = 24);
assert_layout!(CopyPayload = 48: start_timestamp = 8, end_timestamp = 16, dst_agent_id = 24, src_agent_id = 32, bytes = 40);
assert_layout!(DispatchPayload: start_timestamp = 8, end_timestamp = 16, dispatch_info.size = 24,
    dispatch_info.agent_id = 32, dispatch_info.queue_id = 40, dispatch_info.kernel_id = 48, dispatch_info.dispatch_id = 56,
    dispatch_info.workgroup_size = 72, dispatch_info.grid_size = 84);

const _: () = {
    assert!(AGENT_ID == 8 && AGENT_TYPE == 16 && AGENT_INDEX == 288);
    // Each offset includes the 8-byte size field with which a payload starts.
    assert!(
        stream_offset(CALLS, "hipLaunchKernel") == 8 + 48
            && stream_offset(CALLS, "hipExtLaunchKernel") == 8 + 48
    );
    assert!(
        stream_offset(CALLS, "hipModuleLaunchKernel") == 8 + 40
            && stream_offset(CALLS, "hipExtModuleLaunchKernel") == 8 + 40
    );
    assert!(
        stream_offset(CALLS, "hipMemcpyAsync") == 8 + 32
            && stream_offset(CALLS, "hipMemcpyWithStream") == 8 + 32
    );
    assert!(stream_offset(CALLS, "hipMemsetAsync") == 8 + 24);
    assert!(
        stream_offset(CALLS, "hipGraphLaunch") == 8 + 8
            && stream_offset(CALLS, "hipEventRecord") == 8 + 8
    );
    assert!(
        ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API == 5
            && ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT == 10
    );
    assert!(
        ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH == 12
            && ROCPROFILER_CALLBACK_TRACING_MEMORY_COPY == 13
    );
    assert!(
        ROCPROFILER_KERNEL_DISPATCH_ENQUEUE == 1
            && ROCPROFILER_HSA_TABLE == 1
            && ROCPROFILER_HIP_RUNTIME_TABLE == 2
    );
    assert!(ROCPROFILER_CALLBACK_PHASE_ENTER == 1 && ROCPROFILER_CALLBACK_PHASE_EXIT == 2);
    assert!(
        ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE == 2 && ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST == 3
    );
    assert!(ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER == 2);
    assert!(ROCPROFILER_KERNEL_DISPATCH_COMPLETE == 2);
};
