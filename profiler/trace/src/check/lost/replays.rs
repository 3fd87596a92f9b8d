//! Finds graph replays that have fewer nodes than another replay of the same graph.
//!
//! Most traces do not say which graph a launch replays. A replay then counts as a damaged copy of
//! another if it has only nodes of that other, is the rarer of the two, and stands between the same
//! eager work. The last condition tells apart the pieces of a model that is captured layer by layer.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::HashMap;

use super::process::{Process, Role};
use crate::events::Events;

/// A replay is compared with at most this many kinds of replay, the most frequent first.
const MOST_COMPARED: usize = 256;

pub struct Short<'a> {
    pub call: usize,
    /// How many nodes the other replay has, and the name of one that this replay lacks.
    pub expected: usize,
    pub absent: &'a str,
    /// Whether the replay has a node that follows an absent one, which a capture window cannot cause.
    pub has_its_end: bool,
}

/// The names of the eager work that was issued just before and just after a replay, where there is any.
type Neighbours = [Option<u32>; 2];

/// The replays that have the same nodes.
struct Kind {
    graph: Option<u64>,
    /// The nodes' names, sorted.
    nodes: Vec<u32>,
    replays: Vec<(usize, Neighbours)>,
}

/// The first of the sorted names `whole` that `part` lacks, if `part` has no others.
fn first_absent(part: &[u32], whole: &[u32]) -> Option<u32> {
    let (mut part, mut absent) = (part.iter().peekable(), None);
    for name in whole {
        if part.next_if_eq(&name).is_none() {
            absent = absent.or(Some(*name));
        }
    }
    absent.filter(|_| part.next().is_none())
}

pub fn short<'a>(process: &Process<'a, impl Events>) -> Vec<Short<'a>> {
    let Process { trace, work, calls, .. } = process;
    if calls.iter().filter(|&&(_, role)| role == Role::Replays).count() < 2 {
        return Vec::new();
    }
    let (mut numbers, mut names) = (HashMap::default(), Vec::new());
    let mut name_of = |event: usize| {
        let name = &*trace.work(event).shared.name;
        *numbers.entry(name).or_insert_with(|| {
            names.push(name);
            names.len() as u32 - 1
        })
    };
    let issuing: Vec<_> = calls.iter().filter(|(_, role)| Role::ISSUING.contains(role)).collect();
    let mut by_nodes: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (at, &&(index, role)) in issuing.iter().enumerate() {
        if role != Role::Replays {
            continue;
        }
        let neighbours = [at.wrapping_sub(1), at + 1].map(|at| {
            let &&(index, _) = issuing.get(at).filter(|(_, role)| *role != Role::Replays)?;
            work.of(index as usize).next().map(&mut name_of)
        });
        let call = trace.call(index as usize);
        let graph =
            trace.facts().and_then(|facts| facts.graphs.get(&(call.rank, call.correlation)));
        let mut nodes: Vec<u32> = work.of(index as usize).map(&mut name_of).collect();
        nodes.sort_unstable();
        if !nodes.is_empty() {
            by_nodes.entry((graph.copied(), nodes)).or_default().push((index as usize, neighbours));
        }
    }
    let mut kinds: Vec<Kind> = by_nodes
        .into_iter()
        .map(|((graph, nodes), replays)| Kind { graph, nodes, replays })
        .collect();
    kinds.sort_by_key(|kind| Reverse((kind.replays.len(), kind.nodes.len())));

    let mut found = BTreeMap::new();
    for (kind, whole) in kinds
        .iter()
        .flat_map(|kind| kinds.iter().take(MOST_COMPARED).map(move |whole| (kind, whole)))
    {
        let is_rare = kind.replays.len() == 1 || kind.replays.len() * 2 <= whole.replays.len();
        let may_be_alike = kind.graph == whole.graph && (kind.graph.is_some() || is_rare);
        if !may_be_alike || kind.nodes.len() >= whole.nodes.len() {
            continue;
        }
        let Some(absent) = first_absent(&kind.nodes, &whole.nodes) else { continue };
        for &(call, ours) in &kind.replays {
            let agrees = |&&(_, theirs): &&(usize, Neighbours)| {
                let mut pairs = ours.into_iter().zip(theirs);
                kind.graph.is_some() || pairs.all(|(a, b)| a.zip(b).is_none_or(|(a, b)| a == b))
            };
            if let Some(&(other, _)) = whole.replays.iter().take(MOST_COMPARED).find(agrees) {
                found.entry(call).or_insert_with(|| Short {
                    call,
                    expected: whole.nodes.len(),
                    absent: names[absent as usize],
                    has_its_end: has_a_gap(process, call, other),
                });
            }
        }
    }
    found.into_values().collect()
}

/// Whether two replays each ran on one row, and the shorter is not just the start of the other.
fn has_a_gap(process: &Process<'_, impl Events>, short: usize, whole: usize) -> bool {
    let in_order = |call: usize| {
        let mut nodes: Vec<_> =
            process.work.of(call).map(|node| process.trace.work(node)).collect();
        nodes.sort_by_key(|node| node.span.start);
        nodes.iter().all(|node| node.row == nodes[0].row).then_some(nodes)
    };
    let both = in_order(short).zip(in_order(whole));
    both.is_some_and(|(short, whole)| short.iter().zip(&whole).any(|(a, b)| a.name != b.name))
}
