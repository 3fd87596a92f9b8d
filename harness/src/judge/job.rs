//! Judges one finished job: first whether it tested the intended stack, and then what it showed.

use streamgate_reports::Outcome;
use streamgate_workloads::{
    Workload,
    journal::{Entry, Signature},
};

use super::{
    command,
    judgement::{Judgement, Problem},
    ranks::{self, first_entry},
    sanitizer, swap,
};
use crate::launch::{EndReason, FinishedJob, FinishedProcess, JobSpec, quote_last_line};

/// Returns a passing judgement that holds all the job's evidence.
fn gather_evidence(finished: &FinishedJob) -> Judgement {
    let processes = &finished.processes;
    let notes = processes[0].entries.iter().filter_map(|entry| match entry {
        Entry::Note(note) => Some(note.clone()),
        _ => None,
    });
    let unknown_kernel = ranks::unknown_kernel(processes);
    let instruction =
        processes.iter().find_map(|process| process.device.unknown_instruction.as_ref());
    let unchecked = (instruction.or(unknown_kernel))
        .map(|kernel| format!("the data was not checked: the virtual device cannot run {kernel}"));
    Judgement {
        outcome: Outcome::Pass,
        notes: notes.chain(finished.notes.clone()).chain(unchecked).collect(),
        evidence: processes.iter().filter_map(|process| swap::evidence(process.loaded()?)).min(),
        loaded: processes.iter().find_map(FinishedProcess::loaded).cloned(),
        destroy_blocks: processes.iter().all(|process| {
            process.entries.iter().any(|entry| matches!(entry, Entry::DestroyBlocks))
        }),
        data_unchecked: unknown_kernel.is_some(),
        kernels: processes.iter().filter_map(|process| process.device.kernels).max(),
        untraced: first_entry(processes, |_, entry| match entry {
            Entry::Untraced(reason) => Some(reason.clone()),
            _ => None,
        }),
        answer: first_entry(processes, |_, entry| match entry {
            Entry::Answer(answer) => Some(answer.clone()),
            _ => None,
        }),
        sanitizer: finished.sanitizer.clone(),
        ..Judgement::default()
    }
}

pub fn judge(spec: &JobSpec<'_>, finished: &FinishedJob) -> Judgement {
    let (mut judgement, processes) = (gather_evidence(finished), &finished.processes);
    judgement.hosts.clone_from(&finished.hosts);
    judgement.hosts.iter_mut().for_each(|host| host.gpus.clone_from(&spec.platform.loaded.devices));
    let is_command = matches!(spec.workload, Workload::Command(_));
    let wrong_swap = if is_command {
        let loaded = judgement.loaded.insert(command::loaded(spec, finished));
        command::wrong_swap(spec, loaded).map(|why| why + &quote_last_line(&processes[0].log))
    } else {
        let check = |process| swap::check(spec, FinishedProcess::loaded(process)?).err();
        processes.iter().find_map(|process| Some(process.with_rank(&check(process)?)))
    };
    let unsupported = processes.iter().find_map(|process| {
        let what = process.device.unsupported.as_ref()?;
        Some(process.with_rank(&format!("the virtual device does not support {what}")))
    });
    let problem = match finished.reason {
        EndReason::Interrupted => Some(Problem::NoVerdict("the run was interrupted".into())),
        EndReason::Stalled => Some(Problem::NoVerdict(format!(
            "{}, and was given up; run it again when the machine is less busy",
            finished.lost
        ))),
        // The job did not run on the requested stack, so its result says nothing about that stack.
        _ if let Some(reason) = wrong_swap.or(unsupported) => Some(Problem::NoVerdict(reason)),
        reason => {
            let problem = if is_command {
                command::problem(spec, finished)
            } else {
                ranks::problem(processes, (reason == EndReason::Deadline).then_some(spec.deadline))
            };
            match spec.sanitizer {
                Some(config) => {
                    sanitizer::apply_findings(problem, config, &spec.workload, &mut judgement)
                }
                None => problem,
            }
        }
    };
    problem.into_iter().for_each(|problem| judgement.set(problem));
    add_kernel_states(&mut judgement, finished);
    judgement
}

/// Adds to a failure's detail which kernels faulted on the virtual device, and to a hang's which were
/// still running.
fn add_kernel_states(judgement: &mut Judgement, finished: &FinishedJob) {
    let is_hang = finished.reason == EndReason::Deadline
        || judgement.signature == Some(Signature::Hang.into());
    for process in finished.processes.iter().filter(|_| judgement.outcome != Outcome::Pass) {
        let stuck = process.device.running.values().filter(|_| is_hang);
        for state in process.device.fault.iter().chain(stuck) {
            if !judgement.detail.contains(state) {
                judgement.detail += &format!("; {}", process.with_rank(state));
            }
        }
    }
}
