//! Tracks the runtime calls and the annotations that each thread has entered and not yet left.

use std::cell::{Cell, RefCell};

use streamgate_trace::{Span, spool::Record};

use crate::{
    recording, session,
    signature::{Signature, Values},
};

/// The runtimes nest their calls two or three deep. Calls that are nested deeper than this limit
/// are not recorded.
const MAX_DEPTH: usize = 8;

#[derive(Clone, Copy)]
struct OpenCall {
    signature: &'static Signature,
    correlation: u64,
    start: i64,
    values: Values,
    expects_work: bool,
}

/// One thread's stack of open calls. The struct has no destructor, since a thread that is ending
/// can still call the runtime.
struct Thread {
    id: Cell<u32>,
    /// The device, or on CUDA the context, that is current.
    context: Cell<u32>,
    /// The number of the recording that `depth` belongs to. A call that outlasts a recording gets
    /// no exit callback.
    recording: Cell<u32>,
    depth: Cell<usize>,
    open: [Cell<Option<OpenCall>>; MAX_DEPTH],
}

thread_local! {
    static THREAD: Thread = const {
        Thread {
            id: Cell::new(0),
            context: Cell::new(0),
            recording: Cell::new(0),
            depth: Cell::new(0),
            open: [const { Cell::new(None) }; MAX_DEPTH],
        }
    };
    static ANNOTATIONS: RefCell<Vec<(String, i64)>> = const { RefCell::new(Vec::new()) };
}

fn thread_id() -> u32 {
    // SAFETY: the system call has no arguments and cannot fail. glibc 2.28 has no function for it.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Notes that this thread has entered a call. The stream is saved here, since a GPU record can
/// arrive before the call returns.
#[inline]
pub fn enter(signature: &'static Signature, mut values: Values, correlation: u64, now: i64) {
    let Some(recording) = session::current() else { return };
    THREAD.with(|thread| {
        if thread.recording.replace(recording) != recording {
            thread.depth.set(0);
            // The thread id is read again, since a forked child starts a new recording and has
            // another id.
            thread.id.set(thread_id());
        }
        values.device.inspect(|&device| thread.context.set(device));
        let depth = thread.depth.replace(thread.depth.get() + 1);
        if let (None, Some(outer)) = (values.stream, depth.checked_sub(1)) {
            values.stream =
                thread.open.get(outer).and_then(Cell::get).and_then(|outer| outer.values.stream);
        }
        let open = OpenCall { signature, correlation, start: now, values, expects_work: false };
        thread.open.get(depth).inspect(|slot| slot.set(Some(open)));
    });
}

impl Thread {
    fn innermost(&self) -> Option<&Cell<Option<OpenCall>>> {
        self.open.get(self.depth.get().checked_sub(1)?)
    }
}

/// The correlation id of the call that this thread is in.
#[inline]
pub fn innermost() -> Option<u64> {
    THREAD.with(|thread| Some(thread.innermost()?.get()?.correlation))
}

/// Notes that this thread's current call has queued work. For a launch, a copy or a memset, a GPU
/// record is then expected.
///
/// Returns the call's stream and device, once for each call that asks for work.
#[inline]
pub fn expect_work() -> Option<(u64, u32)> {
    THREAD.with(|thread| {
        let slot = thread.innermost()?;
        let open = slot.get().filter(|open| open.signature.makes_work && !open.expects_work)?;
        slot.set(Some(OpenCall { expects_work: true, ..open }));
        if open.signature.kind.is_some() {
            recording::expect_work(open.correlation);
        }
        Some((open.values.stream?, thread.context.get()))
    })
}

/// Notes that this thread's innermost call has returned, and records the call.
#[inline]
pub fn exit(now: i64) {
    THREAD.with(|thread| {
        let Some(depth) = thread.depth.get().checked_sub(1) else { return };
        thread.depth.set(depth);
        // A nested call is internal to the runtime, and is recorded only if GPU work can have its
        // correlation id.
        let open = thread
            .open
            .get(depth)
            .and_then(Cell::take)
            .filter(|open| depth == 0 || open.signature.makes_work);
        if let Some(OpenCall { signature, correlation, start, values, .. }) = open {
            let (Values { stream, event, direction, bytes, .. }, span) =
                (values, Span { start, end: now });
            let (name, context, thread) = (signature.name, thread.context.get(), thread.id.get());
            let record = Record::Call {
                name,
                thread,
                context,
                correlation,
                span,
                stream,
                event,
                direction,
                bytes,
            };
            recording::add_call(&record, signature.capture, signature.makes_work, correlation);
        }
    });
}

pub fn push_annotation(name: String, now: i64) {
    let _ = ANNOTATIONS.try_with(|open| open.borrow_mut().push((name, now)));
}

pub fn pop_annotation(now: i64) {
    if let Ok(Some((name, start))) = ANNOTATIONS.try_with(|open| open.borrow_mut().pop()) {
        let (thread, span) = (thread_id(), Span { start, end: now });
        recording::add_named(name.as_bytes(), |name| Record::Range { name, thread, span });
    }
}
