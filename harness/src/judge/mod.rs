//! Turns what a job's processes reported, and how they ended, into an outcome.

mod attempts;
mod bindings;
mod command;
pub mod cost;
mod proof;
pub mod rows;
mod sanitizer;

pub use attempts::run;
use streamgate_reports::{Evidence, Outcome, sanitized::Sanitized};
use streamgate_workloads::{
    Workload,
    identity::Loaded,
    journal::{Entry, Signature, Stage},
};

use crate::launch::{Cause, Ending, Finished, Launch, Process, RANK_GAVE_UP, last_words};

/// The exit code of a Rust panic, which is a fault of ours.
const PANICKED: i32 = 101;

#[derive(Clone, Debug, Default)]
pub struct Judgement {
    pub outcome: Outcome,
    pub signature: Option<String>,
    pub detail: String,
    pub notes: Vec<String>,
    /// The weakest of any process.
    pub evidence: Option<Evidence>,
    /// What the first process loaded.
    pub loaded: Option<Loaded>,
    /// Every process saw a destroy wait for its stream's work.
    pub destroy_blocks: bool,
    /// A kernel computed nothing, so wrong data is no finding and right data was not shown.
    pub data_unchecked: bool,
    /// What a question or an exam found.
    pub answer: Option<String>,
    /// Why there is no trace.
    pub untraced: Option<String>,
    pub sanitized: Option<Sanitized>,
    /// Says so if ranks had to share a GPU.
    pub sharing: Option<String>,
}

/// An outcome other than a pass.
pub enum Problem {
    Fail(String, String),
    NoVerdict(String),
    Skip(String),
}

impl From<Problem> for Judgement {
    fn from(problem: Problem) -> Self {
        let mut judgement = Self::default();
        judgement.set(problem);
        judgement
    }
}

impl Judgement {
    pub fn set(&mut self, problem: Problem) {
        (self.outcome, self.signature, self.detail) = match problem {
            Problem::Fail(signature, detail) => (Outcome::Fail, Some(signature), detail),
            Problem::NoVerdict(detail) => (Outcome::NoVerdict, None, detail),
            Problem::Skip(detail) => (Outcome::Skip, None, detail),
        };
    }
}

impl Process {
    pub fn loaded(&self) -> Option<&Loaded> {
        self.entries
            .iter()
            .rev()
            .find_map(|entry| if let Entry::Loaded(loaded) = entry { Some(loaded) } else { None })
    }

    fn says(&self, words: &str) -> String {
        format!("rank {}: {words}", self.rank)
    }

    fn place(&self) -> &str {
        self.position.as_ref().map_or("starting", |position| &position.place)
    }

    fn is_done(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry, Entry::Done))
    }

    /// How the process died, if it did so without telling why.
    fn death(&self) -> Option<String> {
        let explained = matches!(
            self.entries.last(),
            Some(Entry::Failure(..) | Entry::Doubt(_) | Entry::Unavailable(_))
        );
        let how = match self.ending {
            Ending::Stopped => return None,
            Ending::Exited(0) if self.is_done() => return None,
            Ending::Exited(RANK_GAVE_UP) if explained => return None,
            Ending::Exited(code) => format!("exited with status {code}"),
            Ending::Signalled(signal) => format!("died of {signal}"),
        };
        Some(format!("{how} while {}{}", self.place(), last_words(&self.log)))
    }

    /// Whether a death can be laid at the stack's door. It cannot if the libraries were never
    /// proved, if the fault is ours, or if someone else sent the signal, as the kernel does when
    /// memory runs out.
    fn is_blamable(&self) -> bool {
        self.loaded().is_some()
            && self.ending != Ending::Exited(PANICKED)
            && !self.ending.is_foreign()
    }
}

fn judge(launch: &Launch<'_>, finished: &Finished) -> Judgement {
    let processes = &finished.processes;
    let notes = processes[0]
        .entries
        .iter()
        .filter_map(|entry| if let Entry::Note(note) = entry { Some(note.clone()) } else { None });
    let mut judgement = Judgement {
        outcome: Outcome::Pass,
        notes: notes.chain(finished.notes.clone()).collect(),
        evidence: processes.iter().filter_map(|process| proof::evidence(process.loaded()?)).min(),
        loaded: processes.iter().find_map(Process::loaded).cloned(),
        destroy_blocks: processes.iter().all(|process| {
            process.entries.iter().any(|entry| matches!(entry, Entry::DestroyBlocks))
        }),
        untraced: first(processes, |_, entry| {
            if let Entry::Untraced(reason) = entry { Some(reason.clone()) } else { None }
        }),
        answer: first(processes, |_, entry| {
            if let Entry::Answer(answer) = entry { Some(answer.clone()) } else { None }
        }),
        sanitized: finished.sanitized.clone(),
        ..Judgement::default()
    };
    if let Some(kernel) = unknown_kernel(processes) {
        judgement.data_unchecked = true;
        judgement
            .notes
            .push(format!("the data was not checked: the virtual device cannot run {kernel}"));
    }
    let unsupported = |process: &Process| {
        Some(process.says(&format!(
            "the virtual device does not support {}",
            process.device.unsupported.as_ref()?
        )))
    };
    let is_command = matches!(launch.workload, Workload::Command(_));
    if is_command {
        let (loaded, probed) = (bindings::loaded(&finished.bindings), &launch.platform.loaded);
        let is_probed = loaded
            .runtime
            .iter()
            .map(|one| &one.sha256)
            .eq(probed.runtime.iter().map(|one| &one.sha256));
        judgement.loaded = Some(Loaded {
            runtime_version: probed.runtime_version.clone().filter(|_| is_probed),
            ..loaded
        });
    }
    let wrong_swap = || {
        if is_command {
            let reason = command::unproved(launch, judgement.loaded.as_ref()?)?;
            return Some(reason + &last_words(&processes[0].log));
        }
        processes
            .iter()
            .find_map(|process| Some(process.says(&proof::check(launch, process.loaded()?).err()?)))
    };
    let problem = match finished.cause {
        Cause::Interrupted => Some(Problem::NoVerdict("the run was interrupted".into())),
        Cause::Stalled => Some(Problem::NoVerdict(format!(
            "{}, and was given up; run it again when the machine is less busy",
            finished.lost
        ))),
        // Whatever happened, it did not happen to the stack that was asked for.
        _ if let Some(reason) = wrong_swap().or_else(|| processes.iter().find_map(unsupported)) => {
            Some(Problem::NoVerdict(reason))
        }
        cause => {
            let missed = (cause == Cause::Deadline).then_some(launch.deadline);
            let problem = if is_command {
                command::problem(launch, finished)
            } else {
                problem(processes, missed)
            };
            sanitizer::weigh(problem, launch, &mut judgement)
        }
    };
    problem.into_iter().for_each(|problem| judgement.set(problem));
    judgement
}

