//! Stream capture. A graph is a list of nodes in the order of their capture, which honours any edges between them.

use streamgate_gpu::bindings::hip::*;

use super::{
    Status, event,
    handle::{GraphHandle, StreamHandle},
    stale::Call,
    state::{self, Node, State},
};

impl State {
    fn add_graph(&mut self, nodes: Vec<Node>) -> GraphHandle {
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
    nodes.into_iter().try_for_each(|node| match node {
        Node::Kernel(dispatch) => {
            state.dispatch(key, dispatch);
            Ok(())
        }
        Node::Record(handle) => event::record_on(&mut state, handle, key),
        Node::Wait(handle) => event::wait_on(&mut state, key, handle),
    })
}

/// Adds a node after all the graph's others, and returns its number, which counts from 1.
pub fn add_node(graph: GraphHandle, node: Node) -> Status<usize> {
    let mut state = state::lock();
    let nodes = state.graphs.get_mut(&graph).ok_or(hipErrorInvalidValue)?;
    nodes.push(node);
    Ok(nodes.len())
}

pub fn destroy(graph: GraphHandle) -> Status {
    state::lock().graphs.remove(&graph).map(drop).ok_or(hipErrorInvalidValue)
}
