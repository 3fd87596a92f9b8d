//! Counts the work on each row of a trace, and compares its numbering with roctracer's.

use std::collections::BTreeMap;

use streamgate_reports::trace_rows::{Parity, RowWork, TraceRows};
use streamgate_trace::{
    Check, Label, LaunchRecord, Report, Row, Trace,
    diff::{Work, default_stream_rows},
};

/// Counts the rows of `trace`. `report` is that of its checks, against `record` if it has one.
pub fn count(
    name: String,
    trace: &Trace,
    report: &Report,
    record: Option<&LaunchRecord>,
) -> TraceRows {
    let mut rows: BTreeMap<Row, RowWork> = BTreeMap::new();
    for event in &trace.gpu {
        let row = rows.entry(event.row).or_insert_with(|| RowWork {
            device: event.row.device.to_string(),
            row: event.row.number.to_string(),
            ..RowWork::default()
        });
        *match Work::of(event) {
            Work::Compute => &mut row.compute_kernels,
            Work::Rccl => &mut row.rccl_kernels,
            Work::Copy => &mut row.copies,
            Work::Memset => &mut row.memsets,
        } += 1;
    }
    let mut known = default_stream_rows(trace);
    for stream in record.iter().flat_map(|record| &record.streams) {
        let placements = report.placements.iter().filter(|placed| placed.stream == stream.name);
        let found = placements.flat_map(|placed| placed.found.keys());
        known.extend(found.map(|&row| (row, stream.default)));
    }
    let is_zero = |row: &Row| row.number.number() == Some(0);
    let has_default_on_zero = match known.is_empty() {
        // No stream is known, so the default stream is taken to have run a compute kernel.
        true => rows.iter().any(|(row, work)| is_zero(row) && work.compute_kernels > 0),
        false => known.iter().all(|(row, is_default)| *is_default == is_zero(row)),
    };
    let rows_are_streams = !trace.rows_are_queues
        && !report.errors().any(|error| Check::GROUPING.contains(&error.check));
    let follows_gap = |row: &Row| {
        row.number.number().is_none_or(|number| {
            number > 1 && !rows.contains_key(&Row { number: Label::Number(number - 1), ..*row })
        })
    };
    let roctracer_numbering = match rows_are_streams && has_default_on_zero {
        false => Parity::Differs,
        true if rows.keys().any(follows_gap) => Parity::MatchesWithGaps,
        true => Parity::Matches,
    };
    TraceRows { name, roctracer_numbering, rows: rows.into_values().collect() }
}
