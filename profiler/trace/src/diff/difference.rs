//! What a comparison of two traces reports.

use std::fmt;

use serde::Serialize;

use crate::Example;

/// The ways in which the second trace can differ from the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum Change {
    Moved,
    Lost,
    Added,
    Arrows,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One difference, with a few of the events that it concerns.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Difference {
    pub change: Change,
    pub count: usize,
    pub message: String,
    pub events: Vec<Example>,
}
