//! The tables that a profiler's pull request needs: the work on each row, and the rows' numbering.

use std::collections::HashSet;

use super::table::{Table, Text, distinct};
use crate::{
    Cell, Results,
    trace_rows::{Parity, RowWork, TraceRows},
};

/// An entry of the numbering table lists this many rows, and counts the rest.
const MOST_LISTED: usize = 8;

/// One of the things that are compared: its name, and the trace of each of its ranks.
pub type Side<'a> = (String, &'a [TraceRows]);

/// The two tables for each case whose cells have stored their rows, with a side for each stack. A
/// repeat is shown only if it differs from the earlier ones.
pub fn of_cases(results: &Results) -> Vec<Table> {
    let cells = || results.subjects().filter(|cell| !cell.trace_rows.is_empty());
    let mut tables = Vec::new();
    for case in distinct(cells().map(|cell| &cell.case)) {
        let mut shown: Vec<&Cell> = Vec::new();
        for cell in cells().filter(|cell| cell.case == *case) {
            let is_alike = |other: &&Cell| {
                other.stack() == cell.stack() && other.trace_rows == cell.trace_rows
            };
            if !shown.iter().any(is_alike) {
                shown.push(cell);
            }
        }
        let sides: Vec<Side<'_>> =
            shown.iter().map(|cell| (cell.stack() + &cell.role(), &*cell.trace_rows)).collect();
        let titled = |table: Table| Table { title: format!("{}: {case}", table.title), ..table };
        tables.extend([work(&sides, usize::MAX), numbering(&sides)].map(titled));
    }
    tables
}

fn counts(row: &RowWork) -> [u64; 3] {
    [row.compute_kernels, row.rccl_kernels, row.copies]
}

/// Names consecutive traces, such as `0-3` for four ranks.
fn name_of(traces: &[TraceRows]) -> String {
    match traces {
        [first, .., last] => format!("{}-{}", first.name, last.name),
        _ => traces[0].name.clone(),
    }
}

/// The table of the work on each row, with at most `most_lines` lines for a side. Consecutive ranks
/// with the same counts share their lines.
pub fn work(sides: &[Side<'_>], most_lines: usize) -> Table {
    let traces = || sides.iter().flat_map(|(_, traces)| *traces);
    let has_ranks = sides.iter().any(|(_, traces)| traces.len() > 1);
    let has_devices =
        traces().any(|trace| trace.rows.iter().any(|row| row.device != trace.rows[0].device));
    let entries = |row: &RowWork| -> Vec<String> {
        let place = has_devices.then(|| row.device.clone()).into_iter().chain([row.row.clone()]);
        place.chain(counts(row).map(|count| count.to_string())).collect()
    };
    let share_lines = |one: &TraceRows, next: &TraceRows| {
        let ranks = one.name.parse::<u32>().ok().zip(next.name.parse::<u32>().ok());
        ranks.is_some_and(|(one, next)| one.checked_add(1) == Some(next))
            && one.rows.iter().map(entries).eq(next.rows.iter().map(entries))
    };
    let (mut rows, mut notes, mut memsets) = (Vec::new(), Vec::new(), Vec::new());
    for (side, traces) in sides {
        let mut lines: Vec<Vec<Text>> = Vec::new();
        for ranks in traces.chunk_by(share_lines) {
            let start = [side.clone()].into_iter().chain(has_ranks.then(|| name_of(ranks)));
            let line = |row| start.clone().chain(entries(row)).map(Into::into).collect();
            lines.extend(ranks[0].rows.iter().map(line));
        }
        if lines.len() > most_lines {
            let all = lines.len();
            notes.push(format!("{side}: {most_lines} of {all} lines; --markdown prints them all."));
        }
        rows.extend(lines.into_iter().take(most_lines));
        let count: u64 = traces.iter().flat_map(|trace| &trace.rows).map(|row| row.memsets).sum();
        memsets.extend((count > 0).then(|| format!("{side} has {count}")));
    }
    notes.extend(has_ranks.then(|| "The counts are those of one rank.".into()));
    if !memsets.is_empty() {
        notes.push(format!("Memsets are not in the table: {}.", memsets.join(", ")));
    }
    let header = ["Trace"]
        .into_iter()
        .chain(has_ranks.then_some("Rank"))
        .chain(has_devices.then_some("Device"))
        .chain(["Row", "Compute kernels", "RCCL kernels", "Copies"]);
    Table {
        title: "Work on each row".into(),
        header: header.map(Into::into).collect(),
        rows,
        footnote: (!notes.is_empty()).then(|| notes.join("\n")),
    }
}

/// Lists the first few distinct `items`.
fn listed(items: impl Iterator<Item = String>) -> String {
    let mut seen = HashSet::new();
    let items: Vec<_> = items.filter(|item| seen.insert(item.clone())).collect();
    match items.len() {
        0 => "none".into(),
        1..=MOST_LISTED => items.join(", "),
        all => format!("{} and {} more", items[..MOST_LISTED].join(", "), all - MOST_LISTED),
    }
}

/// The table of each side's row numbers, over all its ranks.
pub fn numbering(sides: &[Side<'_>]) -> Table {
    let line = |property: &str, entry: &dyn Fn(&[TraceRows]) -> String| -> Vec<Text> {
        let entries = sides.iter().map(|(_, traces)| entry(traces).into());
        [property.into()].into_iter().chain(entries).collect()
    };
    let rows_with = |column: usize| {
        move |traces: &[TraceRows]| {
            let rows = traces.iter().flat_map(|trace| &trace.rows);
            listed(rows.filter(|row| counts(row)[column] > 0).map(|row| row.row.clone()))
        }
    };
    let row_counts =
        |traces: &[TraceRows]| listed(traces.iter().map(|trace| trace.rows.len().to_string()));
    let parity = |traces: &[TraceRows]| {
        let with_work = traces.iter().filter(|trace| !trace.rows.is_empty());
        String::from(match with_work.map(|trace| trace.roctracer_numbering).max() {
            Some(Parity::Matches) => "yes",
            Some(Parity::MatchesWithGaps) => "yes, with gaps",
            Some(Parity::Differs) => "no",
            None => "-",
        })
    };
    let names = sides.iter().map(|(name, _)| name.clone());
    Table {
        title: "Row numbering".into(),
        header: ["Property".into()].into_iter().chain(names).collect(),
        rows: vec![
            line("Number of rows", &row_counts),
            line("Rows with compute kernels", &rows_with(0)),
            line("Rows with RCCL kernels", &rows_with(1)),
            line("Rows with copies", &rows_with(2)),
            line("Matches roctracer's numbering", &parity),
        ],
        footnote: Some(
            "roctracer puts the default stream on row 0, and counts the other streams from 1."
                .into(),
        ),
    }
}
