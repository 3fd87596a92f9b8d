//! Finds missing kernels among those that were launched before the capture began, and ran inside it.
//!
//! A stream runs its work in order, so such kernels are the last that it was given before the capture.

use std::collections::BTreeMap;

use super::{
    matches::Match,
    sides::{Sides, is_program_kernel},
};
use crate::{GpuEvent, GpuKind, recording::Effect};

/// A row that lacks more kernels than this is not taken for its stream's last launches.
const MOST_LACKING: usize = 3;

/// The recorded launches before the window whose kernels the trace should have, and has not. `calls` gives
/// the recorded call of each GPU event inside the window.
pub fn lacking(sides: &Sides<'_>, found: &Match, calls: &[Option<usize>]) -> Vec<usize> {
    let paired = || sides.issues.iter().zip(&found.pairs).filter(|(_, call)| call.is_some());
    let first = paired().map(|(issue, _)| issue.correlation).min();
    // Only a match by time shows what came just before the window.
    let Some(first) = first.filter(|_| found.open_until.is_some()) else { return Vec::new() };
    let mut streams = BTreeMap::new();
    for (event, &call) in sides.trace.gpu.iter().zip(calls) {
        if let Some(stream) = call.map(|call| sides.operation(call).stream) {
            let known = streams.entry(event.row).or_insert(Some(stream));
            *known = known.filter(|&known| known == stream);
        }
    }
    let mut rows: BTreeMap<_, Vec<&GpuEvent>> = BTreeMap::new();
    for event in sides.orphans.iter().map(|&index| &sides.trace.gpu[index]) {
        if is_program_kernel(event) && (1..first).contains(&event.correlation) {
            rows.entry(event.row).or_default().push(event);
        }
    }
    let of_row = |(row, mut events): (_, Vec<&GpuEvent>)| {
        events.sort_by_key(|event| event.span.start);
        of_stream(sides, found, (*streams.get(&row)?)?, &events)
    };
    rows.into_iter().filter_map(of_row).flatten().collect()
}

/// Pairs a row's early kernels with its stream's launches, from the last backwards, and returns the launches
/// that are passed over. Returns `None` if a graph or two threads at once hide their order, or they do not fit.
fn of_stream<'a>(
    sides: &Sides<'a>,
    found: &Match,
    stream: usize,
    events: &[&'a GpuEvent],
) -> Option<Vec<usize>> {
    let kernel = Effect::Work(GpuKind::Kernel);
    let is_on_stream = |&call: &usize| sides.operation(call).stream == stream;
    let paired = || found.pairs.iter().flatten().copied();
    let (window, mut later) = (paired().min()?, paired().filter(is_on_stream).min()?);
    let mut launches = (0..later).rev().filter(is_on_stream).filter(|&call| {
        let effect = sides.effect(call);
        !sides.operation(call).may_be_empty
            && (effect == Some(kernel) || effect == Some(Effect::Graph))
    });
    let mut lacking = Vec::new();
    for event in events.iter().rev() {
        loop {
            let call = launches.next().filter(|&call| {
                call < window
                    && sides.effect(call) == Some(kernel)
                    && sides.span(call).end <= sides.span(later).start
                    && lacking.len() <= MOST_LACKING
            })?;
            later = call;
            if sides.fits(call, kernel, Some(event.plain_name())) {
                break;
            }
            lacking.push(call);
        }
    }
    Some(lacking)
}
