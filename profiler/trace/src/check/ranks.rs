//! Checks that every rank of a job has GPU work in some trace.

use std::collections::BTreeSet;

use super::finding::{Check, Finding, Severity, counted, listed};

/// Returns a finding if an `expected` rank has no GPU work. `named` are the ranks that have GPU
/// work. `unnamed` counts the traces that have GPU work but state no rank, each of which can count
/// as one rank.
pub fn check_ranks(
    named: &BTreeSet<u32>,
    unnamed: usize,
    expected: &BTreeSet<u32>,
) -> Option<Finding> {
    let (absent, all) = (expected - named, expected.len());
    let ranks = counted(all, "rank", "ranks");
    let message = match unnamed {
        _ if absent.len() <= unnamed => return None,
        0 => format!(
            "of {ranks}, no trace has GPU work of rank {}",
            listed(absent.iter().map(u32::to_string))
        ),
        _ => format!("there is GPU work of only {} of {ranks}", all - absent.len() + unnamed),
    };
    Some(Finding::new(Severity::Error, Check::MissingRank, message, []))
}
