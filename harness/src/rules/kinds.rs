//! The kinds of excuse and of ruling. Results store each by its name.

use serde::{Deserialize, Serialize};
use streamgate_reports::{Cell, Verdict, gate::Ruling};

/// Why a cell's outcome does not count towards the verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Excuse {
    #[serde(rename = "known failure")]
    KnownFailure,
    /// The failure only differs from NCCL, and the run's level is `promised`.
    #[serde(rename = "not promised")]
    NotPromised,
    /// The cell belongs to a policy's baseline.
    #[serde(rename = "baseline")]
    Baseline,
}

/// docs/formats.md says when each is made.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RulingKind {
    KnownFailure,
    UnexpectedPass,
    Expired,
    OtherSignature,
    NewFailure,
    NoCollective,
    WeakEvidence,
    Unfinished,
    MissingShard,
    UnprovenRun,
}

fn name(kind: impl Serialize) -> String {
    serde_json::from_value(serde_json::json!(kind)).expect("a kind is stored as its name")
}

impl Excuse {
    pub fn of(cell: &Cell) -> Option<Self> {
        serde_json::from_value(cell.excused.clone()?.into()).ok()
    }

    /// Sets or clears the cell's excuse.
    pub fn set(cell: &mut Cell, excuse: Option<Self>) {
        cell.excused = excuse.map(name);
    }
}

impl RulingKind {
    pub fn is_kind_of(self, ruling: &Ruling) -> bool {
        ruling.kind == name(self)
    }

    pub fn ruling(self, message: String) -> Ruling {
        let verdict = match self {
            Self::KnownFailure | Self::UnexpectedPass => Verdict::Pass,
            Self::Expired | Self::OtherSignature | Self::NewFailure => Verdict::Defect,
            Self::NoCollective
            | Self::WeakEvidence
            | Self::Unfinished
            | Self::MissingShard
            | Self::UnprovenRun => Verdict::Unproven,
        };
        Ruling { kind: name(self), verdict, message }
    }
}
