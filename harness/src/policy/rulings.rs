//! What a policy makes of a run's cells.

use std::time::SystemTime;

use serde::de::DeserializeOwned;
use streamgate_reports::{Cell, Evidence, Outcome, Verdict, gate::Ruling};
use streamgate_workloads::journal::Signature;

use super::{KnownFailure, Policy};
use crate::stack::{Library, Platform};

pub fn is_signature(name: &str) -> bool {
    fn is<T: DeserializeOwned>(name: &str) -> bool {
        serde_json::from_value::<T>(name.into()).is_ok()
    }
    is::<Signature>(name)
        || name.parse::<streamgate_trace::Check>().is_ok()
        || ["regression", "backend-parity"].contains(&name)
}

fn ruling(kind: &str, verdict: Verdict, message: String) -> Ruling {
    Ruling { kind: kind.into(), verdict, message }
}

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

    /// Marks the cells that do not count, and says all that their outcomes do not.
    pub fn rule(&self, cells: &mut [Cell]) -> Vec<Ruling> {
        let today = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        cells.iter_mut().for_each(|cell| cell.excused = None);
        let (baseline, mut gated): (Vec<_>, Vec<_>) = cells
            .iter_mut()
            .filter(|cell| !cell.control)
            .partition(|cell| self.baseline.is_some() && cell.stack_name == self.baseline);

        let mut rulings = Vec::new();
        for stack in &self.stacks {
            let name = stack.name.get_ref();
            for known in self
                .known_failures
                .iter()
                .filter(|known| known.stack.as_ref().is_none_or(|stack| stack.get_ref() == name))
            {
                let mut cells: Vec<_> = gated
                    .iter_mut()
                    .filter(|cell| {
                        cell.case == *known.case.get_ref() && cell.stack_name.as_ref() == Some(name)
                    })
                    .map(|cell| &mut **cell)
                    .collect();
                rulings.extend(known.apply(&mut cells, name, &today[..10]));
            }
        }
        for cell in &gated {
            let title =
                format!("{} on {}", cell.case, cell.stack_name.as_deref().unwrap_or_default());
            let mut before = baseline.iter().filter(|other| other.case == cell.case).peekable();
            let was_passing =
                before.peek().is_some() && before.all(|other| other.outcome == Outcome::Pass);
            let is_known = |known: &&KnownFailure| {
                cell.case == *known.case.get_ref()
                    && known
                        .stack
                        .as_ref()
                        .is_none_or(|stack| Some(stack.get_ref()) == cell.stack_name.as_ref())
            };
            let expected: Vec<&str> = self
                .known_failures
                .iter()
                .filter(is_known)
                .map(|known| known.signature.get_ref().as_str())
                .collect();
            let signature = cell.signature.as_deref().unwrap_or_default();
            let found = match cell.outcome {
                Outcome::Fail if !expected.is_empty() && !expected.contains(&signature) => ruling(
                    "other-signature",
                    Verdict::Defect,
                    format!(
                        "{title} fails as {signature}, and only {} is known.",
                        expected.join(" or ")
                    ),
                ),
                Outcome::Fail if was_passing && cell.excused.is_none() => ruling(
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

impl KnownFailure {
    /// `cells` are the repeats of its case on one stack.
    fn apply(&self, cells: &mut [&mut Cell], stack: &str, today: &str) -> Option<Ruling> {
        let (title, expires) = (format!("{} on {stack}", self.case), self.expires.to_string());
        let reason =
            if self.reason.is_empty() { String::new() } else { format!(" ({})", self.reason) };
        if !cells.is_empty() && cells.iter().all(|cell| cell.outcome == Outcome::Pass) {
            return Some(ruling(
                "unexpected-pass",
                Verdict::Pass,
                format!("{title} passes, though it is listed as a known failure{reason}."),
            ));
        }
        let mut matching = cells
            .iter_mut()
            .filter(|cell| {
                cell.outcome == Outcome::Fail
                    && cell.signature.as_ref() == Some(self.signature.get_ref())
            })
            .peekable();
        matching.peek()?;
        if expires.as_str() < today {
            return Some(ruling(
                "expired",
                Verdict::Defect,
                format!(
                    "{title} still fails as {}, and its entry expired on {expires}{reason}.",
                    self.signature
                ),
            ));
        }
        matching.for_each(|cell| cell.excused = Some("known failure".into()));
        Some(ruling(
            "known-failure",
            Verdict::Pass,
            format!(
                "{title} fails as {}, which is accepted until {expires}{reason}.",
                self.signature
            ),
        ))
    }
}
