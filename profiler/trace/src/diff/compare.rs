//! Finds the events that moved, went or appeared, and the rows that only changed their numbers.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::Serialize;

use super::{
    arrows,
    difference::{Change, Difference},
    pairing::{Events, Key, pair_rows},
    work::in_words,
};
use crate::{Example, GpuEvent, Row, Trace};

/// How a second trace differs from a first.
#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    /// The differences in the work, its grouping and its arrows.
    pub differences: Vec<Difference>,
    /// The rows that have another number in the second trace.
    pub renumbered: Vec<Renumbering>,
    /// For each event of each trace, whether it moved, went or appeared.
    pub is_changed: [Vec<bool>; 2],
}

/// A row that has another number in the second trace.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Renumbering {
    /// The row's device in the first trace.
    pub device: String,
    pub before: String,
    pub after: String,
    /// How many events are on the row in both traces.
    pub count: usize,
    pub message: String,
}

fn key(event: &GpuEvent, exact: bool) -> Key<'_> {
    (
        event.rank,
        event.kind,
        event.plain_name(),
        exact.then_some((event.correlation, event.span.start)),
    )
}

fn events_by_key<'a>(traces @ [a, b]: [&'a Trace; 2]) -> Events<'a> {
    let in_a: HashSet<Key<'_>> = a.gpu.iter().map(|event| key(event, true)).collect();
    let shared = b.gpu.iter().filter(|event| in_a.contains(&key(event, true))).count();
    let exact = 2 * shared > a.gpu.len().min(b.gpu.len());
    let mut events = Events::new();
    for (side, trace) in traces.into_iter().enumerate() {
        for (index, event) in trace.gpu.iter().enumerate() {
            let rows = &mut events.entry(key(event, exact)).or_default()[side];
            rows.entry(event.row).or_default().push(index);
        }
    }
    events
}

/// Lists how `b` differs from `a`. An empty list means the same work in the same groups, with the
/// same arrows.
pub fn diff(a: &Trace, b: &Trace) -> Vec<Difference> {
    compare(a, b).differences
}

/// Compares two traces as [`diff`] does, and also finds the renumbered rows.
pub fn compare(a: &Trace, b: &Trace) -> Comparison {
    let events = events_by_key([a, b]);
    let row_pairs = pair_rows([a, b], &events);
    let mut is_changed = [a, b].map(|trace| vec![false; trace.gpu.len()]);
    let mut changes: BTreeMap<(Change, _, _), Vec<&GpuEvent>> = BTreeMap::new();
    let mut renumbered: BTreeMap<(Row, Row), Vec<&GpuEvent>> = BTreeMap::new();
    for [mut old, mut new] in events.into_values() {
        for (row, indices) in &mut old {
            let Some(paired) = row_pairs.get(row) else { continue };
            let Some(matching) = new.get_mut(paired) else { continue };
            let same = indices.len().min(matching.len());
            let kept = indices.split_off(indices.len() - same);
            matching.truncate(matching.len() - same);
            if row.number != paired.number {
                let kept = kept.into_iter().map(|index| &a.gpu[index]);
                renumbered.entry((*row, *paired)).or_default().extend(kept);
            }
        }
        let [mut old, mut new] = [old, new].map(|side| side.into_values().flatten());
        loop {
            let old = old.next().inspect(|&index| is_changed[0][index] = true);
            let new = new.next().inspect(|&index| is_changed[1][index] = true);
            let (change, event) = match (old.map(|at| &a.gpu[at]), new.map(|at| &b.gpu[at])) {
                (Some(old), Some(new)) => ((Change::Moved, Some(old.row), Some(new.row)), new),
                (Some(old), None) => ((Change::Lost, Some(old.row), None), old),
                (None, Some(new)) => ((Change::Added, None, Some(new.row)), new),
                (None, None) => break,
            };
            changes.entry(change).or_default().push(event);
        }
    }

    let has_one_device =
        |trace: &Trace| trace.gpu.iter().all(|event| event.row.device == trace.gpu[0].row.device);
    let wording = Wording { names_devices: ![a, b].into_iter().all(has_one_device) };
    let mut differences: Vec<_> =
        changes.into_iter().map(|(change, events)| wording.difference(change, events)).collect();
    if differences.is_empty() {
        // Arrows are compared only if the work is the same, since moved work moves its arrows too.
        differences = arrows::differences([a, b], &row_pairs);
    }
    let renumbered =
        renumbered.into_iter().map(|(rows, events)| wording.renumbering(rows, &events));
    Comparison { differences, renumbered: renumbered.collect(), is_changed }
}

/// Writes the messages of one comparison.
struct Wording {
    names_devices: bool,
}

impl Wording {
    fn row(&self, row: Row) -> String {
        if self.names_devices { row.to_string() } else { format!("row {}", row.number) }
    }

    fn difference(
        &self,
        (change, old, new): (Change, Option<Row>, Option<Row>),
        mut events: Vec<&GpuEvent>,
    ) -> Difference {
        let count = events.len();
        let (noun, verb) = if count == 1 { ("event", "is") } else { ("events", "are") };
        let what = match (old.map(|row| self.row(row)), new.map(|row| self.row(row))) {
            (Some(old), Some(new)) if old == new => {
                format!("stayed on {old}, while other work came to that row or left it")
            }
            (Some(old), Some(new)) => format!("moved from {old} to {new}"),
            (Some(old), None) => format!("of A's {old} {verb} not in B"),
            (None, new) => format!("of B's {} {verb} not in A", new.unwrap_or_default()),
        };
        events.sort_by_key(|event| event.span.start);
        let (work, events) = (in_words(events.iter().copied()), Example::few(events));
        let message = format!("{count} {noun} {what}: {work}; see {}", events[0]);
        Difference { change, count, message, events }
    }

    fn renumbering(&self, (old, new): (Row, Row), events: &[&GpuEvent]) -> Renumbering {
        let work = in_words(events.iter().copied());
        Renumbering {
            device: old.device.to_string(),
            before: old.number.to_string(),
            after: new.number.to_string(),
            count: events.len(),
            message: format!("{} is now {}: {work}", self.row(old), self.row(new)),
        }
    }
}
