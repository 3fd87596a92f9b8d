//! A stack has no verdict if its collective library was under test and ran no collective.

use std::collections::{BTreeMap, BTreeSet};

use streamgate_reports::{Cell, Outcome, Verdict, gate::Ruling};

use super::ruling;
use crate::cell::Trial;

/// For each stack whose library is under test, the cells that would run a collective on it.
#[derive(Default)]
pub struct Collectives(BTreeMap<String, Planned>);

/// Each cell as its case and the name that reports give its stack, which differs from the key where
/// PyTorch brings its own runtime.
type Planned = BTreeSet<(String, String)>;

impl Collectives {
    pub fn of(trials: &[Trial<'_>]) -> Self {
        let mut stacks: BTreeMap<String, Planned> = BTreeMap::new();
        for trial in trials.iter().filter(|trial| trial.repeat == 0) {
            let issues_collectives = trial.issues_collectives();
            if issues_collectives || trial.tests_named_library() {
                let cell = trial.labelled();
                let planned = issues_collectives.then(|| (cell.case.clone(), cell.stack()));
                stacks.entry(trial.stack()).or_default().extend(planned);
            }
        }
        Self(stacks)
    }

    /// A stack with no cell among `cells` is left alone: it is a baseline, or was refused.
    pub fn rulings(&self, cells: &[&Cell]) -> Vec<Ruling> {
        let rule = |(stack, planned): (&String, &Planned)| {
            let is_planned = |cell: &Cell| planned.contains(&(cell.case.clone(), cell.stack()));
            let own: Vec<_> =
                cells.iter().filter(|cell| cell.stack() == *stack || is_planned(cell)).collect();
            let is_settled = |cell: &&&Cell| is_red(cell) || is_planned(cell) && ran(cell);
            if own.is_empty() || own.iter().any(is_settled) {
                return None;
            }
            let why = match own.iter().find(|cell| is_planned(cell)) {
                Some(cell) => format!("{} ended so: {}", cell.case, cell.detail),
                None => "no selected case issues one".into(),
            };
            let message = format!("The library of {stack} ran no collective; {why}.");
            Some(ruling("no-collective", Verdict::Unproven, message))
        };
        self.0.iter().filter_map(rule).collect()
    }
}

/// Such a cell already keeps the run from passing, and says why.
fn is_red(cell: &Cell) -> bool {
    cell.excused.is_none() && matches!(cell.outcome, Outcome::Fail | Outcome::NoVerdict)
}

/// A crash or a hang may have come before the first collective.
fn ran(cell: &Cell) -> bool {
    match cell.outcome {
        Outcome::Pass => true,
        Outcome::Fail => !matches!(cell.signature.as_deref(), Some("crash" | "hang")),
        Outcome::NoVerdict | Outcome::Skip => false,
    }
}
