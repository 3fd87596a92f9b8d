//! The one answer that a whole run gives.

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
