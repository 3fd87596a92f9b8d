//! Stream capture. A graph is a list of kernels in launch order, which honours any edges between them.

use streamgate_gpu::bindings::hip::*;

use super::{
    Status,
    module::Dispatch,
    stale::Call,
    state::{self, State},
};

impl State {
    fn add_graph(&mut self, nodes: Vec<Dispatch>) -> usize {
        self.graphs_made += 1;
        self.graphs.insert(self.graphs_made, nodes);
        self.graphs_made
    }

    /// For the calls that the simulator cannot capture, or that no runtime can.
    pub fn refuse_capture(&self, key: usize) -> Status {
        self.streams[&key].capture.map_or(Ok(()), |_| Err(hipErrorStreamCaptureUnsupported))
    }
}

pub fn begin(stream: usize) -> Status {
    if stream == 0 {
        return Err(hipErrorStreamCaptureUnsupported);
    }
    let mut state = state::lock();
    let key = state.resolve(stream, Call::IsCapturing)?;
    state.refuse_capture(key).or(Err(hipErrorIllegalState))?;
    let graph = state.add_graph(Vec::new());
    state.streams.entry(key).and_modify(|stream| stream.capture = Some(graph));
    Ok(())
}

/// Also releases the streams that joined the capture by waiting on its events.
pub fn end(stream: usize) -> Status<usize> {
    let mut state = state::lock();
    let key = state.resolve(stream, Call::IsCapturing)?;
    let graph = state.streams[&key].capture.ok_or(hipErrorIllegalState)?;
    state
        .streams
        .values_mut()
        .for_each(|stream| _ = stream.capture.take_if(|joined| *joined == graph));
    Ok(graph)
}

pub fn instantiate(graph: usize) -> Status<usize> {
    let mut state = state::lock();
    let nodes = state.graphs.get(&graph).ok_or(hipErrorInvalidValue)?.clone();
    Ok(state.add_graph(nodes))
}

pub fn launch(graph: usize, stream: usize) -> Status {
    let mut state = state::lock();
    let key = state.resolve(stream, Call::Launch)?;
    let nodes = state.graphs.get(&graph).ok_or(hipErrorInvalidValue)?.clone();
    nodes.into_iter().for_each(|node| _ = state.dispatch(key, node));
    Ok(())
}

pub fn destroy(graph: usize) -> Status {
    state::lock().graphs.remove(&graph).map(drop).ok_or(hipErrorInvalidValue)
}
