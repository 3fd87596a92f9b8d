//! Judges rows against the stream argument of each launch, in traces that record that argument.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    finding::{Check, Severity, listed},
    report::Report,
};
use crate::{
    GpuEvent, GpuKind, Label, Row, Trace,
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
pub fn groups(trace: &Trace, links: &Links) -> Vec<Group> {
    group_by(trace, |index| {
        let is_eager = links.call(trace, index).is_some_and(|call| !call.launches_graph());
        links.call_stream(index).filter(|_| is_eager)
    })
}

/// Groups the GPU events by the stream that `stream_of` gives for their index.
pub fn group_by(trace: &Trace, stream_of: impl Fn(usize) -> Option<CallStream>) -> Vec<Group> {
    let mut groups: BTreeMap<(CallStream, Option<Label>), BTreeMap<Row, Vec<usize>>> =
        BTreeMap::new();
    for (index, event) in trace.gpu.iter().enumerate() {
        let Some(call_stream) = stream_of(index) else { continue };
        // Each device has its own default and per-thread streams.
        let device =
            (!matches!(call_stream.stream, Stream::Created(..))).then_some(event.row.device);
        groups.entry((call_stream, device)).or_default().entry(event.row).or_default().push(index);
    }
    let group = |((call_stream, _), mut rows): ((CallStream, _), BTreeMap<Row, Vec<usize>>)| {
        let kernels = |events: &[usize]| {
            events.iter().filter(|&&event| trace.gpu[event].kind == GpuKind::Kernel).count()
        };
        let (&main_row, _) = rows
            .iter()
            .max_by_key(|&(row, events)| (kernels(events), events.len(), Reverse(row)))?;
        // A copy between two GPUs may be shown on either GPU.
        for (_, events) in rows.iter_mut().filter(|(row, _)| row.device != main_row.device) {
            events.retain(|&event| !matches!(trace.gpu[event].plain_name(), "DtoD" | "PtoP"));
        }
        Some(Group { call_stream, main_row, rows })
    };
    groups.into_iter().filter_map(group).collect()
}

pub fn check(trace: &Trace, links: &Links, report: &mut Report) {
    let groups = groups(trace, links);
    report_coverage(trace, links, &groups, report);
    judge(trace, &groups, report);
}

/// Reports the streams that are on several rows, and the rows that have several streams.
pub fn judge(trace: &Trace, groups: &[Group], report: &mut Report) {
    let mut streams_by_row: BTreeMap<(Row, u32), Vec<&Group>> = BTreeMap::new();
    for group in groups {
        let Group { call_stream: CallStream { stream, epoch, .. }, main_row, rows } = group;
        streams_by_row.entry((*main_row, *epoch)).or_default().push(group);
        for (row, events) in rows.iter().filter(|&(row, _)| row != main_row) {
            let (on_other_gpu, misplaced): (Vec<_>, Vec<_>) = events
                .iter()
                .map(|&event| &trace.gpu[event])
                .partition(|event| event.kind == GpuKind::Copy && row.device != main_row.device);
            if !on_other_gpu.is_empty() {
                let message = format!(
                    "{} copies launched on {stream} are on {row}, and its other work is on {main_row}. \
                     That is right only if they use another GPU's memory",
                    on_other_gpu.len()
                );
                report.add(Severity::Warning, Check::MisplacedCopy, message, on_other_gpu);
            }
            let (kernels, others): (Vec<_>, Vec<_>) =
                misplaced.into_iter().partition(|event| event.kind == GpuKind::Kernel);
            for (check, what, misplaced) in [
                (Check::SplitStream, "kernels", kernels),
                (Check::MisplacedCopy, "copies or memsets", others),
            ] {
                if !misplaced.is_empty() {
                    let message = format!(
                        "{} {what} launched on {stream} are on {row}, but the stream is on {main_row}",
                        misplaced.len()
                    );
                    report.error(check, message, misplaced);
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
            format!("{} ({} events)", group.call_stream.stream, group.rows[&row].len())
        }));
        report.error(
            Check::SharedRow,
            format!("{names} share {row}"),
            on_row.iter().map(|group| &trace.gpu[group.rows[&row][0]]),
        );
    }
}

/// Finds kernels that share a correlation id, although their HIP call launches only one kernel.
fn kernels_sharing_a_launch<'a>(trace: &'a Trace, links: &Links) -> Vec<&'a GpuEvent> {
    let mut by_call: BTreeMap<usize, Vec<&GpuEvent>> = BTreeMap::new();
    for (event, call) in trace.gpu.iter().zip(&links.launches) {
        // HIP can run a kernel of its own in a launch, as when it sets up the device's heap.
        if let Some(call) = *call
            && event.kind == GpuKind::Kernel
            && !event.name.starts_with("__amd_rocclr_")
        {
            by_call.entry(call).or_default().push(event);
        }
    }
    let launches_one = |name: &str| {
        name.starts_with("hip")
            && GpuKind::issued_by(name) == Some(GpuKind::Kernel)
            && !name.contains("MultiDevice")
    };
    by_call.retain(|&call, kernels| kernels.len() > 1 && launches_one(&trace.calls[call].name));
    by_call.into_values().flatten().collect()
}

/// Marks the row checks as proved if every eager launch names its stream, and reports why any rows
/// are not proved. Does nothing if a launch record has already proved all rows.
fn report_coverage(trace: &Trace, links: &Links, groups: &[Group], report: &mut Report) {
    if report.proved.contains(&Check::SharedRow) {
        return;
    }
    let sharing = kernels_sharing_a_launch(trace, links);
    if !sharing.is_empty() {
        let message = format!(
            "the rows were not proved: {} kernels share their launch with another, so the correlation ids are wrong. \
             rocprofiler-sdk mixes them up when threads share a hardware queue",
            sharing.len()
        );
        return report.add(Severity::Warning, Check::SharedRow, message, sharing);
    }
    let (judged, all) = (
        groups.iter().flat_map(|group| group.rows.values()).map(Vec::len).sum::<usize>(),
        trace.gpu.len(),
    );
    let why = if links.ambiguous > 0 {
        "several processes share correlation ids, and no event names its rank"
    } else {
        "no launch names their stream, and there is no launch record"
    };
    let has_no_known_stream = |index: usize| match links.call(trace, index) {
        Some(call) => !call.launches_graph() && links.call_stream(index).is_none(),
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
