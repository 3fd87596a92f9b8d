//! Turns what the HIP stand-in reports into callbacks and buffered records.

use std::{
    cell::RefCell,
    ffi::{CStr, CString, c_void},
    mem,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    },
};

use super::{
    layout::*,
    services::{self, Record, SERVICES},
};
use crate::{
    Release,
    bridge::{Bridge, Finished, Origin, Work},
    hsa, release,
};

pub static BRIDGE: Bridge = Bridge { enter, exit, queued, kernel_loaded, finished };
/// Counts the queued work for which the SDK has not yet made a record.
pub static UNFINISHED: LazyLock<hsa::Signal> = LazyLock::new(hsa::Signal::default);

/// One tool's callback, with the user data that it can keep from a call's enter to its exit.
struct Listener {
    context: u64,
    function: usize,
    data: usize,
    user_data: u64,
}

struct Call {
    operation: i32,
    correlation: u64,
    payload: HipPayload,
    listeners: Vec<Listener>,
}

thread_local! {
    static CALLS: RefCell<Vec<Call>> = const { RefCell::new(Vec::new()) };
}

fn next_correlation() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn thread() -> u64 {
    // SAFETY: the system call takes no arguments. glibc 2.28 has no function for it.
    unsafe { libc::syscall(libc::SYS_gettid) as u64 }
}

fn listeners(kind: u32, operation: i32) -> Vec<Listener> {
    listeners_of(kind, operation, |_, is_started| is_started)
}

fn listeners_of(kind: u32, operation: i32, is_wanted: impl Fn(u64, bool) -> bool) -> Vec<Listener> {
    let services = SERVICES.read();
    let all = (1..)
        .zip(&services.contexts)
        .filter(|(id, context)| is_wanted(*id, context.started))
        .flat_map(|(id, context)| context.callbacks.iter().map(move |service| (id, service)));
    all.filter(|(_, service)| service.kind == kind)
        .filter(|(_, service)| {
            service.operations.is_empty() || service.operations.contains(&operation)
        })
        .map(|(context, service)| Listener {
            context,
            function: service.function,
            data: service.data,
            user_data: 0,
        })
        .collect()
}

impl Listener {
    fn notify<P>(&mut self, kind: u32, operation: i32, phase: u32, id: u64, payload: &mut P) {
        let payload = (&raw mut *payload).cast();
        match release() {
            Release::Six => self.call(kind, operation, phase, [id, 0], payload),
            Release::Seven => self.call(kind, operation, phase, [id, 0, 0], payload),
        }
    }

    fn call<const IDS: usize>(
        &mut self,
        kind: u32,
        operation: i32,
        phase: u32,
        correlation: [u64; IDS],
        payload: *mut c_void,
    ) {
        let record = CallbackRecord {
            context: self.context,
            thread: thread(),
            correlation,
            kind,
            operation,
            phase,
            payload,
        };
        // SAFETY: the tool registered this function, and expects the record layout of the SDK
        // version that it was given.
        unsafe {
            mem::transmute::<usize, Callback<IDS>>(self.function)(
                record,
                &mut self.user_data,
                self.data as _,
            )
        }
    }
}

impl Call {
    fn notify(&mut self, phase: u32) {
        for listener in &mut self.listeners {
            listener.notify(
                CALLBACK_HIP_RUNTIME_API,
                self.operation,
                phase,
                self.correlation,
                &mut self.payload,
            );
        }
    }
}

fn enter(name: &'static CStr, arguments: &[u8]) {
    let operation = services::operation_id(name);
    let mut payload =
        HipPayload { size: size_of::<HipPayload>() as u64, arguments: [0; _], status: 0 };
    payload.arguments[..arguments.len()].copy_from_slice(arguments);
    let listeners = listeners(CALLBACK_HIP_RUNTIME_API, operation);
    let mut call = Call { operation, correlation: next_correlation(), payload, listeners };
    call.notify(PHASE_ENTER);
    // An exiting thread may have destroyed its thread-local stack of calls. Its calls then go
    // untraced.
    let _ = CALLS.try_with(|calls| calls.borrow_mut().push(call));
}

fn exit(status: u32) {
    if let Ok(Some(mut call)) = CALLS.try_with(|calls| calls.borrow_mut().pop()) {
        call.payload.status = status.into();
        call.notify(PHASE_EXIT);
    }
}

/// Reports newly queued work. As in the real SDK, the work gets the correlation id of this thread's
/// current call, even if another call made it.
fn queued(device: u32, work: Work) -> Option<Origin> {
    static SEQUENCE: AtomicU64 = AtomicU64::new(1);
    let contexts = SERVICES.read().started().fold(0, |bits, (id, _)| bits | 1 << id);
    if contexts == 0 {
        return None;
    }
    let innermost = CALLS.try_with(|calls| calls.borrow().last().map(|call| call.correlation));
    let correlation = innermost.ok().flatten().unwrap_or_else(next_correlation);
    let sequence = SEQUENCE.fetch_add(1, Ordering::Relaxed);
    let origin = Origin { correlation, thread: thread(), sequence, contexts };
    UNFINISHED.add(1);
    match record(&Finished { origin, device, start: 0, end: 0, work }) {
        Record::Dispatch(Dispatch { info, .. }) => {
            announce(CALLBACK_KERNEL_DISPATCH, DISPATCH_ENQUEUE, correlation, info);
        }
        Record::Copy(Copy { span, to_agent, from_agent, bytes, .. }) => {
            announce(
                CALLBACK_MEMORY_COPY,
                span.operation,
                correlation,
                [to_agent, from_agent, bytes],
            );
        }
    }
    Some(origin)
}

