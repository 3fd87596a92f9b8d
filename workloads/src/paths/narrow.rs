//! Narrows a failing probe to the condition under which the library fails.

use super::{
    condition::{Condition, Extent, Failure, Outcome},
    listed::size_ladder,
    plan::Plan,
    probe::{Between, Dimension, LATER, Probe, Setting, Value},
    values::MIB,
};
use crate::journal::Signature;

/// The largest size that is tried for a failure that needs no large one.
const SMALL: usize = MIB;

impl Condition {
    /// Varies a probe that has failed, and `run`s each variation. First each dimension is made plain
    /// if the failure stays, so that only one cause is left. Then each takes all its other values.
    pub fn narrow<E>(
        plan: &Plan,
        mut probe: Probe,
        failure: Failure,
        mut run: impl FnMut(&Probe) -> Result<Outcome, E>,
    ) -> Result<Self, E> {
        let (mut is_complete, own_between) = (true, probe.between);
        // Returns whether the probe fails in the same way, or `None` if it does not tell.
        let mut fails = |probe: &Probe| -> Result<Option<bool>, E> {
            // A pass says nothing if the runtime orders the calls, or if a step that was put between them
            // can, as HIP's destroy does. Only the library orders a group's streams.
            let is_moot = !probe.depends_on_library() && !failure.is_promised
                || ![Between::Nothing, own_between].contains(&probe.between);
            if !probe.is_valid()
                || !plan.context.allows(probe)
                || failure.signature == Signature::LostEdge && is_moot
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
        let idle = idle_settings(plan, &probe, &mut fails)?;
        // Sizes go first, so that the rest is tried at the smallest size that fails.
        let (sizes, others): (Vec<_>, Vec<_>) =
            plan.dimensions.iter().partition(|one| one.is_like(Value::Bytes(0)));
        for dimension in sizes {
            let (call, own) = (dimension.call, probe.calls[dimension.call].bytes);
            let largest =
                plan.probes.iter().map(|probe| probe.calls[call].bytes).max().unwrap_or(own);
            // The largest sizes take long, so they are tried only if the probe needs a large one.
            let values = size_ladder(if own > SMALL { largest.max(own) } else { SMALL });
            vary(
                &probe,
                &Dimension { call, values },
                &idle,
                &mut fails,
                [&mut failing, &mut passing],
            )?;
            let smallest =
                failing.iter().find(|&&(of, value)| of == call && value.is_like(Value::Bytes(0)));
            probe = smallest
                .filter(|_| own > Probe::PLAIN.calls[call].bytes)
                .map_or(probe, |&size| probe.with(size));
        }
        for dimension in others {
            vary(&probe, dimension, &idle, &mut fails, [&mut failing, &mut passing])?;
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

/// Settings that make no difference to the failure. Most failures do not depend on what a call computes,
/// so all such dimensions take their values together. If one of these probes does not fail, none is idle.
fn idle_settings<E>(
    plan: &Plan,
    probe: &Probe,
    fails: &mut impl FnMut(&Probe) -> Result<Option<bool>, E>,
) -> Result<Vec<Setting>, E> {
    if probe.bytes() > SMALL {
        return Ok(Vec::new());
    }
    let untried = |Dimension { call, values }: &Dimension| {
        let values = match values[0] {
            plain if !probe.has((*call, plain)) => return None,
            Value::Bytes(_) => size_ladder(SMALL),
            Value::Kind(_) | Value::Type(_) | Value::Operator(_) | Value::InPlace(_) => {
                values.clone()
            }
            _ => return None,
        };
        Some(Vec::from_iter(values.into_iter().map(|value| (*call, value))))
    };
    let mut untried = Vec::from_iter(plan.dimensions.iter().filter_map(untried));
    let mut idle = Vec::new();
    loop {
        let (mut varied, known) = (*probe, idle.len());
        for settings in &mut untried {
            let fits = |&setting: &Setting| {
                let changed = varied.with(setting);
                changed != varied && changed.is_valid() && plan.context.allows(&changed)
            };
            if let Some(setting) = settings.iter().position(fits).map(|at| settings.remove(at)) {
                varied = varied.with(setting);
                idle.push(setting);
            }
        }
        if idle.len() == known {
            return Ok(idle);
        }
        if fails(&varied)? != Some(true) {
            return Ok(Vec::new());
        }
    }
}

/// Gives the probe each value of a dimension, and adds that setting to the first list if it then
/// fails, or to the second if it passes. The `idle` settings are known to fail.
fn vary<E>(
    probe: &Probe,
    dimension: &Dimension,
    idle: &[Setting],
    fails: &mut impl FnMut(&Probe) -> Result<Option<bool>, E>,
    [failing, passing]: [&mut Vec<Setting>; 2],
) -> Result<(), E> {
    for setting in dimension.settings() {
        let is_known = probe.has(setting) || idle.contains(&setting);
        match if is_known { Some(true) } else { fails(&probe.with(setting))? } {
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
    fn a_failure_that_needs_no_size_type_or_collective_takes_fewer_probes_than_there_are_values() {
        let plan = Plan::new(Family::Streams, 2, Vec::new(), false);
        let failure = Failure::seen(Signature::LostEdge, String::new());
        let (null, mut runs) = ((EARLIER, Value::Stream(StreamUse::Null)), 0);
        let run = |probe: &Probe| {
            runs += 1;
            Ok::<_, ()>(if probe.has(null) {
                Outcome::Fail(failure.clone())
            } else {
                Outcome::Pass
            })
        };
        let found =
            Condition::narrow(&plan, Probe::PLAIN.with(null), failure.clone(), run).unwrap();
        assert_eq!(found.describe(&plan), "only after calls on the null stream");
        assert!(2 * runs < found.failing.len(), "{runs} for {}", found.failing.len());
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
    fn only_a_promised_edge_on_the_same_path_explains_wrong_data() {
        let plan = Plan::new(Family::Streams, 2, Vec::new(), false);
        let later = |values: &[Value]| {
            values.iter().fold(Probe::PLAIN, |probe, &value| probe.with((LATER, value)))
        };
        let [all_to_all, scatter] = [CallKind::AllToAll, CallKind::ReduceScatter].map(Value::Kind);
        let wrong_data = Failure::seen(Signature::WrongData, String::new());
        let explains = |is_promised, wrong: Probe| {
            let lost_edge = Failure::seen(Signature::LostEdge, String::new());
            let lost_edge = Failure { is_promised, ..lost_edge };
            let run = |probe: &Probe| {
                Ok::<_, ()>(match probe {
                    _ if *probe == wrong => Outcome::Fail(wrong_data.clone()),
                    _ if probe.has((LATER, all_to_all)) => Outcome::Fail(lost_edge.clone()),
                    _ => Outcome::Pass,
                })
            };
            let lost = Condition::narrow(&plan, later(&[all_to_all]), lost_edge.clone(), run);
            Condition::of_one(wrong, wrong_data.clone()).is_effect_of(&lost.unwrap())
        };
        let same_path = later(&[all_to_all, Value::Stream(StreamUse::PerThread)]);
        assert!(explains(true, same_path));
        assert!(!explains(false, same_path));
        assert!(!explains(true, later(&[scatter])));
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
