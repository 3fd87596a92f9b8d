//! What changed between two runs: their cells' outcomes, their stacks and their times.
//! docs/nightly.md describes the JSON form.

mod matching;
mod outcomes;
mod stacks;
mod tables;
mod times;

use serde::Serialize;

use self::{
    outcomes::CellChange,
    stacks::{LibraryChange, ValueChange},
    times::{CostChange, LatencyChange},
};
use crate::{Evidence, Results, Verdict, markdown, terminal, view};

/// The comparison of a new run with an old one.
#[derive(Debug, Serialize)]
pub struct Changes {
    schema: u32,
    verdict: Verdict,
    old: Run,
    new: Run,
    /// How many cases on a stack have a verdict in both runs.
    compared: usize,
    newly_failing: Vec<CellChange>,
    fixed: Vec<CellChange>,
    still_failing: Vec<CellChange>,
    lost: Vec<CellChange>,
    libraries: Vec<LibraryChange>,
    variables: Vec<ValueChange>,
    settings: Vec<ValueChange>,
    latency: Vec<LatencyChange>,
    cost: Vec<CostChange>,
}

/// One of the two runs.
#[derive(Debug, Serialize)]
struct Run {
    command: String,
    started: String,
    verdict: Verdict,
    evidence: Vec<Evidence>,
    #[serde(skip)]
    headline: String,
}

impl Run {
    fn of(results: &Results) -> Self {
        Self {
            command: results.command.clone(),
            started: results.started.clone(),
            verdict: results.verdict(),
            evidence: view::distinct(results.cells.iter().filter_map(|cell| cell.evidence)),
            headline: view::headline(results).words,
        }
    }
}

impl Changes {
    const SCHEMA: u32 = 1;

    /// Compares the cells that have the same case and stack name. If each run has one stack, the
    /// two stacks are compared whatever their names.
    pub fn between(old: &Results, new: &Results) -> Self {
        let pairs = matching::pairs(old, new);
        let lists = outcomes::classify(&pairs, new.unfinished > 0);
        let verdict = if !lists.newly_failing.is_empty() {
            Verdict::Defect
        } else if !lists.lost.is_empty() {
            Verdict::Unproven
        } else {
            Verdict::Pass
        };
        Self {
            schema: Self::SCHEMA,
            verdict,
            old: Run::of(old),
            new: Run::of(new),
            compared: lists.compared,
            newly_failing: lists.newly_failing,
            fixed: lists.fixed,
            still_failing: lists.still_failing,
            lost: lists.lost,
            libraries: stacks::libraries(&pairs),
            variables: stacks::variables(old, new, &pairs),
            settings: stacks::settings(old, new, &pairs),
            latency: times::latency(&pairs),
            cost: times::cost(&pairs),
        }
    }

    /// Compares `results` with the last run of `history` that did not start after it.
    pub fn since(results: &Results, history: &[Results]) -> Option<Self> {
        let earlier =
            history.iter().filter(|run| run.started <= results.started && *run != results);
        earlier.max_by_key(|run| &run.started).map(|old| Self::between(old, results))
    }

    /// `Defect` if a cell newly fails or fails in a new way, else `Unproven` if a cell lost its
    /// verdict. An excused cell counts too.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// The comparison as text for a terminal.
    pub fn terminal(&self, colour: bool) -> String {
        terminal::changes(&self.view(), colour)
    }

    /// The summary of the new run, which is `results`, with this comparison before its verdict.
    pub fn terminal_with_summary(&self, results: &Results, colour: bool) -> String {
        terminal::summary(results, Some(&self.view()), colour)
    }

    /// The comparison as Markdown, for a CI job's summary.
    pub fn markdown(&self) -> String {
        markdown::changes(&self.view())
    }
}
