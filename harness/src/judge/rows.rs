//! Judges each rank's trace against its launch record, and then the same records misattributed.

use std::{
    fs::{self, File},
    path::Path,
};

use streamgate_reports::{RowCount, RowShare};
use streamgate_trace::{Attribution, Finding, LaunchRecord, Trace, check_rows};
use streamgate_workloads::Job;

use super::Problem;

/// What the row checks made of all ranks' traces.
#[derive(Default)]
pub struct Rows {
    pub counts: Vec<RowCount>,
    pub attribution: String,
    pub source: String,
    /// Each rank's findings.
    findings: Vec<Vec<Finding>>,
}

/// Reads a rank's trace, or says why it cannot be read.
pub fn read_trace(job: &Job, rank: u32) -> Result<Trace, String> {
    let path = job.trace_path(rank);
    Trace::read(&read(&path)?).map_err(|error| format!("{}: {error}", path.display()))
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// Checks the traces as the collector wrote them. With `control`, it first attributes them wrongly,
/// and saves those traces in that folder.
pub fn check(job: &Job, control: Option<&Path>) -> Result<Rows, String> {
    let mut rows = Rows::default();
    for rank in 0..job.ranks {
        let mut trace = read_trace(job, rank)?;
        let record: LaunchRecord = serde_json::from_slice(&read(&job.launches_path(rank))?)
            .map_err(|error| format!("rank {rank}'s launch record: {error}"))?;
        if let Some(folder) = control {
            Attribution::control_for(&trace).apply(&mut trace);
            let path = folder.join(format!("rank{rank}.trace.json"));
            File::create(&path)
                .and_then(|file| trace.write(file))
                .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        }
        let report = check_rows(&trace, &record);
        (rows.attribution, rows.source) = (trace.attribution, trace.source);
        rows.findings.push(report.findings);
        rows.counts.extend(report.placements.into_iter().map(|placed| {
            RowCount {
                rank,
                stream: placed.stream,
                kind: placed.kind.to_string(),
                issued: placed.issued,
                found: placed
                    .found
                    .into_iter()
                    .map(|(row, events)| RowShare { device: row.device, row: row.number, events })
                    .collect(),
            }
        }));
    }
    Ok(rows)
}

impl Rows {
    /// The first rank's findings, if any rank has some.
    pub fn problem(&self) -> Option<Problem> {
        let (rank, findings) =
            self.findings.iter().enumerate().find(|(_, findings)| !findings.is_empty())?;
        let messages: Vec<_> = findings.iter().map(|finding| finding.message.as_str()).collect();
        Some(Problem::Fail(
            findings[0].check.name().into(),
            format!("rank {rank}: {}", messages.join("; ")),
        ))
    }

    /// Whether every rank's rows were found to be wrong, as a control's must be.
    pub fn all_misplaced(&self) -> bool {
        self.findings
            .iter()
            .all(|findings| findings.iter().any(|finding| finding.check.concerns_rows()))
    }

    pub fn events(&self) -> u64 {
        self.counts.iter().map(|count| count.issued).sum()
    }
}
