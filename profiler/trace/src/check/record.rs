//! Judges a trace against a launch record.
//!
//! Events are matched to streams by what they are, never by the stream that the profiler gave them.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    finding::{Check, listed, shortened},
    report::{Placement, Report},
    units::{self, Key, Pool},
};
use crate::{
    Format, GpuEvent, Issued, LaunchRecord, Row, StreamRecord, Trace, WorkKind, links::Links,
};

/// One line of the record, and the events that were found for it.
struct Claim<'a> {
    stream: &'a StreamRecord,
    work: &'a Issued,
    home: Option<Row>,
    found: BTreeMap<Row, Vec<&'a GpuEvent>>,
    left: u64,
}

fn key<'a>(stream: &'a StreamRecord, work: &'a Issued) -> Key<'a> {
    let tag = stream.tag.as_deref().filter(|_| !work.kind.is_annotated());
    (work.kind, &work.name, tag.unwrap_or_default())
}

impl<'a> Claim<'a> {
    /// Takes what it still lacks from the rows that are `wanted`.
    fn take(&mut self, pool: &mut Pool<'a>, wanted: impl Fn(Row) -> bool) {
        let Some(rows) = pool.get_mut(&key(self.stream, self.work)) else { return };
        for (&row, events) in rows.iter_mut().filter(|(row, _)| wanted(**row)) {
            let count = events.len().min(self.left.try_into().unwrap_or(usize::MAX));
            if count > 0 {
                self.left -= count as u64;
                self.found.entry(row).or_default().extend(events.drain(events.len() - count..));
            }
        }
        rows.retain(|_, events| !events.is_empty());
    }

    fn judge(&self, report: &mut Report) {
        let Issued { kind, name, count } = self.work;
        let what = format!(
            "of {count} {} {kind} events of stream `{}`",
            shortened(name),
            shortened(&self.stream.name)
        );
        for (&row, strays) in &self.found {
            if let Some(home) = self.home.filter(|&home| home != row) {
                let check =
                    if *kind < WorkKind::Copy { Check::SplitStream } else { Check::MisplacedCopy };
                let message =
                    format!("{} {what} are on {row}, but the stream is on {home}", strays.len());
                report.error(check, message, strays.iter().copied());
            }
        }
        if self.left > 0 {
            report.error(
                Check::MissingWork,
                format!("{} {what} are not in the trace", self.left),
                [],
            );
        }
    }
}

pub fn check(trace: &Trace, links: &Links, record: &LaunchRecord, report: &mut Report) {
    let mut pool = units::observe(trace, links, record, report);
    let issued = |stream: &StreamRecord| {
        stream.work.iter().fold(0u64, |sum, work| sum.saturating_add(work.count))
    };
    let mut streams: Vec<_> =
        record.streams.iter().enumerate().filter(|(_, stream)| issued(stream) > 0).collect();
    if streams.is_empty() {
        return report.error(
            Check::MissingWork,
            "the launch record lists no work, so no row is proved".into(),
            [],
        );
    }
    report.proved.extend(Check::GROUPING.into_iter().chain([Check::MissingWork, Check::ExtraWork]));

    // The busiest stream chooses first, so that a smaller one with the same kernels gets what is left.
    streams.sort_by_key(|(_, stream)| Reverse(issued(stream)));
    let mut tenants: BTreeMap<Row, Vec<(&StreamRecord, Option<&GpuEvent>)>> = BTreeMap::new();
    let mut claims = Vec::new();
    for (position, stream) in streams {
        let (home, first) =
            (home_row(stream, &pool, |row| !tenants.contains_key(&row)), claims.len());
        for work in &stream.work {
            let mut claim = Claim { stream, work, home, found: BTreeMap::new(), left: work.count };
            claim.take(&mut pool, |row| Some(row) == home);
            claims.push((position, claim));
        }
        let example = claims[first..]
            .iter()
            .find_map(|(_, claim)| claim.found.values().next().map(|events| events[0]));
        home.inspect(|&home| tenants.entry(home).or_default().push((stream, example)));
    }
    claims.iter_mut().for_each(|(_, claim)| claim.take(&mut pool, |_| true));
    claims.sort_by_key(|&(position, _)| position);
    for of_stream in claims.chunk_by(|a, b| a.0 == b.0) {
        of_stream.iter().for_each(|(_, claim)| claim.judge(report));
        report.placements.extend(placements(of_stream.iter().map(|(_, claim)| claim)));
    }
    for ((kind, name, _), rows) in pool {
        for (row, events) in rows {
            let message = format!(
                "{row} holds {} {} {kind} events that were not issued",
                events.len(),
                shortened(name)
            );
            report.error(Check::ExtraWork, message, events);
        }
    }
    for (row, sharers) in tenants.iter().filter(|(_, sharers)| sharers.len() > 1) {
        let names =
            listed(sharers.iter().map(|(stream, _)| format!("`{}`", shortened(&stream.name))));
        report.error(
            Check::SharedRow,
            format!("streams {names} share {row}"),
            sharers.iter().rev().filter_map(|&(_, event)| event),
        );
    }
    if trace.format == Format::Streamgate {
        let homes = tenants
            .iter()
            .flat_map(|(&row, sharers)| sharers.iter().map(move |&(stream, _)| (stream, row)));
        numbering(trace, homes, report);
    }
}

fn placements<'a>(claims: impl Iterator<Item = &'a Claim<'a>>) -> Vec<Placement> {
    let mut all: Vec<Placement> = Vec::new();
    for Claim { stream, work, found, .. } in claims {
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

/// The row with most of the stream's kernels. Copies only break ties, since they are what strays.
fn home_row(stream: &StreamRecord, pool: &Pool<'_>, is_free: impl Fn(Row) -> bool) -> Option<Row> {
    let mut scores: BTreeMap<Row, [u64; 2]> = BTreeMap::new();
    for work in stream.work.iter().filter(|work| work.count > 0) {
        for (&row, events) in pool.get(&key(stream, work)).into_iter().flatten() {
            scores.entry(row).or_default()[usize::from(work.kind >= WorkKind::Copy)] +=
                work.count.min(events.len() as u64);
        }
    }
    let rank = |&(row, score): &(Row, [u64; 2])| {
        (score, is_free(row), stream.default == (row.number.number() == Some(0)), Reverse(row))
    };
    scores.into_iter().max_by_key(rank).map(|(row, _)| row)
}

fn numbering<'a>(
    trace: &Trace,
    homes: impl Iterator<Item = (&'a StreamRecord, Row)>,
    report: &mut Report,
) {
    report.proved.insert(Check::RowNumber);
    for (stream, row) in
        homes.filter(|(stream, row)| stream.default != (row.number.number() == Some(0)))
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
