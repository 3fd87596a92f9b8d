//! The outcome of a job or a cell, with its evidence.

use std::{fmt, str::FromStr};

use streamgate_reports::{Cell, Evidence, Host, Kernels, Outcome};
use streamgate_trace::Check;
use streamgate_workloads::{identity::Loaded, journal};

use crate::sanitizer::SanitizerReport;

/// The kind of a failure. Results and known failures store it by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signature {
    /// A defect that a workload showed.
    Workload(journal::Signature),
    /// A check that a trace failed.
    Trace(Check),
    /// A candidate of `bench` is over its budget.
    Regression,
    /// ROCm's two sources of trace records disagree.
    BackendParity,
}

#[derive(Clone, Debug, Default)]
pub struct Judgement {
    pub outcome: Outcome,
    pub signature: Option<Signature>,
    /// The reason for the outcome. For a pass it may be empty, or a clause that says what held.
    pub detail: String,
    pub notes: Vec<String>,
    /// The weakest evidence of any process.
    pub evidence: Option<Evidence>,
    /// What the first process loaded.
    pub loaded: Option<Loaded>,
    /// Whether every process saw a destroy wait for its stream's work.
    pub destroy_blocks: bool,
    /// Whether a kernel computed nothing, so that the data shows neither a defect nor its absence.
    pub data_unchecked: bool,
    pub kernels: Option<Kernels>,
    /// What a question to the runtime or a self-test found.
    pub answer: Option<String>,
    /// Why there is no trace, if one was wanted.
    pub untraced: Option<String>,
    pub sanitizer: Option<SanitizerReport>,
    /// A clause that says how many ranks shared how many GPUs, if they had to.
    pub sharing: Option<String>,
    /// The nodes that ran the processes.
    pub hosts: Vec<Host>,
}

/// An outcome other than a pass, with its reason.
pub enum Problem {
    Fail(Signature, String),
    NoVerdict(String),
    Skip(String),
}

impl Judgement {
    pub fn is_pass(&self) -> bool {
        self.outcome == Outcome::Pass
    }

    /// Replaces the outcome, and keeps the evidence.
    pub fn set(&mut self, problem: Problem) {
        (self.outcome, self.signature, self.detail) = match problem {
            Problem::Fail(signature, detail) => (Outcome::Fail, Some(signature), detail),
            Problem::NoVerdict(detail) => (Outcome::NoVerdict, None, detail),
            Problem::Skip(detail) => (Outcome::Skip, None, detail),
        };
    }
}

impl From<Problem> for Judgement {
    fn from(problem: Problem) -> Self {
        let mut judgement = Self::default();
        judgement.set(problem);
        judgement
    }
}

impl Signature {
    const REGRESSION: &str = "regression";
    const BACKEND_PARITY: &str = "backend-parity";

    /// The signature of a stored cell, if it failed.
    pub fn of(cell: &Cell) -> Option<Self> {
        cell.signature.as_ref()?.parse().ok()
    }
}

impl From<journal::Signature> for Signature {
    fn from(signature: journal::Signature) -> Self {
        Self::Workload(signature)
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Workload(signature) => signature.fmt(f),
            Self::Trace(check) => check.fmt(f),
            Self::Regression => f.write_str(Self::REGRESSION),
            Self::BackendParity => f.write_str(Self::BACKEND_PARITY),
        }
    }
}

impl FromStr for Signature {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            Self::REGRESSION => Ok(Self::Regression),
            Self::BACKEND_PARITY => Ok(Self::BackendParity),
            _ if let Ok(check) = name.parse() => Ok(Self::Trace(check)),
            _ => (serde_json::from_value(name.into()).map(Self::Workload))
                .map_err(|_| "no failure has this signature"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_signature_is_read_back_from_its_name() {
        for name in ["lost-edge", "shared-row", "regression", "backend-parity"] {
            assert_eq!(name.parse::<Signature>().unwrap().to_string(), name);
        }
        assert!("lost edge".parse::<Signature>().is_err());
    }
}
