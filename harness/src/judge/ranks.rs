//! Judges a job's ranks by their journals, and by how their processes ended.

use std::time::Duration;

use streamgate_workloads::journal::{Entry, Signature, Stage};

use super::judgement::Problem;
use crate::launch::{FinishedProcess, ProcessEnd, RANK_STOPPED_EARLY, quote_last_line};

/// The exit code of a Rust panic, which is a bug in streamgate.
const PANICKED: i32 = 101;
/// Signatures in order of precedence. When ranks fail in different ways, the earliest in this list
/// is the likeliest cause of the others.
const CAUSES: [Signature; 4] =
    [Signature::StaleStream, Signature::LostEdge, Signature::FalseEdge, Signature::Crash];

impl FinishedProcess {
    /// `message` with the process's first rank in front.
    pub(super) fn with_rank(&self, message: &str) -> String {
        format!("rank {}: {message}", self.rank)
    }

    fn last_step(&self) -> &str {
        self.position.as_ref().map_or("starting", |position| &position.place)
    }

    fn is_done(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry, Entry::Done))
    }

    /// How the process died, if its journal does not say why.
    fn unexplained_death(&self) -> Option<String> {
        let is_explained = matches!(
            self.entries.last(),
            Some(Entry::Failure(..) | Entry::Doubt(_) | Entry::Unavailable(_))
        );
        let how = match self.end {
            ProcessEnd::Stopped => return None,
            ProcessEnd::Exited(0) if self.is_done() => return None,
            ProcessEnd::Exited(RANK_STOPPED_EARLY) if is_explained => return None,
            ProcessEnd::Exited(code) => format!("exited with status {code}"),
            ProcessEnd::Signalled(signal) => format!("died of {signal}"),
        };
        Some(format!("{how} while {}{}", self.last_step(), quote_last_line(&self.log)))
    }

    /// Whether the process's death would be the stack's fault. It is not if the libraries were never
    /// proved, if our own code panicked, or if the signal came from outside.
    fn is_death_stack_fault(&self) -> bool {
        self.loaded().is_some()
            && self.end != ProcessEnd::Exited(PANICKED)
            && !self.end.is_external_signal()
    }
}

/// The first kernel that the virtual device could not run.
pub fn unknown_kernel(processes: &[FinishedProcess]) -> Option<&String> {
    processes.iter().find_map(|process| process.device.unknown_kernels.first())
}

/// The first value that `pick` makes of any journal entry, in the order of the ranks.
pub fn first_entry<T>(
    processes: &[FinishedProcess],
    pick: impl Fn(&FinishedProcess, &Entry) -> Option<T>,
) -> Option<T> {
    processes
        .iter()
        .find_map(|process| process.entries.iter().find_map(|entry| pick(process, entry)))
}

/// Returns the reason why the job does not pass, or `None` if it passes. `missed_deadline` is the
/// job's deadline, if the job was ended for passing it.
pub fn problem(
    processes: &[FinishedProcess],
    missed_deadline: Option<Duration>,
) -> Option<Problem> {
    let unavailable = first_entry(processes, |_, entry| match entry {
        Entry::Unavailable(reason) => Some(reason.clone()),
        _ => None,
    });
    (unavailable.map(Problem::Skip))
        // Once a rank has died for a reason outside the stack, its peers' errors are no evidence
        // either.
        .or_else(|| lost_rank(processes).map(Problem::NoVerdict))
        .or_else(|| failure(processes))
        .or_else(|| Some(timeout(processes, missed_deadline?)))
        .or_else(|| missing_proof(processes).map(Problem::NoVerdict))
}

/// Why a rank died or stopped through no fault of the stack, if one did.
fn lost_rank(processes: &[FinishedProcess]) -> Option<String> {
    let died =
        |process: &FinishedProcess| {
            Some(process.with_rank(
                &process.unexplained_death().filter(|_| !process.is_death_stack_fault())?,
            ))
        };
    let stopped = |process: &FinishedProcess| match (process.end, process.entries.last()) {
        (ProcessEnd::Exited(RANK_STOPPED_EARLY), Some(Entry::Doubt(reason))) => {
            Some(process.with_rank(reason))
        }
        _ => None,
    };
    processes.iter().find_map(died).or_else(|| processes.iter().find_map(stopped))
}

