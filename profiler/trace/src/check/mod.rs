//! The checks on a trace. They judge how events are grouped into rows, and never trust the stream
//! ids that a profiler assigns.

mod arrows;
mod correlation;
mod finding;
mod issued;
pub(crate) mod launch_streams;
mod lost;
mod outliers;
mod ranks;
mod record;
mod recorded;
mod report;
mod times;
mod viewers;

use std::collections::BTreeMap;

pub(crate) use finding::shortened;
pub use finding::{Check, Example, Finding, Severity, counted};
pub use issued::join_branches;
pub use ranks::check_ranks;
pub use report::{Overlaps, Placement, Report};
pub use times::OVERLAP_TOLERANCE;

use self::correlation::Suspects;
use crate::{
    Format, GpuEvent, Label, LaunchRecord, Row, Trace, events::Events, links::Links,
    recording::Recording,
};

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
    check_events(trace, Some(trace), options)
}

/// Runs every check that concerns one trace, and proves its rows and counts with the recording of each
/// of its processes. The recordings must be valid.
pub fn check_recorded(trace: &Trace, options: Options<'_>, recordings: &[&Recording]) -> Report {
    recorded::with_recordings(trace, check(trace, options), recordings)
}

#[cfg(feature = "read")]
impl crate::PackedTrace {
    /// Runs the checks of [`check_recorded`], and those on the file's syntax. Only a comparison with
    /// launch records unpacks the trace.
    pub fn check(&self, options: Options<'_>, recordings: &[&Recording]) -> Report {
        let whole = (!options.records.is_empty() || !recordings.is_empty()).then(|| self.unpack());
        let report = check_events(self, whole.as_ref(), options);
        match whole {
            Some(whole) => recorded::with_recordings(&whole, report, recordings),
            None => report,
        }
    }
}

/// `whole` is the same trace unpacked, which the launch records of `options` need.
fn check_events(trace: &impl Events, whole: Option<&Trace>, options: Options<'_>) -> Report {
    let (mut report, links) = (Report::default(), Links::of(trace));
    let suspects = Suspects::of(trace, &links);
    check_completeness(trace.header(), &mut report);
    // Work that has no call has no annotation either, so a launch record would find it missing.
    if all_work_is_matched(trace, &mut report)
        && let Some(whole) = whole
    {
        options.records.iter().for_each(|record| record::check(whole, &links, record, &mut report));
    }
    viewers::check_json(trace, &mut report);
    lost::check(trace, &links, suspects.displaced(), &mut report);
    if trace.work_count() > 0 {
        launch_streams::check(trace, &links, &suspects.sharing, &mut report);
        check_labels(trace, &mut report);
        times::check(trace, &links, options.tolerance, &mut report);
        outliers::check(trace, &links, &mut report);
        arrows::check(trace, options.tolerance, &mut report);
        suspects.report(trace, &mut report);
        viewers::check_row_ids(trace, &mut report);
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
    if trace.format == Format::Streamgate && !trace.cut_short {
        report.proved.insert(Check::DroppedRecords);
    }
    if trace.dropped > 0 {
        let message = counted(trace.dropped, "record was lost", "records were lost");
        report.error(Check::DroppedRecords, message, []);
    }
    if trace.cut_short {
        let message =
            "the process ended without closing its recording, so its last work may be absent";
        report.add(Severity::Warning, Check::DroppedRecords, message.into(), []);
    }
}

/// Warns of work that the collector could not match to a call, and so kept off the streams' rows.
/// Returns whether there is none.
fn all_work_is_matched(trace: &impl Events, report: &mut Report) -> bool {
    let header = trace.header();
    let unproved = trace.work_where(|event| header.is_unproved(&event, event.correlation));
    let count = unproved.len();
    if count > 0 {
        let message = format!(
            "{count} of {} could not be matched to the calls that issued them, \
             so their rows are hardware queues, and were not proved. Try HIP's tracer hook (`profile --source hook`)",
            counted(trace.work_count(), "GPU event", "GPU events")
        );
        report.add_at(trace, Severity::Warning, Check::SharedRow, message, unproved);
    }
    count == 0
}

/// Checks that `tid`, by which viewers group events, and the `stream` argument, by which analysis
/// tools do, give the same groups.
fn check_labels(trace: &impl Events, report: &mut Report) {
    report.proved.insert(Check::RowLabel);
    if trace.header().gpu.iter().all(|event| event.labelled.is_none()) {
        return;
    }
    let (mut by_row, mut by_label) = (BTreeMap::new(), BTreeMap::new());
    let label_of = |event: &GpuEvent| event.labelled.map_or(event.row.number, Label::Number);
    let mut conflicts: BTreeMap<Row, [usize; 2]> = BTreeMap::new();
    for index in 0..trace.work_count() {
        let event = trace.work(index).shared;
        let same_row = *by_row.entry(event.row).or_insert(index);
        let same_label = *by_label.entry((event.row.device, label_of(event))).or_insert(index);
        for earlier in [same_row, same_label] {
            let other = trace.work(earlier).shared;
            if (other.row, label_of(other)) != (event.row, label_of(event)) {
                conflicts.entry(event.row).or_insert([index, earlier]);
            }
        }
    }
    for (row, events) in conflicts {
        let [event, other] = events.map(|index| trace.work(index).shared);
        let message = format!(
            "an event on {row} is labelled stream {}, and one on {} stream {}, so a viewer and an analysis tool group them differently",
            label_of(event),
            other.row,
            label_of(other)
        );
        report.add_at(trace, Severity::Error, Check::RowLabel, message, events);
    }
}
