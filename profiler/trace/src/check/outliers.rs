//! Finds times that have wrapped, or that lie far outside the trace.

use super::{
    finding::{Check, Severity, counted, shortened},
    report::Report,
};
use crate::{Span, events::Events, links::Links, model::Micros};

const MINUTE: i64 = 60_000_000_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// The stretch of time that `spans` cover, without those that are far from the middle half of them.
/// A start of zero or less is what a profiler writes when it has no time, so it is left out too.
fn extent(spans: impl Iterator<Item = Span> + Clone, with_ends: bool) -> Option<Span> {
    let spans = spans.filter(|span| span.start > 0 && !span.is_wrapped());
    let mut starts: Vec<i64> = spans.clone().map(|span| span.start).collect();
    starts.sort_unstable();
    let last = starts.len().checked_sub(1)?;
    let [low, middle, high] = [last.div_ceil(4), last / 2, last * 3 / 4].map(|at| starts[at]);
    let reach = (high - low).saturating_mul(100).max(DAY);
    let times = spans.flat_map(|span| [span.start, if with_ends { span.end } else { span.start }]);
    let near = times.filter(|time| time.abs_diff(middle) <= reach as u64);
    Some(Span { start: near.clone().min()?, end: near.max()? })
}

pub fn check(trace: &impl Events, links: &Links, report: &mut Report) {
    if trace.header().times_rounded {
        return;
    }
    report.proved.insert(Check::ImpossibleTime);
    let calls = (0..trace.call_count()).map(|call| trace.call(call).span);
    let work = (0..trace.work_count()).map(|event| trace.work(event).span);
    // The calls show when the profiler ran. Without them, a long kernel is all that shows it.
    let (extent, least_margin) =
        match links.pairs().next().and_then(|_| extent(calls.clone(), true)) {
            Some(extent) => (Some(extent), MINUTE),
            None => (extent(work, false), HOUR),
        };
    let is_impossible = |span: Span| {
        let is_far = |Span { start, end }: Span| {
            let margin = end.saturating_sub(start).saturating_mul(10).max(least_margin);
            let possible = start.saturating_sub(margin)..=end.saturating_add(margin);
            !possible.contains(&span.start) || !possible.contains(&span.end)
        };
        span.is_wrapped() || extent.is_some_and(is_far)
    };
    let fault = |span: Span| match extent.filter(|_| !span.is_wrapped()) {
        None => "has a time or a duration that has wrapped around 64 bits".to_owned(),
        Some(extent) => format!(
            "runs from ts {} to {}, and the trace from {} to {}",
            Micros(span.start),
            Micros(span.end),
            Micros(extent.start),
            Micros(extent.end)
        ),
    };

    let events = trace.work_where(|event| is_impossible(event.span));
    if let Some(&first) = events.first() {
        let message = format!(
            "{} impossible times: the first {}",
            counted(events.len(), "GPU event has", "GPU events have"),
            fault(trace.work(first).span)
        );
        report.add_at(trace, Severity::Warning, Check::ImpossibleTime, message, events);
    }
    let mut calls = calls.enumerate().filter(|&(_, span)| is_impossible(span));
    if let Some((first, span)) = calls.next() {
        let message = format!(
            "{} impossible times: the first, `{}` with correlation {}, {}",
            counted(calls.count() + 1, "call has", "calls have"),
            shortened(&trace.call(first).name),
            trace.call(first).correlation,
            fault(span)
        );
        report.add(Severity::Warning, Check::ImpossibleTime, message, []);
    }
}
