//! Derives a run's verdict from its cells and its rulings.

use crate::{Cell, Level, Outcome, Results, Verdict, gate::Ruling};

impl Cell {
    /// Whether the cell failed in a way that differs from NCCL, but breaks no promise.
    pub fn fails_only_strictly(&self) -> bool {
        self.level == Some(Level::Strict)
            && matches!(self.signature.as_deref(), Some("lost-edge" | "false-edge"))
    }

    /// Whether the stack under test did what was expected of it. An accepted failure is expected.
    fn was_as_expected(&self) -> bool {
        let is_accepted = self.excused.as_deref().is_some_and(|why| why != "baseline");
        self.outcome == Outcome::Pass || self.outcome == Outcome::Fail && is_accepted
    }
}

impl Results {
    /// The policy's rulings, or the run's own.
    pub(crate) fn all_rulings(&self) -> impl Iterator<Item = &Ruling> {
        self.gate.iter().flat_map(|gate| &gate.rulings).chain(&self.rulings)
    }

    /// The cells that are not controls.
    pub(crate) fn subjects(&self) -> impl Iterator<Item = &Cell> + Clone {
        self.cells.iter().filter(|cell| !cell.control)
    }

    /// The run's verdict. Controls are not counted, since the cells of a control that did not
    /// fail have no verdict already.
    pub fn verdict(&self) -> Verdict {
        let counted = || self.subjects().filter(|cell| cell.excused.is_none());
        let any = |outcome| counted().any(|cell| cell.outcome == outcome);
        let ruled = |verdict| self.all_rulings().any(|ruling| ruling.verdict == verdict);
        let required_skip = counted().any(|cell| cell.outcome == Outcome::Skip && cell.required);
        if any(Outcome::Fail) || ruled(Verdict::Defect) {
            Verdict::Defect
        } else if any(Outcome::NoVerdict)
            || ruled(Verdict::Unproven)
            || required_skip
            || !self.subjects().any(Cell::was_as_expected)
            || self.unfinished > 0
        {
            Verdict::Unproven
        } else {
            Verdict::Pass
        }
    }
}
