//! Judges rows against the stream argument of each launch, in traces that record that argument.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    finding::{Check, Severity, counted, listed},
    report::Report,
};
use crate::{
    GpuKind, Label, Row,
    events::Events,
    links::{CallStream, Links, Stream},
};

/// The work of one stream.
pub struct Group {
    pub call_stream: CallStream,
    /// The row with most of the stream's kernels. Copies only break ties, since profilers misplace
    /// copies most often.
    pub main_row: Row,
    /// The indices of the stream's events, by row.
    pub rows: BTreeMap<Row, Vec<usize>>,
}

/// Groups the GPU events by the stream that their launch names. A graph's work is left out, since a
/// runtime may run it on streams of its own.
pub fn groups(trace: &impl Events, links: &Links) -> Vec<Group> {
    group_by(trace, |index| {
        let is_eager = |call: usize| !trace.call(call).launches_graph();
        links.call_stream(index).filter(|_| links.launch(index).is_some_and(is_eager))
    })
}

/// Groups the GPU events by the stream that `stream_of` gives for their index.
pub fn group_by(
    trace: &impl Events,
    stream_of: impl Fn(usize) -> Option<CallStream>,
) -> Vec<Group> {
    let mut groups: BTreeMap<(CallStream, Option<Label>), BTreeMap<Row, Vec<usize>>> =
        BTreeMap::new();
    for index in 0..trace.work_count() {
        let Some(call_stream) = stream_of(index) else { continue };
        let event = trace.work(index);
        // Each device has its own default and per-thread streams.
        let device =
            (!matches!(call_stream.stream, Stream::Created(..))).then_some(event.row.device);
        groups.entry((call_stream, device)).or_default().entry(event.row).or_default().push(index);
    }
    let group = |((call_stream, _), mut rows): ((CallStream, _), BTreeMap<Row, Vec<usize>>)| {
        let kernels = |events: &[usize]| {
            events.iter().filter(|&&event| trace.work(event).kind == GpuKind::Kernel).count()
        };
        let (&main_row, _) = rows
            .iter()
            .max_by_key(|&(row, events)| (kernels(events), events.len(), Reverse(row)))?;
        // A copy between two GPUs may be shown on either GPU.
        for (_, events) in rows.iter_mut().filter(|(row, _)| row.device != main_row.device) {
            events.retain(|&event| !matches!(trace.work(event).plain_name(), "DtoD" | "PtoP"));
        }
        Some(Group { call_stream, main_row, rows })
    };
    groups.into_iter().filter_map(group).collect()
}

/// `sharing` are the kernels that share the id of a launch of one kernel.
pub fn check(trace: &impl Events, links: &Links, sharing: &[usize], report: &mut Report) {
    let groups = groups(trace, links);
    report_coverage(trace, links, &groups, sharing, report);
    judge(trace, &groups, report);
}

