//! Writes a probe as a scenario.

use serde::{Deserialize, Serialize};
use streamgate_gpu::DataType;

use super::{
    family::Family,
    probe::{
        Between, CommunicatorUse, EARLIER, Grouping, History, LATER, Probe, ProbeCall, Root,
        StreamUse,
    },
};
use crate::{
    expected::reduces,
    journal::Signature,
    scenario::{
        NULL_STREAM, Scenario,
        step::{Call, CallKind, MadeBy, Operator, Step, StreamKind},
    },
};

/// For each call, the names of its stream, its input, its output, and the other stream and the
/// array of its group.
const NAMES: [[&str; 5]; 2] = [["a", "x1", "y1", "c", "w1"], ["b", "x2", "y2", "d", "w2"]];
/// The stream of the calls that come before the probe's own, their second stream, and their array.
const FIRST_STREAM: &str = "start";
const HISTORY_STREAM: &str = "other";
const SMALL: &str = "w";
/// The largest size of one array on all ranks together, which may all be on one GPU or in one host.
pub(super) const MOST_BYTES: usize = 2 << 30;

/// How a probe's order is observed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// By the clocks. The earlier call has really ended before the later is made, which the stack
    /// does not know. So a lost edge shows, and cannot deadlock or corrupt anything.
    Checked,
    /// By the clocks, with the earlier call still in flight.
    CheckedInFlight,
    /// By a hold, and by the data.
    Held,
    /// Not at all. This shows wrong data, an error or a crash, with no sanitizer.
    Unchecked,
}

/// What all probes of a job have in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Context {
    pub ranks: u32,
    /// How each [`CommunicatorUse`] is made.
    pub made_by: [MadeBy; 4],
}

impl Context {
    pub fn new(family: Family, ranks: u32) -> Self {
        let first = if family == Family::OneProcess { MadeBy::InitAll } else { MadeBy::InitRank };
        let split =
            if ranks >= 4 && ranks.is_multiple_of(2) { MadeBy::SplitHalves } else { MadeBy::Split };
        Self { ranks, made_by: [first, MadeBy::InitRank, split, MadeBy::NonBlocking] }
    }

    /// Whether the probe can run on this many ranks: its arrays are not too large, and its type holds
    /// a doubled sum, or an average closely enough for a check.
    pub fn allows(&self, probe: &Probe) -> bool {
        let ranks = self.ranks as usize;
        probe.calls.iter().all(|call| {
            let is_wide = matches!(
                call.kind,
                CallKind::AllGather | CallKind::ReduceScatter | CallKind::AllToAll
            );
            let is_rounded =
                call.op == Operator::Avg && call.dtype.is_float() && !ranks.is_power_of_two();
            call.bytes * ranks * if is_wide { ranks } else { 1 } <= MOST_BYTES
                && (!is_rounded && call.op != Operator::PremulSum
                    || 2 * (ranks as u64 + 1) <= call.dtype.exact_up_to())
        })
    }

    pub fn scenario(&self, probe: &Probe, style: Style) -> Scenario {
        let comm = match probe.communicator {
            CommunicatorUse::AfterAbort => CommunicatorUse::Second as usize,
            other => other as usize,
        };
        let size = self.made_by[comm].teams(self.ranks)[0].len() as u32;
        let writer = Writer { probe, comm, size };
        let steps = [
            writer.set_up(),
            if style == Style::Held { writer.held() } else { writer.unheld(style) },
        ]
        .concat();
        let communicators = 1 + comm.max((probe.between == Between::OtherCommunicator).into());
        let mut scenario = Scenario::new("probe".into(), String::new(), communicators, steps);
        scenario.ranks = Some(self.ranks);
        scenario.check_order = matches!(style, Style::Checked | Style::CheckedInFlight);
        if self.made_by[..communicators].iter().any(|&made_by| made_by != MadeBy::InitRank) {
            scenario.made_by = self.made_by[..communicators].into();
        }
        scenario
    }
}

struct Writer<'a> {
    probe: &'a Probe,
    comm: usize,
    /// The number of ranks in the communicator.
    size: u32,
}

const SYNC: Step = Step::Sync { stream: None };

