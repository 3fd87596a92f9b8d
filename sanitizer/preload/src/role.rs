//! Classifies each intercepted function by its name and its parameters.

use crate::{arguments::Parameter, table::ENTRIES};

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
    /// Queues work other than a kernel on a stream.
    Work,
    /// Queues a copy or a memset and waits for it. A synchronous memset does not always wait, but
    /// is assumed to.
    BlockingCopy,
    /// Makes a stream wait for something that is not an event.
    OpaqueWait,
    Record,
    Wait,
    AwaitStream,
    AwaitEvent,
    AwaitDevice,
    /// Waits for the device that its pointer belongs to, which is modelled as waiting for all
    /// devices.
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
    DestroyCommunicator,
}

/// One intercepted function of one library.
pub struct Function {
    pub name: &'static str,
    pub real: usize,
    pub parameters: &'static [Parameter],
    pub api: Api,
    pub role: Role,
    /// Whether this is a per-thread form of the function, in which a null handle means the
    /// per-thread stream.
    pub is_per_thread: bool,
}

/// A function's name without its version suffix and its per-thread suffix.
pub fn base_name(name: &str) -> &str {
    if name.starts_with("_Z") {
        "hipExtModuleLaunchKernel"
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
        () if has(&["ncclComm"]) => Role::DestroyCommunicator,
        () if has(&["nccl"]) => Role::Collective,
        () if takes(|parameter| matches!(parameter, Parameter::NewStream(_))) => Role::CreateStream,
        () if takes(|parameter| matches!(parameter, Parameter::NewEvent(_))) => Role::CreateEvent,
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
        () if has(&["WaitValue", "BatchMemOp", "WaitExternal", "HostFunc", "AddCallback"]) => {
            Role::OpaqueWait
        }
        () if has(&["Launch"]) && has(&["Kernel", "GridAsync"]) => Role::Launch,
        () if has(&["Memcpy", "Memset"]) && !has(&["Async"]) => Role::BlockingCopy,
        () if has_stream && has(&["Async", "GraphLaunch", "WriteValue"]) => Role::Work,
        () if has_stream => Role::Inspect,
        () if takes(|parameter| matches!(parameter, Parameter::Event(_))) => Role::ShareEvent,
        () if has(&["SetDevice"]) => Role::SetDevice,
        () if has(&["Reset", "CtxDestroy", "CtxRelease"]) => Role::Reset,
        () if name.ends_with("Synchronize") => Role::AwaitDevice,
        () => Role::AwaitAll,
    }
}

impl Function {
    pub fn new(entry: usize, real: usize) -> Self {
        let (name, parameters) = ENTRIES[entry];
        let api = match name.as_bytes()[0] {
            b'n' => Api::Nccl,
            b'c' => Api::Cuda,
            _ => Api::Hip,
        };
        Self {
            name,
            real,
            parameters,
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
            let entry = ENTRIES.iter().position(|&(known, _)| known == name).expect(name);
            let Function { role, parameters, .. } = Function::new(entry, 0);
            assert_eq!(role, Role::Collective, "{name}");
            assert!(matches!(parameters, [Parameter::Comm(_), Parameter::Stream(_)]), "{name}");
        }
    }

    #[test]
    fn calls_have_the_roles_and_words_of_their_headers() {
        use Parameter::*;
        assert!(ENTRIES.is_sorted_by_key(|&(name, _)| name));
        for (name, role, parameters) in [
            // The function's two `dim3` arguments take two registers each.
            ("hipLaunchKernel", Role::Launch, &[Stream(7)][..]),
            ("hipExtModuleLaunchKernel", Role::Launch, &[Stream(8), Event(11), Event(12)]),
            ("cuLaunchKernelEx_ptsz", Role::Launch, &[StreamInStruct(0, 32)]),
            // The function's two struct arguments go on the stack.
            ("hipMemset3DAsync", Role::Work, &[Stream(1)]),
            ("hipMemset", Role::BlockingCopy, &[]),
            ("hipMemcpyWithStream", Role::BlockingCopy, &[Stream(4)]),
            ("hipStreamCreateWithPriority", Role::CreateStream, &[NewStream(0), Flags(1)]),
            ("cuEventRecordWithFlags", Role::Record, &[Event(0), Stream(1)]),
            ("cuGraphAddEventRecordNode", Role::ShareEvent, &[Event(4)]),
            ("cuStreamWaitValue32_v2", Role::OpaqueWait, &[Stream(0)]),
            ("hipStreamIsCapturing", Role::Inspect, &[Stream(0)]),
            ("cuMemFree_v2", Role::AwaitAll, &[]),
            ("ncclAllReduce", Role::Collective, &[Comm(5), Stream(6)]),
            ("ncclCommAbort", Role::DestroyCommunicator, &[Comm(0)]),
        ] {
            let function =
                Function::new(ENTRIES.iter().position(|&(known, _)| known == name).expect(name), 0);
            assert_eq!((function.role, function.parameters), (role, parameters), "{name}");
        }
    }
}
