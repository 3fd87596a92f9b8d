//! What a check reports.

use std::{fmt, str::FromStr};

use serde::{Serialize, Serializer};

use crate::{GpuEvent, model::Micros};

pub(super) const MOST_EXAMPLES: usize = 3;
const LONGEST_NAME: usize = 60;

/// The checks, in the order in which their findings are reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    /// The source lost records.
    DroppedRecords,
    /// A rank has no trace, or no GPU work in it.
    MissingRank,
    /// Work was issued and is not in the trace.
    MissingWork,
    /// Work is in the trace and was not issued.
    ExtraWork,
    /// Two streams are on one row.
    SharedRow,
    /// One stream's kernels are on several rows.
    SplitStream,
    /// A copy or memset is not on its stream's row.
    MisplacedCopy,
    /// The default stream is not row 0, or the other rows do not count up from 1.
    RowNumber,
    /// The `stream` arguments group events otherwise than their rows do.
    RowLabel,
    /// Work on one row overlaps.
    Overlap,
    /// Work ends before it starts.
    NegativeDuration,
    /// Work starts before the call that issued it.
    BeforeLaunch,
    /// An arrow lacks an end, points back in time, or ends on another row than its work.
    BrokenArrow,
    /// A call has no GPU work although that work had ended, or a graph replay lacks nodes.
    LostWork,
    /// GPU work has id 0, or a launch of one kernel owns several.
    BadCorrelation,
    /// A strict JSON parser refuses the file.
    InvalidJson,
    /// A time or a duration has wrapped, or lies far outside the trace.
    ImpossibleTime,
    /// Perfetto will cut or merge row ids.
    RowId,
}

impl Check {
    /// Every check.
    pub const ALL: [Self; 18] = [
        Self::DroppedRecords,
        Self::MissingRank,
        Self::MissingWork,
        Self::ExtraWork,
        Self::SharedRow,
        Self::SplitStream,
        Self::MisplacedCopy,
        Self::RowNumber,
        Self::RowLabel,
        Self::Overlap,
        Self::NegativeDuration,
        Self::BeforeLaunch,
        Self::BrokenArrow,
        Self::LostWork,
        Self::BadCorrelation,
        Self::InvalidJson,
        Self::ImpossibleTime,
        Self::RowId,
    ];
    /// The checks that need to know which stream each event was issued on.
    pub const GROUPING: [Self; 3] = [Self::SharedRow, Self::SplitStream, Self::MisplacedCopy];
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Check {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|check| check.to_string() == name);
        found.ok_or_else(|| {
            format!("the checks are {}", Self::ALL.map(|check| check.to_string()).join(", "))
        })
    }
}

/// How serious a finding is. Only an error makes a trace wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum Severity {
    Error,
    Warning,
    Note,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One thing that is wrong with a trace, or worth knowing of it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Finding {
    pub check: Check,
    pub severity: Severity,
    /// The finding in words, ending with a description of the first of `events`.
    pub message: String,
    /// A few of the events concerned.
    pub events: Vec<Example>,
}

/// An event that a finding points to. It prints with the details needed to find it in a viewer.
#[derive(Clone, Debug, PartialEq)]
pub struct Example(pub GpuEvent);

impl Example {
    pub(crate) fn few<'a>(events: impl IntoIterator<Item = &'a GpuEvent>) -> Vec<Self> {
        events.into_iter().take(MOST_EXAMPLES).cloned().map(Self).collect()
    }
}

impl Serialize for Example {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let GpuEvent { name, row, correlation, span, .. } = &self.0;
        serde_json::json!({
            "name": **name,
            "device": row.device.to_string(),
            "row": row.number.to_string(),
            "correlation": correlation,
            "start_ns": span.start,
            "end_ns": span.end,
        })
        .serialize(serializer)
    }
}

impl fmt::Display for Example {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let GpuEvent { name, row, correlation, span, .. } = &self.0;
        write!(
            f,
            "`{}` on {row}, correlation {correlation}, ts {}",
            shortened(name),
            Micros(span.start)
        )
    }
}

/// Shortens a name and removes control characters. Kernel names can have thousands of characters of
/// any kind.
pub(crate) fn shortened(name: &str) -> String {
    let visible = name.chars().map(|letter| if letter.is_control() { ' ' } else { letter });
    let more = if name.chars().nth(LONGEST_NAME).is_some() { "..." } else { "" };
    visible.take(LONGEST_NAME).chain(more.chars()).collect()
}

impl Finding {
    /// Whether this finding says that some work could not be matched to its call, so that the rows
    /// are not proved.
    pub fn is_unproved_work(&self) -> bool {
        (self.check, self.severity) == (Check::SharedRow, Severity::Warning)
    }

    pub(super) fn new<'a>(
        severity: Severity,
        check: Check,
        mut message: String,
        events: impl IntoIterator<Item = &'a GpuEvent>,
    ) -> Self {
        let events = Example::few(events);
        if let Some(first) = events.first() {
            message = format!("{message}; see {first}");
        }
        Self { check, severity, message, events }
    }
}

/// A count with the words that fit it, as in `1 row` or `2 rows`.
pub fn counted<N: fmt::Display + PartialEq + From<u8>>(count: N, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1.into() { one } else { many })
}

/// Joins the first few of `names` as `a, b and c`, and counts the rest.
pub(super) fn listed(names: impl ExactSizeIterator<Item = String>) -> String {
    const MOST: usize = 4;
    let more = names.len().saturating_sub(MOST);
    let mut words: Vec<_> =
        names.take(MOST).chain((more > 0).then(|| format!("{more} more"))).collect();
    let last = words.pop().unwrap_or_default();
    if words.is_empty() { last } else { format!("{} and {last}", words.join(", ")) }
}
