//! What has been collected since tracing started. Every source writes here.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
};

use parking_lot::Mutex;
use streamgate_trace::{Annotation, Attribution, Call, GpuEvent, GpuKind, Span, Trace};

/// Bounds memory. Past this many, events are counted as dropped, which fails the row checks.
const MOST_EVENTS: usize = 4_000_000;

static RECORDING: Mutex<Option<Recording>> = Mutex::new(None);

/// What a call will make a GPU do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Nothing,
    Kernel,
    Copy { direction: &'static str, bytes: Option<u64> },
    Memset,
}

impl Intent {
    /// What a call of this name does, as far as the name tells.
    pub fn of(call: &str) -> Self {
        if call.contains("Memcpy") {
            let direction =
                ["HtoD", "DtoH", "DtoD"].into_iter().find(|direction| call.contains(direction));
            Self::Copy { direction: direction.unwrap_or("Unknown"), bytes: None }
        } else if call.contains("Memset") {
            Self::Memset
        } else if call.contains("Launch") && call.contains("Kernel") {
            Self::Kernel
        } else {
            Self::Nothing
        }
    }

    /// A copy or memset that takes no stream runs on the null stream.
    pub fn implied_stream(self, call: &str) -> Option<u64> {
        (matches!(self, Self::Copy { .. } | Self::Memset) && !call.contains("Async")).then_some(0)
    }
}

#[derive(Default)]
struct Recording {
    trace: Trace,
    intents: HashMap<u64, Intent>,
}

impl Recording {
    fn has_room(&mut self) -> bool {
        let trace = &mut self.trace;
        let room = trace.calls.len() + trace.gpu.len() + trace.annotations.len() < MOST_EVENTS;
        trace.dropped += u64::from(!room);
        room
    }
}

#[derive(Default)]
struct Open {
    /// The outermost call in progress on this thread, and how many are.
    call: Option<Call>,
    depth: u32,
    annotations: Vec<(String, u64)>,
}

thread_local! {
    static OPEN: RefCell<Open> = RefCell::default();
}

fn with_open<T>(change: impl FnOnce(&mut Open) -> Option<T>) -> Option<T> {
    // A thread that is ending can still call the runtime, after its own storage is gone.
    OPEN.try_with(|open| change(&mut open.borrow_mut())).ok().flatten()
}

fn add(change: impl FnOnce(&mut Recording)) {
    if let Some(recording) = RECORDING.lock().as_mut()
        && recording.has_room()
    {
        change(recording);
    }
}

fn thread() -> u64 {
    // SAFETY: no arguments.
    unsafe { libc::gettid() as u64 }
}

/// Returns false if a recording is already under way.
pub fn begin(source: String) -> bool {
    let mut recording = RECORDING.lock();
    let idle = recording.is_none();
    let trace = Trace { source, process: std::process::id(), ..Trace::default() };
    recording.get_or_insert(Recording { trace, ..Recording::default() });
    idle
}

/// A call made inside another, as the CUDA runtime makes driver calls, is part of the outer one.
pub fn enter(name: &str, correlation: u64, stream: Option<u64>, intent: Intent, now: u64) {
    if intent != Intent::Nothing {
        add(|recording| _ = recording.intents.insert(correlation, intent));
    }
    with_open(|open| {
        open.depth += 1;
        let span = Span { start: now, end: now };
        let call = open.call.get_or_insert_with(|| Call {
            name: name.into(),
            thread: thread(),
            correlation,
            span,
            stream,
        });
        if let (None, Some(_)) = (call.stream, stream) {
            (call.stream, call.correlation) = (stream, correlation);
        }
        Some(())
    });
}

pub fn exit(now: u64) {
    let finished = with_open(|open| {
        open.depth = open.depth.saturating_sub(1);
        open.call.take_if(|_| open.depth == 0)
    });
    if let Some(mut call) = finished {
        call.span.end = now;
        add(|recording| recording.trace.calls.push(call));
    }
}

