//! Counts a case's probes for the report's grid.

use std::collections::BTreeMap;

use streamgate_reports::paths::{Paths, Row};
use streamgate_workloads::paths::{GridEntry, Outcome, grid_columns};

use super::search::Search;
use crate::cell::Layout;

/// The rows for the numbers of ranks come after all others.
const ORDER_OF_RANKS: u32 = 10_000;

fn row(rows: &mut BTreeMap<(u32, String), Row>, entry: GridEntry) -> &mut Row {
    let GridEntry { order, dimension, value, .. } = entry;
    rows.entry((order, value.clone())).or_insert(Row {
        order,
        dimension: dimension.into(),
        value,
        ..Row::default()
    })
}

pub fn of(search: &Search, Layout { ranks, gpus_per_process }: Layout) -> Paths {
    let mut paths = Paths {
        probes: search.plan.probes.len() as u32,
        collectives: grid_columns(),
        ..Paths::default()
    };
    let value = match gpus_per_process {
        1 => ranks.to_string(),
        _ if gpus_per_process == ranks => format!("{ranks} in one process"),
        each => format!("{ranks} with {each} in each process"),
    };
    let mut rows = BTreeMap::new();
    for (&index, outcome) in &search.outcomes {
        let cause = match outcome {
            Outcome::Pass => None,
            Outcome::Fail(failure) => Some(search.cause(index, failure)),
            Outcome::Unproved(_) => continue,
        };
        *(if cause.is_some() { &mut paths.failed } else { &mut paths.passed }) += 1;
        let mut entries = search.plan.probes[index].grid_entries(cause.flatten());
        // Every call has one entry for its grouping, unless a failure does not depend on that.
        let calls = Vec::from_iter(
            entries.iter().filter(|entry| entry.dimension == "grouping").map(|entry| entry.column),
        );
        entries.extend(calls.into_iter().map(|column| GridEntry {
            order: ORDER_OF_RANKS + ranks,
            dimension: "ranks",
            value: value.clone(),
            column,
        }));
        for entry in entries {
            let (column, row) = (entry.column, row(&mut rows, entry));
            let counts = if cause.is_some() { &mut row.failed } else { &mut row.passed };
            counts.resize(paths.collectives.len(), 0);
            counts[column] += 1;
        }
    }
    for (entry, reason) in search.plan.out_of_reach() {
        row(&mut rows, entry).out_of_reach = Some(reason.into());
    }
    Paths { grid: rows.into_values().collect(), ..paths }
}
