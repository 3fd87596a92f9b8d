//! Stream capture and graph launches.

use crate::{
    Result, Runtime, Stream,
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
            self.runtime.0.launch_graph(replay.handle, stream.handle).map(|()| replay)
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

impl Drop for Replay {
    fn drop(&mut self) {
        // SAFETY: this value owns the handle.
        let _ = unsafe { self.runtime.0.destroy_instance(self.handle) };
    }
}
