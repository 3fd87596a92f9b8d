//! Turns what the HIP stand-in reports into callbacks and buffered records.

use std::{
    cell::RefCell,
    ffi::{CStr, CString, c_void},
    mem,
    sync::atomic::{AtomicU64, Ordering},
};

use super::{
    layout::*,
    services::{self, Record, SERVICES},
};
use crate::{
    Release, release,
    tap::{Finished, Origin, Tap, Work},
};

pub static TAP: Tap = Tap { enter, exit, origin, kernel_loaded, finished };

/// One tool's callback, with the word that it may carry from enter to exit.
struct Listener {
    context: u64,
    function: usize,
    data: usize,
    carried: u64,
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
    // SAFETY: no arguments.
    unsafe { libc::gettid() as u64 }
}

fn listeners(kind: u32, operation: i32) -> Vec<Listener> {
    let services = SERVICES.read();
    let all = services
        .started()
        .flat_map(|(id, context)| context.callbacks.iter().map(move |service| (id, service)));
    all.filter(|(_, service)| service.kind == kind)
        .filter(|(_, service)| {
            service.operations.is_empty() || service.operations.contains(&operation)
        })
        .map(|(context, service)| Listener {
            context,
            function: service.function,
            data: service.data,
            carried: 0,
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
        // SAFETY: the tool gave this function for the record layout of the version it was told.
        unsafe {
            mem::transmute::<usize, Callback<IDS>>(self.function)(
                record,
                &mut self.carried,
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
    // A thread that is ending may have lost the stack already; its calls then go untraced.
    let _ = CALLS.try_with(|calls| calls.borrow_mut().push(call));
}

fn exit(status: u32) {
    if let Ok(Some(mut call)) = CALLS.try_with(|calls| calls.borrow_mut().pop()) {
        call.payload.status = status.into();
        call.notify(PHASE_EXIT);
    }
}

fn origin() -> Option<Origin> {
    SERVICES.read().started().any(|(_, context)| !context.buffered.is_empty()).then(|| {
        let innermost = CALLS.try_with(|calls| calls.borrow().last().map(|call| call.correlation));
        Origin {
            correlation: innermost.ok().flatten().unwrap_or_else(next_correlation),
            thread: thread(),
        }
    })
}

fn kernel_loaded(kernel: u64, name: &CStr) {
    // The name is the kernel descriptor's, and does not outlive the callback.
    let name =
        CString::new([name.to_bytes(), b".kd"].concat()).expect("a C string has no NUL inside");
    let size = size_of::<KernelSymbol>() as u64;
    let mut symbol =
        KernelSymbol { size, kernel, code_object: 1, name: name.as_ptr(), rest: [0; _] };
    for mut listener in listeners(CALLBACK_CODE_OBJECT, KERNEL_SYMBOL_REGISTER) {
        listener.notify(CALLBACK_CODE_OBJECT, KERNEL_SYMBOL_REGISTER, PHASE_ENTER, 0, &mut symbol);
    }
}

fn finished(done: &Finished) {
    let kind = if matches!(done.work, Work::Copy { .. }) {
        BUFFER_MEMORY_COPY
    } else {
        BUFFER_KERNEL_DISPATCH
    };
    let buffers: Vec<_> = {
        let services = SERVICES.read();
        let all = services.started().flat_map(|(_, context)| &context.buffered);
        all.filter(|service| service.0 == kind).map(|service| service.1).collect()
    };
    buffers.into_iter().for_each(|buffer| buffer.push(record(done, kind)));
}

fn record(done: &Finished, kind: u32) -> Record {
    let span = |size: usize, operation| Span {
        size: size as u64,
        kind,
        operation,
        correlation: [done.origin.correlation, 0],
        thread: done.origin.thread,
        start: done.start,
        end: done.end,
    };
    let (cpu, gpu) = (services::agent_id(0), services::agent_id(done.device + 1));
    match done.work {
        Work::Dispatch { queue, kernel, blocks, block } => Record::Dispatch(Dispatch {
            span: span(size_of::<Dispatch>(), DISPATCH_COMPLETE),
            info_size: (size_of::<Dispatch>() - size_of::<Span>()) as u64,
            agent: gpu,
            queue,
            kernel,
            dispatch: done.origin.correlation,
            segment_sizes: [0; _],
            workgroup: [block, 1, 1],
            grid: [blocks.wrapping_mul(block), 1, 1],
            reserved: [0; _],
        }),
        Work::Copy { to_device, to, from, bytes } => {
            let size = if release() == Release::Six {
                mem::offset_of!(Copy, addresses)
            } else {
                size_of::<Copy>()
            };
            let (operation, to_agent, from_agent) = if to_device {
                (COPY_HOST_TO_DEVICE, gpu, cpu)
            } else {
                (COPY_DEVICE_TO_HOST, cpu, gpu)
            };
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
