//! The checks on a trace. They judge how events are grouped into rows, and never trust the stream
//! ids that a profiler assigns.

mod arrows;
mod finding;
mod issued;
pub(crate) mod launch_streams;
mod ranks;
mod record;
mod recorded;
mod report;
mod times;

use std::collections::BTreeMap;

pub(crate) use finding::shortened;
pub use finding::{Check, Example, Finding, Severity};
pub use issued::join_branches;
pub use ranks::check_ranks;
pub use recorded::check_recorded;
pub use report::{Overlaps, Placement, Report};
pub use times::OVERLAP_TOLERANCE;

use crate::{GpuEvent, Label, LaunchRecord, Row, Trace, links::Links};

/// What a trace is judged against.
#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// The launch record of each rank in the trace, if there are any.
    pub records: &'a [&'a LaunchRecord],
    /// How many nanoseconds of overlap, or of work before its launch, are tolerated as clock error.
    pub tolerance: i64,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { records: &[], tolerance: OVERLAP_TOLERANCE }
    }
}

/// Runs every check that concerns one trace.
pub fn check(trace: &Trace, options: Options<'_>) -> Report {
    let (mut report, links) = (Report::default(), Links::of(trace));
    check_completeness(trace, &mut report);
    // Work that has no call has no annotation either, so a launch record would find it missing.
    let is_matched = all_work_is_matched(trace, &mut report);
    for record in options.records.iter().filter(|_| is_matched) {
        record::check(trace, &links, record, &mut report);
    }
    if !trace.gpu.is_empty() {
        launch_streams::check(trace, &links, &mut report);
        check_labels(trace, &mut report);
        times::check(trace, &links, options.tolerance, &mut report);
        arrows::check(trace, options.tolerance, &mut report);
        if options.records.is_empty() {
            let message = "counts were not proved: that takes a launch record".to_owned();
            report.add(Severity::Note, Check::MissingWork, message, []);
        }
    }
    report.findings.sort_by_key(|finding| (finding.severity, finding.check));
    report
}

/// Reports lost records. Only streamgate's collector says whether it lost any.
fn check_completeness(trace: &Trace, report: &mut Report) {
    if trace.format == crate::Format::Streamgate && !trace.cut_short {
        report.proved.insert(Check::DroppedRecords);
    }
    if trace.dropped > 0 {
        report.error(Check::DroppedRecords, format!("{} records were lost", trace.dropped), []);
    }
    if trace.cut_short {
        let message =
            "the process ended without closing its recording, so its last work may be absent";
        report.add(Severity::Warning, Check::DroppedRecords, message.into(), []);
    }
}

/// Warns of work that the collector could not match to a call, and so kept off the streams' rows.
/// Returns whether there is none.
fn all_work_is_matched(trace: &Trace, report: &mut Report) -> bool {
    let count = trace.unproved().count();
    if count > 0 {
        let message = format!(
            "{count} of {} GPU events could not be matched to the calls that issued them, \
             so their rows are hardware queues, and were not proved. Try HIP's tracer hook (`profile --source hook`)",
            trace.gpu.len()
        );
        report.add(Severity::Warning, Check::SharedRow, message, trace.unproved());
    }
    count == 0
}

/// Checks that `tid`, by which viewers group events, and the `stream` argument, by which analysis
/// tools do, give the same groups.
fn check_labels(trace: &Trace, report: &mut Report) {
    report.proved.insert(Check::RowLabel);
    let (mut by_row, mut by_label) = (BTreeMap::new(), BTreeMap::new());
    let label_of = |event: &GpuEvent| event.labelled.map_or(event.row.number, Label::Number);
    let mut conflicts: BTreeMap<Row, [&GpuEvent; 2]> = BTreeMap::new();
    for event in &trace.gpu {
        let same_row = *by_row.entry(event.row).or_insert(event);
        let same_label = *by_label.entry((event.row.device, label_of(event))).or_insert(event);
        for other in [same_row, same_label] {
            if (other.row, label_of(other)) != (event.row, label_of(event)) {
                conflicts.entry(event.row).or_insert([event, other]);
            }
        }
    }
    for (row, [event, other]) in conflicts {
        let message = format!(
            "an event on {row} is labelled stream {}, and one on {} stream {}, so a viewer and an analysis tool group them differently",
            label_of(event),
            other.row,
            label_of(other)
        );
        report.error(Check::RowLabel, message, [event, other]);
    }
}