impl Writer<'_> {
    fn stream_kind(&self, index: usize) -> (Option<StreamKind>, &'static str) {
        match self.probe.calls[index].stream {
            StreamUse::Plain | StreamUse::Null | StreamUse::Legacy => (None, ""),
            StreamUse::PerThread => (Some(StreamKind::PerThread), "-per-thread"),
            StreamUse::Blocking => (Some(StreamKind::Blocking), "-blocking"),
            StreamUse::HighPriority => (Some(StreamKind::HighPriority), "-high"),
            StreamUse::LowPriority => (Some(StreamKind::LowPriority), "-low"),
            StreamUse::OtherThread => (Some(StreamKind::OwnThread), "-thread"),
        }
    }

    /// The name of a call's stream. It tells the kind, because the next probe reuses streams by name.
    fn stream(&self, index: usize) -> String {
        match self.probe.calls[index].stream {
            StreamUse::Null | StreamUse::Legacy => NULL_STREAM.into(),
            _ => format!("{}{}", NAMES[index][0], self.stream_kind(index).1),
        }
    }

    fn output(&self, index: usize) -> &'static str {
        NAMES[index][if self.probe.calls[index].is_in_place { 1 } else { 2 }]
    }

    fn set_up(&self) -> Vec<Step> {
        let (mut steps, mut streams, mut small) = (Vec::new(), Vec::new(), vec![SMALL]);
        for (index, call) in self.probe.calls.iter().enumerate() {
            let [_, input, output, other_stream, other_array] = NAMES[index];
            let one = call.bytes.div_ceil(call.dtype.bytes());
            let (read, written) = match (call.kind, one * self.size as usize) {
                (CallKind::AllGather, all) => (one, all),
                (CallKind::ReduceScatter, all) => (all, one),
                (CallKind::AllToAll, all) => (all, all),
                _ => (one, one),
            };
            let buffers = |names: &[&str], elements| Step::buffers(names, call.dtype, elements);
            steps.extend(match call.is_in_place {
                true => vec![buffers(&[input], read.max(written))],
                false if read == written => vec![buffers(&[input, output], read)],
                false => vec![buffers(&[input], read), buffers(&[output], written)],
            });
            if !call.stream.is_null() {
                streams.push(Step::create(&self.stream(index), self.stream_kind(index).0));
            }
            if call.grouping == Grouping::TwoStreams {
                streams.push(Step::create(other_stream, None));
                small.push(other_array);
            }
        }
        steps.push(Step::buffers(&small, DataType::F32, 1));
        steps.extend(streams.into_iter().chain([Step::create(FIRST_STREAM, None)]));
        if self.probe.communicator == CommunicatorUse::AfterAbort {
            steps.push(Step::Abort { comm: self.comm, stream: Some(FIRST_STREAM.into()) });
        }
        steps.extend(self.history());
        steps
    }

    /// A small sum on the later call's stream, under the same handle.
    fn small_sum_on_later_stream(&self, comm: usize) -> Step {
        let Call { stream, legacy, .. } = self.keys(LATER);
        Step::Collective(Call { legacy, ..Call::sum(&stream, comm, SMALL, SMALL) })
    }

    fn history(&self) -> Vec<Step> {
        let grouped = (self.probe.calls[LATER].grouping == Grouping::Ungrouped).then_some(false);
        let sum = |stream| {
            Step::Collective(Call { grouped, ..Call::sum(stream, self.comm, SMALL, SMALL) })
        };
        let create = Step::create(HISTORY_STREAM, None);
        let repeat = |times, steps| Step::Repeat { times, steps };
        match self.probe.history {
            History::None => Vec::new(),
            History::Switches(calls) => vec![
                create,
                repeat(calls.div_ceil(2), vec![sum(FIRST_STREAM), sum(HISTORY_STREAM)]),
            ],
            History::OneStream(calls) => vec![create, repeat(calls, vec![sum(HISTORY_STREAM)])],
            History::NewStreams(streams) => {
                let destroy = Step::Destroy { stream: "new".into() };
                vec![repeat(
                    streams,
                    vec![Step::create("new", None), sum("new"), sum(FIRST_STREAM), destroy],
                )]
            }
        }
    }

    /// A call that decides which stream the communicator used before the earlier call's.
    fn lead_in(&self) -> [Step; 2] {
        let first = Step::Collective(Call::sum(FIRST_STREAM, self.comm, SMALL, SMALL));
        [if self.probe.goes_back { self.small_sum_on_later_stream(self.comm) } else { first }, SYNC]
    }

    /// Fills a call's input, on the stream of call `on`, with the largest numbers whose result is exact.
    fn fill(&self, index: usize, on: usize) -> Step {
        let ProbeCall { kind, dtype, op, .. } = self.probe.calls[index];
        let result = |term: u64| match op {
            _ if !reduces(kind.function()) => term,
            Operator::Sum | Operator::Avg | Operator::PremulSum => {
                op.factor().map_or(1, u64::from) * term * u64::from(self.size)
            }
            Operator::Prod => term.saturating_pow(self.size),
            Operator::Max | Operator::Min => term,
        };
        let largest =
            (2..=7).rev().find(|&term| result(term.into()) <= dtype.exact_up_to()).unwrap_or(1);
        Step::fill(&self.stream(on), NAMES[index][1], (largest < 7).then_some(largest))
    }

    fn keys(&self, index: usize) -> Call {
        let call = self.probe.calls[index];
        Call {
            kind: call.kind,
            operator: (call.op != Operator::Sum).then_some(call.op),
            root: match call.root {
                Root::First => None,
                Root::Middle => Some(self.size / 2),
                Root::Last => Some(self.size - 1),
            },
            distance: (call.kind == CallKind::SendRecv && index == LATER && self.size > 2)
                .then_some(self.size - 1),
            grouped: (call.grouping == Grouping::Ungrouped).then_some(false),
            nested: call.grouping == Grouping::TwoStreams,
            other_device: call.on_other_device,
            legacy: call.stream == StreamUse::Legacy,
            ..Call::sum(&self.stream(index), self.comm, NAMES[index][1], self.output(index))
        }
    }

    fn capture(&self, index: usize) -> Step {
        Step::Capture(Call { graph: Some(NAMES[index][0].into()), ..self.keys(index) })
    }

    fn captures(&self) -> Vec<Step> {
        let replayed =
            [EARLIER, LATER].into_iter().filter(|&index| self.probe.calls[index].is_replayed);
        replayed.map(|index| self.capture(index)).collect()
    }

    fn call(&self, index: usize) -> Step {
        let ([graph, _, _, other_stream, array], call) = (NAMES[index], self.probe.calls[index]);
        let own = Step::Collective(self.keys(index));
        match call.grouping {
            _ if call.is_replayed => {
                Step::Replay { stream: self.stream(index), graph: graph.into(), sync: Some(false) }
            }
            Grouping::TwoStreams => Step::Group {
                steps: vec![
                    own,
                    Step::Collective(Call::sum(other_stream, self.comm, array, array)),
                ],
            },
            Grouping::Grouped | Grouping::Ungrouped => own,
        }
    }

    fn other_communicator(&self) -> Step {
        self.small_sum_on_later_stream(usize::from(self.comm == 0))
    }

    fn between(&self) -> Vec<Step> {
        match self.probe.between {
            Between::Nothing => Vec::new(),
            Between::OtherCommunicator => vec![self.other_communicator()],
            Between::Destroy => vec![Step::Destroy { stream: self.stream(EARLIER) }],
            Between::Capture => {
                vec![Step::Capture(Call { graph: Some("between".into()), ..self.keys(LATER) })]
            }
        }
    }

    fn unheld(&self, style: Style) -> Vec<Step> {
        let earlier = self.stream(EARLIER);
        let mut steps = self.captures();
        if self.probe.communicator != CommunicatorUse::AfterAbort {
            steps.extend(self.lead_in());
        }
        steps.extend([self.fill(EARLIER, EARLIER), self.call(EARLIER)]);
        steps.extend(
            (style != Style::CheckedInFlight).then(|| Step::Poll { stream: earlier.clone() }),
        );
        steps.extend(self.between());
        if style == Style::Unchecked && self.probe.between == Between::Destroy {
            steps.push(Step::ProveDangling { stream: earlier });
        }
        steps.extend([self.fill(LATER, LATER), self.call(LATER)]);
        steps.extend([EARLIER, LATER].map(|index| Step::check(self.output(index))));
        steps
    }

    fn held(&self) -> Vec<Step> {
        let (held, later) = (self.stream(EARLIER), self.stream(LATER));
        let (hold, release) =
            (Step::Hold { stream: held.clone() }, Step::Release { hold: held.clone() });
        let others = [EARLIER, LATER]
            .into_iter()
            .filter(|&index| self.probe.calls[index].grouping == Grouping::TwoStreams);
        let free = [later.clone()].into_iter().chain(others.map(|index| NAMES[index][3].into()));
        let proofs = Vec::from_iter(
            free.map(|stream| Step::ProveIndependent { stream, hold: held.clone() }),
        );
        // A stream's first proof comes before it has any work, while it can still be replaced. A group on
        // two streams also blocks the library's own, so the later stream's proof then follows that group.
        let mut steps = vec![hold.clone()];
        steps.extend_from_slice(&proofs[1..]);
        if self.probe.calls[EARLIER].grouping == Grouping::TwoStreams {
            let group = self.call(EARLIER);
            steps.extend([release.clone(), group.clone(), SYNC, hold.clone(), group]);
        }
        steps.extend([proofs[0].clone(), release.clone(), SYNC]);
        steps.extend(self.captures());
        // A library connects during its first call of a kind, and the timeouts are scaled from the second.
        let mut warm_up = Vec::from_iter(
            [EARLIER, LATER]
                .into_iter()
                .flat_map(|index| [self.fill(index, index), self.call(index), SYNC]),
        );
        warm_up.extend(
            (self.probe.between == Between::OtherCommunicator)
                .then(|| [self.other_communicator(), SYNC])
                .into_iter()
                .flatten(),
        );
        steps.push(Step::Repeat { times: 2, steps: warm_up });
        steps.extend(self.lead_in());
        steps.push(hold.clone());
        steps.extend(proofs);
        // The later call's input is written behind the hold, so a rank that starts early reads old data.
        steps.extend([self.fill(EARLIER, EARLIER), self.fill(LATER, EARLIER), self.call(EARLIER)]);
        steps.extend(self.between());
        steps.extend([
            self.call(LATER),
            Step::ExpectBlocked { stream: later.clone(), hold: held.clone() },
            release.clone(),
        ]);
        steps.extend([EARLIER, LATER].map(|index| Step::Check {
            buffer: self.output(index).into(),
            signature: (index == LATER).then_some(Signature::LostEdge),
        }));
        if self.probe.between != Between::Destroy {
            steps.extend([
                hold,
                self.fill(LATER, LATER),
                self.call(LATER),
                Step::ProveFree { stream: later, hold: held },
                release,
            ]);
        }
        steps
    }
}
