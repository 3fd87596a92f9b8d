//! What a policy makes of a run's cells.

use streamgate_reports::{Cell, Evidence, Outcome, Verdict, gate::Ruling};

use super::Policy;
use crate::{
    rules::{Rules, ruling},
    stack::{Library, Platform},
};

impl Policy {
    /// Why nothing that runs on this stack could satisfy the policy. `is_named` says that the
    /// library was asked for, and is no fallback.
    pub fn refusal(
        &self,
        name: &str,
        (platform, library): (&Platform<'_>, &Library),
        is_named: bool,
    ) -> Option<Ruling> {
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
                    && !is_named
                    && self.evidence > Evidence::Simulated =>
            {
                "it has no collective library; name one, or name ref:safe to gate the runtime alone"
                    .into()
            }
            _ => return None,
        };
        Some(ruling(
            "weak-evidence",
            Verdict::Unproven,
            format!("Stack {name} was not run: {reason}."),
        ))
    }

    /// Excuses the baseline's cells, and says all that the cells' outcomes do not.
    pub fn rule(&self, rules: &Rules, cells: &mut [Cell]) -> Vec<Ruling> {
        let (baseline, gated): (Vec<_>, Vec<_>) = cells
            .iter_mut()
            .filter(|cell| !cell.control)
            .partition(|cell| self.baseline.is_some() && cell.stack_name == self.baseline);
        let gated: Vec<&Cell> = gated.into_iter().map(|cell| &*cell).collect();

        let mut rulings = rules.rulings(&gated);
        for cell in gated {
            let title = format!("{} on {}", cell.case, cell.stack());
            let mut before = baseline.iter().filter(|other| other.case == cell.case).peekable();
            let was_passing =
                before.peek().is_some() && before.all(|other| other.outcome == Outcome::Pass);
            let is_new =
                was_passing && cell.excused.is_none() && rules.other_signature(cell).is_none();
            let found = match cell.outcome {
                Outcome::Fail if is_new => ruling(
                    "new-failure",
                    Verdict::Defect,
                    format!("{title} fails, and passes on the baseline."),
                ),
                Outcome::Pass if cell.evidence < Some(self.evidence) => ruling(
                    "weak-evidence",
                    Verdict::Unproven,
                    format!("{title} passed without {} evidence.", self.evidence),
                ),
                _ => continue,
            };
            if !rulings.contains(&found) {
                rulings.push(found);
            }
        }
        baseline
            .into_iter()
            .filter(|cell| cell.outcome != Outcome::Pass)
            .for_each(|cell| cell.excused = Some("baseline".into()));
        rulings
    }
}
