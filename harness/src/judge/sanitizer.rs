//! What the sanitizer's findings do to a cell.

use streamgate_workloads::journal::Signature;

use super::{Judgement, Problem};
use crate::launch::Launch;

/// A finding names the cause, so it replaces whatever the workload made of the effect.
pub fn weigh(
    problem: Option<Problem>,
    launch: &Launch<'_>,
    judgement: &mut Judgement,
) -> Option<Problem> {
    let (Some(sanitized), Some(watch)) = (&judgement.sanitized, launch.watch) else {
        return problem;
    };
    if watch.guard {
        judgement.notes.push(format!(
            "the guard kept {} destroyed streams alive, and destroyed {} of them later",
            sanitized.kept_alive, sanitized.released
        ));
    }
    let aside = sanitized.findings.iter().filter(|finding| finding.severity != "error");
    judgement
        .notes
        .extend(aside.map(|finding| format!("{} {}", finding.severity, finding.headline())));
    if let Some(finding) = sanitized.errors().next() {
        if let Some(Problem::Fail(signature, detail)) = problem {
            judgement.notes.push(format!("the workload saw {signature}: {detail}"));
        }
        let signature = if finding.kind.ends_with("destroy") {
            Signature::StaleStream
        } else {
            Signature::LostEdge
        };
        return Some(Problem::Fail(
            signature.to_string(),
            format!("the sanitizer found {}", finding.headline()),
        ));
    }
    let has_collectives = launch.workload.has_plain_collective();
    let is_blind = sanitized.libraries.is_empty()
        || watch.sanitize.is_some()
            && has_collectives
            && sanitized.libraries.iter().all(|caller| caller.ordering.is_none());
    problem.or_else(|| {
        is_blind
            .then(|| Problem::NoVerdict("the sanitizer saw none of the library's launches".into()))
    })
}
