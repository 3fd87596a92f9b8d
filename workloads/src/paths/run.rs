//! Runs a family's probes in the ranks, and narrows each failure in the same processes.

use std::{fs, mem::ManuallyDrop};

use serde::{Deserialize, Serialize};

use super::{
    condition::{Condition, Failure, Outcome},
    family::Family,
    plan::Plan,
    probe::{Between, CommunicatorUse, History, LATER, Probe, Value},
    steps::{Context, MOST_BYTES, Style},
};
use crate::{
    error::{Error, Result},
    journal::Entry,
    scenario::{Fault, FaultKind, Session, step::MadeBy},
    world::World,
};

/// After this many conditions, a further failure is counted and not narrowed.
const MOST_CONDITIONS: usize = 8;

/// What one job probes. Its ranks need the sanitizer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probing {
    /// The family that the probes are from.
    pub family: Family,
    /// Which probes to run.
    pub selection: Selection,
}

/// Which probes a job runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Selection {
    /// The family's probes, with each failure narrowed.
    All {
        /// The index of the first, after an earlier job has ended early.
        first: usize,
        /// The conditions that ended earlier jobs. Probes that meet one are left out.
        fatal: Vec<Condition>,
        /// The other conditions that are known already.
        known: Vec<Condition>,
    },
    /// A few of the family's probes, all of which a library that keeps no order must fail.
    Control,
    /// These probes.
    Only(Vec<Probe>),
}

/// What the first process journals.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Report {
    /// The job's probes.
    Planned(Plan),
    /// The outcome of the probe with this index.
    Probed(usize, Outcome),
    /// A failure has been narrowed.
    Narrowed(Condition),
}

impl Report {
    /// The report that a journal's entry holds, if it holds one.
    pub fn of(entry: &Entry) -> Option<Self> {
        let Entry::Probed(json) = entry else { return None };
        Self::deserialize(json).ok()
    }
}

impl Probing {
    pub(crate) fn run(&self, world: &mut World<'_>) -> Result<()> {
        let mut runner = ManuallyDrop::new(Runner { session: Session::for_probes(), world });
        let mut plan = runner.plan(self.family, &self.selection)?;
        let (first, fatal, mut known) = match &self.selection {
            Selection::All { first, fatal, known } => (*first, &fatal[..], Some(known.clone())),
            Selection::Control => (0, &[][..], None),
            Selection::Only(probes) => {
                plan.probes.clone_from(probes);
                (0, &[][..], None)
            }
        };
        if plan.probes.is_empty() {
            return Err(Error::Lacks(format!("no probe's arrays fit in {} GiB", MOST_BYTES >> 30)));
        }
        runner.report(&Report::Planned(plan.clone()))?;
        // If the plainest probe has wrong data, either no kernel runs or no collective is right.
        // The data can then show no more, and would only hide what the order shows.
        if let Outcome::Fail(failure) =
            outcome(&runner.run(&plan, &Probe::PLAIN, Style::Unchecked)?)
        {
            runner.session.ignores_data = true;
            runner.report(&Report::Narrowed(Condition::of_one(Probe::PLAIN, failure)))?;
        }
        let mut passed = Vec::new();
        for (index, probe) in plan.probes.iter().enumerate().skip(first) {
            if fatal.iter().any(|condition| condition.matches(probe)) {
                continue;
            }
            runner.world.report(Entry::Began(index as u64))?;
            let outcome =
                runner.probe(&plan, probe).inspect_err(|_| _ = runner.report_stop(index))?;
            runner.report(&Report::Probed(index, outcome.clone()))?;
            match (outcome, &mut known) {
                (Outcome::Pass, _) => passed.push(*probe),
                (Outcome::Fail(failure), Some(known))
                    if known.len() < MOST_CONDITIONS
                        && !known.iter().any(|one| one.explains(probe, &failure)) =>
                {
                    let mut condition = match probe.history {
                        History::None => Condition::narrow(&plan, *probe, failure, |probe| {
                            runner.probe(&plan, probe)
                        })?,
                        _ => Condition::of_one(*probe, failure),
                    };
                    condition.compare_with(&passed);
                    runner.report(&Report::Narrowed(condition.clone()))?;
                    known.push(condition);
                }
                _ => {}
            }
        }
        let Runner { session, world } = &mut *runner;
        session.close(world)
    }
}