/// Runs the completion callbacks of each context that was started when the work was queued.
fn complete<T>(done: &Finished, kind: u32, operation: i32, phase: u32, work: T) {
    let size = size_of::<Queued<T>>() as u64;
    let mut payload = Queued { size, times: [done.start, done.end], work };
    let was_running = |id: u64| done.origin.contexts & 1 << id != 0;
    for mut listener in listeners_of(kind, operation, |id, _| was_running(id)) {
        listener.notify(kind, operation, phase, done.origin.correlation, &mut payload);
    }
}

/// Runs the callbacks for newly queued work. Only their enter phase is modelled.
fn announce<T>(kind: u32, operation: i32, correlation: u64, work: T) {
    let mut payload = Queued { size: size_of::<Queued<T>>() as u64, times: [0; _], work };
    for mut listener in listeners(kind, operation) {
        listener.notify(kind, operation, PHASE_ENTER, correlation, &mut payload);
    }
}

fn kernel_loaded(kernel: u64, name: &CStr) {
    // The SDK reports the kernel descriptor's name, in memory that is valid only during the
    // callback.
    let name =
        CString::new([name.to_bytes(), b".kd"].concat()).expect("a C string has no NUL inside");
    let size = size_of::<KernelSymbol>() as u64;
    let mut symbol =
        KernelSymbol { size, kernel, code_object: 1, name: name.as_ptr(), rest: [0; _] };
    for mut listener in listeners(CALLBACK_CODE_OBJECT, KERNEL_SYMBOL_REGISTER) {
        listener.notify(CALLBACK_CODE_OBJECT, KERNEL_SYMBOL_REGISTER, PHASE_ENTER, 0, &mut symbol);
    }
}

fn buffer_kind(work: Work) -> u32 {
    match work {
        Work::Dispatch { .. } => BUFFER_KERNEL_DISPATCH,
        Work::Copy { .. } => BUFFER_MEMORY_COPY,
    }
}

fn finished(done: &Finished) {
    match record(done) {
        Record::Dispatch(Dispatch { info, .. }) => {
            complete(done, CALLBACK_KERNEL_DISPATCH, DISPATCH_COMPLETE, PHASE_NONE, info);
        }
        Record::Copy(Copy { span, to_agent, from_agent, bytes, .. }) => {
            let work = [to_agent, from_agent, bytes];
            complete(done, CALLBACK_MEMORY_COPY, span.operation, PHASE_EXIT, work);
        }
    }
    let buffers: Vec<_> = {
        let services = SERVICES.read();
        let wanted =
            (1..).zip(&services.contexts).filter(|(id, _)| done.origin.contexts & 1 << id != 0);
        let all = wanted.flat_map(|(_, context)| &context.buffered);
        all.filter(|service| service.0 == buffer_kind(done.work)).map(|service| service.1).collect()
    };
    buffers.into_iter().for_each(|buffer| buffer.push(record(done)));
    UNFINISHED.add(-1);
}

fn record(done: &Finished) -> Record {
    let kind = buffer_kind(done.work);
    let span = |size: usize, operation| Span {
        size: size as u64,
        kind,
        operation,
        correlation: [done.origin.correlation, 0],
        thread: done.origin.thread,
        start: done.start,
        end: done.end,
    };
    let agent = |gpu: Option<u32>| services::agent_id(gpu.map_or(0, |gpu| gpu + 1));
    match done.work {
        Work::Dispatch { queue, kernel, blocks, block } => Record::Dispatch(Dispatch {
            span: span(size_of::<Dispatch>(), DISPATCH_COMPLETE),
            info: DispatchInfo {
                size: size_of::<DispatchInfo>() as u64,
                agent: agent(Some(done.device)),
                queue,
                kernel,
                dispatch: done.origin.sequence,
                segment_sizes: [0; _],
                workgroup: [block, 1, 1],
                grid: [blocks.wrapping_mul(block), 1, 1],
                reserved: [0; _],
            },
        }),
        Work::Copy { to_gpu, from_gpu, to, from, bytes } => {
            let size = if release() == Release::Six {
                mem::offset_of!(Copy, addresses)
            } else {
                size_of::<Copy>()
            };
            let operation = match (to_gpu, from_gpu) {
                (Some(_), Some(_)) => COPY_DEVICE_TO_DEVICE,
                (Some(_), None) => COPY_HOST_TO_DEVICE,
                (None, _) => COPY_DEVICE_TO_HOST,
            };
            let (to_agent, from_agent) = (agent(to_gpu), agent(from_gpu));
            let addresses = [to as u64, from as u64];
            Record::Copy(Copy {
                span: span(size, operation),
                to_agent,
                from_agent,
                bytes: bytes as u64,
                addresses,
            })
        }
    }
}
