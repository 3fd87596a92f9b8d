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
    let is_known = |row: &Row| known.contains(&(*row, false));
    let is_default_placed =
        known.iter().any(|&(_, is_default)| is_default) || rows.keys().all(is_known);
    // If its work is not known, the default stream is taken to have run a compute kernel.
    let computes_on_zero = rows.iter().any(|(row, work)| is_zero(row) && work.compute_kernels > 0);
    let has_default_on_zero = (is_default_placed || computes_on_zero)
        && known.iter().all(|(row, is_default)| *is_default == is_zero(row));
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

#[cfg(test)]
mod tests {
    use streamgate_trace::{Call, GpuEvent, Options, check};

    use super::*;

    /// The parity of a trace with one kernel for each row and stream handle given.
    fn parity(kernels: &[(i64, Option<u64>)]) -> Parity {
        let mut trace = Trace::default();
        for (correlation, &(row, stream)) in (1..).zip(kernels) {
            let name = "hipLaunchKernel".into();
            trace.calls.push(Call { name, correlation, stream, ..Call::default() });
            trace.gpu.push(GpuEvent { row: Row::new(0, row), correlation, ..GpuEvent::default() });
        }
        count(String::new(), &trace, &check(&trace, Options::default()), None).roctracer_numbering
    }

    #[test]
    fn parity_needs_the_default_stream_on_row_0_and_a_row_for_each_stream() {
        let (default, first, second) = (Some(0), Some(0xa0), Some(0xb0));
        assert_eq!(parity(&[(0, default), (1, first)]), Parity::Matches);
        assert_eq!(parity(&[(1, first), (2, second)]), Parity::Matches);
        assert_eq!(parity(&[(0, None), (4, first)]), Parity::MatchesWithGaps);
        assert_eq!(parity(&[(1, default), (0, first)]), Parity::Differs);
        assert_eq!(parity(&[(1, None), (2, first)]), Parity::Differs);
        assert_eq!(parity(&[(0, default), (1, first), (1, second)]), Parity::Differs);
    }
}
