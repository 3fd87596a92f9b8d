//! The families of probes: which dimensions each one varies, and which combinations it covers.

use serde::{Deserialize, Serialize};
use streamgate_gpu::DataType;

use super::{
    cover::cover,
    listed,
    probe::{
        Between, CommunicatorUse, Dimension, EARLIER, LATER, Probe, ProbeCall, StreamUse, Value,
    },
    values::*,
};
use crate::{expected::reduces, scenario::step::Operator};

/// A set of probes that run as one case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Family {
    /// The collective, its grouping, size, datatype and operator, and in place or not.
    Collectives,
    /// Messages past the sizes at which RCCL changes its path.
    Sizes,
    /// Kinds of stream, groups on two streams, and another device being current.
    Streams,
    /// The ways to make a communicator, and calls of another one in between.
    Communicators,
    /// The earlier call's stream is destroyed.
    AfterDestroy,
    /// Thousands of calls and switches.
    Histories,
    /// Captures and replays among eager calls.
    Graphs,
    /// Every value once, for another number of ranks.
    Ranks,
    /// Every value once, on a communicator from `ncclCommInitAll`.
    OneProcess,
}

impl Family {
    /// The values that the family gives the dimension of `plain`, which is the first of them.
    fn values(self, plain: Value) -> Vec<Value> {
        let between = |all: &[Between]| all.iter().copied().map(Value::Between).collect();
        match (self, plain) {
            (Self::Collectives | Self::Sizes | Self::Histories | Self::Graphs, GROUPING) => {
                ONE_STREAM.into()
            }
            // A library can crash in HIP on the legacy handle, which should not end other cases.
            (Self::Streams, STREAM) => {
                [values_like(plain), vec![Value::Stream(StreamUse::Legacy)]].concat()
            }
            (Self::AfterDestroy, COMMUNICATOR) => {
                vec![plain, Value::Communicator(CommunicatorUse::Second)]
            }
            (Self::AfterDestroy, BETWEEN) => between(&[Between::Nothing, Between::Destroy]),
            (Self::Graphs, BETWEEN) => between(&[Between::Nothing, Between::Capture]),
            (Self::Communicators, BETWEEN) => {
                between(&[Between::Nothing, Between::OtherCommunicator, Between::Capture])
            }
            _ => values_like(plain),
        }
    }

    /// The dimensions that the family varies.
    pub(super) fn dimensions(self) -> Vec<Dimension> {
        let of_a_call = [GROUPING, SIZE, TYPE, OPERATOR, ROOT, IN_PLACE, KIND];
        let varied = match self {
            Self::Collectives => of_a_call.into(),
            Self::Sizes => vec![DEVICE, GROUPING, SIZE, IN_PLACE, KIND],
            Self::Streams => [&[DEVICE, STREAM, BACK][..], &of_a_call].concat(),
            Self::Histories => vec![GROUPING, KIND],
            Self::Graphs => vec![BETWEEN, REPLAYED, GROUPING, KIND],
            Self::Communicators | Self::AfterDestroy | Self::Ranks | Self::OneProcess => {
                [&[BETWEEN, COMMUNICATOR, DEVICE, STREAM, BACK][..], &of_a_call].concat()
            }
        };
        let of = |call: usize| {
            let own =
                varied.iter().filter(move |plain| call == LATER || !plain.is_of_whole_probe());
            own.map(move |&plain| Dimension { call, values: self.values(plain) })
        };
        of(EARLIER).chain(of(LATER)).collect()
    }