struct Runner<'a, 'w> {
    session: Session,
    world: &'a mut World<'w>,
}

/// What one process saw of a probe.
#[derive(Serialize, Deserialize)]
struct Seen {
    faults: Vec<Fault>,
    entries: Vec<Entry>,
    was_ordered_on_host: bool,
    first_rank: u32,
}

fn gravest_failure(faults: &[Fault]) -> Option<Failure> {
    let gravest = faults.iter().min_by_key(|fault| (fault.kind, fault.earlier_calls))?;
    let seen = Failure::seen(gravest.kind.signature(), gravest.kind.description().into());
    // Which ranks see an early success depends on timing.
    if gravest.kind == FaultKind::EarlySuccess {
        return Some(Failure { is_promised: true, ..seen });
    }
    let mut ranks: Vec<u32> =
        faults.iter().filter(|fault| fault.kind == gravest.kind).map(|fault| fault.rank).collect();
    ranks.sort_unstable();
    ranks.dedup();
    Some(Failure {
        is_promised: gravest.kind == FaultKind::GroupOrder,
        is_inferred: true,
        ranks,
        earlier_calls: gravest.earlier_calls,
        ..seen
    })
}

/// Judges a probe by what all processes saw. A fault in the order is the cause of any wrong data.
fn outcome(all: &[Seen]) -> Outcome {
    let entries =
        || all.iter().flat_map(|seen| seen.entries.iter().map(|entry| (seen.first_rank, entry)));
    // What a hold showed goes before what the data showed, and both go before a doubt.
    let finding = |(rank, entry): (u32, &Entry)| {
        let (precedence, signature, text) = match entry {
            Entry::Failure(signature, detail) => (0, Some(*signature), detail),
            Entry::Mismatch(signature, detail) => (1, Some(*signature), detail),
            Entry::Doubt(reason) | Entry::Void(_, reason) => (2, None, reason),
            _ => return None,
        };
        Some((precedence, (signature, format!("rank {rank}: {text}"))))
    };
    let found = entries()
        .filter_map(finding)
        .min_by_key(|&(precedence, _)| precedence)
        .map(|(_, found)| found);
    let faults: Vec<Fault> = all.iter().flat_map(|seen| seen.faults.clone()).collect();
    match (gravest_failure(&faults), found) {
        (Some(failure), _) => Outcome::Fail(failure),
        (None, Some((Some(signature), detail))) => Outcome::Fail(Failure::seen(signature, detail)),
        (None, Some((None, reason))) => Outcome::Unproved(reason),
        (None, None) => Outcome::Pass,
    }
}

impl Runner<'_, '_> {
    fn report(&mut self, report: &Report) -> Result<()> {
        if self.world.members[0].rank > 0 {
            return Ok(());
        }
        self.world.report(Entry::Probed(serde_json::json!(report)))
    }

    /// Journals the fault at which this process has stopped, if it has. Its peers may not have.
    fn report_stop(&mut self, index: usize) -> Result<()> {
        let Some(failure) = gravest_failure(self.session.stopped_at.as_slice()) else {
            return Ok(());
        };
        let report = Report::Probed(index, Outcome::Fail(Failure { ranks: Vec::new(), ..failure }));
        self.world.report(Entry::Probed(serde_json::json!(report)))
    }

