//! `graph-replay`.

use streamgate_gpu::Stream;

use super::lane::{INCREMENT, Stage};
use crate::{error::Result, journal::Entry};

const NODES: usize = 3;
const REPLAYS: usize = 3;
const BRANCHES: usize = 4;

pub fn issue(&mut Stage { ref mut set, issuer }: &mut Stage<'_>) -> Result<Entry> {
    let capturing: Vec<_> =
        (0..BRANCHES).map(|_| Stream::create(issuer.runtime)).collect::<Result<_, _>>()?;
    let (trunk, event) = (&capturing[0], &set.event);
    let hand_over = |from: &Stream, to: &Stream| from.record(event).and_then(|()| to.wait(event));
    for lane in &set.lanes {
        trunk.begin_capture()?;
        (0..NODES).try_for_each(|_| issuer.kernels.scale(&lane.large, 1.0, 1.0, trunk))?;
        set.graphs.push(trunk.end_capture()?);
    }
    // It forks after its first kernel, and each branch has a small array to itself.
    trunk.begin_capture()?;
    issuer.kernels.scale(&set.default.large, 1.0, 1.0, trunk)?;
    capturing[1..].iter().try_for_each(|branch| hand_over(trunk, branch))?;
    for (branch, lane) in capturing.iter().zip(&set.lanes) {
        issuer.kernels.scale(&lane.small, 1.0, 1.0, branch)?;
    }
    capturing[1..].iter().try_for_each(|branch| hand_over(branch, trunk))?;
    let forked = trunk.end_capture()?;

    for _ in 0..REPLAYS {
        let linear =
            set.lanes.iter_mut().zip(&set.graphs).map(|(lane, graph)| (lane, graph, NODES, NODES));
        for (lane, graph, kernels, increments) in
            linear.chain([(&mut set.default, &forked, 1 + BRANCHES, 1)])
        {
            lane.expected[0] += increments as f32;
            // SAFETY: the arrays outlive all work.
            let launch = |lane: &super::lane::Lane| unsafe { graph.launch(&lane.stream) };
            set.replays.push(issuer.issue(lane, &vec![INCREMENT; kernels], launch)?);
        }
        set.lanes[..BRANCHES].iter_mut().for_each(|lane| lane.expected[1] += 1.0);
    }
    set.graphs.push(forked);
    // A closing eager kernel, since nothing tells a collector how many records a graph will have.
    set.lanes.iter_mut().chain([&mut set.default]).try_for_each(|lane| issuer.increment(lane))?;
    Ok(Entry::Note(format!(
        "{} graphs were each replayed {REPLAYS} times, one of them with {BRANCHES} branches",
        set.graphs.len()
    )))
}
