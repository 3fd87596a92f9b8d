//! The result of applying a policy to a run. Cells keep their own outcomes, and the rulings say
//! which of them count.

use serde::{Deserialize, Serialize};

use crate::Verdict;

/// A policy's rulings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gate {
    /// The policy's path. The result folder has a copy, as `policy.toml`.
    pub policy: String,
    /// The policy's decisions, beyond the cells' own outcomes.
    pub rulings: Vec<Ruling>,
}

/// One decision on a run, beyond its cells' outcomes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    /// The kind of ruling, such as `known-failure` or `weak-evidence`.
    pub kind: String,
    /// What the ruling does to the run's verdict.
    pub verdict: Verdict,
    /// The ruling as a sentence.
    pub message: String,
}
