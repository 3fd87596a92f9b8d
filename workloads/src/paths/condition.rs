//! Narrows a failing probe to the condition under which the library fails.

use serde::{Deserialize, Serialize};

use super::{
    listed::size_ladder,
    plan::Plan,
    probe::{Between, CommunicatorUse, Dimension, History, LATER, Probe, Setting, Value},
    steps::Style,
};
use crate::{journal::Signature, scenario::Scenario};

/// What one probe showed on all ranks together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Outcome {
    /// The order and the data were right.
    Pass,
    /// Nothing failed, but the probe proves nothing, for the reason given.
    Unproved(String),
    /// The probe showed a defect.
    Fail(Failure),
}

/// A defect that a probe showed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    /// The kind of defect.
    pub signature: Signature,
    /// Whether NCCL's guide promises what was lost, although the probe as a whole is strict.
    pub is_promised: bool,
    /// Whether only the sanitizer's clocks showed the defect.
    pub is_inferred: bool,
    /// What was seen.
    pub detail: String,
    /// The ranks on which the clocks showed it.
    pub(super) ranks: Vec<u32>,
    /// How many calls the communicator had made before the one at fault.
    pub(super) earlier_calls: u64,
}

impl Failure {
    /// A defect that was seen directly, such as a crash.
    pub fn seen(signature: Signature, detail: String) -> Self {
        Self {
            signature,
            is_promised: false,
            is_inferred: false,
            detail,
            ranks: Vec::new(),
            earlier_calls: 0,
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        (self.signature, self.is_promised) == (other.signature, other.is_promised)
    }
}

/// How far a failure could be narrowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Extent {
    /// Every dimension was varied, and no probe that meets the condition has passed.
    Always,
    /// Every dimension was varied, but such probes had passed before.
    NotAtFirst,
    /// The failure depends on more than the probe, or the probe was not varied.
    Once,
}

/// A failure, and the paths on which it occurs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Condition {
    /// The failure of the plainest probe that has it.
    pub failure: Failure,
    /// That probe.
    pub probe: Probe,
    /// The changes to that probe that keep the failure, and those that end it.
    pub(super) failing: Vec<Setting>,
    pub(super) passing: Vec<Setting>,
    pub(super) extent: Extent,
    /// Whether one call fails by itself, as the earlier or as the later one.
    is_of_one_call: bool,
}

impl Condition {
    /// The condition of a failure that is not to be narrowed.
    pub fn of_one(probe: Probe, failure: Failure) -> Self {
        Self {
            failure,
            probe,
            failing: Vec::new(),
            passing: Vec::new(),
            extent: Extent::Once,
            is_of_one_call: false,
        }
    }

    /// Whether the probe is one of those that should fail.
    pub fn matches(&self, probe: &Probe) -> bool {
        match self.extent {
            Extent::Once => *probe == self.probe,
            Extent::Always | Extent::NotAtFirst => {
                let meets = |probe: &Probe| !self.passing.iter().any(|&setting| probe.has(setting));
                meets(probe) || self.is_of_one_call && meets(&probe.mirrored())
            }
        }
    }

    /// Whether the failure of a probe is this one.
    pub fn explains(&self, probe: &Probe, failure: &Failure) -> bool {
        self.failure.is_like(failure) && self.matches(probe)
    }

    /// Whether a hold must show the failure if it is real. A hold cannot if the failure needs a
    /// history or a communicator's first calls, or if some ranks keep the order and so hold the others back.
    pub fn must_show_under_hold(&self, plan: &Plan) -> bool {
        self.extent == Extent::Always
            && self.probe.communicator != CommunicatorUse::AfterAbort
            && self.failure.ranks.len() == plan.context.ranks as usize
    }

    /// Notes the probes that had `passed` before the failure.
    pub(super) fn compare_with(&mut self, passed: &[Probe]) {
        // A value whose variation gave no answer may be why a probe passed.
        let should_fail = |probe: &Probe| {
            probe.depends_on_library()
                && probe.settings().all(|own| self.probe.has(own) || self.failing.contains(&own))
        };
        if self.extent == Extent::Always && passed.iter().any(should_fail) {
            self.extent = Extent::NotAtFirst;
        }
    }

