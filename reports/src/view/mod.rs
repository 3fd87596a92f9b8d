//! The content of the terminal, Markdown and HTML reports. Each format only draws what this module
//! gives it.

mod advice;
mod callers;
mod cases;
mod cell;
mod changes;
mod headings;
mod latency;
mod paths;
mod repeats;
mod seconds;
mod table;
pub mod trace_rows;
mod verdicts;
mod versions;

use std::collections::BTreeSet;

pub use advice::{Advice, advice};
pub use callers::callers;
pub use cases::libraries;
use cases::{cost, matrix, observations, rows};
pub use changes::{ChangesView, NewFailure};
pub use latency::{comparison, comparisons};
pub use paths::path_grids;
pub use repeats::{status, worst};
pub use seconds::seconds;
pub use table::{Table, Text, Tone, distinct};
use versions::first_bad;
pub use versions::version_key;

use crate::{Cell, Evidence, Outcome, Results, Verdict};

/// All the tables of the terminal and Markdown reports. A table with no content is left out.
pub fn summary_tables(results: &Results) -> Vec<Table> {
    let latencies = comparisons(results).into_iter().map(|(table, _)| table);
    let measured = paths::path_lists(results).into_iter().chain(latencies);
    verdict_tables(results).into_iter().chain(measured).chain(detail_tables(results)).collect()
}

/// The tables that explain the verdict.
pub fn verdict_tables(results: &Results) -> Vec<Table> {
    [rulings, matrix, paths::failing_paths, repeats::repeats, verdicts::verdicts, first_bad]
        .iter()
        .filter_map(|table| table(results))
        .collect()
}

/// The tables of measurements and observations.
pub fn detail_tables(results: &Results) -> Vec<Table> {
    callers::orderings(results)
        .into_iter()
        .chain(observations(results))
        .chain(rows(results))
        .chain(trace_rows::of_cases(results))
        .chain(cost(results))
        .collect()
}

fn rulings(results: &Results) -> Option<Table> {
    results.all_rulings().next()?;
    let row = |ruling: &crate::gate::Ruling| {
        vec![
            Text { tone: ruling.verdict.shown().1, ..ruling.kind.as_str().into() },
            ruling.message.as_str().into(),
        ]
    };
    let header = ["ruling", "why"].map(Into::into).into();
    Some(Table {
        title: (results.gate.as_ref())
            .map_or("Rulings".into(), |gate| format!("Rulings of {}", gate.policy)),
        header,
        rows: results.all_rulings().map(row).collect(),
        footnote: None,
    })
}

impl Verdict {
    fn shown(self) -> (&'static str, Tone) {
        match self {
            Self::Pass => ("PASS", Tone::Good),
            Self::Defect => ("FAIL", Tone::Bad),
            Self::Unproven => ("NO VERDICT", Tone::Unsure),
        }
    }
}

/// The verdict, its counts and its evidence, in one line.
pub fn headline(results: &Results) -> Text {
    let (verdict, tone) = results.verdict().shown();
    let count = |outcome| results.subjects().filter(|cell| cell.outcome == outcome).count();
    let mut counts = vec![
        format!("{} passed", count(Outcome::Pass)),
        format!("{} failed", count(Outcome::Fail)),
    ];
    let rest = [
        (count(Outcome::NoVerdict), "without a verdict"),
        (count(Outcome::Skip), "skipped"),
        (
            results
                .subjects()
                .filter(|cell| cell.outcome == Outcome::Fail && cell.excused.is_some())
                .count(),
            "of the failures excused",
        ),
        (
            results.subjects().filter(|cell| cell.passed_under_guard()).count(),
            "of the passes under the guard",
        ),
        (results.unfinished, "not run"),
    ];
    counts.extend(
        rest.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")),
    );
    let controls: Vec<_> = results.cells.iter().filter(|cell| cell.control).collect();
    let caught = controls.iter().filter(|cell| !cell.needs_attention()).count();
    let levels: Vec<String> = evidence_levels(results).iter().map(Evidence::to_string).collect();
    let evidence = if levels.is_empty() { "none".into() } else { levels.join(" and ") };
    let words = format!(
        "{verdict}: {}; {caught} of {} caught. Evidence: {evidence}.",
        counts.join(", "),
        crate::text::counted(controls.len(), "control")
    );
    Text { words, tone, cell: None }
}

fn evidence_levels(results: &Results) -> BTreeSet<Evidence> {
    results.cells.iter().filter_map(|cell| cell.evidence).collect()
}

/// The run's [`notes`], and a sentence on each of its hosts.
pub fn caveats(results: &Results) -> Vec<String> {
    notes(results).into_iter().chain(results.hosts.iter().map(ToString::to_string)).collect()
}

/// Sentences on the limits of the run's evidence, followed by the run's own notes.
pub fn notes(results: &Results) -> Vec<String> {
    let mut caveats: Vec<String> = (evidence_levels(results).into_iter())
        .map(|evidence| match evidence {
            Evidence::Simulated => "Simulated: no GPU and no vendor runtime took part.".into(),
            Evidence::HostOnly => "Host-only: a vendor's runtime ran, but no GPU did.".into(),
            Evidence::Hardware => {
                let on_gpus = results.cells.iter().filter(|cell| cell.evidence == Some(evidence));
                format!(
                    "Hardware: {}.",
                    distinct(on_gpus.flat_map(|cell| cell.devices.clone())).join(", ")
                )
            }
        })
        .collect();
    let is_reference = |cell: &Cell| {
        cell.libraries.iter().any(|library| library.role == "collectives" && library.stand_in)
    };
    if results.subjects().any(is_reference) {
        caveats.push(
            "A result for a reference variant says nothing of any RCCL or NCCL release.".into(),
        );
    }
    caveats.extend(results.notes.iter().cloned());
    caveats
}
