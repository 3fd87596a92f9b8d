//! Finds impossible times: overlap on a row, negative durations, and work before its launch.

use std::collections::BTreeMap;

use super::{
    finding::{Check, Example, Severity},
    report::Report,
};
use crate::{GpuEvent, GpuKind, Row, Trace, links::Links, model::Micros};

/// The default tolerance for overlap, in nanoseconds. Consecutive events on one stream overlap by
/// up to 2.4 us in healthy ROCm traces, and this is about twice that.
pub const OVERLAP_TOLERANCE: i64 = 5_000;

pub fn check(trace: &Trace, links: &Links, tolerance: i64, report: &mut Report) {
    if trace.times_rounded {
        let message = "times were not checked: a spreadsheet has rounded them, so use the file that the profiler wrote";
        return report.add(Severity::Warning, Check::Overlap, message.into(), []);
    }
    report.proved.extend([Check::Overlap, Check::NegativeDuration]);
    overlaps(trace, tolerance, report);
    let negative: Vec<_> =
        trace.gpu.iter().filter(|event| event.span.end < event.span.start).collect();
    if !negative.is_empty() {
        report.error(
            Check::NegativeDuration,
            format!("{} GPU events end before they start", negative.len()),
            negative,
        );
    }
    before_launch(trace, links, tolerance, report);
}

fn overlaps(trace: &Trace, tolerance: i64, report: &mut Report) {
    let mut rows: BTreeMap<Row, Vec<&GpuEvent>> = BTreeMap::new();
    // The calling thread makes a host-to-host copy itself, and the record includes its wait for
    // the stream's earlier work.
    let runs_on_gpu =
        |event: &&GpuEvent| event.kind != GpuKind::Copy || event.plain_name() != "HtoH";
    for event in trace.gpu.iter().filter(runs_on_gpu) {
        rows.entry(event.row).or_default().push(event);
    }
    let mut tolerated: Vec<(i64, &GpuEvent)> = Vec::new();
    for (row, mut events) in rows {
        events.sort_by_key(|event| (event.span.start, event.span.end));
        let (mut latest, mut beyond) = (events[0], Vec::new());
        for &event in &events[1..] {
            let overlap = latest.span.end.saturating_sub(event.span.start);
            if overlap > tolerance {
                beyond.push((overlap, event, latest));
            } else if overlap > 0 {
                tolerated.push((overlap, event));
            }
            report.overlaps.count += u64::from(overlap > 0);
            report.overlaps.worst_ns = report.overlaps.worst_ns.max(overlap);
            if event.span.end > latest.span.end {
                latest = event;
            }
        }
        if let Some(&(worst, event, earlier)) = beyond.iter().max_by_key(|(overlap, ..)| *overlap) {
            let severity = if trace.rows_are_queues { Severity::Warning } else { Severity::Error };
            let message = format!(
                "{} events on {row} start before earlier work there has ended, the worst by {} us against a tolerance of {} us; the earlier is {}",
                beyond.len(),
                Micros(worst),
                Micros(tolerance),
                Example(earlier.clone())
            );
            report.add(severity, Check::Overlap, message, [event, earlier]);
        }
    }
    if let Some(&(worst, event)) = tolerated.iter().max_by_key(|(overlap, _)| *overlap) {
        let message = format!(
            "{} events overlap a neighbour by at most {} us, which is tolerated, but a viewer may hide them",
            tolerated.len(),
            Micros(worst)
        );
        report.add(Severity::Note, Check::Overlap, message, [event]);
    }
}

fn before_launch(trace: &Trace, links: &Links, tolerance: i64, report: &mut Report) {
    let lead = |(index, event): (usize, &'_ GpuEvent)| {
        Some((links.call(trace, index)?.span.start.saturating_sub(event.span.start), index))
    };
    let leads: Vec<_> = trace.gpu.iter().enumerate().filter_map(lead).collect();
    let Some(&(worst, index)) = leads.iter().max() else {
        let message = "work was not compared with its launches: the trace has none of them";
        return report.add(Severity::Note, Check::BeforeLaunch, message.into(), []);
    };
    report.proved.insert(Check::BeforeLaunch);
    if worst > 0 {
        let severity = if worst > tolerance { Severity::Error } else { Severity::Note };
        let message = format!(
            "{} of {} GPU events start before their launch, so the GPU's clock is at least {} us behind the host's",
            leads.iter().filter(|(lead, _)| *lead > 0).count(),
            leads.len(),
            Micros(worst)
        );
        report.add(severity, Check::BeforeLaunch, message, [&trace.gpu[index]]);
    }
}
