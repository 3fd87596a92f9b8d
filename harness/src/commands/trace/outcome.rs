//! What `trace check` says of one file, as JSON and as text.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    path::Path,
};

use serde::Serialize;
use streamgate_trace::{Check, Finding, Format, Report, Row, Severity, Trace, counted};

/// The text output shows this many lines of one kind, and only counts the rest.
const MOST_LINES: usize = 8;

#[derive(Serialize)]
pub struct Outcome {
    pub path: String,
    pub format: Format,
    pub ranks: BTreeSet<u32>,
    pub gpu_events: usize,
    pub rows: Vec<RowSummary>,
    pub overlaps: u64,
    pub worst_overlap_ns: i64,
    /// The checks that had evidence.
    pub proved: BTreeSet<Check>,
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct RowSummary {
    device: String,
    row: String,
    events: u64,
    /// The process id under which a trace viewer draws the row.
    pid: String,
}

impl Outcome {
    /// Summarises the file's content. [`Outcome::judged`] adds the findings.
    pub fn new(path: &Path, trace: &Trace) -> Self {
        Self::with_rows(path, trace, trace.rows())
    }

    /// The same for a trace whose lists do not repeat events. `rows` counts the events on each row.
    pub fn with_rows(path: &Path, trace: &Trace, rows: BTreeMap<Row, u64>) -> Self {
        // In a file that merges several ranks, each may have a GPU 0, and only their pids tell them
        // apart.
        let are_distinct = trace.gpus.values().collect::<BTreeSet<_>>().len() == trace.gpus.len();
        let summary = |(row, events): (Row, u64)| {
            let (pid, gpu) =
                (row.device.to_string(), trace.gpus.get(&row.device).filter(|_| are_distinct));
            RowSummary {
                device: gpu.map_or_else(|| pid.clone(), i64::to_string),
                row: row.number.to_string(),
                events,
                pid,
            }
        };
        Self {
            path: path.to_string_lossy().into(),
            format: trace.format,
            ranks: trace.ranks(),
            gpu_events: rows.values().sum::<u64>() as usize,
            rows: rows.into_iter().map(summary).collect(),
            overlaps: 0,
            worst_overlap_ns: 0,
            proved: BTreeSet::new(),
            findings: Vec::new(),
        }
    }

    pub fn judged(&mut self, report: Report) {
        (self.overlaps, self.worst_overlap_ns) = (report.overlaps.count, report.overlaps.worst_ns);
        (self.proved, self.findings) = (report.proved, report.findings);
    }

    pub fn errors(&self) -> usize {
        self.count(Severity::Error)
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    /// Turns the warnings of the checks that `is_denied` into errors.
    pub fn deny(&mut self, is_denied: impl Fn(Check) -> bool) {
        for finding in &mut self.findings {
            if finding.severity == Severity::Warning && is_denied(finding.check) {
                finding.severity = Severity::Error;
            }
        }
        self.findings.sort_by_key(|finding| (finding.severity, finding.check));
    }

    pub fn has_unproved_work(&self) -> bool {
        self.findings.iter().any(Finding::is_unproved_work)
    }

    pub fn text(&self) -> String {
        let Self { path, format, gpu_events, rows, .. } = self;
        let (events, on) =
            (counted(*gpu_events, "GPU event", "GPU events"), counted(rows.len(), "row", "rows"));
        let mut text =
            format!("{} ({format}): {events} on {on}\n", path.replace(char::is_control, " "));
        let row = |row: &RowSummary| {
            (
                "rows".into(),
                format!(
                    "device {}, row {}: {}",
                    row.device,
                    row.row,
                    counted(row.events, "event", "events")
                ),
            )
        };
        text += &abridged(rows.iter().map(row), "  ");
        let finding = |Finding { severity, check, message, .. }: &Finding| {
            (format!("{check} {severity}s"), format!("{severity} {check}: {message}"))
        };
        text + &abridged(self.findings.iter().map(finding), "  ")
    }
}

/// Joins `(kind, line)` pairs into text, with at most [`MOST_LINES`] of each kind.
pub fn abridged(lines: impl Iterator<Item = (String, String)>, indent: &str) -> String {
    let (mut text, mut counts) = (String::new(), BTreeMap::<String, usize>::new());
    for (kind, line) in lines {
        let count = counts.entry(kind).or_default();
        *count += 1;
        if *count <= MOST_LINES {
            let _ = writeln!(text, "{indent}{}", line.replace(char::is_control, " "));
        }
    }
    for (kind, count) in counts.into_iter().filter(|&(_, count)| count > MOST_LINES) {
        let more = counted(
            count - MOST_LINES,
            &format!("more {}", kind.trim_end_matches('s')),
            &format!("more {kind}"),
        );
        let _ = writeln!(text, "{indent}... and {more}, which --json lists");
    }
    text
}
