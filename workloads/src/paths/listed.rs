//! The probes that are listed one by one. They are plain but for a few values, as the calls are that
//! reach RCCL's special paths.

use streamgate_gpu::DataType;

use super::{
    probe::{CommunicatorUse, EARLIER, History, LATER, Probe, Root, Setting, StreamUse, Value},
    values::*,
};
use crate::scenario::step::{CallKind, Operator};

/// Sizes just past those up to which RCCL takes a path of its own: DDA on gfx942, MSCCL, and DDA
/// on gfx950.
const LARGE_SIZES: [usize; 3] = [9 * MIB, 17 * MIB, 129 * MIB];
const PAST_DDA: Value = Value::Bytes(LARGE_SIZES[0]);
const PAST_MSCCL: Value = Value::Bytes(LARGE_SIZES[1]);
const LARGEST: Value = Value::Bytes(LARGE_SIZES[2]);
/// RCCL's DDA and MSCCL paths need this many ranks, each on a GPU of its own.
pub const FULL_NODE: u32 = 8;
/// The switches of a long history, which pass the usual sizes of tables and counters.
const SWITCHES: u32 = 10_100;
/// The same where ranks share a GPU, and each collective waits milliseconds for its turn.
const SWITCHES_ON_A_SHARED_GPU: u32 = 600;
/// More streams than a table of 64 holds, and than the sanitizer keeps in quarantine.
const NEW_STREAMS: u32 = 70;

const SECOND: Value = Value::Communicator(CommunicatorUse::Second);
const WORKS_IN_PLACE: Value = Value::InPlace(true);
const HALVES: [Value; 2] = [Value::Type(DataType::F16), Value::Type(DataType::Bf16)];
/// The collectives other than all-reduce that DDA takes.
const WIDE_KINDS: [Value; 3] = [
    Value::Kind(CallKind::AllGather),
    Value::Kind(CallKind::ReduceScatter),
    Value::Kind(CallKind::AllToAll),
];

/// The sizes at which a failure is tried, up to `largest`: one element, the powers of two, and the
/// sizes of the probes.
pub fn size_ladder(largest: usize) -> Vec<Value> {
    let mut sizes: Vec<usize> =
        (4..28).map(|power| 1 << power).chain(SIZES).chain(LARGE_SIZES).collect();
    sizes.sort_unstable();
    sizes.dedup();
    sizes.into_iter().filter(|&bytes| bytes <= largest).map(Value::Bytes).collect()
}

/// Each probe with each value, on both its calls.
fn each(probes: &[Probe], values: &[Value]) -> Vec<Probe> {
    probes.iter().flat_map(|probe| values.iter().map(|&value| probe.with_both(value))).collect()
}

/// The probe with all these values on its later call.
fn later(probe: Probe, values: &[Value]) -> Probe {
    values.iter().fold(probe, |probe, &value| probe.with((LATER, value)))
}

/// The plain probe, grouped and ungrouped.
fn groupings() -> [Probe; 2] {
    ONE_STREAM.map(|grouping| Probe::PLAIN.with_both(grouping))
}

fn kinds() -> [Value; 7] {
    CallKind::ALL.map(Value::Kind)
}

/// Each collective, and an all-reduce of each 16-bit float, grouped or not.
fn commonest() -> Vec<Probe> {
    [each(&groupings(), &kinds()), each(&groupings(), &HALVES)].concat()
}

/// A probe whose later call is past MSCCL's sizes, with one more setting.
fn large_with(setting: Setting) -> Probe {
    later(Probe::PLAIN, &[PAST_MSCCL, WORKS_IN_PLACE]).with(setting)
}

