//! What a policy made of a run. Cells keep their own outcomes, and this says which of them count.

use serde::{Deserialize, Serialize};

use crate::Verdict;

/// A policy's rulings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gate {
    /// The policy's path. The result folder has a copy, as `policy.toml`.
    pub policy: String,
    /// All that a cell's own outcome does not say.
    pub rulings: Vec<Ruling>,
}

/// One thing that is decided of a run, beyond its cells' outcomes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    /// Such as `known-failure` or `weak-evidence`.
    pub kind: String,
    /// What it does to the run's verdict.
    pub verdict: Verdict,
    /// In words.
    pub message: String,
}
