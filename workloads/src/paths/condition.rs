//! A probe's outcome, and the condition under which a library fails.

use serde::{Deserialize, Serialize};

use super::{
    plan::Plan,
    probe::{CommunicatorUse, History, Probe, Setting},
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

    pub(super) fn is_like(&self, other: &Self) -> bool {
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
    pub(super) is_of_one_call: bool,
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

    /// Whether this is wrong data on a path where `other` loses a promised edge, which explains it.
    pub fn is_effect_of(&self, other: &Self) -> bool {
        // In each dimension that can avoid the lost edge, the value must be one that was seen to lose it.
        let loses_edge = |own: Setting| {
            other.probe.has(own)
                || other.failing.contains(&own)
                || !other.passing.iter().any(|&(call, value)| call == own.0 && value.is_like(own.1))
        };
        self.failure.signature == Signature::WrongData
            && other.failure.is_promised
            && other.matches(&self.probe)
            && self.probe.settings().all(loses_edge)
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
}