    /// The scenarios that may reproduce the failure. The first that does is the best evidence: those
    /// that need no sanitizer come first, and the shortest of them.
    pub fn scenarios(&self, plan: &Plan) -> Vec<Scenario> {
        let mut probes = vec![Probe { history: History::None, ..self.probe }];
        let calls = u32::try_from(self.failure.earlier_calls).unwrap_or(u32::MAX);
        match self.probe.history {
            History::None | History::Switches(_) => {
                probes.push(Probe { history: History::Switches(calls), ..self.probe })
            }
            _ => probes.push(self.probe),
        }
        let is_about_order =
            self.failure.signature == Signature::LostEdge || self.probe.needs_hold();
        let direct = if is_about_order { Style::Held } else { Style::Unchecked };
        let styles = [direct].into_iter().chain(self.failure.is_inferred.then_some(Style::Checked));
        let all = styles
            .flat_map(|style| probes.iter().map(move |probe| plan.context.scenario(probe, style)));
        all.filter(|scenario| scenario.validate(plan.context.ranks).is_ok()).collect()
    }

    /// Varies a probe that has failed, and `run`s each variation. First each dimension is made plain
    /// if the failure stays, so that only one cause is left. Then each takes all its other values.
    pub fn narrow<E>(
        plan: &Plan,
        mut probe: Probe,
        failure: Failure,
        mut run: impl FnMut(&Probe) -> Result<Outcome, E>,
    ) -> Result<Self, E> {
        let (mut is_complete, has_destroy) = (true, probe.between == Between::Destroy);
        // Returns whether the probe fails in the same way, or `None` if it does not tell.
        let mut fails = |probe: &Probe| -> Result<Option<bool>, E> {
            // Where the runtime orders the calls, as HIP's destroy does, a pass says nothing. It does
            // not order a group's streams.
            let is_moot =
                !probe.depends_on_library() || probe.between == Between::Destroy && !has_destroy;
            if !probe.is_valid()
                || !plan.context.allows(probe)
                || failure.signature == Signature::LostEdge && !failure.is_promised && is_moot
            {
                return Ok(None);
            }
            Ok(match run(probe)? {
                Outcome::Pass => Some(false),
                Outcome::Fail(other) => other.is_like(&failure).then_some(true),
                Outcome::Unproved(_) => {
                    is_complete = false;
                    None
                }
            })
        };
        if fails(&probe)? != Some(true) {
            return Ok(Self::of_one(probe, failure));
        }
        // One value can keep another from being plain, as an operator does its collective.
        let mut needed: Vec<Probe> = Vec::new();
        for plain in Probe::PLAIN.settings().chain(Probe::PLAIN.settings()) {
            let plainer = probe.with(plain);
            if plainer != probe && !needed.contains(&plainer) {
                if fails(&plainer)? == Some(true) { probe = plainer } else { needed.push(plainer) }
            }
        }
        // Wrong data or a crash needs no second call. The one at fault is then made the later one.
        let plain = Probe::PLAIN.calls[LATER];
        let is_of_one_call = matches!(failure.signature, Signature::WrongData | Signature::Crash)
            && probe.calls.contains(&plain)
            && fails(&probe.mirrored())? == Some(true);
        if is_of_one_call && probe.calls[LATER] == plain {
            probe = probe.mirrored();
        }
        let (mut failing, mut passing) = (Vec::new(), Vec::new());
        // Sizes go first, so that the rest is tried at the smallest size that fails.
        let (sizes, others): (Vec<_>, Vec<_>) =
            plan.dimensions.iter().partition(|one| one.is_like(Value::Bytes(0)));
        for dimension in sizes {
            let (call, own) = (dimension.call, probe.calls[dimension.call].bytes);
            let largest =
                plan.probes.iter().map(|probe| probe.calls[call].bytes).max().unwrap_or(own);
            // The largest sizes take long, so they are tried only if the probe needs a large one.
            let values = size_ladder(if own > 1 << 20 { largest.max(own) } else { 1 << 20 });
            vary(&probe, &Dimension { call, values }, &mut fails, [&mut failing, &mut passing])?;
            let smallest =
                failing.iter().find(|&&(of, value)| of == call && value.is_like(Value::Bytes(0)));
            probe = smallest
                .filter(|_| own > Probe::PLAIN.calls[call].bytes)
                .map_or(probe, |&size| probe.with(size));
        }
        for dimension in others {
            vary(&probe, dimension, &mut fails, [&mut failing, &mut passing])?;
        }
        // A value that the family does not vary can be needed too.
        for own in probe
            .settings()
            .filter(|&own| !Probe::PLAIN.has(own) && !failing.contains(&own))
            .collect::<Vec<_>>()
        {
            failing.push(own);
            passing.extend(
                Probe::PLAIN
                    .settings()
                    .filter(|&(call, plain)| call == own.0 && plain.is_like(own.1)),
            );
        }
        // If the same probe no longer fails, the variations have shown a change over time.
        let is_steady = fails(&probe)? == Some(true) && is_complete;
        Ok(if is_steady {
            Self { failure, probe, failing, passing, extent: Extent::Always, is_of_one_call }
        } else {
            Self::of_one(probe, failure)
        })
    }
}

