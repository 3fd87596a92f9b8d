//! Compares two traces, whatever numbers their rows and devices have.
//!
//! Two versions of one recording are compared event by event. Two runs are compared by how much
//! work of each name lies on each row.

use std::{cmp::Reverse, collections::BTreeMap, fmt};

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use crate::{ArrowKind, Example, GpuEvent, GpuKind, Label, Row, Trace, check::shortened};

/// Two unequal rows are paired only if they are at most this far apart in the order of their first
/// work. A program can make a stream in every step, and comparing all pairs would take gigabytes.
const NEAREST_ROWS: usize = 64;

/// The ways in which the second trace can differ from the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum Change {
    Moved,
    Lost,
    Added,
    Arrows,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One difference, with a few of the events that it concerns.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Difference {
    pub change: Change,
    pub count: usize,
    pub message: String,
    pub events: Vec<Example>,
}

/// An event's rank, kind and name, and within one recording its correlation id and start.
type Key<'a> = (Option<u32>, GpuKind, &'a str, Option<(u64, i64)>);
type Sides<'a> = [BTreeMap<Row, Vec<&'a GpuEvent>>; 2];

fn key(event: &GpuEvent, exact: bool) -> Key<'_> {
    (
        event.rank,
        event.kind,
        event.plain_name(),
        exact.then_some((event.correlation, event.span.start)),
    )
}

/// Lists how `b` differs from `a`. An empty list means the same work in the same groups, with the
/// same arrows.
pub fn diff(a: &Trace, b: &Trace) -> Vec<Difference> {
    let in_a: HashSet<Key<'_>> = a.gpu.iter().map(|event| key(event, true)).collect();
    let shared = b.gpu.iter().filter(|event| in_a.contains(&key(event, true))).count();
    let exact = 2 * shared > a.gpu.len().min(b.gpu.len());
    let mut work: BTreeMap<Key<'_>, Sides<'_>> = BTreeMap::new();
    for (side, trace) in [a, b].into_iter().enumerate() {
        for event in &trace.gpu {
            work.entry(key(event, exact)).or_default()[side]
                .entry(event.row)
                .or_default()
                .push(event);
        }
    }
    let row_pairs = pair_rows([a, b], &work);

    let mut changes: BTreeMap<(Change, _, _), Vec<&GpuEvent>> = BTreeMap::new();
    for [mut old, mut new] in work.into_values() {
        for (row, events) in &mut old {
            if let Some(matching) = row_pairs.get(row).and_then(|paired| new.get_mut(paired)) {
                let same = events.len().min(matching.len());
                events.truncate(events.len() - same);
                matching.truncate(matching.len() - same);
            }
        }
        let [mut old, mut new] = [old, new].map(|side| side.into_values().flatten());
        loop {
            let (change, event) = match (old.next(), new.next()) {
                (Some(old), Some(new)) => ((Change::Moved, Some(old.row), Some(new.row)), new),
                (Some(old), None) => ((Change::Lost, Some(old.row), None), old),
                (None, Some(new)) => ((Change::Added, None, Some(new.row)), new),
                (None, None) => break,
            };
            changes.entry(change).or_default().push(event);
        }
    }
    let mut differences: Vec<_> =
        changes.into_iter().map(|(change, events)| describe(change, &events, &row_pairs)).collect();
    if differences.is_empty() {
        // Arrows are compared only if the work is the same, since moved work moves its arrows too.
        differences = arrow_differences([a, b], &row_pairs);
    }
    differences
}

/// Pairs rows of the first trace with rows of the second. Equal rows pair first, then those with
/// most work in common. The order of first work breaks ties.
fn pair_rows(traces: [&Trace; 2], work: &BTreeMap<Key<'_>, Sides<'_>>) -> HashMap<Row, Row> {
    let first_ids = traces.map(|trace| {
        let mut first_ids: HashMap<Row, u64> = HashMap::default();
        for event in &trace.gpu {
            let first = first_ids.entry(event.row).or_insert(event.correlation);
            *first = event.correlation.min(*first);
        }
        first_ids
    });
    let in_order = |side: usize, mut rows: Vec<Row>| {
        rows.sort_by_key(|row| (first_ids[side][row], *row));
        rows
    };
    let mut row_pairs: HashMap<Row, Row> = equal_rows(work)
        .flat_map(|[old, new]| in_order(0, old).into_iter().zip(in_order(1, new)))
        .collect();
    let mut taken: HashSet<Row> = row_pairs.values().copied().collect();

    let mut common: HashMap<(Row, Row), usize> = HashMap::default();
    for [old, new] in work.values() {
        let rows =
            in_order(0, old.keys().copied().filter(|row| !row_pairs.contains_key(row)).collect());
        let others = in_order(1, new.keys().copied().filter(|row| !taken.contains(row)).collect());
        for (place, row) in rows.iter().enumerate() {
            for other in
                others.iter().take(place + NEAREST_ROWS).skip(place.saturating_sub(NEAREST_ROWS))
            {
                *common.entry((*row, *other)).or_default() += old[row].len().min(new[other].len());
            }
        }
    }
    let mut pairs: Vec<_> = common.into_iter().collect();
    pairs.sort_by_cached_key(|&((old, new), count)| {
        (Reverse(count), first_ids[0][&old], first_ids[1][&new], old, new)
    });
    for ((old, new), _) in pairs {
        if !row_pairs.contains_key(&old) && taken.insert(new) {
            row_pairs.insert(old, new);
        }
    }
    row_pairs
}