pub fn small_probes() -> Vec<Probe> {
    let ladder = size_ladder(MIB);
    // The other collectives take the sizes grouped and ungrouped in turn.
    let in_turn = each(&[Probe::PLAIN], &kinds()[1..]).into_iter().flat_map(|probe| {
        let sizes = each(&[probe], &ladder).into_iter().zip(ONE_STREAM.into_iter().cycle());
        sizes.map(|(probe, grouping)| probe.with_both(grouping))
    });
    // A kernel has other code for each type's last few elements.
    let odd = each(&[Probe::PLAIN.with_both(Value::Bytes(SIZES[2]))], &values_like(TYPE));
    [commonest(), each(&groupings(), &ladder), in_turn.collect(), odd].concat()
}

/// The probes past 1 MiB. To save time, a large message is mostly on one side only, and the other
/// values take turns.
pub fn large_probes() -> Vec<Probe> {
    let mut turns = [
        DataType::ALL.into_iter().rev().map(Value::Type).collect(),
        values_like(OPERATOR),
        values_like(STREAM),
        vec![WORKS_IN_PLACE, WORKS_IN_PLACE, IN_PLACE],
        values_like(BACK),
    ]
    .map(|values| values.into_iter().cycle().peekable());
    let mut probes = Vec::new();
    for (number, probe) in each(&each(&[Probe::PLAIN], &kinds()), &ONE_STREAM).iter().enumerate() {
        let plain = if number % 4 % 3 == 0 { (EARLIER, PAST_MSCCL) } else { (LATER, PAST_DDA) };
        let size = if number % 2 == 0 { PAST_MSCCL } else { Value::Bytes(32 * MIB) };
        let mut varied = probe.with((LATER, size));
        for values in &mut turns {
            let fitting = values.next_if(|&value| varied.with((LATER, value)).is_valid());
            varied = fitting.map_or(varied, |value| varied.with((LATER, value)));
        }
        probes.extend([probe.with(plain), varied]);
    }
    let ([grouped, ungrouped], [f16, bf16]) = (groupings(), HALVES);
    let of = |mib: usize, values: &[Value]| {
        later(ungrouped.with((LATER, Value::Bytes(mib * MIB))), values)
    };
    probes.extend([
        of(2, &[Value::OtherDevice(true)]),
        of(4, &[SECOND]),
        of(8, &[]),
        of(9, &[Value::Type(DataType::E4m3), Value::Kind(CallKind::Broadcast)]),
        of(9, &[bf16, WIDE_KINDS[0]]),
        of(9, &[bf16, WIDE_KINDS[1]]),
        of(16, &[f16, WORKS_IN_PLACE]).with((EARLIER, PAST_DDA)),
        of(64, &[]),
        grouped.with_both(WORKS_IN_PLACE).with((LATER, LARGEST)),
        ungrouped.with_both(WORKS_IN_PLACE).with((LATER, LARGEST)),
        ungrouped.with_both(WORKS_IN_PLACE).with((EARLIER, LARGEST)),
    ]);
    probes
}

pub fn stream_probes() -> Vec<Probe> {
    // RCCL orders the groupings in several ways, so no other value may hide one of them.
    let ways = values_like(GROUPING);
    let pair = |&earlier| {
        ways.iter().map(move |&later| Probe::PLAIN.with((EARLIER, earlier)).with((LATER, later)))
    };
    let pairs = each(&Vec::from_iter(ways.iter().flat_map(pair)), &values_like(BACK));
    let large = [
        (EARLIER, Value::Stream(StreamUse::Null)),
        (EARLIER, Value::Stream(StreamUse::PerThread)),
        (LATER, Value::Stream(StreamUse::Legacy)),
    ];
    [pairs, large.map(large_with).into()].concat()
}

