//! Judges each rank's trace against its launch record, as written or, for a control, on wrong rows.

use std::{
    fs::{self, File},
    path::Path,
};

use streamgate_reports::{RowCount, RowShare, Timeline, trace_rows::TraceRows};
use streamgate_trace::{
    Attribution, Check, Finding, Format, Keep, LaunchRecord, Options, Row, Trace,
};
use streamgate_workloads::Job;

use super::{
    judgement::{Problem, Signature},
    row_work,
};

/// A cell's detail quotes this many findings. `trace check` on its folder lists them all.
const MOST_QUOTED: usize = 3;
/// The most events in a timeline. More could not be distinguished in `report.html`.
const MOST_DRAWN: usize = 2000;

/// The result of the checks on all ranks' traces.
#[derive(Default)]
pub struct Rows {
    pub counts: Vec<RowCount>,
    /// The work on each rank's rows, if PyTorch's profiler wrote the traces.
    pub work: Vec<TraceRows>,
    pub attribution: String,
    pub source: String,
    /// Each rank's errors.
    errors: Vec<Vec<Finding>>,
}

/// Reads a rank's trace, or says why it cannot be read.
pub fn read_trace(job: &Job, rank: u32) -> Result<Trace, String> {
    let path = job.trace_path(rank);
    Trace::open(&path, &Keep::Everything).map_err(|error| format!("{}: {error}", path.display()))
}

/// Puts the trace's events on wrong rows, as a known-bad profiler would, and saves it in the control's folder.
pub fn misattribute(trace: &mut Trace, rank: u32, folder: &Path) -> Result<(), String> {
    Attribution::control_for(trace).apply(trace);
    let path = folder.join(format!("rank{rank}.trace.json"));
    File::create(&path)
        .and_then(|file| trace.write(file))
        .map_err(|error| format!("cannot write {}: {error}", path.display()))
}

/// The name of the stream on each event's row, before any control moves it.
fn streams(trace: &Trace, record: &LaunchRecord) -> Vec<String> {
    let placements =
        streamgate_trace::check(trace, Options { records: &[record], ..Options::default() })
            .placements;
    let name = |row: &Row| {
        placements
            .iter()
            .find(|placed| placed.found.iter().any(|(found, _)| found == row))
            .map_or("other", |placed| &placed.stream)
    };
    trace.gpu.iter().take(MOST_DRAWN).map(|event| name(&event.row).into()).collect()
}

fn timeline(trace: &Trace, names: Vec<String>) -> Timeline {
    let mut streams = names.clone();
    streams.sort();
    streams.dedup();
    let start = trace.gpu.iter().map(|event| event.span.start).min().unwrap_or_default();
    let events = trace.gpu.iter().zip(names).map(|(event, name)| {
        let row = event.row.number.number().unwrap_or_default();
        (
            row,
            streams.partition_point(|other| *other < name),
            event.span.start - start,
            event.span.end - start,
        )
    });
    Timeline { events: events.collect(), streams }
}

/// Checks the traces as the profiler wrote them. Given a `control`'s folder, checks them as
/// [`misattribute`] leaves them there.
pub fn check(job: &Job, control: Option<&Path>) -> Result<Rows, String> {
    let mut rows = Rows::default();
    for rank in 0..job.ranks {
        let mut trace = read_trace(job, rank)?;
        let unreadable =
            |error: &dyn std::error::Error| format!("rank {rank}'s launch record: {error}");
        let json = fs::read(job.launches_path(rank)).map_err(|error| unreadable(&error))?;
        let record: LaunchRecord =
            serde_json::from_slice(&json).map_err(|error| unreadable(&error))?;
        if trace.format == Format::Kineto {
            (trace.source, trace.attribution) = ("Kineto".into(), "as Kineto wrote it".into());
        }
        let streams = (rank == 0).then(|| streams(&trace, &record));
        if let Some(folder) = control {
            misattribute(&mut trace, rank, folder)?;
        }
        if let Some(streams) = streams {
            timeline(&trace, streams)
                .save(control.unwrap_or(&job.artifacts))
                .map_err(|error| format!("cannot write the timeline: {error}"))?;
        }
        let report =
            streamgate_trace::check(&trace, Options { records: &[&record], ..Options::default() });
        let unproved = report.findings.iter().find(|finding| finding.is_unproved_work());
        if let (Some(finding), None) = (unproved, report.errors().next()) {
            return Err(format!("rank {rank}: {}", finding.message));
        }
        if trace.format == Format::Kineto && control.is_none() {
            rows.work.push(row_work::count(rank.to_string(), &trace, &report, Some(&record)));
        }
        (rows.attribution, rows.source) = (trace.attribution, trace.source);
        rows.errors.push(report.errors().cloned().collect());
        let share = |(row, events): (Row, u64)| {
            let [device, row] =
                [row.device, row.number].map(|label| label.number().unwrap_or_default());
            RowShare { device: device as u32, row: row as u64, events }
        };
        rows.counts.extend(report.placements.into_iter().map(|placed| RowCount {
            rank,
            stream: placed.stream,
            kind: placed.kind.to_string(),
            issued: placed.issued,
            found: placed.found.into_iter().map(share).collect(),
        }));
    }
    Ok(rows)
}

impl Rows {
    /// A failure that quotes the errors of the first rank that has any, those of the checks `first` in front.
    pub fn problem(&self, first: &[Check]) -> Option<Problem> {
        let (rank, errors) =
            self.errors.iter().enumerate().find(|(_, errors)| !errors.is_empty())?;
        let mut errors: Vec<_> = errors.iter().collect();
        errors.sort_by_key(|error| !first.contains(&error.check));
        let mut quoted: Vec<_> =
            errors.iter().take(MOST_QUOTED).map(|error| error.message.clone()).collect();
        quoted.extend(
            (errors.len() > MOST_QUOTED)
                .then(|| format!("and {} more", errors.len() - MOST_QUOTED)),
        );
        Some(Problem::Fail(
            Signature::Trace(errors[0].check),
            format!("rank {rank}: {}", quoted.join(". ")),
        ))
    }

    /// Whether one of `checks` found an error in every rank, as it must in a control.
    pub fn all_fail(&self, checks: &[Check]) -> bool {
        self.errors.iter().all(|errors| errors.iter().any(|error| checks.contains(&error.check)))
    }

    pub fn events(&self) -> u64 {
        self.counts.iter().map(|count| count.issued).sum()
    }
}
