//! Handles the calls of a process under `streamgate record`. Each call is forwarded unchanged, and
//! listed if it issues GPU work or waits for it.

use std::{
    cell::Cell,
    mem,
    sync::atomic::{AtomicUsize, Ordering},
};

use streamgate_hazards::{StreamRef, journal::Definition};

use crate::{
    call::{Call, SUCCESS},
    journal::Journal,
    layouts,
    operands::Operand,
    process::{FORKS, State, state},
    recorder_state::Key,
    resolve,
    role::{Api, Role},
};

/// The number of captures that have begun and not ended.
static CAPTURES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The thread's number in the journal, and the value of [`FORKS`] when it got it.
    static NUMBER: Cell<Option<(u32, usize)>> = const { Cell::new(None) };
}

fn now() -> u64 {
    // SAFETY: zeros are a valid time, and the function only writes one through the pointer.
    let time = unsafe {
        let mut time: libc::timespec = mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time);
        time
    };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[inline]
pub fn run(call: &Call<'_>) -> u32 {
    if call.function.api == Api::Nccl {
        // SAFETY: `real` is the function that this call's stub intercepts. Its own launches are wanted.
        return unsafe { call.frame.forward(call.function.real) };
    }
    match call.function.role {
        Role::Launch
        | Role::Copy
        | Role::BlockingCopy
        | Role::LaunchGraph
        | Role::AwaitStream
        | Role::AwaitDevice => return list(call),
        Role::AwaitAll if call.function.base_name == "cuCtxSynchronize" => return list(call),
        Role::DestroyStream => forget_stream(call.handles.stream.unwrap_or(0)),
        Role::UnloadCode | Role::Reset => state().recorder.known_operations.clear(),
        _ => {}
    }
    let status = call.forward();
    match (call.function.role, status) {
        // SAFETY: the call succeeded, so it has written the new handle through this pointer.
        (Role::CreateStream, SUCCESS) => forget_stream(unsafe { *(call.handles.out as *const _) }),
        (Role::BeginCapture, SUCCESS) => _ = CAPTURES.fetch_add(1, Ordering::Relaxed),
        // After a failure it is unknown whether the capture goes on, so each launch keeps asking.
        (Role::EndCapture, SUCCESS) => _ = CAPTURES.fetch_sub(1, Ordering::Relaxed),
        _ => {}
    }
    status
}

/// Makes the next use of this handle that of a new stream.
fn forget_stream(handle: usize) {
    state().recorder.live_streams.remove(&StreamRef { handle, ..StreamRef::default() });
}

#[inline]
fn list(call: &Call<'_>) -> u32 {
    let (on, start) = (call.stream_ref(), now());
    let (status, end) = (call.forward(), now());
    let waits =
        matches!(call.function.role, Role::AwaitStream | Role::AwaitDevice | Role::AwaitAll);
    if status != SUCCESS && waits {
        return status;
    }
    let may_be_empty =
        !waits && (status != SUCCESS || is_captured(call, on) || moves_nothing(call));
    let operands =
        (status == SUCCESS && call.function.role == Role::Launch).then(|| call.operands());
    let host_function = operands.and_then(|operands| operands.get(Operand::HostKernel));
    let kernel = host_function.or_else(|| operands?.get(Operand::Kernel)).unwrap_or(0);

    let mut locked = state();
    let thread = locked.thread_number();
    let stream = locked.stream_index(on, thread);
    let key = Key { function: call.function.real, stream, kernel, may_be_empty };
    let mut operation = locked.recorder.known_operations.get(&key).copied();
    if operation.is_none() {
        drop(locked);
        // SAFETY: the kernel has just been launched.
        let kernel = call.in_runtime(|| unsafe {
            match call.function.api {
                _ if kernel == 0 => None,
                Api::Cuda => layouts::ask_cuda(kernel).and_then(|(name, _)| name),
                _ => layouts::hip_name(kernel, host_function.is_some()),
            }
        });
        let name = call.function.base_name.into();
        locked = state();
        locked.journal().define(&Definition::Operation {
            call: name,
            stream,
            kernel,
            may_be_empty,
        });
        locked.recorder.operations += 1;
        operation = Some(locked.recorder.operations);
        locked.recorder.known_operations.extend(operation.map(|number| (key, number)));
    }
    locked.journal().add([start, end], thread, operation.unwrap_or_default());
    status
}

/// Whether the call's work went into a graph. The null stream cannot be captured.
#[inline]
fn is_captured(call: &Call<'_>, on: StreamRef) -> bool {
    if CAPTURES.load(Ordering::Relaxed) == 0 || on.handle == 0 {
        return false;
    }
    let name = match call.function.api {
        Api::Cuda => "cuStreamIsCapturing",
        _ => "hipStreamIsCapturing",
    };
    let mut capture_status = 0;
    // SAFETY: both functions have this type, and the runtime has just accepted the stream.
    call.in_runtime(|| unsafe {
        resolve::function::<unsafe extern "C" fn(usize, &mut u32) -> u32>(name)
            .map(|ask| ask(on.handle, &mut capture_status))
    });
    capture_status != 0
}

/// Whether a copy or a memset that has succeeded may have needed no GPU: it is empty, it copies memory
/// onto itself, or both of its ends may be on the host.
#[inline]
fn moves_nothing(call: &Call<'_>) -> bool {
    /// The values of `hipMemcpyHostToHost` and `hipMemcpyDefault`.
    const MAYBE_ON_HOST: [u32; 2] = [0, 4];
    if !matches!(call.function.role, Role::Copy | Role::BlockingCopy) {
        return false;
    }
    let (operands, sizes) = (call.operands(), [Operand::Width, Operand::Height, Operand::Depth]);
    let kind = || call.frame.register(3) as u32;
    sizes.into_iter().any(|size| operands.get(size) == Some(0))
        || operands.get(Operand::From).is_some_and(|from| operands.get(Operand::To) == Some(from))
        || match call.function.base_name {
            "hipMemcpy" | "hipMemcpyAsync" | "hipMemcpyWithStream" => {
                MAYBE_ON_HOST.contains(&kind())
            }
            name => matches!(name, "cuMemcpy" | "cuMemcpyAsync"),
        }
}

impl State {
    #[inline]
    fn journal(&mut self) -> &mut Journal {
        self.recorder.journal.get_or_insert_with(|| Journal::start(self.log.path_with("journal")))
    }

    #[inline]
    fn thread_number(&mut self) -> u32 {
        let forks = FORKS.load(Ordering::Relaxed);
        if let Some((number, _)) = NUMBER.get().filter(|&(_, then)| then == forks) {
            return number;
        }
        // SAFETY: neither call has an argument, or can fail.
        let (id, pthread) = unsafe { (libc::syscall(libc::SYS_gettid), libc::pthread_self()) };
        self.journal().define(&Definition::Thread { id, pthread });
        self.recorder.threads += 1;
        NUMBER.set(Some((self.recorder.threads, forks)));
        self.recorder.threads
    }

    #[inline]
    fn stream_index(&mut self, on: StreamRef, thread: u32) -> usize {
        if let Some(&index) = self.recorder.live_streams.get(&on) {
            return index;
        }
        self.journal().define(&Definition::Stream { handle: on.handle as u64, thread });
        self.recorder.live_streams.insert(on, self.recorder.streams);
        self.recorder.streams += 1;
        self.recorder.streams - 1
    }
}
