//! Controls: the known-bad runs that must fail before a case's pass counts.

use std::fmt;

use streamgate_ordering::Variant;
use streamgate_reports::{Cell, Outcome};
use streamgate_trace::Check;
use streamgate_workloads::journal::Signature;

#[derive(Clone, Copy)]
pub enum Control {
    /// The case runs again on a reference variant, and must fail there with `signature`.
    Variant {
        variant: Variant,
        signature: Signature,
        /// Whether the defect cannot occur on a runtime whose destroy waits for the stream's work.
        unless_destroy_blocks: bool,
    },
    /// The case's own trace is put on wrong rows, and one of these checks must then fail.
    WrongRows(&'static [Check]),
    /// The case has no check that a control could prove: it reports, or a user's program decides.
    NotNeeded,
    /// A user's scenario names no control.
    NotGiven,
}

impl fmt::Display for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Variant { variant, signature, unless_destroy_blocks } => {
                let unless =
                    if unless_destroy_blocks { ", unless destroy is seen to block" } else { "" };
                write!(f, "ref:{variant} fails with {signature}{unless}")
            }
            Self::WrongRows(_) => {
                f.write_str("the same records, put on wrong rows, fail a row check")
            }
            Self::NotNeeded => f.write_str("none, since it reports and does not judge"),
            Self::NotGiven => f.write_str("none"),
        }
    }
}

/// Links `cell` to its `control`. A pass counts only if the control failed as expected, which shows
/// that the check can detect the defect on this platform. A failure needs no control.
pub fn apply_control(cell: &mut Cell, control: &Cell) {
    cell.control_id = Some(control.id.clone());
    if cell.outcome == Outcome::Pass && control.as_expected != Some(true) {
        let what = control.signature.clone().unwrap_or_else(|| control.outcome.to_string());
        cell.outcome = Outcome::NoVerdict;
        cell.detail = format!(
            "no defect showed, but the control did not fail as it must ({what}: {})",
            control.detail
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pass_depends_on_its_control() {
        let outcome = |outcome, as_expected| {
            let mut cell = Cell { outcome, ..Cell::default() };
            apply_control(&mut cell, &Cell { as_expected: Some(as_expected), ..Cell::default() });
            cell.outcome
        };
        assert_eq!(outcome(Outcome::Pass, true), Outcome::Pass);
        assert_eq!(outcome(Outcome::Pass, false), Outcome::NoVerdict);
        assert_eq!(outcome(Outcome::Fail, false), Outcome::Fail);
    }
}
