//! Applies a policy to a run's cells, and makes the rulings.

use std::collections::HashMap;

use streamgate_reports::{Cell, Evidence, Outcome, gate::Ruling};

use super::file::Policy;
use crate::{
    rules::{Excuse, Rules, RulingKind, title},
    spec::{CaseSpec, SavedSpec},
    stack::Stack,
};

/// The collective library that a team's command used, if that is not the one of its stack.
fn other_library(cell: &Cell) -> Option<&str> {
    let spec = SavedSpec::of(cell)?.redacted;
    let wanted =
        spec.stack.collectives.sha256.filter(|_| matches!(spec.case, CaseSpec::Command { .. }))?;
    let other =
        cell.libraries.iter().find(|file| file.role == "collectives" && file.sha256 != wanted)?;
    Some(&other.path)
}

impl Policy {
    /// Why nothing that runs on this stack could satisfy the policy, if nothing could.
    pub fn refusal(&self, name: &str, Stack { platform, library }: Stack<'_>) -> Option<Ruling> {
        let target = platform.runtime.target;
        let reason = match platform.evidence {
            _ if target != self.target => {
                format!("its target is {target}, and the policy accepts {}", self.target)
            }
            Some(evidence) if evidence < self.evidence => {
                format!("its evidence is {evidence}, and the policy needs {}", self.evidence)
            }
            Some(_)
                if library.variant.is_some()
                    && !library.is_named
                    && self.evidence > Evidence::Simulated =>
            {
                "it has no collective library; name one, or name ref:safe to gate the runtime alone"
                    .into()
            }
            _ => return None,
        };
        Some(RulingKind::WeakEvidence.ruling(format!("Stack {name} was not run: {reason}.")))
    }

    /// Excuses the baseline's cells, and returns the rulings on the others.
    pub fn rule(&self, rules: &Rules, cells: &mut [Cell]) -> Vec<Ruling> {
        let (baseline, gated): (Vec<_>, Vec<_>) = cells
            .iter_mut()
            .filter(|cell| !cell.control)
            .partition(|cell| self.baseline.is_some() && cell.stack_name == self.baseline);
        let gated: Vec<&Cell> = gated.into_iter().map(|cell| &*cell).collect();

        let mut passes_on_baseline = HashMap::new();
        for cell in &baseline {
            *passes_on_baseline.entry(cell.case.clone()).or_insert(true) &=
                cell.outcome == Outcome::Pass;
        }

        let mut rulings = rules.rulings(&gated);
        for cell in gated {
            let title = title(cell);
            let was_passing = passes_on_baseline.get(&cell.case) == Some(&true);
            let is_new =
                was_passing && cell.excused.is_none() && rules.other_signature(cell).is_none();
            let found = match cell.outcome {
                Outcome::Fail if is_new => RulingKind::NewFailure
                    .ruling(format!("{title} fails, and passes on the baseline.")),
                Outcome::Pass if cell.evidence < Some(self.evidence) => RulingKind::WeakEvidence
                    .ruling(format!("{title} passed without {} evidence.", self.evidence)),
                Outcome::Pass if let Some(path) = other_library(cell) => RulingKind::WeakEvidence.ruling(format!(
                    "{title} passed with {path}, which is not the stack's library; give the stack an `rccl`, so that it is swapped in."
                )),
                _ => continue,
            };
            if !rulings.contains(&found) {
                rulings.push(found);
            }
        }
        baseline
            .into_iter()
            .filter(|cell| cell.outcome != Outcome::Pass)
            .for_each(|cell| Excuse::set(cell, Some(Excuse::Baseline)));
        rulings
    }
}
