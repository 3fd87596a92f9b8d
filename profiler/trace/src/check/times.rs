//! Finds times that contradict each other: overlap on a row, negative durations, and work before its launch.

use std::collections::BTreeMap;

use super::{
    finding::{Check, Example, Severity, counted},
    report::Report,
};
use crate::{GpuKind, Row, events::Events, links::Links, model::Micros};

/// The default tolerance for overlap, in nanoseconds. Consecutive events on one stream overlap by
/// up to 2.4 us in healthy ROCm traces, and this is about twice that.
pub const OVERLAP_TOLERANCE: i64 = 5_000;

/// Leaves out events whose times have wrapped, which `impossible-time` reports.
pub fn check(trace: &impl Events, links: &Links, tolerance: i64, report: &mut Report) {
    if trace.header().times_rounded {
        let message = "times were not checked: a spreadsheet has rounded them, so use the file that the profiler wrote";
        return report.add(Severity::Warning, Check::Overlap, message.into(), []);
    }
    report.proved.extend([Check::Overlap, Check::NegativeDuration]);
    overlaps(trace, tolerance, report);
    let negative =
        trace.work_where(|event| event.span.end < event.span.start && !event.span.is_wrapped());
    if !negative.is_empty() {
        let message = counted(
            negative.len(),
            "GPU event ends before it starts",
            "GPU events end before they start",
        );
        report.add_at(trace, Severity::Error, Check::NegativeDuration, message, negative);
    }
    before_launch(trace, links, tolerance, report);
}

/// How many events have a fault, and the greatest of the values that describe them.
#[derive(Default)]
struct Worst<T>(usize, Option<T>);

impl<T: Ord> Worst<T> {
    fn add(&mut self, value: T) {
        *self = Self(self.0 + 1, self.1.take().max(Some(value)));
    }
}

fn overlaps(trace: &impl Events, tolerance: i64, report: &mut Report) {
    let mut rows: BTreeMap<Row, Vec<usize>> = BTreeMap::new();
    for index in 0..trace.work_count() {
        let event = trace.work(index);
        // The calling thread makes a host-to-host copy itself, and the record includes its wait for
        // the stream's earlier work.
        let runs_on_gpu = event.kind != GpuKind::Copy || event.plain_name() != "HtoH";
        if runs_on_gpu && !event.span.is_wrapped() {
            rows.entry(event.row).or_default().push(index);
        }
    }
    let span = |event: usize| trace.work(event).span;
    let mut tolerated = Worst::default();
    for (row, mut events) in rows {
        events.sort_by_key(|&event| (span(event).start, span(event).end));
        let (mut latest, mut beyond) = (events[0], Worst::default());
        for &event in &events[1..] {
            let overlap = span(latest).end.saturating_sub(span(event).start);
            if overlap > tolerance {
                beyond.add((overlap, event, latest));
            } else if overlap > 0 {
                tolerated.add((overlap, event));
            }
            report.overlaps.count += u64::from(overlap > 0);
            report.overlaps.worst_ns = report.overlaps.worst_ns.max(overlap);
            if span(event).end > span(latest).end {
                latest = event;
            }
        }
        if let Worst(count, Some((worst, event, earlier))) = beyond {
            let severity =
                if trace.header().rows_are_queues { Severity::Warning } else { Severity::Error };
            let message = format!(
                "{} before earlier work there has ended, the worst by {} us against a tolerance of {} us; the earlier is {}",
                counted(
                    count,
                    &format!("event on {row} starts"),
                    &format!("events on {row} start")
                ),
                Micros(worst),
                Micros(tolerance),
                Example(trace.work(earlier).whole())
            );
            report.add_at(trace, severity, Check::Overlap, message, [event, earlier]);
        }
    }
    if let Worst(count, Some((worst, event))) = tolerated {
        let message = format!(
            "{} a neighbour by at most {} us, which is tolerated, but a viewer may hide such events",
            counted(count, "event overlaps", "events overlap"),
            Micros(worst)
        );
        report.add_at(trace, Severity::Note, Check::Overlap, message, [event]);
    }
}

fn before_launch(trace: &impl Events, links: &Links, tolerance: i64, report: &mut Report) {
    let (mut compared, mut early) = (0, Worst::default());
    for (event, call) in links.pairs() {
        let (work, call) = (trace.work(event).span, trace.call(call).span);
        if !work.is_wrapped() && !call.is_wrapped() {
            compared += 1;
            if call.start > work.start {
                early.add((call.start.saturating_sub(work.start), event));
            }
        }
    }
    if compared == 0 {
        let message = "work was not compared with its launches: the trace has none of them";
        return report.add(Severity::Note, Check::BeforeLaunch, message.into(), []);
    }
    report.proved.insert(Check::BeforeLaunch);
    if let Worst(count, Some((worst, event))) = early {
        let severity = if worst > tolerance { Severity::Error } else { Severity::Note };
        let message = format!(
            "{count} of {} {} launch, so the GPU's clock is at least {} us behind the host's",
            counted(compared, "GPU event", "GPU events"),
            if count == 1 { "starts before its" } else { "start before their" },
            Micros(worst)
        );
        report.add_at(trace, severity, Check::BeforeLaunch, message, [event]);
    }
}