/// The rows of each trace, in sets that hold the same amounts of the same work.
fn equal_rows(work: &BTreeMap<Key<'_>, Sides<'_>>) -> impl Iterator<Item = [Vec<Row>; 2]> {
    let mut contents: HashMap<(usize, Row), Vec<(usize, usize)>> = HashMap::default();
    for (index, sides) in work.values().enumerate() {
        for (side, rows) in sides.iter().enumerate() {
            for (&row, events) in rows {
                contents.entry((side, row)).or_default().push((index, events.len()));
            }
        }
    }
    let mut sets: HashMap<_, [Vec<Row>; 2]> = HashMap::default();
    for ((side, row), content) in contents {
        sets.entry(content).or_default()[side].push(row);
    }
    sets.into_values()
}

fn describe(
    (change, old, new): (Change, Option<Row>, Option<Row>),
    events: &[&GpuEvent],
    row_pairs: &HashMap<Row, Row>,
) -> Difference {
    let what = match (old, new) {
        (Some(old), Some(new)) => {
            let rest =
                row_pairs.get(&old).map_or("which has no row of its own in B".into(), |paired| {
                    format!("which is B's {paired}")
                });
            format!("moved from A's {old}, {rest}, to B's {new}")
        }
        (Some(old), None) => format!("of A's {old} are not in B"),
        (None, new) => format!("of B's {} are not in A", new.unwrap_or_default()),
    };
    let (count, events) = (events.len(), Example::few(events.iter().copied()));
    Difference {
        change,
        count,
        message: format!("{count} events {what}; see {}", events[0]),
        events,
    }
}

/// Identifies an arrow by its kind, the work at its tail if it is a wait, and the work at its head.
/// Rows have the second trace's numbers.
type Arrow<'a> = (ArrowKind, Option<(Row, &'a str)>, (Row, &'a str));

fn arrows<'a>(trace: &'a Trace, rename: impl Fn(Row) -> Row) -> Vec<(Arrow<'a>, &'a GpuEvent)> {
    let mut anchors: HashMap<(bool, Label, i64), Vec<&GpuEvent>> = HashMap::default();
    for event in &trace.gpu {
        for (is_head, at) in [(true, event.span.start), (false, event.span.last())] {
            anchors.entry((is_head, event.row.device, at)).or_default().push(event);
        }
    }
    let work_at = |end: &crate::ArrowEnd| {
        let events = anchors.get(&(end.is_head, end.row.device, end.at))?;
        events
            .iter()
            .copied()
            .max_by_key(|event| (event.row == end.row, event.correlation == end.id))
    };
    let named = |event: &'a GpuEvent| (rename(event.row), event.plain_name());
    let tails: HashMap<_, _> = trace
        .arrows
        .iter()
        .filter(|end| !end.is_head)
        .map(|end| ((end.kind, end.id), end))
        .collect();
    let whole = |head: &crate::ArrowEnd| {
        let (tail, event) = (tails.get(&(head.kind, head.id))?, work_at(head)?);
        let from = work_at(tail).filter(|_| head.kind == ArrowKind::Wait).map(named);
        Some(((head.kind, from, named(event)), event))
    };
    trace.arrows.iter().filter(|end| end.is_head).filter_map(whole).collect()
}

/// Compares the arrows of two files of one format. Different formats hold different arrows, and are
/// not compared.
fn arrow_differences([a, b]: [&Trace; 2], row_pairs: &HashMap<Row, Row>) -> Vec<Difference> {
    if a.format != b.format {
        return Vec::new();
    }
    let sides =
        [arrows(a, |row| row_pairs.get(&row).copied().unwrap_or(row)), arrows(b, |row| row)];
    let mut surplus: BTreeMap<Arrow<'_>, (isize, &GpuEvent)> = BTreeMap::new();
    for (side, step) in sides.into_iter().zip([-1, 1]) {
        side.into_iter()
            .for_each(|(arrow, event)| surplus.entry(arrow).or_insert((0, event)).0 += step);
    }
    let describe = |((_, from, (row, name)), (surplus, event)): (Arrow<'_>, (isize, &GpuEvent))| {
        let from =
            from.map_or("a launch".into(), |(row, name)| format!("`{}` on {row}", shortened(name)));
        let (count, how) = (surplus.unsigned_abs(), if surplus < 0 { "fewer" } else { "more" });
        let message =
            format!("B has {count} {how} arrows from {from} to `{}` on {row}", shortened(name));
        Difference { change: Change::Arrows, count, message, events: Example::few([event]) }
    };
    surplus.into_iter().filter(|(_, (surplus, _))| *surplus != 0).map(describe).collect()
}
