//! Stream capture and graph launches.

use crate::{
    Event, Result, Runtime, Stream,
    driver::EventNode,
    handle::{GraphExecHandle, GraphHandle},
};

/// A captured graph.
pub struct Graph {
    runtime: Runtime,
    handle: GraphHandle,
}

impl Stream {
    /// Starts a capture. Until [`Stream::end_capture`], work on the stream goes into a graph and
    /// does not run.
    pub fn begin_capture(&self) -> Result<()> {
        // SAFETY: the handle is live while `self` is.
        unsafe { self.runtime.0.begin_capture(self.handle) }
    }

    /// Captures a node that records `event` at each replay, for work outside the graph to wait for.
    ///
    /// # Safety
    /// The event must exist at each replay.
    pub unsafe fn capture_record(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are live while their owners are.
        unsafe { self.runtime.0.capture_event_node(self.handle, EventNode::Record, event.handle) }
    }

    /// Captures a node that waits at each replay for what is then the latest record of `event`.
    ///
    /// # Safety
    /// The event must exist at each replay.
    pub unsafe fn capture_wait(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are live while their owners are.
        unsafe { self.runtime.0.capture_event_node(self.handle, EventNode::Wait, event.handle) }
    }

    /// Ends the capture, and returns the graph of the captured work.
    pub fn end_capture(&self) -> Result<Graph> {
        // SAFETY: the handle is live while `self` is.
        let handle = unsafe { self.runtime.0.end_capture(self.handle) }?;
        Ok(Graph { runtime: self.runtime, handle })
    }
}

impl Graph {
    /// Instantiates the graph and launches it on `stream`.
    ///
    /// # Safety
    /// All memory and communicators that the captured work uses must still exist.
    pub unsafe fn launch(&self, stream: &Stream) -> Result<Replay> {
        // SAFETY: the handles are live, and the caller keeps alive what the captured work uses.
        unsafe {
            let replay =
                Replay { runtime: self.runtime, handle: self.runtime.0.instantiate(self.handle)? };
            replay.launch(stream).map(|()| replay)
        }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: this value owns the handle.
        let _ = unsafe { self.runtime.0.destroy_graph(self.handle) };
    }
}

/// An instantiated graph that has been launched. Keep it alive until its work has ended.
pub struct Replay {
    runtime: Runtime,
    handle: GraphExecHandle,
}

impl Replay {
    /// Launches the graph again, on `stream`.
    ///
    /// # Safety
    /// All memory and communicators that the captured work uses must still exist.
    pub unsafe fn launch(&self, stream: &Stream) -> Result<()> {
        // SAFETY: the handles are live, and the caller keeps alive what the captured work uses.
        unsafe { self.runtime.0.launch_graph(self.handle, stream.handle) }
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        // SAFETY: this value owns the handle.
        let _ = unsafe { self.runtime.0.destroy_instance(self.handle) };
    }
}