    /// Finds the values that the stack lacks, and chooses the probes without them.
    fn plan(&mut self, family: Family, selection: &Selection) -> Result<Plan> {
        let ranks = self.world.setup.ranks;
        let (context, mut lacking) = (Context::new(family, ranks), Vec::new());
        // A stack that cannot run the plainest probe can run none.
        if let Some(what) =
            self.session.lacks(&context.scenario(&Probe::PLAIN, Style::Checked), self.world)?
        {
            return Err(Error::Lacks(what));
        }
        let later = family.dimensions().into_iter().filter(|dimension| dimension.call == LATER);
        let after_abort = Value::Communicator(CommunicatorUse::AfterAbort);
        for value in later
            .flat_map(|dimension| dimension.values)
            .chain((family == Family::Communicators).then_some(after_abort))
        {
            let mut context = context.clone();
            if value == Value::Communicator(CommunicatorUse::NonBlocking) {
                context.made_by[CommunicatorUse::Split as usize] = MadeBy::InitRank;
            }
            let scenario = context.scenario(&Probe::PLAIN.with((LATER, value)), Style::Unchecked);
            let what = match value {
                Value::Type(dtype) if dtype.exact_up_to() < ranks.into() => {
                    Some(format!("{dtype} cannot hold a sum over {ranks} ranks"))
                }
                Value::Bytes(bytes) if bytes * (ranks as usize).pow(2) > MOST_BYTES => {
                    Some(format!(
                        "an all-gather on {ranks} ranks would take over {} GiB",
                        MOST_BYTES >> 30
                    ))
                }
                Value::Root(_) => None,
                _ => self.session.lacks(&scenario, self.world)?,
            };
            lacking.extend(what.map(|what| (value, what)));
        }
        // Nodes can differ in their GPUs, and all ranks must choose the same probes.
        let node = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let nodes = self.world.peers.gather(&node)?;
        let on_node =
            nodes.iter().filter(|other| **other == node).count() * self.world.members.len();
        let own = (lacking, on_node > self.world.runtime.device_count()? as usize);
        let (mut lacking, mut shares_gpus) = (Vec::<(Value, String)>::new(), false);
        for (values, shares) in self.world.peers.gather(&own)? {
            shares_gpus |= shares;
            let new = Vec::from_iter(
                values
                    .into_iter()
                    .filter(|(value, _)| lacking.iter().all(|(known, _)| known != value)),
            );
            lacking.extend(new);
        }
        // Choosing takes a while, so one process does it for all.
        let choose = if let Selection::Control = selection { Plan::for_control } else { Plan::new };
        let is_first = self.world.members[0].rank == 0;
        let own = is_first.then(|| choose(family, ranks, lacking, shares_gpus));
        let plan = self.world.peers.gather(&own)?.into_iter().flatten().next();
        plan.ok_or_else(|| Error::Harness("no process chose the probes".into()))
    }

    fn run(&mut self, plan: &Plan, probe: &Probe, style: Style) -> Result<Vec<Seen>> {
        // A history is in flight all at once, so after a fault it could deadlock.
        self.session.stops_at_fault = probe.history != History::None;
        let observed = self.session.run(&plan.context.scenario(probe, style), self.world)?;
        let seen = Seen {
            faults: observed.faults,
            entries: observed.entries,
            was_ordered_on_host: observed.was_ordered_on_host,
            first_rank: self.world.members[0].rank,
        };
        Ok(self.world.peers.gather(&seen)?)
    }

    /// Runs a probe. A library may wait on the host when it first connects, or may skip its wait
    /// once a query says that the earlier call has ended. The probe then runs again, and at last
    /// with that call in flight. HIP's own destroy waits on the host too, which is no fault.
    fn probe(&mut self, plan: &Plan, probe: &Probe) -> Result<Outcome> {
        let styles: &[Style] = match probe {
            _ if probe.needs_hold() => &[Style::Held],
            Probe { between: Between::Destroy, .. } => &[Style::Checked],
            Probe { history: History::None, .. } => {
                &[Style::Checked, Style::Checked, Style::CheckedInFlight]
            }
            _ => &[Style::Checked],
        };
        for &style in styles {
            let all = self.run(plan, probe, style)?;
            match outcome(&all) {
                Outcome::Pass if all.iter().any(|seen| seen.was_ordered_on_host) => {}
                outcome => return Ok(outcome),
            }
        }
        Ok(Outcome::Pass)
    }
}
