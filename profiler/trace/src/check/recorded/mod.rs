//! Judges a trace against a record of `streamgate record`.
//!
//! The trace may cover any part of the run, so it is first matched to the recorded calls. Rows play
//! no part in that. If several matches are equally good, each is judged, and they must agree.

mod by_order;
mod by_time;
mod earlier;
mod judge;
mod matches;
mod sides;

use self::{matches::Matches, sides::Sides};
use super::{Check, Report, Severity};
use crate::{Trace, links::Links, recording::Recording};

/// The findings on which all the best matches agree, or the reason why there are none.
fn against(sides: &Sides<'_>) -> Result<Report, String> {
    let (Matches { all, is_partial, .. }, method) = match by_time::matches(sides) {
        Some(matches) => (matches, "time"),
        None => (by_order::matches(sides), "order"),
    };
    let advice = "Trace the recorded run itself, with its runtime calls";
    if is_partial {
        return Err(format!("the trace fits too many parts of the launch record. {advice}"));
    }
    if !all.iter().all(|found| found.is_certain(sides)) {
        return Err(format!(
            "graphs or simultaneous launches hide the order of the kernels. {advice}"
        ));
    }
    let streams = sides.sequence.identities();
    let mut reports: Vec<Report> =
        all.iter().map(|found| judge::judge(sides, &streams, found)).collect();
    let failing = reports.iter().filter(|report| report.errors().next().is_some()).count();
    if failing > 0 && failing < reports.len() {
        return Err(format!(
            "the trace fits the launch record in {} ways, and is wrong in {failing} of them. {advice}",
            reports.len()
        ));
    }
    reports.sort_by_key(|report| (report.proved.len(), report.errors().count()));
    let mut report = reports
        .into_iter()
        .next()
        .ok_or(format!("the trace fits no part of the launch record. {advice}"))?;
    let calls = || all[0].pairs.iter().flatten();
    let message = match (all.len(), calls().min().zip(calls().max())) {
        (1, Some((first, last))) if method == "time" => format!(
            "the trace covers calls {first} to {last} of the {} in the launch record, matched by time",
            sides.sequence.calls.len()
        ),
        _ => format!(
            "the trace's {} launches were matched to the launch record by {method}, and every match gives this verdict",
            calls().count()
        ),
    };
    report.add(Severity::Note, Check::MissingWork, message, []);
    Ok(report)
}

/// Adds what the recordings prove to the report of the other checks.
pub(super) fn with_recordings(
    trace: &Trace,
    mut report: Report,
    recordings: &[&Recording],
) -> Report {
    if recordings.is_empty() || trace.gpu.is_empty() || trace.unproved().next().is_some() {
        return report;
    }
    let links = Links::of(trace);
    let judged = recordings.iter().map(|recording| {
        against(&Sides::new(trace, &links, &recording.sequence, recording.rank)).unwrap_or_else(
            |why| {
                let mut report = Report::default();
                report.add(
                    Severity::Warning,
                    Check::SharedRow,
                    format!("the rows were not proved: {why}"),
                    [],
                );
                report
            },
        )
    });
    let judged: Vec<Report> = judged.collect();
    // These notes say what cannot be proved without a record.
    report.findings.retain(|finding| {
        finding.severity != Severity::Note
            || !matches!(finding.check, Check::SharedRow | Check::MissingWork)
    });
    let is_proved = |check: &&Check| judged.iter().all(|one| one.proved.contains(check));
    report.proved.extend(judged[0].proved.iter().filter(is_proved));
    for finding in judged.into_iter().flat_map(|one| one.findings) {
        if !report.findings.contains(&finding) {
            report.findings.push(finding);
        }
    }
    report.findings.sort_by_key(|finding| (finding.severity, finding.check));
    report
}