/// Gives the probe each value of a dimension, and adds that setting to the first list if it then
/// fails, or to the second if it passes.
fn vary<E>(
    probe: &Probe,
    dimension: &Dimension,
    fails: &mut impl FnMut(&Probe) -> Result<Option<bool>, E>,
    [failing, passing]: [&mut Vec<Setting>; 2],
) -> Result<(), E> {
    for setting in dimension.settings() {
        match if probe.has(setting) { Some(true) } else { fails(&probe.with(setting))? } {
            Some(true) => failing.push(setting),
            Some(false) => passing.push(setting),
            None => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use streamgate_gpu::DataType;

    use super::*;
    use crate::{
        paths::{Family, probe::*},
        scenario::step::CallKind,
    };

    /// The conditions that a family finds in a library that fails where `fails` holds.
    fn conditions(family: Family, fails: fn(&Probe) -> bool) -> Vec<String> {
        let (plan, failure) = (
            Plan::new(family, 2, Vec::new(), false),
            Failure::seen(Signature::LostEdge, String::new()),
        );
        let run = |probe: &Probe| {
            Ok::<_, ()>(if fails(probe) { Outcome::Fail(failure.clone()) } else { Outcome::Pass })
        };
        let mut found: Vec<Condition> = Vec::new();
        for probe in plan.probes.iter().filter(|probe| fails(probe) && probe.depends_on_library()) {
            if !found.iter().any(|known| known.explains(probe, &failure)) {
                found.push(Condition::narrow(&plan, *probe, failure.clone(), run).unwrap());
            }
        }
        let mut texts: Vec<_> = found.iter().map(|condition| condition.describe(&plan)).collect();
        texts.sort();
        texts
    }

    #[test]
    fn a_condition_names_only_what_the_failure_needs() {
        let large_gather = |probe: &Probe| {
            let ProbeCall { kind, grouping, bytes, .. } = probe.calls[LATER];
            kind == CallKind::AllGather && grouping == Grouping::Ungrouped && bytes >= 1 << 19
        };
        assert_eq!(
            conditions(Family::Collectives, large_gather),
            ["only ungrouped all-gather from 512 KiB"]
        );
        assert_eq!(
            conditions(Family::Sizes, |probe| probe.calls[LATER].bytes > 64 << 20),
            ["only calls from 128 MiB"]
        );
        assert_eq!(conditions(Family::Streams, |_| true), ["on every path probed"]);
        let window = |probe: &Probe| (4096..32768).contains(&probe.calls[EARLIER].bytes);
        assert_eq!(
            conditions(Family::Collectives, window),
            ["only after calls from 4 KiB up to 16 KiB"]
        );
        let not_f64 = |probe: &Probe| probe.calls[LATER].dtype != DataType::F64;
        assert_eq!(conditions(Family::Collectives, not_f64), ["only calls other than f64"]);
    }

    #[test]
    fn two_causes_are_two_conditions_even_if_one_probe_has_both() {
        let either =
            |probe: &Probe| probe.calls[EARLIER].stream == StreamUse::Null || probe.goes_back;
        assert_eq!(
            conditions(Family::Streams, either),
            ["only after calls on the null stream", "only calls back on the stream before last"]
        );
    }

    #[test]
    fn a_groups_lost_order_is_narrowed_even_where_the_runtime_orders_the_calls() {
        let plan = Plan::new(Family::Streams, 2, Vec::new(), false);
        let failure =
            Failure { is_promised: true, ..Failure::seen(Signature::LostEdge, String::new()) };
        let group = (LATER, Value::Grouping(Grouping::TwoStreams));
        let streams = [(EARLIER, StreamUse::Null), (LATER, StreamUse::PerThread)];
        let probe = (streams.into_iter()).fold(Probe::PLAIN.with(group), |probe, (call, on)| {
            probe.with((call, Value::Stream(on)))
        });
        let run = |probe: &Probe| {
            Ok::<_, ()>(if probe.has(group) {
                Outcome::Fail(failure.clone())
            } else {
                Outcome::Pass
            })
        };
        let found = Condition::narrow(&plan, probe, failure.clone(), run).unwrap();
        assert_eq!(found.describe(&plan), "only calls in a group on two streams");
    }

    #[test]
    fn a_failure_that_does_not_come_again_is_not_generalised() {
        let plan = Plan::new(Family::Streams, 2, Vec::new(), false);
        let failure = Failure::seen(Signature::Crash, String::new());
        let once =
            Condition::narrow(&plan, plan.probes[0], failure, |_| Ok::<_, ()>(Outcome::Pass))
                .unwrap();
        assert!(once.matches(&plan.probes[0]) && !once.matches(&plan.probes[1]));
        assert!(once.describe(&plan).starts_with("seen with "));
    }
}
