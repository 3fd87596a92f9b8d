//! What the sanitizer's findings do to a job's outcome.

use streamgate_hazards::Kind;
use streamgate_reports::{counted, sanitized::Severity};
use streamgate_workloads::{Workload, journal::Signature};

use super::judgement::{Judgement, Problem};
use crate::sanitizer::{SanitizerConfig, SanitizerReport};

fn signature(kind: Kind) -> Signature {
    match kind {
        Kind::UseAfterDestroy | Kind::DoubleDestroy | Kind::StaleEvent => Signature::StaleStream,
        Kind::UnorderedCollectives
        | Kind::EmptyWait
        | Kind::SkippedWait
        | Kind::MemoryRace
        | Kind::CommunicatorOrder => Signature::LostEdge,
        Kind::PossibleRace | Kind::FailedCall | Kind::Leak => {
            unreachable!("a warning is never an error")
        }
    }
}

/// Combines the findings with the `problem` that the workload saw. A finding names the cause, so
/// it replaces that problem, which is only the effect.
pub fn apply_findings(
    problem: Option<Problem>,
    config: &SanitizerConfig,
    workload: &Workload,
    judgement: &mut Judgement,
) -> Option<Problem> {
    let Some(SanitizerReport { stored, first_error, gap, .. }) = &judgement.sanitizer else {
        return problem;
    };
    let notes = &mut judgement.notes;
    if config.guard {
        notes.push(format!(
            "the guard kept {} alive, and destroyed {} later",
            counted(stored.kept_alive, "destroyed stream"),
            stored.released
        ));
    }
    let minor = stored.findings.iter().filter(|finding| finding.severity() != Severity::Error);
    notes.extend(minor.map(|finding| format!("{} {}", finding.severity, finding.headline())));
    if let Some((kind, headline)) = first_error {
        if let Some(Problem::Fail(signature, detail)) = problem {
            notes.push(format!("the workload saw {signature}: {detail}"));
        }
        let detail = format!("the sanitizer found {headline}");
        return Some(Problem::Fail(signature(*kind).into(), detail));
    }
    let missed_the_library = stored.libraries.is_empty()
        || config.sanitizes()
            && workload.has_plain_collective()
            && stored.libraries.iter().all(|caller| caller.ordering.is_none());
    let unproved = match gap {
        Some(gap) => Some(format!("the sanitizer's findings are incomplete: {gap}")),
        None => {
            missed_the_library.then(|| "the sanitizer saw none of the library's launches".into())
        }
    };
    problem.or(unproved.map(Problem::NoVerdict))
}
