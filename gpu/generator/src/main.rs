//! Regenerates the committed bindings. `ci/regenerate` fetches the headers and runs this.
//!
//! Usage: `streamgate-generator PROJECT_ROOT OUTPUT_ROOT INCLUDE_DIR...`. If `ONLY` is set, it lists
//! the outputs to write.
#![forbid(unsafe_code)]

mod arguments;
mod interposed;
mod layouts;
mod operands;

use std::{env, fs, path::Path};

use anyhow::{Context, Result, bail};

/// One generated file. Patterns are regular expressions, separated by white space.
struct Unit {
    header: &'static str,
    output: &'static str,
    language: &'static str,
    /// The name of the table of function pointers, if the unit has functions.
    table: Option<&'static str>,
    functions: &'static str,
    items: &'static str,
}

const UNITS: &[Unit] = &[
    Unit {
        header: "gpu/kernels/c/kernels.h",
        output: "gpu/kernels/src/bindings.rs",
        language: "c",
        table: None,
        functions: "",
        items: "sg_.* SG_.*",
    },
    Unit {
        header: "gpu/generator/headers/hip.h",
        output: "gpu/src/bindings/hip.rs",
        language: "c",
        table: Some("Hip"),
        functions: "hipInit hip(Runtime|Driver)GetVersion hipGetDeviceCount hip[GS]etDevice
            hipDeviceGet(Name|Attribute) hipDeviceSynchronize hipGetError(Name|String)
            hip(Get|PeekAt)LastError hipMalloc hipFree hipHost(Malloc|Free|Register|Unregister)
            hipHostGetDevicePointer hipMem(cpy|set)(Async)? hipStreamCreate(WithFlags|WithPriority)?
            hipStream(Destroy|Query|Synchronize|WaitEvent|GetDevice|GetId|GetPriority|IsCapturing)
            hipDeviceGetStreamPriorityRange hipStreamGetCaptureInfo_v2
            hipStreamUpdateCaptureDependencies hipGraphAddEvent(Record|Wait)Node
            hipStream(Begin|End)Capture hipGraph(InstantiateWithFlags|Launch|Destroy|ExecDestroy)
            hipEventCreate(WithFlags)? hipEvent(Destroy|Record|Query|Synchronize|ElapsedTime)
            hipModule(LoadData|Unload|GetFunction|LaunchKernel) .*hipExtModuleLaunchKernel.*",
        items: "hipStream(Default|NonBlocking) hipHost(Malloc|Register)(Portable|Mapped|Coherent)
            hipEvent(BlockingSync|DisableTiming|Interprocess|DisableSystemFence|ReleaseTo.*)
            hipStreamUpdateCaptureDependenciesFlags",
    },
    Unit {
        header: "gpu/generator/headers/cuda.h",
        output: "gpu/src/bindings/cuda.rs",
        language: "c",
        table: Some("Cuda"),
        functions: "cuInit cuDriverGetVersion cuDeviceGet(Count|Name)? cuDevicePrimaryCtxRetain
            cuCtx(SetCurrent|GetDevice|Synchronize|GetStreamPriorityRange) cuStreamCreateWithPriority
            cuEventRecordWithFlags cuGetErrorString cuMem(Alloc|Free)_v2
            cuMemHostAlloc cuMemFreeHost cuMemHost(Register|GetDevicePointer)_v2
            cuMemHostUnregister cuMemcpy(HtoD|DtoH|DtoD)Async_v2 cuMemsetD8Async
            cuStream(Create|Destroy_v2|Synchronize|Query|WaitEvent|IsCapturing|BeginCapture_v2)
            cuStreamEndCapture cuGraph(InstantiateWithFlags|Launch|Destroy|ExecDestroy)
            cuEvent(Create|Destroy_v2|Record) cuModule(LoadData|Unload|GetFunction) cuLaunchKernel",
        items: "CUstream_flags CUevent_(record_|wait_)?flags CU_MEMHOST(ALLOC|REGISTER)_(PORTABLE|DEVICEMAP)",
    },
    Unit {
        header: "gpu/generator/headers/nccl.h",
        output: "gpu/src/bindings/nccl.rs",
        language: "c",
        table: Some("Nccl"),
        functions: "ncclGet(Version|UniqueId|ErrorString|LastError) ncclGroup(Start|End)
            ncclComm(InitRank|InitAll|Finalize|Destroy|Abort|GetAsyncError|Count|CuDevice|UserRank)
            ncclComm(InitRankConfig|Split) ncclAll(Reduce|Gather|toAll|ToAll) ncclReduce(Scatter)?
            ncclB(road)?cast ncclSend ncclRecv ncclRedOp(CreatePreMulSum|Destroy)",
        items: "",
    },
    Unit {
        header: "gpu/generator/headers/cupti.h",
        output: "profiler/collector/src/cupti/bindings.rs",
        language: "c",
        table: Some("Cupti"),
        functions:
            "cuptiGet(Version|ResultString|Timestamp|CallbackName) cupti(Subscribe|Unsubscribe|EnableDomain|EnableCallback)
            cuptiActivity(Enable|Disable|RegisterCallbacks|GetNextRecord|FlushAll)
            cuptiActivityGetNumDroppedRecords",
        items: "CUpti_CallbackData CUpti_Activity(Kernel9|Kernel10|Memcpy5|Memcpy6|Memset4)
            CUpti_ActivityMemcpy(PtoP4|Kind) CUpti_ActivityFlag",
    },
    Unit {
        header: "gpu/generator/headers/rocprofiler.h",
        output: "profiler/collector/src/sdk/bindings.rs",
        language: "c++",
        table: Some("Sdk"),
        functions: "rocprofiler_(create|start|stop)_context
            rocprofiler_configure_callback_tracing_service rocprofiler_get_timestamp
            rocprofiler_query_(available_agents|callback_tracing_kind_operation_name)
            rocprofiler_at_intercept_table_registration",
        items: "rocprofiler_tool_configure_result_t offsets
            rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t
            rocprofiler_callback_tracing_(kernel_dispatch|memory_copy)_data_t
            rocprofiler_((code_object|memory_copy|kernel_dispatch)_operation|agent_type)_t",
    },
    Unit {
        header: "gpu/generator/headers/hook.h",
        output: "profiler/collector/src/hook/bindings.rs",
        language: "c++",
        table: None,
        functions: "",
        items: "sizes",
    },
];

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [project, output, includes @ ..] = arguments.as_slice() else {
        bail!("usage: streamgate-generator PROJECT_ROOT OUTPUT_ROOT INCLUDE_DIR...");
    };
    let only = env::var("ONLY").ok();
    let emit = |file: &str, make: &dyn Fn() -> Result<String>| {
        if only.as_ref().is_some_and(|only| !only.contains(file)) {
            return Ok(());
        }
        let source = make().with_context(|| format!("cannot generate {file}"))?;
        let path = Path::new(output).join(file);
        fs::create_dir_all(path.parent().context("an output has no folder")?)?;
        anyhow::Ok(fs::write(path, source)?)
    };
    let parser = |header: &str, language: &str| {
        bindgen::builder()
            .header(Path::new(project).join(header).to_string_lossy())
            .clang_args(["-x", language, "-w"])
            .clang_args(includes.iter().map(|dir| format!("-I{dir}")))
            .generate_comments(false)
    };
    for unit in UNITS {
        emit(unit.output, &|| generate(unit, parser(unit.header, unit.language)))?;
    }
    for table in arguments::TABLES {
        emit(table.output, &|| table.generate(parser(table.header, table.language)))?;
    }
    for (index, output) in [interposed::TABLE, interposed::SCRIPT].into_iter().enumerate() {
        emit(
            output,
            &|| Ok(interposed::generate(parser(interposed::HEADER, "c"))?[index].clone()),
        )?;
    }
    Ok(())
}

fn generate(unit: &Unit, parser: bindgen::Builder) -> Result<String> {
    let mut builder = parser
        .layout_tests(false)
        .prepend_enum_name(false)
        .formatter(bindgen::Formatter::Prettyplease);
    for pattern in unit.functions.split_whitespace() {
        builder = builder.allowlist_function(pattern);
    }
    for pattern in unit.items.split_whitespace() {
        builder = builder.allowlist_item(pattern);
    }
    if let Some(table) = unit.table {
        builder = builder.dynamic_library_name(table);
    }
    Ok(builder.generate()?.to_string())
}