/// Reports the streams that are on several rows, and the rows that have several streams.
pub fn judge(trace: &impl Events, groups: &[Group], report: &mut Report) {
    let mut streams_by_row: BTreeMap<(Row, u32), Vec<&Group>> = BTreeMap::new();
    for group in groups {
        let Group { call_stream: CallStream { stream, epoch, .. }, main_row, rows } = group;
        streams_by_row.entry((*main_row, *epoch)).or_default().push(group);
        for (row, events) in rows.iter().filter(|&(row, _)| row != main_row) {
            let is = |event: usize, kind: GpuKind| trace.work(event).kind == kind;
            let (on_other_gpu, misplaced): (Vec<usize>, Vec<usize>) = events
                .iter()
                .partition(|&&event| is(event, GpuKind::Copy) && row.device != main_row.device);
            let launched = |events: &[usize], one: &str, many: &str| {
                let verb = if events.len() == 1 { "is" } else { "are" };
                format!("{} launched on {stream} {verb} on {row}", counted(events.len(), one, many))
            };
            if !on_other_gpu.is_empty() {
                let message = format!(
                    "{}, and its other work is on {main_row}. That is right only for another GPU's memory",
                    launched(&on_other_gpu, "copy", "copies")
                );
                report.add_at(
                    trace,
                    Severity::Warning,
                    Check::MisplacedCopy,
                    message,
                    on_other_gpu,
                );
            }
            let (kernels, others): (Vec<_>, Vec<_>) =
                misplaced.into_iter().partition(|&event| is(event, GpuKind::Kernel));
            for (check, one, many, misplaced) in [
                (Check::SplitStream, "kernel", "kernels", kernels),
                (Check::MisplacedCopy, "copy or memset", "copies or memsets", others),
            ] {
                if !misplaced.is_empty() {
                    let message = format!(
                        "{}, but the stream is on {main_row}",
                        launched(&misplaced, one, many)
                    );
                    report.add_at(trace, Severity::Error, check, message, misplaced);
                }
            }
        }
    }
    for ((row, _), mut on_row) in streams_by_row.into_iter().filter(|(_, on_row)| on_row.len() > 1)
    {
        // The stream with the fewest events is most likely the misplaced one, so it is listed
        // first.
        on_row.sort_by_key(|group| group.rows[&row].len());
        let names = listed(on_row.iter().map(|group| {
            let events = counted(group.rows[&row].len(), "event", "events");
            format!("{} ({events})", group.call_stream.stream)
        }));
        report.add_at(
            trace,
            Severity::Error,
            Check::SharedRow,
            format!("{names} share {row}"),
            on_row.iter().map(|group| group.rows[&row][0]),
        );
    }
}

/// Marks the row checks as proved if every eager launch names its stream, and reports why any rows
/// are not proved. Does nothing if a launch record has already proved all rows.
fn report_coverage(
    trace: &impl Events,
    links: &Links,
    groups: &[Group],
    sharing: &[usize],
    report: &mut Report,
) {
    if report.proved.contains(&Check::SharedRow) {
        return;
    }
    let is_hip = |event: &usize| {
        links.launch(*event).is_some_and(|call| trace.call(call).name.starts_with("hip"))
    };
    let sharing: Vec<usize> = sharing.iter().copied().filter(is_hip).collect();
    if !sharing.is_empty() {
        let message = format!(
            "the rows were not proved: {} kernels share their launch with another, so the correlation ids are wrong. \
             rocprofiler-sdk mixes them up when threads share a hardware queue",
            sharing.len()
        );
        return report.add_at(trace, Severity::Warning, Check::SharedRow, message, sharing);
    }
    let (judged, all) = (
        groups.iter().flat_map(|group| group.rows.values()).map(Vec::len).sum::<usize>(),
        trace.work_count(),
    );
    let why = if links.ambiguous > 0 {
        "several processes share correlation ids, and no event names its rank"
    } else {
        "no launch names their stream, and there is no launch record"
    };
    let has_no_known_stream = |index: usize| match links.launch(index) {
        Some(call) => links.call_stream(index).is_none() && !trace.call(call).launches_graph(),
        None => true,
    };
    let mut streams_by_row = BTreeMap::new();
    let on_reused_row = groups.iter().find(|group| {
        let first: CallStream = *streams_by_row.entry(group.main_row).or_insert(group.call_stream);
        first.stream != group.call_stream.stream && first.epoch != group.call_stream.epoch
    });
    if let Some(group) = on_reused_row {
        let message = format!(
            "the rows were not proved: {} has several streams, but a destroy that names no handle may have freed it in between",
            group.main_row
        );
        report.add(Severity::Note, Check::SharedRow, message, []);
    } else if judged > 0 && !(0..all).any(has_no_known_stream) {
        report.proved.extend(Check::GROUPING);
    }
    let message = match judged {
        0 => format!("the rows were not proved: {why}"),
        _ if judged < all => format!(
            "the rows of {} of {all} GPU events were not proved: they are a graph's, or {why}",
            all - judged
        ),
        _ => return,
    };
    report.add(Severity::Note, Check::SharedRow, message, []);
}
