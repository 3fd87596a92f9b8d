//! Classifies each intercepted function by its name and its parameters.

use crate::{arguments::Parameter, operands::Source, table::ENTRIES};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Hip,
    Cuda,
    Nccl,
}

/// What a function does, as far as the model is concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Launch,
    /// Queues work that accesses no memory, such as a prefetch.
    Work,
    /// Queues a copy or a memset.
    Copy,
    LaunchGraph,
    /// Queues a write of a flag, or the signal of an external semaphore.
    Signal,
    /// Queues a function that runs on the host.
    HostFunction,
    /// Queues work on streams that cannot be read from its arguments.
    Unmodelled,
    /// Makes or registers memory. With a stream, the allocation is in that stream's order.
    Allocate,
    FreeOnStream,
    Unmap,
    LoadCode,
    UnloadCode,
    /// Queues a copy or a memset and waits for it. It need not wait if it touches only device memory.
    BlockingCopy,
    /// Makes a stream wait for something that is not an event.
    OpaqueWait,
    Record,
    Wait,
    AwaitStream,
    AwaitEvent,
    AwaitDevice,
    /// Waits for a context, or frees memory and waits for its device. Both are modelled as waiting for
    /// all devices.
    AwaitAll,
    Reset,
    SetDevice,
    BeginCapture,
    EndCapture,
    CreateStream,
    CreateEvent,
    DestroyStream,
    DestroyEvent,
    /// Returns the address of another function.
    LookUp,
    /// Lets a graph, a context or another process record an event.
    ShareEvent,
    /// Only reads its handles.
    Inspect,
    GroupStart,
    GroupEnd,
    Collective,
    CreateCommunicator,
    DestroyCommunicator,
}

/// One intercepted function of one library.
pub struct Function {
    pub name: &'static str,
    pub base_name: &'static str,
    pub real: usize,
    pub parameters: &'static [Parameter],
    pub sources: &'static [Source],
    pub api: Api,
    pub role: Role,
    /// Whether this is a per-thread form of the function, in which a null handle means the
    /// per-thread stream.
    pub is_per_thread: bool,
}

/// A function's name without its version suffix and its per-thread suffix.
pub fn base_name(name: &str) -> &str {
    if name.starts_with("_Z") {
        &name["_Z24".len()..][..24]
    } else {
        name.split('_').next().unwrap_or(name)
    }
}

pub fn is_per_thread(name: &str) -> bool {
    ["_spt", "_ptsz", "_ptds"].iter().any(|suffix| name.ends_with(suffix))
}

fn role(name: &str, parameters: &[Parameter]) -> Role {
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let takes = |test: fn(&Parameter) -> bool| parameters.iter().any(test);
    let has_stream = takes(|parameter| {
        matches!(parameter, Parameter::Stream(_) | Parameter::StreamInStruct(..))
    });
    match () {
        () if has(&["ncclGroupStart"]) => Role::GroupStart,
        () if has(&["ncclGroupEnd"]) => Role::GroupEnd,
        () if has(&["ncclCommDestroy", "ncclCommAbort"]) => Role::DestroyCommunicator,
        () if has(&["ncclComm"]) => Role::CreateCommunicator,
        () if has(&["nccl"]) => Role::Collective,
        () if takes(|parameter| matches!(parameter, Parameter::NewStream(_))) => Role::CreateStream,
        () if takes(|parameter| matches!(parameter, Parameter::NewEvent(_))) => Role::CreateEvent,
        () if has(&["hsa_"]) => Role::LoadCode,
        () if has(&["Unload"]) => Role::UnloadCode,
        () if has(&["MultiDevice", "hipExtMemcpyBatch"]) => Role::Unmodelled,
        () if has(&["lloc", "HostRegister", "DevicePointer"]) || name.ends_with("MemMap") => {
            Role::Allocate
        }
        () if has(&["FreeAsync"]) => Role::FreeOnStream,
        () if has(&["MemUnmap"]) => Role::Unmap,
        () if has(&["GetProcAddress", "GetDriverEntryPoint"]) => Role::LookUp,
        () if has(&["StreamDestroy"]) => Role::DestroyStream,
        () if has(&["EventDestroy"]) => Role::DestroyEvent,
        () if has(&["EventRecord"]) && has_stream => Role::Record,
        () if has(&["StreamWaitEvent"]) => Role::Wait,
        () if has(&["StreamSynchronize", "StreamQuery"]) => Role::AwaitStream,
        // `CtxWaitEvent` makes all later work of the context wait, which is modelled as a host
        // wait.
        () if has(&["EventSynchronize", "EventQuery", "ElapsedTime", "CtxWaitEvent"]) => {
            Role::AwaitEvent
        }
        () if has(&["BeginCapture"]) => Role::BeginCapture,
        () if has(&["EndCapture"]) => Role::EndCapture,
        () if has(&["WaitValue", "BatchMemOp", "WaitExternal"]) => Role::OpaqueWait,
        () if has(&["HostFunc", "AddCallback"]) => Role::HostFunction,
        () if has(&["WriteValue", "SignalExternal"]) => Role::Signal,
        () if has(&["GraphLaunch"]) => Role::LaunchGraph,
        () if has(&["Launch"]) && has(&["Kernel", "GridAsync"]) => Role::Launch,
        () if has(&["Memcpy", "Memset"]) && !has(&["Async"]) => Role::BlockingCopy,
        () if has(&["Memcpy", "Memset"]) => Role::Copy,
        () if has_stream && has(&["Async"]) => Role::Work,
        () if has_stream => Role::Inspect,
        () if takes(|parameter| matches!(parameter, Parameter::Event(_))) => Role::ShareEvent,
        () if has(&["SetDevice", "Current"]) => Role::SetDevice,
        () if has(&["Reset", "CtxDestroy", "CtxRelease"]) => Role::Reset,
        () if has(&["Synchronize"]) && !has(&["ExecutionCtx", "_v2"]) => Role::AwaitDevice,
        () => Role::AwaitAll,
    }
}

