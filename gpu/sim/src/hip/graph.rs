//! Stream capture. A graph is a list of kernels in launch order, which honours any edges between them.

use streamgate_gpu::bindings::hip::*;

use super::{
    Status,
    handle::{GraphHandle, StreamHandle},
    kernel::Dispatch,
    stale::Call,
    state::{self, State},
};

impl State {
    fn add_graph(&mut self, nodes: Vec<Dispatch>) -> GraphHandle {
        self.graphs_made += 1;
        let handle = GraphHandle(self.graphs_made);
        self.graphs.insert(handle, nodes);
        handle
    }
}

pub fn begin(stream: StreamHandle) -> Status {
    if stream == StreamHandle::NULL {
        return Err(hipErrorStreamCaptureUnsupported);
    }
    let mut state = state::lock();
    let key = state.resolve(stream, Call::IsCapturing)?;
    state.check_not_capturing(key).or(Err(hipErrorIllegalState))?;
    let graph = state.add_graph(Vec::new());
    state.streams.entry(key).and_modify(|stream| stream.capture = Some(graph));
    Ok(())
}

/// Ends the capture on this stream, and on the streams that joined it by waiting for its events.
pub fn end(stream: StreamHandle) -> Status<GraphHandle> {
    let mut state = state::lock();
    let key = state.resolve(stream, Call::IsCapturing)?;
    let graph = state.streams[&key].capture.ok_or(hipErrorIllegalState)?;
    state
        .streams
        .values_mut()
        .for_each(|stream| _ = stream.capture.take_if(|joined| *joined == graph));
    Ok(graph)
}

pub fn instantiate(graph: GraphHandle) -> Status<GraphHandle> {
    let mut state = state::lock();
    let nodes = state.graphs.get(&graph).ok_or(hipErrorInvalidValue)?.clone();
    Ok(state.add_graph(nodes))
}

pub fn launch(graph: GraphHandle, stream: StreamHandle) -> Status {
    let mut state = state::lock();
    let key = state.resolve(stream, Call::Launch)?;
    let nodes = state.graphs.get(&graph).ok_or(hipErrorInvalidValue)?.clone();
    nodes.into_iter().for_each(|node| _ = state.dispatch(key, node));
    Ok(())
}

pub fn destroy(graph: GraphHandle) -> Status {
    state::lock().graphs.remove(&graph).map(drop).ok_or(hipErrorInvalidValue)
}
