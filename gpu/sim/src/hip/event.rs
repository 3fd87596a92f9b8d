//! Events and stream waits, including the waits that HIP silently skips.

use std::sync::Arc;

use streamgate_gpu::bindings::hip::*;

use super::{
    Status,
    handle::{EventHandle, StreamHandle},
    packet::Signal,
    stale::Call,
    state::{self, Event, State},
};

pub fn create(flags: u32) -> Status<EventHandle> {
    let fences = hipEventDisableSystemFence | hipEventReleaseToDevice | hipEventReleaseToSystem;
    let known = hipEventBlockingSync | hipEventDisableTiming | hipEventInterprocess | fences;
    let timed = flags & hipEventDisableTiming == 0;
    if flags & !known != 0
        || (flags & fences).count_ones() > 1
        || (flags & hipEventInterprocess != 0 && timed)
    {
        return Err(hipErrorInvalidValue);
    }
    let handle = EventHandle(Box::into_raw(Box::new(0u64)) as usize);
    let event = Event {
        device: state::current_device(),
        timed,
        signal: None,
        remembered_stream: None,
        capture: None,
    };
    state::lock().events.insert(handle, event);
    Ok(handle)
}

pub fn destroy(handle: EventHandle) -> Status {
    state::lock().events.remove(&handle).ok_or(hipErrorInvalidHandle)?;
    // SAFETY: `create` made the handle from a box, and removing it from the table made this the
    // only owner.
    drop(unsafe { Box::from_raw(handle.0 as *mut u64) });
    Ok(())
}

impl State {
    pub fn event(&mut self, handle: EventHandle) -> Status<&mut Event> {
        self.events.get_mut(&handle).ok_or(hipErrorInvalidHandle)
    }

    pub fn bind_event(&mut self, handle: EventHandle, signal: Arc<Signal>) -> Status {
        self.event(handle).map(|event| event.signal = Some(signal))
    }
}

pub fn record(handle: EventHandle, stream: StreamHandle) -> Status {
    let mut state = state::lock();
    state.event(handle)?;
    let key = state.resolve(stream, Call::Record)?;
    record_on(&mut state, handle, key)
}

pub fn record_on(state: &mut State, handle: EventHandle, key: StreamHandle) -> Status {
    if state.event(handle)?.device != state.streams[&key].device {
        return Err(hipErrorInvalidHandle);
    }
    let capture = state.streams[&key].capture;
    let event = state.event(handle)?;
    (event.remembered_stream, event.capture) = (Some(key), capture);
    if capture.is_some() {
        return Ok(());
    }
    let marker = state.enqueue(key, None, None);
    state.bind_event(handle, marker)
}

pub fn stream_wait(stream: StreamHandle, handle: EventHandle) -> Status {
    let mut state = state::lock();
    let key = state.resolve(stream, Call::Wait)?;
    wait_on(&mut state, key, handle)
}

pub fn wait_on(state: &mut State, key: StreamHandle, handle: EventHandle) -> Status {
    let event = state.event(handle)?;
    let (signal, remembered, capture) =
        (event.signal.clone(), event.remembered_stream, event.capture);
    if capture.is_some() && state.streams.values().any(|stream| stream.capture == capture) {
        state.streams.entry(key).and_modify(|waiter| waiter.capture = capture);
        return Ok(());
    }
    // HIP assumes that an event is complete if the stream of its last record has been destroyed.
    let presumed_done = remembered.is_some_and(|stream| !state.streams.contains_key(&stream));
    if let Some(signal) = signal.filter(|signal| !presumed_done && !signal.is_done()) {
        state.enqueue(key, Some(signal), None);
    }
    Ok(())
}

fn signal(handle: EventHandle) -> Status<Option<Arc<Signal>>> {
    Ok(state::lock().event(handle)?.signal.clone())
}

pub fn query(handle: EventHandle) -> Status {
    if signal(handle)?.is_none_or(|signal| signal.is_done()) {
        Ok(())
    } else {
        Err(hipErrorNotReady)
    }
}

pub fn synchronize(handle: EventHandle) -> Status {
    signal(handle)?.inspect(|signal| signal.wait());
    Ok(())
}

pub fn elapsed_ms(start: EventHandle, stop: EventHandle) -> Status<f32> {
    let mut state = state::lock();
    let mut time = |handle| {
        let event = state.event(handle)?;
        let signal = event.signal.as_ref().filter(|_| event.timed).ok_or(hipErrorInvalidHandle)?;
        signal.span().map(|(_, end)| end as i64).ok_or(hipErrorNotReady)
    };
    let start = time(start)?;
    Ok((time(stop)? - start) as f32 / 1e6)
}
