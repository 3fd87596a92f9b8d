//! Registers the collector with rocprofiler-sdk as a tool, and sets up the SDK's tracing services.

use std::{
    collections::HashMap,
    ffi::{CStr, OsStr, c_char, c_int, c_void},
    mem,
    os::unix::ffi::OsStrExt,
    ptr, slice,
    sync::atomic::Ordering,
};

use libloading::os::unix::{Library, RTLD_LAZY};
use streamgate_gpu::loader;

use super::{
    arguments::CALLS,
    bindings::*,
    callbacks, forks,
    hsa::CoreTable,
    layout::AGENT_BYTES,
    queues,
    tool::{SEES_RUNTIME, TOOL, Tool, describe, major, source},
};
use crate::{
    ffi::{call, field},
    session,
    signature::{MOST_OPERATIONS, Signatures},
    source::{Result, is_allowed},
};

/// The entry point by which the SDK finds a tool. Returning null declines to trace.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_configure(
    version: u32,
    _text: *const c_char,
    _priority: u32,
    client: *mut c_void,
) -> *mut rocprofiler_tool_configure_result_t {
    let name_offset = match major(version) {
        0 => 0,
        1 => mem::offset_of!(rocprofiler_client_id_t, name),
        _ => {
            // Callback records carry no size, so a layout that has changed could not be noticed.
            TOOL.get_or_init(|| {
                Err(format!("{} is newer than any whose layouts are known", describe(version)))
            });
            session::attach(source());
            return ptr::null_mut();
        }
    };
    if !is_allowed("sdk") {
        return ptr::null_mut();
    }
    // SAFETY: the SDK passes a client id of its own version.
    unsafe { client.byte_add(name_offset).cast::<*const c_char>().write(c"streamgate".as_ptr()) };
    Box::leak(Box::new(rocprofiler_tool_configure_result_t {
        size: size_of::<rocprofiler_tool_configure_result_t>(),
        initialize: Some(initialise),
        finalize: Some(finalise),
        tool_data: version as usize as _,
    }))
}

/// The SDK calls this once to initialise the tool. Services can be configured only during this
/// call.
unsafe extern "C" fn initialise(
    end_early: rocprofiler_client_finalize_t,
    version: *mut c_void,
) -> c_int {
    let in_sdk = end_early.map_or(ptr::null(), |function| function as *const c_void);
    if TOOL.get_or_init(|| Tool::new(library_of(in_sdk)?, version as usize as u32)).is_ok() {
        return 0;
    }
    session::attach(source());
    -1
}

/// The SDK calls this when HIP or HSA starts, after it has put its own functions in that library's table.
unsafe extern "C" fn on_table(
    kind: rocprofiler_intercept_table_t,
    _version: u64,
    _instance: u64,
    tables: *mut *mut c_void,
    _count: u64,
    _: *mut c_void,
) {
    if kind == ROCPROFILER_HSA_TABLE {
        forks::watch();
        // SAFETY: HSA is starting, and its table comes alone.
        unsafe { CoreTable::of(*tables) }.into_iter().for_each(queues::watch);
    }
    if !SEES_RUNTIME.swap(true, Ordering::AcqRel) {
        session::attach(source());
    }
}

/// The SDK calls this at exit, once it has waited for the work that was still running, or has
/// abandoned that work.
extern "C" fn finalise(_: *mut c_void) {
    session::finish();
}

/// Opens the loaded library that holds `address`. An SDK that came with Kineto is not in the global
/// scope.
fn library_of(address: *const c_void) -> Result<Library> {
    // SAFETY: dladdr fills in a file name when it returns non-zero, and nothing new is loaded.
    unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        if libc::dladdr(address, &mut info) == 0 {
            return Err("rocprofiler-sdk is in no library that the loader knows".into());
        }
        let file = OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes());
        Library::open(Some(file), RTLD_LAZY | libc::RTLD_NOLOAD).map_err(|error| error.to_string())
    }
}