impl Function {
    pub fn new(entry: usize, real: usize) -> Self {
        let (name, parameters, sources) = ENTRIES[entry];
        let api = match name.as_bytes()[0] {
            b'n' => Api::Nccl,
            b'c' => Api::Cuda,
            _ => Api::Hip,
        };
        Self {
            name,
            base_name: base_name(name),
            real,
            parameters,
            sources,
            api,
            role: role(name, parameters),
            is_per_thread: is_per_thread(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use streamgate_gpu::CollectiveKind;

    use super::*;

    #[test]
    fn every_kind_of_collective_is_intercepted_with_its_communicator_and_stream() {
        for name in CollectiveKind::ALL.iter().map(|kind| kind.symbol()) {
            let entry = ENTRIES.iter().position(|&(known, ..)| known == name).expect(name);
            let Function { role, parameters, .. } = Function::new(entry, 0);
            assert_eq!(role, Role::Collective, "{name}");
            assert!(matches!(parameters, [Parameter::Comm(_), Parameter::Stream(_)]), "{name}");
        }
    }

    #[test]
    fn calls_have_the_roles_and_words_of_their_headers() {
        use Parameter::*;
        assert!(ENTRIES.is_sorted_by_key(|&(name, ..)| name));
        for (name, role, parameters) in [
            // The function's two `dim3` arguments take two registers each.
            ("hipLaunchKernel", Role::Launch, &[Stream(7)][..]),
            ("hipExtModuleLaunchKernel", Role::Launch, &[Stream(8), Event(11), Event(12)]),
            ("cuLaunchKernelEx_ptsz", Role::Launch, &[StreamInStruct(0, 32)]),
            // The function's two struct arguments go on the stack.
            ("hipMemset3DAsync", Role::Copy, &[Stream(1)]),
            ("hipMemset", Role::BlockingCopy, &[]),
            ("hipMemcpyWithStream", Role::BlockingCopy, &[Stream(4)]),
            ("hipStreamCreateWithPriority", Role::CreateStream, &[NewStream(0), Flags(1)]),
            ("cuEventRecordWithFlags", Role::Record, &[Event(0), Stream(1)]),
            ("cuGraphAddEventRecordNode", Role::ShareEvent, &[Event(4)]),
            ("cuStreamWaitValue32_v2", Role::OpaqueWait, &[Stream(0)]),
            ("hipStreamIsCapturing", Role::Inspect, &[Stream(0)]),
            ("cuMemFree_v2", Role::AwaitAll, &[]),
            ("hipExecutionCtxStreamCreate", Role::CreateStream, &[NewStream(0), Flags(2)]),
            ("hipExecutionCtxRecordEvent", Role::ShareEvent, &[Event(1)]),
            ("hipExecutionCtxWaitEvent", Role::AwaitEvent, &[Event(1)]),
            ("hipExecutionCtxSynchronize", Role::AwaitAll, &[]),
            ("hipGetProcAddress_spt", Role::LookUp, &[]),
            ("hipMemDiscardBatchAsync", Role::Work, &[Stream(4)]),
            ("hipMallocFromPoolAsync", Role::Allocate, &[Stream(3)]),
            ("cuMemHostUnregister", Role::AwaitAll, &[]),
            ("ncclAlltoAllv", Role::Collective, &[Comm(7), Stream(8)]),
            ("ncclPutSignal", Role::Collective, &[Comm(9), Stream(10)]),
            ("ncclCommSplit", Role::CreateCommunicator, &[Comm(0)]),
            ("ncclAllReduce", Role::Collective, &[Comm(5), Stream(6)]),
            ("ncclCommAbort", Role::DestroyCommunicator, &[Comm(0)]),
        ] {
            let function = Function::new(
                ENTRIES.iter().position(|&(known, ..)| known == name).expect(name),
                0,
            );
            assert_eq!((function.role, function.parameters), (role, parameters), "{name}");
        }
    }
}