    /// The sets of dimensions whose every combination of values the family covers.
    fn combinations(self, all: &[Dimension]) -> Vec<Vec<usize>> {
        let index = |(call, plain): (usize, Value)| {
            all.iter().position(|one| one.call == call && one.is_like(plain))
        };
        let on =
            |call: usize, set: &[Value]| Vec::from_iter(set.iter().map(|&plain| (call, plain)));
        let on_each_side = |sets: &[&[Value]]| {
            Vec::from_iter(sets.iter().flat_map(|set| [on(EARLIER, set), on(LATER, set)]))
        };
        // These dimensions are paired with all others, and then come the larger sets.
        let (paired, larger): (&[Value], _) = match self {
            Self::Collectives => (
                &[GROUPING, SIZE, TYPE, OPERATOR, ROOT, IN_PLACE, KIND],
                [
                    on_each_side(&[
                        &[KIND, GROUPING, SIZE],
                        &[KIND, GROUPING, IN_PLACE],
                        &[KIND, GROUPING, ROOT],
                    ]),
                    vec![on(LATER, &[KIND, TYPE, OPERATOR]), on(LATER, &[KIND, GROUPING, TYPE])],
                ]
                .concat(),
            ),
            Self::Streams => (
                &[STREAM, DEVICE, BACK, GROUPING],
                vec![
                    vec![(EARLIER, STREAM), (LATER, STREAM), (LATER, BACK)],
                    on(LATER, &[STREAM, GROUPING, KIND]),
                ],
            ),
            Self::Communicators => {
                (&[COMMUNICATOR, BETWEEN], vec![on(LATER, &[COMMUNICATOR, GROUPING, KIND])])
            }
            Self::AfterDestroy => (&[GROUPING], on_each_side(&[&[KIND, SIZE], &[KIND, STREAM]])),
            Self::Graphs => (&[], vec![on(LATER, &[KIND, GROUPING])]),
            Self::Ranks | Self::OneProcess => (
                &[],
                on_each_side(&[
                    &[KIND, GROUPING],
                    &[KIND, SIZE],
                    &[GROUPING, SIZE],
                    &[KIND, IN_PLACE],
                    &[KIND, OPERATOR],
                    &[KIND, ROOT],
                ]),
            ),
            Self::Sizes | Self::Histories => return Vec::new(),
        };
        let is_paired = |one: usize| paired.iter().any(|&plain| all[one].is_like(plain));
        let pairs = (0..all.len()).flat_map(|one| (0..one).map(move |other| vec![other, one]));
        let pairs = pairs.filter(|pair| pair.iter().copied().any(is_paired));
        let larger = larger.into_iter().map(|set| set.into_iter().filter_map(index).collect());
        (0..all.len()).map(|one| vec![one]).chain(pairs).chain(larger).collect()
    }

    fn listed(self, ranks: u32, shares_gpus: bool) -> Vec<Probe> {
        match self {
            Self::Collectives => listed::small_probes(),
            Self::Sizes => listed::large_probes(),
            Self::Streams => listed::stream_probes(),
            Self::Communicators => listed::communicator_probes(),
            Self::AfterDestroy => Vec::new(),
            Self::Histories => listed::history_probes(shares_gpus),
            Self::Graphs => listed::replay_probes(),
            Self::Ranks => listed::rank_probes(ranks),
            Self::OneProcess => listed::non_blocking_probes(),
        }
    }

