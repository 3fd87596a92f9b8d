//! Which of a run's failures are excused, and what else decides its verdict besides the cells'
//! outcomes. `run`, `sweep` and `gate` share these rules.

mod collectives;
mod kinds;
mod known;

use std::time::SystemTime;

pub use collectives::Collectives;
pub use kinds::{Excuse, RulingKind};
pub use known::{KnownFailure, KnownFailures};
use streamgate_reports::{Cell, Level, Outcome, gate::Ruling};

use crate::{cell::PlannedCell, judge::Signature};

/// The default excuses nothing and demands nothing.
#[derive(Default)]
pub struct Rules {
    /// Whether a failure that only differs from NCCL is excused.
    only_promises: bool,
    known: Vec<KnownFailure>,
    /// The date, taken once, so that an entry does not expire in the middle of a run.
    today: String,
    pub collectives: Collectives,
}

impl Rules {
    pub fn new(level: Option<Level>, known: &[KnownFailure], planned: &[PlannedCell<'_>]) -> Self {
        Self {
            only_promises: level == Some(Level::Promised),
            known: known.into(),
            today: humantime::format_rfc3339_seconds(SystemTime::now()).to_string()[..10].into(),
            collectives: Collectives::of(planned),
        }
    }

    /// Sets or clears the cell's `excused`.
    pub fn excuse(&self, cell: &mut Cell) {
        let accepts =
            |known: &KnownFailure| known.describes(cell) && !known.is_expired(&self.today);
        let excuse = match cell.outcome {
            Outcome::Fail if cell.control => None,
            Outcome::Fail if self.only_promises && cell.fails_only_strictly() => {
                Some(Excuse::NotPromised)
            }
            Outcome::Fail if self.known.iter().any(accepts) => Some(Excuse::KnownFailure),
            _ => None,
        };
        Excuse::set(cell, excuse);
    }

    /// The rulings of a finished run. `cells` are those that count towards the verdict, after [`Rules::excuse`].
    pub fn rulings(&self, cells: &[&Cell]) -> Vec<Ruling> {
        let mut rulings = Vec::new();
        let found = (cells.iter().flat_map(|cell| self.on_entries(cell, cells)))
            .chain(cells.iter().filter_map(|cell| self.other_signature(cell)))
            .chain(self.collectives.rulings(cells));
        for ruling in found {
            if !rulings.contains(&ruling) {
                rulings.push(ruling);
            }
        }
        rulings
    }

    /// The rulings on the known failures that cover this cell's case and stack.
    fn on_entries(&self, cell: &Cell, cells: &[&Cell]) -> Vec<Ruling> {
        let (title, signature) = (title(cell), cell.signature.as_deref().unwrap_or_default());
        let always_passes = || {
            let is_repeat =
                |other: &&&Cell| other.case == cell.case && other.stack() == cell.stack();
            cells.iter().filter(is_repeat).all(|other| other.outcome == Outcome::Pass)
        };
        let judge = |known: &KnownFailure| {
            let (expires, reason) = (known.expires, known.reason_in_brackets());
            let (kind, what) = match Excuse::of(cell) {
                _ if cell.repeat == 0 && always_passes() => (
                    RulingKind::UnexpectedPass,
                    "passes, though it is listed as a known failure".into(),
                ),
                _ if !known.describes(cell) => return None,
                None => (
                    RulingKind::Expired,
                    format!("still fails as {signature}, and its entry expired on {expires}"),
                ),
                Some(Excuse::KnownFailure) if !known.is_expired(&self.today) => (
                    RulingKind::KnownFailure,
                    format!("fails as {signature}, which is accepted until {expires}"),
                ),
                Some(_) => return None,
            };
            Some(kind.ruling(format!("{title} {what}{reason}.")))
        };
        self.known.iter().filter(|known| known.covers(cell)).filter_map(judge).collect()
    }

    /// The ruling on a cell that is known to fail, but fails in another way.
    pub fn other_signature(&self, cell: &Cell) -> Option<Ruling> {
        let signature = Signature::of(cell).filter(|_| cell.excused.is_none())?;
        let entries = self.known.iter().filter(|known| known.covers(cell));
        let expected: Vec<_> = entries.filter_map(KnownFailure::signature).collect();
        (!expected.is_empty() && !expected.contains(&signature)).then(|| {
            let expected: Vec<_> = expected.iter().map(Signature::to_string).collect();
            let (title, expected) = (title(cell), expected.join(" or "));
            let message = format!("{title} fails as {signature}, and only {expected} is known.");
            RulingKind::OtherSignature.ruling(message)
        })
    }
}

/// The cell's case and stack, to begin a sentence with.
pub fn title(cell: &Cell) -> String {
    format!("{} on {}", cell.case, cell.stack())
}
