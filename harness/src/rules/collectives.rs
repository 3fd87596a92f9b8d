//! A stack has no verdict if its collective library was under test and ran no collective.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use streamgate_reports::{Cell, Outcome, gate::Ruling};
use streamgate_workloads::journal::Signature::{Crash, Hang};

use super::kinds::RulingKind;
use crate::{cell::PlannedCell, judge::Signature};

/// For each stack whose library is under test, the cells that would run a collective on it.
#[derive(Default, Serialize, Deserialize)]
pub struct Collectives(BTreeMap<String, Planned>);

/// Cells, each as its case and the name that reports give its stack. That name differs from the
/// planned stack's where PyTorch brings its own runtime.
type Planned = BTreeSet<(String, String)>;

impl Collectives {
    pub fn of(cells: &[PlannedCell<'_>]) -> Self {
        let mut stacks: BTreeMap<String, Planned> = BTreeMap::new();
        for planned in cells.iter().filter(|planned| planned.repeat == 0) {
            let issues_collectives = planned.runner.issues_collectives();
            if issues_collectives || planned.tests_named_library() {
                let cell = planned.preview();
                let entry = issues_collectives.then(|| (cell.case.clone(), cell.stack()));
                stacks.entry(planned.stack()).or_default().extend(entry);
            }
        }
        Self(stacks)
    }

    /// Forgets each stack whose collectives in the `whole` run all belong to other shards.
    pub fn leave_to_other_shards(&mut self, whole: &Self) {
        self.0.retain(|stack, own| {
            !own.is_empty() || whole.0.get(stack).is_none_or(Planned::is_empty)
        });
    }

    /// A ruling for each stack that ran no collective. A stack with no cell among `cells` gets none:
    /// it is a baseline, or was refused.
    pub fn rulings(&self, cells: &[&Cell]) -> Vec<Ruling> {
        let rule = |(stack, planned): (&String, &Planned)| {
            let is_planned = |cell: &Cell| planned.contains(&(cell.case.clone(), cell.stack()));
            let own: Vec<_> =
                cells.iter().filter(|cell| cell.stack() == *stack || is_planned(cell)).collect();
            let is_settled =
                |cell: &&&Cell| blocks_a_pass(cell) || is_planned(cell) && ran_a_collective(cell);
            if own.is_empty() || own.iter().any(is_settled) {
                return None;
            }
            let why = match own.iter().find(|cell| is_planned(cell)) {
                Some(cell) => format!("{} ended so: {}", cell.case, cell.detail),
                None => "no selected case issues one".into(),
            };
            let message = format!("The library of {stack} ran no collective; {why}.");
            Some(RulingKind::NoCollective.ruling(message))
        };
        self.0.iter().filter_map(rule).collect()
    }
}

/// Whether the cell already keeps the run from passing, so that no ruling is needed.
fn blocks_a_pass(cell: &Cell) -> bool {
    cell.excused.is_none() && matches!(cell.outcome, Outcome::Fail | Outcome::NoVerdict)
}

/// Whether the cell surely ran a collective. A crash or a hang may have come before the first.
fn ran_a_collective(cell: &Cell) -> bool {
    match cell.outcome {
        Outcome::Pass => true,
        Outcome::Fail => !matches!(Signature::of(cell), Some(Signature::Workload(Crash | Hang))),
        Outcome::NoVerdict | Outcome::Skip => false,
    }
}
