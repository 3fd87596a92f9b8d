//! What the reports for people say, apart from how each format draws it.

mod advice;
mod callers;
mod latency;
mod repeats;
mod tables;
mod versions;

use std::collections::BTreeSet;

pub use advice::{Advice, advice};
pub use callers::callers;
pub use latency::comparison;
pub use tables::libraries;
use tables::{cost, matrix, observations, rows};
use versions::first_bad;
pub use versions::version_key;

use crate::{Cell, Evidence, Outcome, Results, Verdict};

/// How a piece of text should strike the reader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Bad,
    Unsure,
    Quiet,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text {
    pub words: String,
    pub tone: Tone,
    /// The id of the cell that the text is about.
    pub cell: Option<String>,
}

impl<S: Into<String>> From<S> for Text {
    fn from(words: S) -> Self {
        Self { words: words.into(), ..Self::default() }
    }
}

pub struct Table {
    pub title: String,
    pub header: Vec<String>,
    pub rows: Vec<Vec<Text>>,
    pub footnote: Option<String>,
}

/// The items in the order of their first appearance.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut seen, item| {
        if !seen.contains(&item) {
            seen.push(item);
        }
        seen
    })
}

/// The tables that every report for people has, as far as the run gives them content.
pub fn summary_tables(results: &Results) -> Vec<Table> {
    let latencies = results.subjects().filter_map(|cell| cell.latency.as_ref()).map(comparison);
    verdict_tables(results).into_iter().chain(latencies).chain(detail_tables(results)).collect()
}

/// Those that the verdict can be read from.
pub fn verdict_tables(results: &Results) -> Vec<Table> {
    [rulings, matrix, repeats::repeats, first_bad]
        .iter()
        .filter_map(|table| table(results))
        .collect()
}

pub fn detail_tables(results: &Results) -> Vec<Table> {
    callers::orderings(results)
        .into_iter()
        .chain(observations(results))
        .chain(rows(results))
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

impl Cell {
    fn variables(&self) -> String {
        self.env.iter().map(|(name, value)| format!(" {name}={value}")).collect()
    }

    fn platform(&self) -> String {
        format!("{}{}", self.runtime, self.variables())
    }

    /// The version that its `runtime` or its `collectives` library reported.
    pub fn version(&self, role: &str) -> Option<&str> {
        self.libraries.iter().find(|library| library.role == role)?.version.as_deref()
    }

    /// Whether it passed while the guard kept a destroyed stream alive.
    pub(crate) fn passed_under_guard(&self) -> bool {
        self.outcome == Outcome::Pass
            && self.sanitizer.as_ref().is_some_and(|sanitized| sanitized.kept_alive > 0)
    }

    /// The name that reports give its stack.
    pub fn stack(&self) -> String {
        self.stack_name
            .clone()
            .unwrap_or_else(|| format!("{} + {}{}", self.runtime, self.rccl, self.variables()))
    }

    /// The outcome in a word or three.
    pub(crate) fn status(&self) -> Text {
        let signature = self.signature.as_deref().unwrap_or("?");
        let (words, tone) = match (self.control, self.outcome) {
            (true, _) if self.as_expected == Some(true) => {
                (format!("caught: {signature}"), Tone::Quiet)
            }
            (true, Outcome::Fail) => (format!("WRONG FAILURE: {signature}"), Tone::Unsure),
            (true, outcome) => (format!("NOT CAUGHT: {outcome}"), Tone::Unsure),
            (false, Outcome::Fail) if let Some(why) = &self.excused => {
                (format!("{signature} ({why})"), Tone::Quiet)
            }
            (false, Outcome::Pass) => {
                let data = if self.data_unchecked { ", data not checked" } else { "" };
                (format!("pass{}{data}", guard_remark([self])), Tone::Good)
            }
            (false, Outcome::Fail) => (format!("FAIL {signature}"), Tone::Bad),
            (false, Outcome::NoVerdict) => ("NO VERDICT".into(), Tone::Unsure),
            (false, Outcome::Skip) => ("skip".into(), Tone::Quiet),
        };
        Text { words, tone, cell: Some(self.id.clone()) }
    }

    pub(crate) fn title(&self) -> String {
        format!("{} on {}{}", self.case, self.stack(), self.role())
    }

    /// What tells it from other cells of its case and stack.
    pub(crate) fn role(&self) -> String {
        match (self.control, self.repeat) {
            (true, _) => " (control)".into(),
            (false, 0) => String::new(),
            (false, repeat) => format!(" (repeat {repeat})"),
        }
    }

    pub(crate) fn needs_attention(&self) -> bool {
        if self.control { self.as_expected != Some(true) } else { self.outcome != Outcome::Pass }
    }
}

/// What a table adds to any text that stands for a pass of one of these cells.
fn guard_remark<'a>(cells: impl IntoIterator<Item = &'a Cell>) -> &'static str {
    if cells.into_iter().any(Cell::passed_under_guard) { ", under the guard" } else { "" }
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
        "{verdict}: {}; {caught} of {} controls caught. Evidence: {evidence}.",
        counts.join(", "),
        controls.len()
    );
    Text { words, tone, cell: None }
}

fn evidence_levels(results: &Results) -> BTreeSet<Evidence> {
    results.cells.iter().filter_map(|cell| cell.evidence).collect()
}

/// What the evidence is worth, and then the run's own notes.
pub fn caveats(results: &Results) -> Vec<String> {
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

/// Text from a log or a trace, made safe for one line of a terminal or of Markdown.
pub fn one_line(text: &str) -> String {
    text.chars().map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}
