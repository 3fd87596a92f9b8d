//! The `paths/*` cases, each of which probes one family of a collective library's launch paths.

mod evidence;
mod grid;
mod search;

use streamgate_ordering::Variant;
use streamgate_reports::{counted, Level, paths::Paths};
use streamgate_workloads::{
    journal::Signature,
    paths::{FULL_NODE, Family, Outcome, Selection},
};

use self::search::Search;
use crate::{
    cell::{Case, CellRun, Control, Layout, Needs, Work},
    error::Result,
    judge::{Judgement, Problem},
    options::{LauncherKind, RunOptions},
};

pub fn cases(options: &RunOptions) -> Vec<Case> {
    let chosen = Layout::chosen(options);
    let ranks = |ranks, gpus_per_process| Layout { ranks, gpus_per_process };
    let all = [
        (
            "collectives",
            Family::Collectives,
            chosen,
            "Every collective, grouped or not, with each datatype and operator, in place or not, up to 1 MiB",
        ),
        (
            "sizes",
            Family::Sizes,
            chosen,
            "Messages past the sizes at which RCCL changes its path, up to 129 MiB",
        ),
        (
            "streams",
            Family::Streams,
            chosen,
            "Switches among null, per-thread, blocking and priority streams, and with another device current",
        ),
        (
            "communicators",
            Family::Communicators,
            chosen,
            "Second, split and non-blocking communicators, and one made after an abort",
        ),
        (
            "after-destroy",
            Family::AfterDestroy,
            chosen,
            "Every kind of call after the last one's stream was destroyed",
        ),
        (
            "histories",
            Family::Histories,
            chosen,
            "Thousands of calls and switches, all in flight at once",
        ),
        ("graphs", Family::Graphs, chosen, "Captures and replays among eager calls"),
        (
            "one-process",
            Family::OneProcess,
            ranks(2, 2),
            "Two devices in one process, from ncclCommInitAll",
        ),
        (
            "three-ranks",
            Family::Ranks,
            ranks(3, 1),
            "Every value of every dimension on three ranks",
        ),
        (
            "eight-ranks",
            Family::Ranks,
            ranks(FULL_NODE, 1),
            "The same on eight GPUs, where RCCL has paths of its own",
        ),
    ];
    let case = |(name, family, layout, description): (&str, Family, Layout, &str)| {
        let (variant, signature) = match family {
            Family::AfterDestroy => (Variant::RecordOnSwitch, Signature::StaleStream),
            _ => (Variant::NeverRecorded, Signature::LostEdge),
        };
        Case {
            name: format!("{}{name}", Paths::PREFIX),
            description: description.into(),
            needs: Needs::collectives(layout),
            level: Some(Level::Strict),
            control: Control::Variant { variant, signature, unless_destroy_blocks: false },
            work: Work::jobs(move |run| {
                if run.runner.is_control {
                    control(family, signature, run)
                } else {
                    probe(family, run)
                }
            }),
        }
    };
    all.map(case).into()
}

fn probe(family: Family, run: &mut CellRun<'_>) -> Result<Judgement> {
    let runner = run.runner;
    let (ranks, devices) = (runner.needs.layout.ranks, runner.stack.platform.device_count());
    let is_local = runner.options.launcher.kind == LauncherKind::Local;
    if family == Family::Ranks && ranks == FULL_NODE && devices < ranks && is_local {
        return Ok(Problem::Skip(format!(
            "eight ranks need eight GPUs, and this stack has {devices}"
        ))
        .into());
    }
    // A launcher's allocation may have no more tasks than `--ranks`.
    if family == Family::Ranks && !is_local && Layout::chosen(runner.options).ranks < ranks {
        return Ok(Problem::Skip(format!(
            "under a launcher, this case needs --ranks {ranks} or more"
        ))
        .into());
    }
    let (mut judgement, search) = Search::run(runner, family, run.folder)?;
    let Some(search) = search else { return Ok(judgement) };
    let findings = evidence::gather(runner, &search, run.folder)?;
    let mut paths = grid::of(&search, runner.needs.layout);
    paths.conditions = findings.failures.iter().map(|(_, stored)| stored.clone()).collect();

    if let Some(((gravest, first), others)) = findings.failures.split_first() {
        let others: String = others
            .iter()
            .map(|(_, other)| format!("; {} {}", other.signature, other.condition))
            .collect();
        let detail = format!(
            "{} {}{others}. {} of {} failed",
            first.signature, first.condition, paths.failed, counted(paths.probes, "probe")
        );
        judgement.set(Problem::Fail(gravest.signature.into(), detail));
        run.cell.level = gravest.is_promised.then_some(Level::Promised);
        judgement.notes.extend(
            paths.conditions.iter().map(|one| format!("{}: {}", one.condition, one.evidence)),
        );
        judgement.notes.extend(findings.refuted);
    } else if judgement.is_pass() {
        match findings.refuted.or_else(|| search.unproved()) {
            Some(reason) => judgement.set(Problem::NoVerdict(reason)),
            None if judgement.data_unchecked => {
                judgement.detail = format!(
                    "all {} probes kept their order, but the data was not checked",
                    paths.probes
                );
            }
            None => {
                judgement.detail = format!(
                    "all {} probes kept their order and computed the right data",
                    paths.probes
                )
            }
        }
    }
    run.cell.paths = Some(paths);
    Ok(judgement)
}

/// Runs a sample of the family's probes on a known-bad library. Every one of them must fail.
fn control(family: Family, signature: Signature, run: &mut CellRun<'_>) -> Result<Judgement> {
    let mut job = search::run_job(run.runner, family, Selection::Control, run.folder)?;
    let Some(plan) = &job.plan else { return Ok(job.judgement) };
    let failure = |index| match job.outcomes.get(&index) {
        Some(Outcome::Fail(failure)) if failure.signature == signature => Some(&failure.detail),
        _ => None,
    };
    let missed = plan.probes.iter().enumerate().find(|&(index, _)| failure(index).is_none());
    job.judgement.set(match (missed, failure(0)) {
        (None, Some(detail)) => Problem::Fail(
            signature.into(),
            format!("each of {} probes failed: {detail}", plan.probes.len()),
        ),
        (Some((_, probe)), _) if job.judgement.is_pass() => {
            Problem::NoVerdict(format!("no {signature} showed with {}", probe.describe()))
        }
        _ => Problem::NoVerdict(format!("not all probes ran: {}", job.judgement.detail)),
    });
    Ok(job.judgement)
}
