//! Whether every rank of a job has its GPU work among a set of traces.

use std::collections::BTreeSet;

use super::finding::{Check, Finding, Severity, listed};

/// `named` are the ranks that have GPU work in some trace. `unnamed` counts the traces with GPU
/// work that state no rank, each of which can stand for one.
pub fn check_ranks(
    named: &BTreeSet<u32>,
    unnamed: usize,
    expected: &BTreeSet<u32>,
) -> Option<Finding> {
    let (absent, all) = (expected - named, expected.len());
    let message = match unnamed {
        _ if absent.len() <= unnamed => return None,
        0 => format!(
            "of {all} ranks, no trace has GPU work of rank {}",
            listed(absent.iter().map(u32::to_string))
        ),
        _ => format!("there is GPU work of only {} of {all} ranks", all - absent.len() + unnamed),
    };
    Some(Finding::new(Severity::Error, Check::MissingRank, message, []))
}