impl Tool {
    fn new(sdk: Library, version: u32) -> Result<Self> {
        // SAFETY: the table's types are generated from the SDK's headers.
        let table = unsafe { Sdk::from_library(sdk) }.map_err(|error| error.to_string())?;
        let callback: rocprofiler_callback_tracing_cb_t = if major(version) == 0 {
            // SAFETY: a 0.x SDK calls it with the 0.x record, whatever type the 1.x header gives it.
            unsafe {
                mem::transmute::<callbacks::CallbackV0, rocprofiler_callback_tracing_cb_t>(
                    callbacks::on_callback_v0,
                )
            }
        } else {
            Some(callbacks::on_callback_v1)
        };
        // The SDK refuses ids that are not zero.
        let [mut always, mut tracing] = [rocprofiler_context_id_t { handle: 0 }; 2];
        let mut gpus = HashMap::new();
        let (all, no_data) = (&[], ptr::null_mut());
        // SAFETY: every pointer is valid or a documented null, and each callback has the SDK's type.
        unsafe {
            // An empty list of operations means all of them.
            let listen = |context, kind, operations: &[i32]| {
                let first = operations.first().map_or(ptr::null(), |_| operations.as_ptr());
                call!(
                    table,
                    rocprofiler_configure_callback_tracing_service(
                        context,
                        kind,
                        first,
                        operations.len(),
                        callback,
                        no_data
                    )
                )
            };
            // Kernel names are announced once, at load, and a queue's dispatches are matched to its
            // packets from the first one on. So this context runs from the start.
            call!(table, rocprofiler_create_context(&mut always))?;
            listen(always, ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT, all)?;
            let dispatch = ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH;
            listen(always, dispatch, &[ROCPROFILER_KERNEL_DISPATCH_ENQUEUE as i32])?;
            call!(table, rocprofiler_start_context(always))?;
            let kinds = (ROCPROFILER_HSA_TABLE | ROCPROFILER_HIP_RUNTIME_TABLE) as c_int;
            call!(
                table,
                rocprofiler_at_intercept_table_registration(Some(on_table), kinds, no_data)
            )?;

            call!(table, rocprofiler_create_context(&mut tracing))?;
            listen(tracing, ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API, all)?;
            listen(tracing, ROCPROFILER_CALLBACK_TRACING_MEMORY_COPY, all)?;
            listen(tracing, dispatch, &[ROCPROFILER_KERNEL_DISPATCH_COMPLETE as i32])?;
            let found = (&raw mut gpus).cast();
            call!(
                table,
                rocprofiler_query_available_agents(
                    ROCPROFILER_AGENT_INFO_VERSION_0,
                    Some(on_agents),
                    AGENT_BYTES,
                    found
                )
            )?;
        }
        let operations =
            (0..MOST_OPERATIONS as i32).map_while(|id| operation_name(&table, id)).collect();
        Ok(Self { table, version, tracing, operations, signatures: Signatures::new(CALLS), gpus })
    }
}

fn operation_name(table: &Sdk, id: i32) -> Option<String> {
    let (kind, mut name, mut length) =
        (ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API, ptr::null(), 0);
    // SAFETY: the pointers are valid, and a name is a string literal.
    unsafe {
        call!(
            table,
            rocprofiler_query_callback_tracing_kind_operation_name(
                kind,
                id,
                &mut name,
                &mut length
            )
        )
        .ok()?;
        Some(loader::owned_string(name))
    }
}

unsafe extern "C" fn on_agents(
    _version: u32,
    agents: *mut *const c_void,
    count: usize,
    gpus: *mut c_void,
) -> u32 {
    // SAFETY: the SDK passes `count` agents of at least AGENT_BYTES, and `Tool::new`'s map.
    unsafe {
        for &agent in if count == 0 { &[] } else { slice::from_raw_parts(agents, count) } {
            if field::<u32>(agent, AGENT_TYPE) == ROCPROFILER_AGENT_TYPE_GPU {
                (*gpus.cast::<HashMap<u64, u32>>())
                    .insert(field(agent, AGENT_ID), field(agent, AGENT_INDEX));
            }
        }
    }
    ROCPROFILER_STATUS_SUCCESS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_versions_are_accepted_with_their_own_client_id_and_others_refused() {
        for (version, name_at) in [(500, Some(0)), (10_100, Some(1)), (20_000, None)] {
            let mut client = [0usize; 3];
            // SAFETY: the array is as large as either client id.
            let result = unsafe {
                rocprofiler_configure(version, ptr::null(), 0, client.as_mut_ptr().cast())
            };
            assert_eq!(
                (result.is_null(), client.iter().position(|&word| word != 0)),
                (name_at.is_none(), name_at)
            );
        }
        assert!(source().err().unwrap().contains("rocprofiler-sdk 2.0.0 is newer"));
    }
}
