//! What a launch-path case probed, and the conditions under which it failed.

use serde::{Deserialize, Serialize};

/// The coverage of one launch-path case on one stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Paths {
    /// How many probes the case has on this stack.
    pub probes: u32,
    /// How many of them passed.
    pub passed: u32,
    /// How many of them failed. The rest proved nothing, or were not run.
    pub failed: u32,
    /// The collectives, which are the columns of the grid.
    pub collectives: Vec<String>,
    /// The rows of the grid.
    pub grid: Vec<Row>,
    /// The failures, each narrowed as far as it could be. The gravest is first.
    pub conditions: Vec<Condition>,
}

impl Paths {
    /// What the names of all launch-path cases begin with.
    pub const PREFIX: &str = "paths/";
}

/// One value of one dimension, such as the datatype bf16.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Row {
    /// The row's place among the rows of all cases.
    pub order: u32,
    /// The dimension's name.
    pub dimension: String,
    /// The value's name.
    pub value: String,
    /// For each collective, the calls with this value in probes that passed. Empty if there are none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passed: Vec<u32>,
    /// The same for probes whose failure depends on this dimension or on the collective.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<u32>,
    /// Why the stack cannot give this value, if it cannot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub out_of_reach: Option<String>,
}

/// A failure, and the paths on which it occurs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    /// The kind of failure.
    pub signature: String,
    /// Where it occurs, such as `only ungrouped all-gather from 1 MiB`.
    pub condition: String,
    /// What was seen, and what confirmed it.
    pub evidence: String,
    /// The scenario for it, as a file in the cell's folder.
    pub scenario: Option<String>,
}
