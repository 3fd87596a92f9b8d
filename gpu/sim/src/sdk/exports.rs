//! The C entry points. They refuse what the real SDK refuses, so a tool's mistakes show here too.
//!
//! Every unsafe block here relies on one contract: each pointer that a caller passes is valid as
//! the SDK's headers document.

use std::{
    ffi::{c_char, c_void},
    slice,
};

use super::{
    layout::*,
    services::{self, Buffer, CallbackService, Context, SERVICES, Services},
};

fn status(result: Result<(), u32>) -> u32 {
    result.err().unwrap_or(SUCCESS)
}

fn configure(change: impl FnOnce(&mut Services) -> Result<(), u32>) -> u32 {
    let mut services = SERVICES.write();
    if services.configurable { status(change(&mut services)) } else { CONFIGURATION_LOCKED }
}

fn context(services: &mut Services, id: u64) -> Result<&mut Context, u32> {
    services.contexts.get_mut(id.wrapping_sub(1) as usize).ok_or(CONTEXT_NOT_FOUND)
}

fn buffer(services: &Services, id: u64) -> Result<&'static Buffer, u32> {
    services.buffers.get(id.wrapping_sub(1) as usize).copied().ok_or(BUFFER_NOT_FOUND)
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_create_context(id: &mut u64) -> u32 {
    configure(|services| {
        if *id != 0 {
            return Err(CONTEXT_ID_NOT_ZERO);
        }
        services.contexts.push(Context::default());
        *id = services.contexts.len() as u64;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_start_context(id: u64) -> u32 {
    status(context(&mut SERVICES.write(), id).map(|context| context.started = true))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_stop_context(id: u64) -> u32 {
    status(context(&mut SERVICES.write(), id).map(|context| context.started = false))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_configure_callback_tracing_service(
    id: u64,
    kind: u32,
    operations: *const i32,
    count: usize,
    function: usize,
    data: usize,
) -> u32 {
    configure(|services| {
        let context = context(services, id)?;
        let kinds = [
            CALLBACK_HIP_RUNTIME_API,
            CALLBACK_CODE_OBJECT,
            CALLBACK_KERNEL_DISPATCH,
            CALLBACK_MEMORY_COPY,
        ];
        if !kinds.contains(&kind) {
            return Err(KIND_NOT_FOUND);
        }
        if context.callbacks.iter().any(|service| service.kind == kind) {
            return Err(SERVICE_ALREADY_CONFIGURED);
        }
        let operations =
            // SAFETY: the caller's pointers are valid as the SDK's headers document.
            if count == 0 { &[] } else { unsafe { slice::from_raw_parts(operations, count) } };
        context.callbacks.push(CallbackService {
            kind,
            operations: operations.to_vec(),
            function,
            data,
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_at_intercept_table_registration(
    callback: TableCallback,
    kinds: u32,
    data: usize,
) -> u32 {
    configure(|services| {
        services.table_callbacks.extend((kinds & TABLE_HSA != 0).then_some((callback, data)));
        Ok(())
    })
}

/// Creates a buffer. The thread that fills it to its watermark also flushes it, so no policy ever
/// drops a record.
#[unsafe(no_mangle)]
extern "C" fn rocprofiler_create_buffer(
    owner: u64,
    size: usize,
    watermark: usize,
    _policy: u32,
    function: BufferCallback,
    data: usize,
    id: &mut u64,
) -> u32 {
    configure(|services| {
        context(services, owner)?;
        if buffer(services, *id).is_ok() {
            return Err(SERVICE_ALREADY_CONFIGURED);
        }
        *id = services.buffers.len() as u64 + 1;
        let watermark = watermark.min(size);
        let buffer = Buffer {
            context: owner,
            id: *id,
            watermark,
            function,
            data,
            records: Default::default(),
        };
        services.buffers.push(Box::leak(Box::new(buffer)));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_configure_buffer_tracing_service(
    id: u64,
    kind: u32,
    _operations: *const i32,
    count: usize,
    buffer_id: u64,
) -> u32 {
    configure(|services| {
        let buffer = buffer(services, buffer_id)?;
        match kind {
            BUFFER_MEMORY_COPY | BUFFER_KERNEL_DISPATCH if count == 0 => {
                context(services, id).map(|context| context.buffered.push((kind, buffer)))
            }
            BUFFER_MEMORY_COPY | BUFFER_KERNEL_DISPATCH => Err(INVALID_ARGUMENT),
            _ => Err(KIND_NOT_FOUND),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_flush_buffer(id: u64) -> u32 {
    let found = buffer(&SERVICES.read(), id);
    status(found.map(Buffer::flush))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_timestamp(now: &mut u64) -> u32 {
    *now = crate::now();
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_query_callback_tracing_kind_operation_name(
    kind: u32,
    operation: i32,
    name: Option<&mut *const c_char>,
    length: Option<&mut u64>,
) -> u32 {
    if kind != CALLBACK_HIP_RUNTIME_API {
        return KIND_NOT_FOUND;
    }
    let Some(found) = services::operation_name(operation) else { return OPERATION_NOT_FOUND };
    name.into_iter().for_each(|name| *name = found.as_ptr());
    length.into_iter().for_each(|length| *length = found.count_bytes() as u64);
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_query_available_agents(
    version: u32,
    visit: AgentCallback,
    agent_size: usize,
    data: *mut c_void,
) -> u32 {
    if version != 1 || agent_size > size_of::<Agent>() {
        return if version == 1 { INCOMPATIBLE_ABI } else { INVALID_ARGUMENT };
    }
    let agent = |node: u32| Agent {
        size: size_of::<Agent>() as u64,
        id: services::agent_id(node),
        kind: if node == 0 { AGENT_CPU } else { AGENT_GPU },
        before_name: [0; _],
        name: c"simulated".as_ptr(),
        other_names: [0; _],
        node,
        logical_node: node as i32,
        index_in_kind: node.saturating_sub(1) as i32,
        reserved: 0,
    };
    let agents: Vec<Agent> = (0..=crate::hip::device_count()).map(agent).collect();
    let pointers: Vec<*const Agent> = agents.iter().map(|agent| &raw const *agent).collect();
    // SAFETY: the caller's pointers are valid as the SDK's headers document.
    unsafe { visit(version, pointers.as_ptr(), pointers.len(), data) }
}
