//! What `trace check` says of one file, as JSON and as text.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    path::Path,
};

use serde::Serialize;
use streamgate_trace::{Check, Finding, Format, Report, Severity, Trace};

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
        // In a file that merges several ranks, each may have a GPU 0, and only their pids tell them
        // apart.
        let are_distinct = trace.gpus.values().collect::<BTreeSet<_>>().len() == trace.gpus.len();
        let summary = |(row, events): (streamgate_trace::Row, u64)| {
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
            gpu_events: trace.gpu.len(),
            rows: trace.rows().into_iter().map(summary).collect(),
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
        self.findings.iter().filter(|finding| finding.severity == Severity::Error).count()
    }

    pub fn has_unproved_work(&self) -> bool {
        self.findings.iter().any(Finding::is_unproved_work)
    }

    pub fn text(&self) -> String {
        let Self { path, format, gpu_events, rows, .. } = self;
        let mut text =
            format!("{path} ({format}): {gpu_events} GPU events on {} rows\n", rows.len());
        let row = |row: &RowSummary| {
            (
                "rows".into(),
                format!("device {}, row {}: {} events", row.device, row.row, row.events),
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
        let _ = writeln!(
            text,
            "{indent}... and {} more {kind}, which --json lists",
            count - MOST_LINES
        );
    }
    text
}
