//! What the checks found in one trace.

use std::collections::{BTreeMap, BTreeSet};

use super::finding::{Check, Finding, MOST_EXAMPLES, Severity};
use crate::{GpuEvent, Row, WorkKind, events::Events};

/// The result of checking one trace.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The findings, with errors first.
    pub findings: Vec<Finding>,
    /// The checks that had evidence to work on.
    pub proved: BTreeSet<Check>,
    /// Where the work of the launch records was found.
    pub placements: Vec<Placement>,
    /// All overlaps on a row, tolerated or not.
    pub overlaps: Overlaps,
}

/// Where one stream's work of one kind was found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The stream's name in the launch record.
    pub stream: String,
    /// The kind of work.
    pub kind: WorkKind,
    /// How many pieces of that work were issued.
    pub issued: u64,
    /// How many pieces are on each row.
    pub found: BTreeMap<Row, u64>,
}

/// Events that start before an earlier one on their row has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Overlaps {
    pub count: u64,
    pub worst_ns: i64,
}

impl Report {
    /// The findings that make the trace wrong.
    pub fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Error)
    }

    pub(super) fn add<'a>(
        &mut self,
        severity: Severity,
        check: Check,
        message: String,
        events: impl IntoIterator<Item = &'a GpuEvent>,
    ) {
        self.findings.push(Finding::new(severity, check, message, events));
    }

    /// Adds a finding about the GPU events with these indices.
    pub(super) fn add_at(
        &mut self,
        trace: &impl Events,
        severity: Severity,
        check: Check,
        message: String,
        events: impl IntoIterator<Item = usize>,
    ) {
        let few = events.into_iter().take(MOST_EXAMPLES);
        let few: Vec<_> = few.map(|event| trace.work(event).whole()).collect();
        self.add(severity, check, message, &few);
    }

    pub(super) fn error<'a>(
        &mut self,
        check: Check,
        message: String,
        events: impl IntoIterator<Item = &'a GpuEvent>,
    ) {
        self.add(Severity::Error, check, message, events);
    }
}
