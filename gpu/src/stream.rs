//! Streams and events that own their handles.

use std::mem::ManuallyDrop;

use crate::{
    Error, Result, Runtime, StreamClass,
    handle::{EventHandle, StreamHandle},
    open_groups::{self, Resource},
};

impl StreamHandle {
    /// Whether the handle belongs to a live stream now, or `None` if the runtime has no safe way to
    /// test that.
    pub fn is_live(self, runtime: Runtime) -> Option<bool> {
        runtime.0.is_live_stream(self)
    }
}

/// A stream. One made by [`Stream::create`] is destroyed when dropped.
pub struct Stream {
    pub(crate) runtime: Runtime,
    pub(crate) handle: StreamHandle,
    owned: bool,
}

impl Stream {
    /// A new non-blocking stream on the current device.
    pub fn create(runtime: Runtime) -> Result<Self> {
        Ok(Self { runtime, handle: runtime.0.create_stream()?, owned: true })
    }

    /// A new stream of this class on the current device.
    pub fn create_as(runtime: Runtime, class: StreamClass) -> Result<Self> {
        Ok(Self { runtime, handle: runtime.0.create_stream_as(class)?, owned: true })
    }

    /// The null stream of whichever device is current.
    pub fn null(runtime: Runtime) -> Self {
        Self { runtime, handle: StreamHandle::NULL, owned: false }
    }

    /// The null stream under its other handle, `hipStreamLegacy`, which old releases of HIP lack.
    pub fn legacy(runtime: Runtime) -> Self {
        Self { runtime, handle: StreamHandle::LEGACY, owned: false }
    }

    /// The per-thread default stream of the calling thread and the current device. It synchronises
    /// with the null stream.
    pub fn per_thread(runtime: Runtime) -> Self {
        Self { runtime, handle: StreamHandle::PER_THREAD, owned: false }
    }

    /// Takes ownership of the stream, so that dropping this value destroys it.
    ///
    /// # Safety
    /// If other code destroys the stream too, the second destroy is a use after free inside the
    /// runtime.
    pub unsafe fn owning(mut self) -> Self {
        self.owned = true;
        self
    }

    /// Wraps a stream that other code owns. This is the only way to use a handle without proof that
    /// it is live, and so the only way to reproduce a use after destroy.
    ///
    /// # Safety
    /// If the stream is gone, every use of the result is a use after free inside the runtime.
    pub unsafe fn unchecked(runtime: Runtime, handle: StreamHandle) -> Self {
        Self { runtime, handle, owned: false }
    }

    /// The stream's address.
    pub fn handle(&self) -> StreamHandle {
        self.handle
    }

    /// Destroys the stream and returns any error, which dropping would ignore.
    pub fn destroy(self) -> Result<()> {
        ManuallyDrop::new(self).release()
    }

    fn release(&mut self) -> Result<()> {
        if !self.owned {
            return Ok(());
        }
        if open_groups::is_in_use(Resource::Stream(self.handle)) {
            return Err(Error::Unsupported("an open group still uses the stream"));
        }
        // SAFETY: an owned handle is live, no open group uses it, and both callers consume `self`.
        unsafe { self.runtime.0.destroy_stream(self.handle) }
    }

    /// Waits for the stream's work.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is live while `self` is.
        unsafe { self.runtime.0.synchronize_stream(self.handle) }
    }

    /// Succeeds if the stream's work has ended, and otherwise returns the runtime's "not ready"
    /// error.
    pub fn query(&self) -> Result<()> {
        // SAFETY: the handle is live while `self` is.
        unsafe { self.runtime.0.query_stream(self.handle) }
    }

    /// Whether the stream is being captured into a graph.
    pub fn is_capturing(&self) -> Result<bool> {
        // SAFETY: the handle is live while `self` is.
        unsafe { self.runtime.0.is_capturing(self.handle) }
    }

    /// Records `event`, which then completes when the stream's work so far has ended.
    pub fn record(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are live while their owners are.
        unsafe { self.runtime.0.record(event.handle, self.handle) }
    }

    /// Makes later work on the stream wait for the latest record of `event`.
    pub fn wait(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are live while their owners are.
        unsafe { self.runtime.0.wait(self.handle, event.handle) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let _ = self.release();
    }
}

/// An event without timing.
pub struct Event {
    runtime: Runtime,
    pub(crate) handle: EventHandle,
}

impl Event {
    /// A new event on the current device.
    pub fn create(runtime: Runtime) -> Result<Self> {
        Ok(Self { runtime, handle: runtime.0.create_event()? })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this value owns the handle, and both runtimes allow a pending event to be
        // destroyed.
        let _ = unsafe { self.runtime.0.destroy_event(self.handle) };
    }
}
