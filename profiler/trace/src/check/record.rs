//! Judges a trace against a launch record.
//!
//! Events are matched to streams by their kind and name, never by the stream that the profiler gave
//! them.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    finding::{Check, counted, listed, shortened},
    issued::{self, Key, Unmatched},
    report::{Placement, Report},
};
use crate::{
    Format, GpuEvent, Issued, LaunchRecord, Row, StreamRecord, Trace, WorkKind, links::Links,
};

/// One entry of the launch record, and the events that were found for it.
struct ExpectedWork<'a> {
    stream: &'a StreamRecord,
    work: &'a Issued,
    main_row: Option<Row>,
    found: BTreeMap<Row, Vec<&'a GpuEvent>>,
    missing: u64,
}

fn key<'a>(stream: &'a StreamRecord, work: &'a Issued) -> Key<'a> {
    let tag = stream.tag.as_deref().filter(|_| !work.kind.is_annotated());
    (work.kind, &work.name, tag.unwrap_or_default())
}

impl<'a> ExpectedWork<'a> {
    /// Takes the events that this entry still lacks from the rows that are `wanted`.
    fn take(&mut self, unmatched: &mut Unmatched<'a>, wanted: impl Fn(Row) -> bool) {
        let Some(rows) = unmatched.get_mut(&key(self.stream, self.work)) else { return };
        for (&row, events) in rows.iter_mut().filter(|(row, _)| wanted(**row)) {
            let count = events.len().min(self.missing.try_into().unwrap_or(usize::MAX));
            if count > 0 {
                self.missing -= count as u64;
                self.found.entry(row).or_default().extend(events.drain(events.len() - count..));
            }
        }
        rows.retain(|_, events| !events.is_empty());
    }

    fn judge(&self, report: &mut Report) {
        let Issued { kind, name, count } = self.work;
        let what = format!(
            "of {count} {} {kind} {} of stream `{}`",
            shortened(name),
            if *count == 1 { "event" } else { "events" },
            shortened(&self.stream.name)
        );
        let (is, are) = (format!("{what} is"), format!("{what} are"));
        for (&row, misplaced) in &self.found {
            if let Some(main_row) = self.main_row.filter(|&main_row| main_row != row) {
                let check =
                    if *kind < WorkKind::Copy { Check::SplitStream } else { Check::MisplacedCopy };
                let message = format!(
                    "{} on {row}, but the stream is on {main_row}",
                    counted(misplaced.len(), &is, &are)
                );
                report.error(check, message, misplaced.iter().copied());
            }
        }
        if self.missing > 0 {
            report.error(
                Check::MissingWork,
                format!("{} not in the trace", counted(self.missing, &is, &are)),
                [],
            );
        }
    }
}