/// Of each process's first failure, the one most likely to have caused the others.
fn failure(processes: &[FinishedProcess]) -> Option<Problem> {
    let is_inconclusive = |signature| {
        let mut entries = processes.iter().flat_map(|process| &process.entries);
        entries.any(|entry| matches!(entry, Entry::Void(other, _) if *other == signature))
    };
    let first_failures = processes.iter().filter_map(|process| {
        let reported = process.entries.iter().find_map(|entry| match entry {
            Entry::Mismatch(..) if unknown_kernel(processes).is_some() => None,
            Entry::Failure(signature, detail) | Entry::Mismatch(signature, detail)
                if !is_inconclusive(*signature) =>
            {
                Some((*signature, detail.clone()))
            }
            _ => None,
        });
        let died = || Some((process.position.as_ref()?.signature(), process.unexplained_death()?));
        reported.or_else(died).map(|(signature, detail)| (signature, process.with_rank(&detail)))
    });
    let (signature, detail) = first_failures.min_by_key(|(signature, _)| {
        CAUSES.iter().position(|cause| cause == signature).unwrap_or(CAUSES.len())
    })?;
    Some(Problem::Fail(signature.into(), detail))
}

fn timeout(processes: &[FinishedProcess], deadline: Duration) -> Problem {
    let stuck = processes.iter().filter(|process| process.end == ProcessEnd::Stopped);
    let steps: Vec<_> = stuck.map(|process| process.with_rank(process.last_step())).collect();
    let detail = format!(
        "still running after {} (see --timeout); {}",
        humantime::format_duration(deadline),
        steps.join("; ")
    );
    let is_swap_proved = processes.iter().all(|process| process.loaded().is_some());
    // If one rank is in one of the workload's bounded waits, the others may only be waiting for
    // that rank.
    let mut positions = processes.iter().filter_map(|process| process.position.as_ref());
    if is_swap_proved && positions.all(|position| position.stage != Stage::OwnTime) {
        Problem::Fail(Signature::Hang.into(), detail)
    } else {
        Problem::NoVerdict(detail)
    }
}

/// The reason, if any, why a job in which nothing failed still does not pass.
fn missing_proof(processes: &[FinishedProcess]) -> Option<String> {
    let reported = first_entry(processes, |process, entry| match entry {
        Entry::Doubt(reason) | Entry::Void(_, reason) => Some(process.with_rank(reason)),
        _ => None,
    });
    let unfinished = processes.iter().find(|process| !process.is_done());
    reported.or_else(|| Some(unfinished?.with_rank("it did not finish")))
}

#[cfg(test)]
mod tests {
    use streamgate_workloads::journal::Position;

    use super::{super::judgement::Judgement, *};

    const DONE: ProcessEnd = ProcessEnd::Exited(0);

    fn rank(end: ProcessEnd, stage: Stage, entries: &[Entry]) -> FinishedProcess {
        FinishedProcess {
            rank: 0,
            end,
            entries: [&[Entry::Loaded(Default::default())], entries].concat(),
            position: Some(Position { place: "at work".into(), running: true, stage }),
            log: "/absent".into(),
            device: Default::default(),
        }
    }

    /// Judges a job of two ranks, `first` and a stopped one. Returns its signature, or else its
    /// outcome.
    fn judge_with_stopped_peer(first: FinishedProcess, timed_out: bool) -> String {
        let ranks = [first, rank(ProcessEnd::Stopped, Stage::Stack, &[])];
        let judgement =
            Judgement::from(problem(&ranks, timed_out.then_some(Duration::ZERO)).unwrap());
        judgement.signature.map_or(judgement.outcome.to_string(), |signature| signature.to_string())
    }

    #[test]
    fn only_a_job_whose_ranks_all_finished_and_proved_everything_passes() {
        let passes =
            |entries: &[Entry]| problem(&[rank(DONE, Stage::Stack, entries)], None).is_none();
        assert!(passes(&[Entry::Done]));
        assert!(!passes(&[]) && !passes(&[Entry::Doubt("no hold".into()), Entry::Done]));
    }

    #[test]
    fn a_death_is_judged_by_where_it_happened_and_a_panic_is_ours() {
        let died = |code, stage| {
            judge_with_stopped_peer(rank(ProcessEnd::Exited(code), stage, &[]), false)
        };
        assert_eq!(died(1, Stage::Stack), "crash");
        assert_eq!(died(1, Stage::AfterDestroy), "stale-stream");
        assert_eq!(died(PANICKED, Stage::AfterDestroy), "no-verdict");
    }

    #[test]
    fn a_deadline_is_a_hang_unless_a_rank_was_in_a_wait_of_ours() {
        let stuck = |stage| judge_with_stopped_peer(rank(ProcessEnd::Stopped, stage, &[]), true);
        assert_eq!([Stage::Stack, Stage::OwnTime].map(stuck), ["hang", "no-verdict"]);
    }

    #[test]
    fn wrong_data_is_no_failure_where_a_kernel_was_not_run() {
        let wrong = || {
            rank(
                DONE,
                Stage::Stack,
                &[Entry::Mismatch(Signature::WrongData, "x".into()), Entry::Done],
            )
        };
        assert_eq!(judge_with_stopped_peer(wrong(), false), "wrong-data");
        let mut skipped = wrong();
        skipped.device.unknown_kernels.push("ncclDevKernel".into());
        assert!(problem(&[skipped], None).is_none());
    }
}
