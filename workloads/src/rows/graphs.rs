//! The `graph-replay` pattern: graphs that are captured on one stream and replayed on many.

use streamgate_gpu::Stream;

use super::resources::{Context, INCREMENT};
use crate::{error::Result, journal::Entry};

const NODES: usize = 3;
const REPLAYS: usize = 3;
const BRANCHES: usize = 4;

pub fn issue(&mut Context { ref mut resources, launcher }: &mut Context<'_>) -> Result<Entry> {
    let capturing: Vec<_> =
        (0..BRANCHES).map(|_| Stream::create(launcher.runtime)).collect::<Result<_, _>>()?;
    let (origin, event) = (&capturing[0], &resources.event);
    let record_and_wait =
        |from: &Stream, to: &Stream| from.record(event).and_then(|()| to.wait(event));
    for state in &resources.streams {
        origin.begin_capture()?;
        (0..NODES).try_for_each(|_| launcher.kernels.scale(&state.large, 1.0, 1.0, origin))?;
        resources.graphs.push(origin.end_capture()?);
    }
    // The last graph forks after its first kernel, and each branch updates a different small array.
    origin.begin_capture()?;
    launcher.kernels.scale(&resources.default.large, 1.0, 1.0, origin)?;
    capturing[1..].iter().try_for_each(|branch| record_and_wait(origin, branch))?;
    for (branch, state) in capturing.iter().zip(&resources.streams) {
        launcher.kernels.scale(&state.small, 1.0, 1.0, branch)?;
    }
    capturing[1..].iter().try_for_each(|branch| record_and_wait(branch, origin))?;
    let forked = origin.end_capture()?;

    for _ in 0..REPLAYS {
        let linear = resources
            .streams
            .iter_mut()
            .zip(&resources.graphs)
            .map(|(state, graph)| (state, graph, NODES, NODES));
        for (state, graph, kernels, increments) in
            linear.chain([(&mut resources.default, &forked, 1 + BRANCHES, 1)])
        {
            state.expected[0] += increments as f32;
            // SAFETY: the captured kernels use only the pattern's arrays, which are never freed.
            let launch =
                |state: &super::resources::StreamState| unsafe { graph.launch(&state.stream) };
            resources.replays.push(launcher.issue(state, &vec![INCREMENT; kernels], launch)?);
        }
        resources.streams[..BRANCHES].iter_mut().for_each(|state| state.expected[1] += 1.0);
    }
    resources.graphs.push(forked);
    // End each stream with an eager kernel, because nothing tells a collector how many records a
    // graph will have.
    resources
        .streams
        .iter_mut()
        .chain([&mut resources.default])
        .try_for_each(|state| launcher.increment(state))?;
    Ok(Entry::Note(format!(
        "{} graphs were each replayed {REPLAYS} times, one of them with {BRANCHES} branches",
        resources.graphs.len()
    )))
}
