//! Finds what keeps a viewer or a script from showing a trace as it is: JSON that a strict parser
//! refuses, and row ids that Perfetto cannot hold or tell apart.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    finding::{Check, Severity, counted},
    report::Report,
};
use crate::{Format, Label, Row, events::Events};

pub fn check_json(trace: &impl Events, report: &mut Report) {
    let is_json =
        !matches!(trace.header().format, Format::Rocprofv3Csv | Format::Rocpd | Format::Rpd);
    let Some(facts) = trace.facts().filter(|_| is_json) else { return };
    report.proved.insert(Check::InvalidJson);
    if let Some(lenient) = &facts.lenient_json {
        let message = format!(
            "a strict JSON parser refuses this file: {} not valid JSON, and the first is {} at byte {}",
            counted(lenient.count, "value is", "values are"),
            lenient.first,
            lenient.offset
        );
        report.add(Severity::Warning, Check::InvalidJson, message, []);
    }
}

/// An id that does not fit the 32 unsigned bits in which Perfetto keeps it.
fn oversized(id: Label) -> Option<i128> {
    let number = match id {
        Label::Number(number) => number.into(),
        Label::Text(text) => text.parse::<i128>().ok()?,
    };
    u32::try_from(number).is_err().then_some(number)
}

pub fn check_row_ids(trace: &impl Events, report: &mut Report) {
    let header = trace.header();
    if !matches!(
        header.format,
        Format::Streamgate | Format::Kineto | Format::Jax | Format::RocprofV1
    ) {
        return;
    }
    report.proved.insert(Check::RowId);
    let mut warn = |message: String, rows: &[Row]| {
        let first_on = |row: &Row| (0..trace.work_count()).find(|&at| trace.work(at).row == *row);
        let events = rows.iter().filter_map(first_on);
        report.add_at(trace, Severity::Warning, Check::RowId, message, events);
    };
    let rows: BTreeSet<Row> = header.gpu.iter().map(|event| event.row).collect();
    if let Some(call) = header.calls.iter().find(|call| rows.contains(&call.thread)) {
        let message = format!(
            "{} has the pid and tid of a thread that makes calls, so a viewer draws both on one line",
            call.thread
        );
        warn(message, &[call.thread]);
    }
    if trace.facts().is_some_and(|facts| facts.row_ids_are_text) {
        return;
    }

    let cut = |id: Label| oversized(id).map_or(id, |number| Label::Number((number as u32).into()));
    let mut shown: BTreeMap<Row, Vec<Row>> = BTreeMap::new();
    for &row in &rows {
        let in_viewer = Row { device: cut(row.device), number: cut(row.number) };
        shown.entry(in_viewer).or_default().push(row);
    }
    let too_large: Vec<Row> = rows
        .into_iter()
        .filter(|row| oversized(row.device).or(oversized(row.number)).is_some())
        .collect();
    if too_large.is_empty() {
        return;
    }
    let mut message = format!(
        "{} an id outside 0 to {}, which Perfetto cuts or drops",
        counted(too_large.len(), "row has", "rows have"),
        u32::MAX
    );
    let merged = shown.into_values().find(|rows| rows.len() > 1);
    if let Some([one, other, ..]) = merged.as_deref() {
        message += &format!(": {one} and {other} agree in their low 32 bits, so it merges them");
    }
    warn(message, &merged.unwrap_or(too_large));
}