pub fn check(trace: &Trace, links: &Links, record: &LaunchRecord, report: &mut Report) {
    let mut unmatched = issued::group_by_issued_work(trace, links, record, report);
    let total = |stream: &StreamRecord| {
        stream.work.iter().fold(0u64, |sum, work| sum.saturating_add(work.count))
    };
    let mut streams: Vec<_> =
        record.streams.iter().enumerate().filter(|(_, stream)| total(stream) > 0).collect();
    if streams.is_empty() {
        return report.error(
            Check::MissingWork,
            "the launch record lists no work, so no row is proved".into(),
            [],
        );
    }
    report.proved.extend(Check::GROUPING.into_iter().chain([Check::MissingWork, Check::ExtraWork]));

    // The busiest stream gets its row first, so that a smaller one with the same kernels gets what
    // is left.
    streams.sort_by_key(|(_, stream)| Reverse(total(stream)));
    let mut streams_by_row: BTreeMap<Row, Vec<(&StreamRecord, Option<&GpuEvent>)>> =
        BTreeMap::new();
    let mut all_expected = Vec::new();
    for (position, stream) in streams {
        let (main_row, first) = (
            choose_main_row(stream, &unmatched, |row| !streams_by_row.contains_key(&row)),
            all_expected.len(),
        );
        for work in &stream.work {
            let mut expected = ExpectedWork {
                stream,
                work,
                main_row,
                found: BTreeMap::new(),
                missing: work.count,
            };
            expected.take(&mut unmatched, |row| Some(row) == main_row);
            all_expected.push((position, expected));
        }
        let example = all_expected[first..]
            .iter()
            .find_map(|(_, expected)| expected.found.values().next().map(|events| events[0]));
        main_row.inspect(|&main_row| {
            streams_by_row.entry(main_row).or_default().push((stream, example))
        });
    }
    all_expected.iter_mut().for_each(|(_, expected)| expected.take(&mut unmatched, |_| true));
    all_expected.sort_by_key(|&(position, _)| position);
    for of_stream in all_expected.chunk_by(|a, b| a.0 == b.0) {
        of_stream.iter().for_each(|(_, expected)| expected.judge(report));
        report.placements.extend(placements(of_stream.iter().map(|(_, expected)| expected)));
    }
    for ((kind, name, _), rows) in unmatched {
        for (row, events) in rows {
            let message = format!(
                "{row} holds {} {} {kind} {} not issued",
                events.len(),
                shortened(name),
                if events.len() == 1 { "event that was" } else { "events that were" }
            );
            report.error(Check::ExtraWork, message, events);
        }
    }
    for (row, on_row) in streams_by_row.iter().filter(|(_, on_row)| on_row.len() > 1) {
        let names =
            listed(on_row.iter().map(|(stream, _)| format!("`{}`", shortened(&stream.name))));
        report.error(
            Check::SharedRow,
            format!("streams {names} share {row}"),
            on_row.iter().rev().filter_map(|&(_, event)| event),
        );
    }
    if trace.format == Format::Streamgate {
        let main_rows = streams_by_row
            .iter()
            .flat_map(|(&row, on_row)| on_row.iter().map(move |&(stream, _)| (stream, row)));
        check_numbering(trace, main_rows, report);
    }
}

fn placements<'a>(all_expected: impl Iterator<Item = &'a ExpectedWork<'a>>) -> Vec<Placement> {
    let mut all: Vec<Placement> = Vec::new();
    for ExpectedWork { stream, work, found, .. } in all_expected {
        let index = all.iter().position(|placed| placed.kind == work.kind).unwrap_or_else(|| {
            all.push(Placement {
                stream: stream.name.clone(),
                kind: work.kind,
                issued: 0,
                found: BTreeMap::new(),
            });
            all.len() - 1
        });
        all[index].issued = all[index].issued.saturating_add(work.count);
        found.iter().for_each(|(&row, events)| {
            *all[index].found.entry(row).or_default() += events.len() as u64
        });
    }
    all
}

/// The row with most of the stream's kernels. Copies only break ties, since profilers misplace
/// copies most often.
fn choose_main_row(
    stream: &StreamRecord,
    unmatched: &Unmatched<'_>,
    is_free: impl Fn(Row) -> bool,
) -> Option<Row> {
    let mut scores: BTreeMap<Row, [u64; 2]> = BTreeMap::new();
    for work in stream.work.iter().filter(|work| work.count > 0) {
        for (&row, events) in unmatched.get(&key(stream, work)).into_iter().flatten() {
            scores.entry(row).or_default()[usize::from(work.kind >= WorkKind::Copy)] +=
                work.count.min(events.len() as u64);
        }
    }
    let rank = |&(row, score): &(Row, [u64; 2])| {
        (score, is_free(row), stream.default == (row.number.number() == Some(0)), Reverse(row))
    };
    scores.into_iter().max_by_key(rank).map(|(row, _)| row)
}

/// Checks that the default stream is row 0, and that the other rows count up from 1 with no gap.
fn check_numbering<'a>(
    trace: &Trace,
    main_rows: impl Iterator<Item = (&'a StreamRecord, Row)>,
    report: &mut Report,
) {
    report.proved.insert(Check::RowNumber);
    for (stream, row) in
        main_rows.filter(|(stream, row)| stream.default != (row.number.number() == Some(0)))
    {
        let role = if stream.default { "the default stream" } else { "not the default stream" };
        report.error(
            Check::RowNumber,
            format!("stream `{}` is {role}, but is on {row}", shortened(&stream.name)),
            [],
        );
    }
    let rows = trace.rows();
    for row in rows.keys() {
        if row
            .number
            .number()
            .is_some_and(|number| number > 1 && !rows.contains_key(&row.with_number(number - 1)))
        {
            report.error(Check::RowNumber, format!("{row} follows a gap in the numbering"), []);
        }
    }
}