fn unknown_kernel(processes: &[Process]) -> Option<&String> {
    processes.iter().find_map(|process| process.device.unknown_kernels.first())
}

fn first<T>(processes: &[Process], pick: impl Fn(&Process, &Entry) -> Option<T>) -> Option<T> {
    processes
        .iter()
        .find_map(|process| process.entries.iter().find_map(|entry| pick(process, entry)))
}

fn problem(processes: &[Process], missed_deadline: Option<std::time::Duration>) -> Option<Problem> {
    if let Some(reason) = first(processes, |_, entry| {
        if let Entry::Unavailable(reason) = entry { Some(reason.clone()) } else { None }
    }) {
        return Some(Problem::Skip(reason));
    }
    // Once a rank is lost through no fault of the stack, its peers' errors say nothing either.
    let lost = processes
        .iter()
        .filter(|process| !process.is_blamable())
        .find_map(|process| Some(process.says(&process.death()?)));
    if let Some(reason) = lost {
        return Some(Problem::NoVerdict(reason));
    }
    let gave_up = |process: &Process| match (process.ending, process.entries.last()) {
        (Ending::Exited(RANK_GAVE_UP), Some(Entry::Doubt(reason))) => Some(process.says(reason)),
        _ => None,
    };
    if let Some(reason) = processes.iter().find_map(gave_up) {
        return Some(Problem::NoVerdict(reason));
    }
    if let Some((signature, detail)) = failure(processes) {
        return Some(Problem::Fail(signature.to_string(), detail));
    }
    if let Some(deadline) = missed_deadline {
        let stuck = processes.iter().filter(|process| process.ending == Ending::Stopped);
        let places: Vec<_> = stuck.map(|process| process.says(process.place())).collect();
        let detail = format!(
            "still running after {} (see --timeout); {}",
            humantime::format_duration(deadline),
            places.join("; ")
        );
        let proved = processes.iter().all(|process| process.loaded().is_some());
        // The others may only be waiting for one that is in a wait of our own.
        let ours = processes
            .iter()
            .filter_map(|process| process.position.as_ref())
            .any(|position| position.stage == Stage::OwnTime);
        return Some(if proved && !ours {
            Problem::Fail(Signature::Hang.to_string(), detail)
        } else {
            Problem::NoVerdict(detail)
        });
    }
    let doubt = |process: &Process, entry: &Entry| match entry {
        Entry::Doubt(reason) | Entry::Void(_, reason) => Some(process.says(reason)),
        _ => None,
    };
    let unfinished = || {
        processes
            .iter()
            .find(|process| !process.is_done())
            .map(|process| process.says("it did not finish"))
    };
    first(processes, doubt).or_else(unfinished).map(Problem::NoVerdict)
}

/// Of each process's first failure, the one most likely to have caused the others.
fn failure(processes: &[Process]) -> Option<(Signature, String)> {
    let voided = |signature| {
        first(processes, |_, entry| {
            matches!(entry, Entry::Void(void, _) if *void == signature).then_some(())
        })
        .is_some()
    };
    let firsts = processes.iter().filter_map(|process| {
        let reported = process.entries.iter().find_map(|entry| match entry {
            Entry::Mismatch(..) if unknown_kernel(processes).is_some() => None,
            Entry::Failure(signature, detail) | Entry::Mismatch(signature, detail)
                if !voided(*signature) =>
            {
                Some((*signature, detail.clone()))
            }
            _ => None,
        });
        let died = || Some((process.position.as_ref()?.signature(), process.death()?));
        reported.or_else(died).map(|(signature, detail)| (signature, process.says(&detail)))
    });
    let causes =
        [Signature::StaleStream, Signature::LostEdge, Signature::FalseEdge, Signature::Crash];
    firsts.min_by_key(|(signature, _)| {
        causes.iter().position(|cause| cause == signature).unwrap_or(causes.len())
    })
}