    /// The family's probes. `dimensions` are its own, less the values in `lacking`.
    pub(super) fn probes(
        self,
        dimensions: &[Dimension],
        lacking: &[Value],
        ranks: u32,
        shares_gpus: bool,
    ) -> impl Iterator<Item = Probe> {
        // These families fix what happens between the calls, and vary it only to narrow a failure.
        let fixed = match self {
            Self::AfterDestroy => Some(Between::Destroy),
            Self::Graphs => Some(Between::Capture),
            _ => None,
        };
        let is_varied =
            |one: &&Dimension| !(one.is_like(REPLAYED) || fixed.is_some() && one.is_like(BETWEEN));
        let mut varied: Vec<Dimension> = dimensions.iter().filter(is_varied).cloned().collect();
        let base = Probe { between: fixed.unwrap_or(Between::Nothing), ..Probe::PLAIN };
        // These families have the non-blocking communicator in a listed probe. Its pairs with other
        // values are those of `Communicators`.
        if matches!(self, Self::Ranks | Self::OneProcess) {
            varied.iter_mut().for_each(|one| one.values.retain(|&value| value != NON_BLOCKING));
        }
        // RCCL has had faults in its 8-bit arithmetic. One case is enough to report them.
        let adds_fp8 = |call: &ProbeCall| {
            DataType::FP8.contains(&call.dtype)
                && reduces(call.kind.function())
                && matches!(call.op, Operator::Sum | Operator::Avg)
        };
        let is_allowed = move |probe: &Probe| {
            probe.is_valid() && (self == Self::Collectives || !probe.calls.iter().any(adds_fp8))
        };
        let combinations = self.combinations(&varied);
        let covering = cover(base, varied, combinations, is_allowed);
        // An abort comes last, since narrowing its failure would abort again and again.
        let abort = Probe::PLAIN.with((LATER, Value::Communicator(CommunicatorUse::AfterAbort)));
        let last = (self == Self::Communicators).then_some(abort);
        let probes = self.listed(ranks, shares_gpus).into_iter().chain(covering).chain(last);
        probes.filter(|probe| probe.settings().all(|(_, value)| !lacking.contains(&value)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::paths::{Plan, steps::Style};

    const ALL: [Family; 9] = {
        use Family::*;
        [
            Collectives,
            Sizes,
            Streams,
            Communicators,
            AfterDestroy,
            Histories,
            Graphs,
            Ranks,
            OneProcess,
        ]
    };

    fn probes(family: Family) -> Vec<Probe> {
        family.probes(&family.dimensions(), &[], 8, true).collect()
    }

    #[test]
    fn every_pair_of_values_that_a_call_can_have_is_probed_on_each_side() {
        let all: Vec<Probe> = ALL.into_iter().flat_map(probes).collect();
        let dimensions = Family::Ranks.dimensions();
        let settings = || dimensions.iter().flat_map(Dimension::settings);
        let is_destroy = |(_, value): (usize, Value)| value == Value::Between(Between::Destroy);
        let mut pairs = 0;
        for (one, other) in settings().flat_map(|one| settings().map(move |other| (one, other))) {
            let simplest = Probe::PLAIN.with(one).with(other);
            if one.0 == other.0 && simplest.has(one) && simplest.is_valid() {
                pairs += 1;
                let is_probed = all.iter().any(|probe| probe.has(one) && probe.has(other));
                assert!(
                    is_probed || is_destroy(one) || is_destroy(other),
                    "{one:?} with {other:?}"
                );
            }
        }
        assert!(pairs > 2000, "{pairs}");
    }

    #[test]
    fn a_large_message_is_probed_with_each_type_operator_and_stream() {
        let mut large = probes(Family::Sizes);
        large.retain(|probe| probe.calls[LATER].bytes > 16 * MIB);
        let others = [OPERATOR, STREAM, IN_PLACE, BACK].map(|plain| Family::Sizes.values(plain));
        for value in others.concat().into_iter().chain(DataType::ALL.map(Value::Type)) {
            assert!(large.iter().any(|probe| probe.has((LATER, value))), "{value:?}");
        }
    }

    #[test]
    fn every_probe_is_a_valid_scenario_on_any_number_of_ranks() {
        let on_each = |family| [2, 3, 7, 8].map(|ranks| (family, ranks));
        for (family, ranks) in ALL.into_iter().flat_map(on_each) {
            let Plan { probes, context, .. } = Plan::new(family, ranks, Vec::new(), true);
            assert!(!probes.is_empty());
            for probe in probes {
                let style = if probe.needs_hold() { Style::Held } else { Style::Checked };
                let valid = context.scenario(&probe, style).validate(ranks);
                assert!(probe.is_valid() && valid.is_ok(), "{probe:?} on {ranks}: {valid:?}");
            }
        }
    }

    #[test]
    fn a_controls_probes_are_a_few_of_the_familys_own() {
        for (family, count) in ALL.into_iter().zip([8, 1, 8, 8, 8, 1, 1, 8, 8]) {
            let [all, control] =
                [Plan::new, Plan::for_control].map(|plan| plan(family, 2, Vec::new(), true).probes);
            assert_eq!(control.len(), count, "{family:?}");
            assert!(control.iter().all(|probe| all.contains(probe) && probe.depends_on_library()));
        }
    }

    #[test]
    fn the_arrays_of_many_ranks_stay_within_a_machines_memory() {
        let largest = |ranks| {
            let Plan { probes, .. } = Plan::new(Family::Sizes, ranks, Vec::new(), true);
            probes.iter().flat_map(|probe| probe.calls).map(|call| call.bytes / MIB).max()
        };
        assert_eq!([8, 64, 256].map(largest), [129, 32, 8].map(Some));
    }
}