pub fn push_annotation(name: String, now: u64) {
    with_open(|open| {
        open.annotations.push((name, now));
        Some(())
    });
}

pub fn pop_annotation(now: u64) {
    if let Some((name, start)) = with_open(|open| open.annotations.pop()) {
        let annotation = Annotation { name, thread: thread(), span: Span { start, end: now } };
        add(|recording| recording.trace.annotations.push(annotation));
    }
}

pub fn add_work(mut event: GpuEvent) {
    add(|recording| {
        // HIP does small copies and all memsets with kernels, which belong to the call that asked.
        // The tracer hook tells neither a copy's direction nor a memset from a copy.
        let vague = event.kind == GpuKind::Kernel || event.name == copy_name("Unknown");
        match (vague, recording.intents.get(&event.correlation)) {
            (true, Some(&Intent::Copy { direction, bytes })) => {
                (event.kind, event.name, event.bytes) =
                    (GpuKind::Copy, copy_name(direction), bytes);
            }
            (true, Some(Intent::Memset)) => {
                (event.kind, event.name) = (GpuKind::Memset, "Memset".into())
            }
            _ => {}
        }
        recording.trace.gpu.push(event);
    });
}

/// Kineto's name for a copy.
pub fn copy_name(direction: &str) -> String {
    format!("Memcpy {direction}")
}

pub fn add_dropped(count: u64) {
    RECORDING.lock().iter_mut().for_each(|recording| recording.trace.dropped += count);
}

/// Whether every call that asked for GPU work has a record of it.
pub fn is_complete() -> bool {
    RECORDING.lock().iter().all(|recording| {
        let seen: HashSet<u64> =
            recording.trace.gpu.iter().map(|event| event.correlation).collect();
        recording.intents.keys().all(|correlation| seen.contains(correlation))
    })
}

/// Ends the recording and files its work by stream.
pub fn finish() -> Option<Trace> {
    let mut trace = RECORDING.lock().take()?.trace;
    trace.gpu.sort_by_key(|event| (event.span.start, event.correlation));
    Attribution::ByStream.apply(&mut trace);
    Some(trace)
}

#[cfg(test)]
mod tests {
    use streamgate_trace::Row;

    use super::*;

    fn dispatch(correlation: u64) -> GpuEvent {
        let (name, span) = ("__amd_rocclr_copyBuffer".into(), Span { start: correlation, end: 99 });
        GpuEvent {
            kind: GpuKind::Kernel,
            name,
            row: Row::default(),
            queue: Some(4),
            correlation,
            span,
            bytes: None,
        }
    }

    #[test]
    fn work_is_filed_under_the_stream_taken_at_entry() {
        assert!(begin("test".into()) && !begin("again".into()));
        // A blit whose record arrives before its call returns.
        enter("hipMemcpyHtoDAsync", 1, Some(0xa0), Intent::of("hipMemcpyHtoDAsync"), 10);
        add_work(dispatch(1));
        exit(11);
        // A runtime call whose stream shows only in the driver call inside it.
        enter("cudaLaunchKernel", 2, None, Intent::Nothing, 20);
        enter("cuLaunchKernel", 2, Some(0xb0), Intent::of("cuLaunchKernel"), 21);
        exit(22);
        exit(23);
        assert!(!is_complete());
        add_work(dispatch(2));
        assert!(is_complete());

        let trace = finish().unwrap();
        let work: Vec<_> = trace.gpu.iter().map(|event| (event.kind, event.row.number)).collect();
        assert_eq!(work, [(GpuKind::Copy, 1), (GpuKind::Kernel, 2)]);
        assert_eq!(trace.gpu[0].name, "Memcpy HtoD");
        let calls: Vec<_> =
            trace.calls.iter().map(|call| (call.name.as_str(), call.span.end)).collect();
        assert_eq!(calls, [("hipMemcpyHtoDAsync", 11), ("cudaLaunchKernel", 23)]);
    }
}
