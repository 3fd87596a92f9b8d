//! The one answer that a whole run gives.

use crate::{Cell, Outcome, Results};

/// A run's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// Everything asked for ran and was as expected.
    Pass,
    /// A defect was found.
    Defect,
    /// Nothing failed, but something required could not run or had no evidence.
    Unproven,
}

impl Results {
    /// The cells that are not controls.
    pub(crate) fn subjects(&self) -> impl Iterator<Item = &Cell> + Clone {
        self.cells.iter().filter(|cell| !cell.control)
    }

    /// Controls do not count here: one that misbehaves has already cost its cells their pass.
    pub fn verdict(&self) -> Verdict {
        let counted = || self.subjects().filter(|cell| cell.excused.is_none());
        let any = |outcome| counted().any(|cell| cell.outcome == outcome);
        let ruled = |verdict| {
            self.gate.iter().flat_map(|gate| &gate.rulings).any(|ruling| ruling.verdict == verdict)
        };
        let required_skip = counted().any(|cell| cell.outcome == Outcome::Skip && cell.required);
        if any(Outcome::Fail) || ruled(Verdict::Defect) {
            Verdict::Defect
        } else if any(Outcome::NoVerdict)
            || ruled(Verdict::Unproven)
            || required_skip
            || !self.subjects().any(|cell| cell.outcome == Outcome::Pass)
            || self.unfinished > 0
        {
            Verdict::Unproven
        } else {
            Verdict::Pass
        }
    }
}
