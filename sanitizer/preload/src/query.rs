//! The C functions through which streamgate's own ranks ask what the sanitizer has seen.

use std::sync::atomic::Ordering;

use streamgate_hazards::{Order, Point, StreamRef};

use crate::{
    process::{THREAD, state},
    report::{MISUSES, UNORDERED},
    role::Api,
};

fn stream_ref(handle: usize, is_cuda: bool) -> StreamRef {
    let api = if is_cuda { Api::Cuda } else { Api::Hip };
    THREAD.with(|thread| thread.resolve_stream(api, false, handle))
}

#[unsafe(no_mangle)]
extern "C" fn sanitizer_streamgate_sanitizer_point(stream: usize, is_cuda: bool) -> Point {
    let on = stream_ref(stream, is_cuda);
    state().model.point(on)
}

#[unsafe(no_mangle)]
extern "C" fn sanitizer_streamgate_sanitizer_order(
    stream: usize,
    is_cuda: bool,
    point: Point,
) -> Order {
    let on = stream_ref(stream, is_cuda);
    state().model.order(on, point)
}

/// How often a destroyed handle has been used, or else how often work has been left unordered.
/// Unlike the log, the counts include repeats.
#[unsafe(no_mangle)]
extern "C" fn sanitizer_streamgate_sanitizer_findings(of_destroyed_handles: bool) -> u64 {
    if of_destroyed_handles { &MISUSES } else { &UNORDERED }.load(Ordering::Relaxed)
}
