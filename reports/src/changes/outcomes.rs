//! Sorts the cases into those that newly fail, are fixed, still fail or lost their verdict.

use std::collections::HashSet;

use serde::Serialize;

use super::matching::Pair;
use crate::{
    Cell, Outcome,
    view::{self, Text, Tone},
};

/// One case on one stack, with all its repeats.
#[derive(Debug, Serialize)]
pub struct CellChange {
    case: String,
    pub stack: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpus: Option<u64>,
    /// The failure in the new run, or else that in the old one.
    signature: Option<String>,
    /// The outcome in the new run. `None` if that run lacks the case.
    outcome: Option<Outcome>,
    old_outcome: Option<Outcome>,
    old_signature: Option<String>,
    pub excused: Option<String>,
    /// The launch paths that fail now, and did not before.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub new_conditions: Vec<String>,
    /// The cell of the new run that shows the change.
    id: Option<String>,
    pub detail: Option<String>,
    pub repro: Option<String>,
    /// How the reports word the old outcome and the new one.
    #[serde(skip)]
    pub statuses: [Text; 2],
}

impl CellChange {
    /// The case, with its `-g` if it is a benchmark.
    pub fn name(&self) -> String {
        self.gpus.map_or_else(|| self.case.clone(), |gpus| format!("{} -g {gpus}", self.case))
    }
}

#[derive(Default)]
pub struct Lists {
    pub compared: usize,
    pub newly_failing: Vec<CellChange>,
    pub fixed: Vec<CellChange>,
    pub still_failing: Vec<CellChange>,
    pub lost: Vec<CellChange>,
}

/// The failing launch paths of `cell`, each with its signature.
fn conditions(cell: &Cell) -> impl Iterator<Item = String> {
    let all = cell.paths.iter().flat_map(|paths| &paths.conditions);
    all.map(|found| format!("{} {}", found.signature, found.condition))
}

fn failures<'a>(cells: &[&'a Cell]) -> impl Iterator<Item = &'a Cell> {
    cells.iter().copied().filter(|cell| cell.outcome == Outcome::Fail)
}

/// The change of `pair`, as its new cell `shown` shows it.
fn change(pair: &Pair<'_>, shown: Option<&Cell>) -> CellChange {
    let old = view::worst(&pair.old);
    let absent = |words: &str, tone| Text { tone, ..words.into() };
    let was = view::status(&pair.old).unwrap_or(absent("not run", Tone::Quiet));
    // Of several failures, only those of the shown kind are counted in its status.
    let mut cells = pair.new.clone();
    cells.retain(|cell| {
        cell.outcome != Outcome::Fail || shown.is_none_or(|shown| shown.signature == cell.signature)
    });
    let now = view::status(&cells).unwrap_or(absent("not run", Tone::Unsure));
    let old_signature = old.and_then(|cell| cell.signature.clone());
    CellChange {
        case: pair.case.into(),
        stack: pair.stack.clone(),
        gpus: pair.gpus,
        signature: shown.and_then(|cell| cell.signature.clone()).or(old_signature.clone()),
        outcome: shown.map(|cell| cell.outcome),
        old_outcome: old.map(|cell| cell.outcome),
        old_signature,
        excused: shown.and_then(|cell| cell.excused.clone()),
        new_conditions: Vec::new(),
        id: shown.map(|cell| cell.id.clone()),
        detail: shown.map(|cell| cell.detail.clone()),
        repro: shown.map(|cell| cell.repro.clone()),
        statuses: [Text { cell: None, ..was }, now],
    }
}

/// The change of a pair whose new run has a failure that its old run has not.
fn new_failure(pair: &Pair<'_>) -> Option<CellChange> {
    let old_signatures: HashSet<_> = failures(&pair.old).map(|cell| &cell.signature).collect();
    let old_conditions: HashSet<_> = failures(&pair.old).flat_map(conditions).collect();
    let new_conditions = |cell: &Cell| {
        Vec::from_iter(conditions(cell).filter(|found| !old_conditions.contains(found)))
    };
    let is_new = |cell: &Cell| {
        !old_signatures.contains(&cell.signature)
            || !old_conditions.is_empty() && !new_conditions(cell).is_empty()
    };
    let cell = failures(&pair.new)
        .filter(|&cell| is_new(cell))
        .min_by_key(|cell| cell.excused.is_some())?;
    Some(CellChange { new_conditions: new_conditions(cell), ..change(pair, Some(cell)) })
}

/// Why the new run's pass proves less than the old run's verdict did, if it does.
fn weaker_pass(pair: &Pair<'_>, was_stopped: bool) -> Option<String> {
    view::worst(&pair.new).filter(|cell| cell.outcome == Outcome::Pass)?;
    // The repeats that were not run might have failed.
    if was_stopped && pair.new.len() < pair.old.len() {
        return Some(format!("stopped after {} of {} repeats", pair.new.len(), pair.old.len()));
    }
    // A runner that has lost its GPU still passes on the simulator.
    let [old, new] =
        [&pair.old, &pair.new].map(|cells| cells.iter().filter_map(|cell| cell.evidence).min());
    let (old, new) = old.zip(new)?;
    (new < old).then(|| format!("passed with {new} evidence, and not {old}"))
}

/// `was_stopped` says that the new run did not reach all its cells.
pub fn classify(pairs: &[Pair<'_>], was_stopped: bool) -> Lists {
    let verdict = |cell: Option<&Cell>| {
        cell.map(|cell| cell.outcome).filter(|end| matches!(end, Outcome::Pass | Outcome::Fail))
    };
    let mut lists = Lists::default();
    for pair in pairs {
        let worst = view::worst(&pair.new);
        let weakness = weaker_pass(pair, was_stopped);
        let old = verdict(view::worst(&pair.old));
        let new = verdict(worst).filter(|_| weakness.is_none());
        lists.compared += usize::from(old.and(new).is_some());
        match (old, new) {
            _ if let Some(found) = new_failure(pair) => lists.newly_failing.push(found),
            (_, Some(Outcome::Fail)) => lists.still_failing.push(change(pair, worst)),
            (Some(Outcome::Fail), Some(_)) => lists.fixed.push(change(pair, worst)),
            (Some(_), None) if let Some(words) = weakness => {
                let mut lost = change(pair, None);
                lost.statuses[1] = Text { tone: Tone::Unsure, ..words.into() };
                lists.lost.push(lost);
            }
            (Some(_), None) => lists.lost.push(change(pair, worst)),
            _ => {}
        }
    }
    lists
}
