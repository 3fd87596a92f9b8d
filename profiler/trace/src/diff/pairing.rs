//! Decides which row of the second trace each row of the first has become.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::{HashMap, HashSet};

use crate::{GpuKind, Row, Trace};

/// Two unequal rows are paired only if they are at most this far apart in the order of their first
/// work. A program can make a stream in every step, and comparing all pairs would take gigabytes.
const NEAREST_ROWS: usize = 64;

/// An event's rank, kind and name, and within one recording its correlation id and start.
pub type Key<'a> = (Option<u32>, GpuKind, &'a str, Option<(u64, i64)>);
/// For each key and each of the two traces, the indices of the events on each row.
pub type Events<'a> = BTreeMap<Key<'a>, [BTreeMap<Row, Vec<usize>>; 2]>;

/// Pairs equal rows first, then rows that have kept their number, then those with most kernels in
/// common, since a profiler only infers a copy's row. The order of first work breaks ties.
pub fn pair_rows(traces: [&Trace; 2], events: &Events<'_>) -> HashMap<Row, Row> {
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
    let mut row_pairs: HashMap<Row, Row> = HashMap::default();
    for [mut old, mut new] in equal_rows(events) {
        old.sort();
        new.sort();
        // Rows that nothing tells apart have not traded their numbers.
        if old != new {
            (old, new) = (in_order(0, old), in_order(1, new));
        }
        row_pairs.extend(old.into_iter().zip(new));
    }
    let mut taken: HashSet<Row> = row_pairs.values().copied().collect();
    for row in unchanged_rows(traces, events) {
        if !row_pairs.contains_key(&row) && taken.insert(row) {
            row_pairs.insert(row, row);
        }
    }

    let mut common: HashMap<(Row, Row), (usize, usize)> = HashMap::default();
    for ((_, kind, ..), [old, new]) in events {
        let rows =
            in_order(0, old.keys().copied().filter(|row| !row_pairs.contains_key(row)).collect());
        let others = in_order(1, new.keys().copied().filter(|row| !taken.contains(row)).collect());
        for (place, row) in rows.iter().enumerate() {
            for other in
                others.iter().take(place + NEAREST_ROWS).skip(place.saturating_sub(NEAREST_ROWS))
            {
                let (kernels, all) = common.entry((*row, *other)).or_default();
                let count = old[row].len().min(new[other].len());
                *kernels += if *kind == GpuKind::Kernel { count } else { 0 };
                *all += count;
            }
        }
    }
    let mut pairs: Vec<_> = common.into_iter().collect();
    pairs.sort_by_cached_key(|&((old, new), counts)| {
        (Reverse(counts), old != new, first_ids[0][&old], first_ids[1][&new], old, new)
    });
    for ((old, new), _) in pairs {
        if !row_pairs.contains_key(&old) && taken.insert(new) {
            row_pairs.insert(old, new);
        }
    }
    row_pairs
}

/// The rows of each trace, in sets that hold the same amounts of the same work.
fn equal_rows(events: &Events<'_>) -> impl Iterator<Item = [Vec<Row>; 2]> {
    let mut contents: HashMap<(usize, Row), Vec<(usize, usize)>> = HashMap::default();
    for (index, sides) in events.values().enumerate() {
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

/// The rows on which at least half the work, as one of the traces has it, is there in both. Work of
/// the same name on other rows might be what came or went, so only the excess over that counts.
fn unchanged_rows(traces: [&Trace; 2], events: &Events<'_>) -> Vec<Row> {
    let mut stayed: BTreeMap<Row, usize> = BTreeMap::new();
    for sides @ [old, new] in events.values() {
        let total = sides.iter().map(|rows| rows.values().map(Vec::len).sum()).fold(0, usize::max);
        for (row, before) in old {
            let on_row = before.len() + new.get(row).map_or(0, Vec::len);
            *stayed.entry(*row).or_default() += on_row.saturating_sub(total);
        }
    }
    let [old, new] = traces.map(Trace::rows);
    stayed.retain(|row, count| {
        new.get(row).is_some_and(|&new| 2 * *count as u64 >= new.min(old[row]))
    });
    stayed.into_keys().collect()
}
