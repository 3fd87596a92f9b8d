//! Streams: their lifetime, the special handles, and the order between their packets.

use std::{cell::RefCell, collections::HashMap, sync::Arc};

use streamgate_gpu::bindings::hip::*;

use super::{
    Status,
    engine::Engine,
    handle::StreamHandle,
    packet::{Job, Signal},
    stale::{self, Call},
    state::{self, State, Stream, StreamKind},
};

pub const HIGHEST_PRIORITY: i32 = -1;
pub const LOWEST_PRIORITY: i32 = 1;

/// A thread's per-thread streams, by device. They are destroyed when the thread exits.
#[derive(Default)]
struct ThreadStreams(HashMap<u32, StreamHandle>);

impl Drop for ThreadStreams {
    fn drop(&mut self) {
        for &handle in self.0.values() {
            let _ = destroy(handle);
        }
    }
}

thread_local! {
    static THREAD_STREAMS: RefCell<ThreadStreams> = RefCell::default();
}

impl State {
    fn add_stream(&mut self, device: u32, kind: StreamKind, priority: i32) -> StreamHandle {
        let handle = self
            .free_handles
            .pop()
            .unwrap_or_else(|| StreamHandle(Box::into_raw(Box::new([0u64; 8])) as usize));
        let stream = Stream {
            device,
            id: self.streams_made,
            kind,
            queue: self.acquire_queue(device, priority),
            priority,
            tail: None,
            capture: None,
        };
        self.streams_made += 1;
        self.streams.insert(handle, stream);
        handle
    }

    /// Turns a handle that a program passed to `call` into a key of `streams`. The null and
    /// per-thread streams are created on first use.
    ///
    /// For a destroyed stream, the error is the status that the call must return at once, and can
    /// be `hipSuccess`.
    pub fn resolve(&mut self, handle: StreamHandle, call: Call) -> Status<StreamHandle> {
        let device = state::current_device();
        match handle {
            StreamHandle::NULL | StreamHandle::LEGACY => {
                let existing = self.devices[device as usize].null_stream;
                let null = existing.unwrap_or_else(|| self.add_stream(device, StreamKind::Null, 0));
                self.devices[device as usize].null_stream = Some(null);
                Ok(null)
            }
            StreamHandle::PER_THREAD => Ok(THREAD_STREAMS.with_borrow_mut(|streams| {
                *streams
                    .0
                    .entry(device)
                    .or_insert_with(|| self.add_stream(device, StreamKind::Blocking, 0))
            })),
            _ if self.streams.contains_key(&handle) => Ok(handle),
            _ => Err(stale::outcome(call, handle)),
        }
    }

    /// The unfinished work that the stream's next packet must follow: the stream's own, and
    /// whatever implicit synchronisation with the null stream adds.
    fn predecessors(&self, key: StreamHandle) -> Vec<Arc<Signal>> {
        let stream = &self.streams[&key];
        let implicit = self.streams.values().filter(|other| {
            other.device == stream.device
                && matches!(
                    (stream.kind, other.kind),
                    (StreamKind::Null, StreamKind::Blocking)
                        | (StreamKind::Blocking, StreamKind::Null)
                )
        });
        implicit
            .chain([stream])
            .filter_map(|stream| stream.tail.clone())
            .filter(|tail| !tail.is_done())
            .collect()
    }

    /// Fails if the stream is being captured. Calls that the simulator cannot capture check this
    /// first.
    pub fn check_not_capturing(&self, key: StreamHandle) -> Status {
        self.streams[&key].capture.map_or(Ok(()), |_| Err(hipErrorStreamCaptureUnsupported))
    }

    pub fn queue_id(&self, key: StreamHandle) -> u64 {
        let stream = &self.streams[&key];
        self.devices[stream.device as usize].queues[stream.queue].id
    }

    /// Puts a packet on the stream's hardware queue.
    pub fn enqueue(
        &mut self,
        key: StreamHandle,
        also_after: Option<Arc<Signal>>,
        job: Option<Job>,
    ) -> Arc<Signal> {
        let mut after = self.predecessors(key);
        after.extend(also_after);
        let stream = self.streams.get_mut(&key).expect("the key is resolved");
        let signal = self.devices[stream.device as usize].queues[stream.queue]
            .engine
            .submit(stream.id, after, job);
        stream.tail.insert(signal).clone()
    }

    /// Puts a copy on a copy engine, in the stream's order but on none of its queues.
    pub fn enqueue_copy(&mut self, key: StreamHandle, to_device: bool, job: Job) -> Arc<Signal> {
        let after = self.predecessors(key);
        let stream = self.streams.get_mut(&key).expect("the key is resolved");
        let engine = self.devices[stream.device as usize].copy_engines[usize::from(to_device)]
            .get_or_insert_with(|| Engine::start("sim-sdma".into(), stream.device));
        stream.tail.insert(engine.submit(stream.id, after, Some(job))).clone()
    }
}

pub fn create(flags: u32, priority: i32) -> Status<StreamHandle> {
    let kind = match flags {
        hipStreamDefault => StreamKind::Blocking,
        hipStreamNonBlocking => StreamKind::NonBlocking,
        _ => return Err(hipErrorInvalidValue),
    };
    Ok(state::lock().add_stream(
        state::current_device(),
        kind,
        priority.clamp(HIGHEST_PRIORITY, LOWEST_PRIORITY),
    ))
}

/// Destroys a stream and waits for its work. The handle is invalid at once, but is not reused until
/// that work has ended.
pub fn destroy(handle: StreamHandle) -> Status {
    if handle.0 <= StreamHandle::PER_THREAD.0 {
        return Err(hipErrorInvalidHandle);
    }
    let mut state = state::lock();
    let stream =
        state.streams.remove(&handle).ok_or_else(|| stale::outcome(Call::Destroy, handle))?;
    state.devices[stream.device as usize].draining.extend(stream.tail.clone());
    drop(state);

    stream.tail.inspect(|tail| tail.wait());

    let mut state = state::lock();
    let device = &mut state.devices[stream.device as usize];
    device.draining.retain(|signal| !signal.is_done());
    device.queues[stream.queue].users -= 1;
    state.free_handles.push(handle);
    Ok(())
}

/// The signals that a synchronize or a query of the stream depends on.
fn pending(handle: StreamHandle, call: Call) -> Status<Vec<Arc<Signal>>> {
    let mut state = state::lock();
    let key = state.resolve(handle, call)?;
    state.check_not_capturing(key)?;
    Ok(match &state.streams[&key] {
        Stream { kind: StreamKind::Null, .. } => state.predecessors(key),
        stream => stream.tail.iter().cloned().collect(),
    })
}

pub fn synchronize(handle: StreamHandle) -> Status {
    pending(handle, Call::Synchronize)?.iter().for_each(|signal| signal.wait());
    Ok(())
}

pub fn query(handle: StreamHandle) -> Status {
    if pending(handle, Call::Query)?.iter().all(|signal| signal.is_done()) {
        Ok(())
    } else {
        Err(hipErrorNotReady)
    }
}

pub fn inspect<T>(handle: StreamHandle, call: Call, read: impl FnOnce(&Stream) -> T) -> Status<T> {
    let mut state = state::lock();
    let key = state.resolve(handle, call)?;
    Ok(read(&state.streams[&key]))
}