/// Calls as DDA takes them, each with one other value.
fn full_node_probes() -> Vec<Probe> {
    let [_, ungrouped] = groupings();
    let null = Value::Stream(StreamUse::Null);
    let on_each_side = |probe: Probe, values: &[Value]| {
        let sides = |&value| [EARLIER, LATER].map(|call| probe.with((call, value)));
        Vec::from_iter(values.iter().flat_map(sides))
    };
    let others = [Value::OtherDevice(true), Value::Back(true), SECOND, WORKS_IN_PLACE];
    let wide = each(&[ungrouped], &WIDE_KINDS);
    let mut probes = [
        on_each_side(ungrouped, &values_like(STREAM)[1..]),
        each(&[ungrouped], &[&others[..], &size_ladder(MIB)].concat()),
        each(&wide, &[WORKS_IN_PLACE, Value::Bytes(8 << 10), Value::Bytes(128 << 10)]),
        wide.iter().flat_map(|&probe| on_each_side(probe, &[null])).collect(),
    ]
    .concat();
    probes.retain(Probe::is_valid);
    probes
}

pub fn communicator_probes() -> Vec<Probe> {
    // RCCL works on after it has returned only when a call first connects its peers. So each
    // collective's first call on the non-blocking communicator is a plain one.
    let first_calls = kinds().map(|kind| later(Probe::PLAIN, &[NON_BLOCKING, ONE_STREAM[1], kind]));
    let large = [Value::Communicator(CommunicatorUse::Split), NON_BLOCKING];
    [&first_calls[..], &large.map(|value| large_with((LATER, value)))].concat()
}

pub fn history_probes(shares_gpus: bool) -> Vec<Probe> {
    let switches = if shares_gpus { SWITCHES_ON_A_SHARED_GPU } else { SWITCHES };
    let [grouped, ungrouped] = groupings();
    let histories = [
        (grouped, History::Switches(switches / 2)),
        (ungrouped, History::Switches(switches / 2)),
        (grouped, History::OneStream(switches / 4)),
        (grouped, History::NewStreams(NEW_STREAMS)),
    ];
    let histories = histories.map(|(probe, history)| probe.with((LATER, Value::History(history))));
    [histories.into(), each(&groupings(), &kinds())].concat()
}

/// A hold takes a quarter of a second, so each collective has one of the three mixes of replays and
/// eager calls, and a few other values.
pub fn replay_probes() -> Vec<Probe> {
    let others: [&[Value]; 7] = [
        &[],
        &[],
        &[Value::Operator(Operator::Max)],
        &[WORKS_IN_PLACE],
        &[HALVES[1], Value::Root(Root::Last)],
        &[Value::Bytes(MIB)],
        &[HALVES[0]],
    ];
    let replay = |(number, (kind, others)): (usize, (Value, &[Value]))| {
        let [earlier, later] = [[true, false], [false, true], [true, true]][number % 3];
        let probe = groupings()[number % 2].with_both(kind);
        let probe = others.iter().fold(probe, |probe, &value| probe.with_both(value));
        probe.with((EARLIER, Value::Replayed(earlier))).with((LATER, Value::Replayed(later)))
    };
    kinds().into_iter().zip(others).enumerate().map(replay).collect()
}

pub fn rank_probes(ranks: u32) -> Vec<Probe> {
    let [grouped, ungrouped] = groupings();
    let large = [grouped.with((LATER, PAST_MSCCL)), ungrouped.with((LATER, PAST_DDA))];
    // DDA takes ungrouped calls of these collectives, on 16-bit floats too.
    let of_dda = each(&each(&[ungrouped], &WIDE_KINDS), &HALVES);
    let rooted = each(&[Probe::PLAIN], &[CallKind::Broadcast, CallKind::Reduce].map(Value::Kind));
    [
        commonest(),
        each(&large, &[WORKS_IN_PLACE]),
        of_dda.iter().map(|probe| probe.with((LATER, Value::Bytes(2 * MIB)))).collect(),
        each(&rooted, &[Value::Root(Root::Middle)]),
        non_blocking_probes(),
        if ranks >= FULL_NODE { full_node_probes() } else { Vec::new() },
    ]
    .concat()
}

pub fn non_blocking_probes() -> Vec<Probe> {
    each(&groupings(), &[NON_BLOCKING])
}
