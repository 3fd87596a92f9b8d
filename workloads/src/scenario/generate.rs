//! Generates random valid scenarios. Steps are drawn at random and kept if the compiler accepts
//! them, so the generator is not tuned to any known defect.
//!
//! Each scenario draws its own subset of the collectives and features. A rare feature is then common
//! in some scenarios, and a stack that lacks one can still run most of them.

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use streamgate_gpu::DataType;

use super::{
    NULL_STREAM, Scenario,
    step::{Call, CallKind, MadeBy, Operator, Step, StreamKind},
};
use crate::expected::reduces;

const STREAMS: [&str; 5] = [NULL_STREAM, "a", "b", "c", "d"];
const ARRAYS: [&str; 4] = ["p", "q", "r", "s"];
/// Arrays with a part for each rank.
const WIDE_ARRAYS: [&str; 3] = ["t", "u", "v"];
/// The largest size of one such array on all ranks together.
const MOST_WIDE_BYTES: usize = 1 << 30;
const EVENTS: [&str; 2] = ["e", "f"];
const LENGTHS: std::ops::RangeInclusive<usize> = 6..=28;
/// Every scenario has the first few of these, so that all can share one set of communicators.
const MADE_BY: [MadeBy; 4] =
    [MadeBy::InitRank, MadeBy::InitRank, MadeBy::Split, MadeBy::NonBlocking];
const NON_BLOCKING: usize = 3;
/// Message sizes in bytes, each with its weight.
const SIZES: [(usize, u32); 6] =
    [(1, 150), (256, 550), (5_000, 200), (70_000, 85), (1 << 20, 14), (9 << 20, 1)];

struct StepGenerator {
    random: ChaCha8Rng,
    ranks: u32,
    communicators: usize,
    dtype: DataType,
    kinds: Vec<CallKind>,
    uses_other_device: bool,
    overlaps_replays: bool,
    /// Making a communicator takes a real library as long as a dozen scenarios.
    remakes: bool,
}

impl StepGenerator {
    fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        *all.choose(&mut self.random).expect("no list is empty")
    }

    fn one_of(&mut self, names: &[&str]) -> String {
        self.pick(names).into()
    }

    /// The largest number of a fill, which leaves the type room for a few sums.
    fn up_to(&self) -> Option<u32> {
        (self.dtype.exact_up_to() <= 16).then_some(2)
    }

    fn call(&mut self, is_alone: bool) -> Call {
        let kind = *self.kinds.choose(&mut self.random).expect("a scenario has a collective");
        let (from, to) = match kind {
            CallKind::AllGather => (&ARRAYS[..], &WIDE_ARRAYS[..]),
            CallKind::ReduceScatter => (&WIDE_ARRAYS[..], &ARRAYS[..]),
            CallKind::AllToAll => (&WIDE_ARRAYS[..], &WIDE_ARRAYS[..]),
            _ => (&ARRAYS[..], &ARRAYS[..]),
        };
        let (mut from, mut to) = (self.one_of(from), self.one_of(to));
        if matches!(kind, CallKind::AllGather | CallKind::ReduceScatter)
            && self.random.random_ratio(1, 4)
        {
            from = self.one_of(&WIDE_ARRAYS);
            to.clone_from(&from);
        }
        let operator = Some(self.pick(&Operator::ALL))
            .filter(|operator| reduces(kind.function()) && operator.is_portable(self.dtype));
        let stream = self.one_of(&STREAMS);
        Call {
            kind,
            // In a group on several streams, the legacy handle crashes HIP.
            legacy: is_alone && stream == NULL_STREAM && self.random.random_ratio(1, 4),
            stream,
            graph: None,
            comm: self.random.random_range(0..self.communicators),
            from,
            to,
            operator: operator.filter(|_| self.random.random_bool(0.4)),
            root: kind.has_root().then(|| self.random.random_range(0..self.ranks)),
            distance: (kind == CallKind::SendRecv)
                .then(|| self.random.random_range(1..self.ranks.max(2))),
            grouped: (is_alone && self.random.random_bool(0.5)).then_some(false),
            nested: !is_alone && self.random.random_ratio(1, 4),
            other_device: self.uses_other_device && self.random.random_bool(0.5),
        }
    }

    fn stream_kind(&mut self) -> Option<StreamKind> {
        use StreamKind::*;
        // A non-blocking communicator may launch on another thread, where the per-thread handle
        // means another stream. `paths/communicators` probes that pair.
        let per_thread = Some(PerThread).filter(|_| self.communicators <= NON_BLOCKING);
        let kinds = [
            Some(OwnThread),
            per_thread,
            per_thread,
            Some(Blocking),
            Some(HighPriority),
            Some(LowPriority),
        ];
        self.pick(&kinds).filter(|_| self.random.random_bool(0.4))
    }

    fn step(&mut self) -> Step {
        let arrays = self.pick(&[&ARRAYS[..], &WIDE_ARRAYS[..]]);
        let (stream, from, to) = (self.one_of(&STREAMS), self.one_of(arrays), self.one_of(arrays));
        let comm = self.random.random_range(0..self.communicators);
        match self.random.random_range(0..100) {
            0..21 => Step::create(&stream, self.stream_kind()),
            21..29 => Step::Destroy { stream },
            29..54 => Step::Collective(self.call(true)),
            54..70 => Step::Group {
                steps: (0..self.random.random_range(2..=3))
                    .map(|_| Step::Collective(self.call(false)))
                    .collect(),
            },
            70..75 => Step::fill(&stream, &to, self.up_to()),
            75..78 => Step::add(&stream, &from, &to),
            78..81 => Step::Copy { stream, from, to },
            81..85 => Step::Record { stream, event: self.one_of(&EVENTS) },
            85..90 => Step::Wait { stream, event: self.one_of(&EVENTS) },
            90..92 => Step::Sync { stream: Some(stream) },
            92 => Step::Sync { stream: None },
            93..96 => Step::Capture(Call {
                graph: Some("g".into()),
                comm: comm.min(NON_BLOCKING - 1),
                ..self.call(true)
            }),
            96..98 if self.remakes => match self.random.random_range(0..3) {
                0 => Step::Remake { comm },
                way => Step::Abort { comm, stream: (way == 1).then_some(stream) },
            },
            _ => Step::Replay {
                stream,
                graph: "g".into(),
                sync: self.overlaps_replays.then_some(false),
            },
        }
    }
}

impl Scenario {
    /// Generates the scenario with this number under this seed. The result is the same on every
    /// machine.
    pub fn random(seed: u64, number: u64, ranks: u32) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(number);
        let communicators = *[1, 1, 1, 1, 1, 1, 2, 2, 3, 4].choose(&mut random).expect("a list");
        let length = random.random_range(LENGTHS);
        let bytes = SIZES.choose_weighted(&mut random, |&(_, weight)| weight).expect("a list").0;
        let bytes = bytes.min(MOST_WIDE_BYTES.div_ceil((ranks as usize).pow(2).max(1)));
        let dtypes = [&DataType::ALL[..], &DataType::FP8, &[DataType::F32; 6]].concat();
        let dtype = *dtypes.choose(&mut random).expect("a list");
        let kinds = random.random_range(1..=4);
        let mut generator = StepGenerator {
            ranks,
            communicators,
            dtype,
            kinds: CallKind::ALL
                .sample(&mut random, kinds)
                .copied()
                .chain([CallKind::AllReduce])
                .collect(),
            uses_other_device: random.random_ratio(1, 10),
            overlaps_replays: random.random_ratio(1, 5),
            remakes: random.random_ratio(1, 30),
            random,
        };

        let elements = bytes.div_ceil(dtype.bytes());
        let wide = Step::Buffers {
            names: WIDE_ARRAYS.map(Into::into).into(),
            dtype,
            elements,
            per_rank: true,
        };
        let fills = [ARRAYS[0], ARRAYS[1], WIDE_ARRAYS[0]]
            .map(|to| Step::fill(NULL_STREAM, to, generator.up_to()));
        let start = [Step::buffers(&ARRAYS, dtype, elements), wide]
            .into_iter()
            .chain(fills)
            .chain([Step::Sync { stream: None }]);
        let (name, description) =
            (format!("explore/{seed}-{number}"), format!("Program {number} of seed {seed}"));
        let mut scenario = Self::new(name, description, communicators, start.collect());
        if communicators > 2 {
            scenario.made_by = MADE_BY[..communicators].into();
        }
        // The compiler wants a check, and the rest of the end cannot make a step invalid.
        scenario.steps.push(Step::check(ARRAYS[0]));
        let wanted = scenario.steps.len() + length;
        while scenario.steps.len() < wanted {
            let place = scenario.steps.len() - 1;
            scenario.steps.insert(place, generator.step());
            if scenario.validate(ranks).is_err() {
                scenario.steps.remove(place);
            }
        }
        scenario.steps.extend(ARRAYS[1..].iter().chain(&WIDE_ARRAYS).map(|name| Step::check(name)));
        // Each communicator ends on the null stream. The next scenario then finds it as it would a
        // new one, with no stream of this scenario in its memory.
        scenario.steps.push(Step::buffers(&["w"], DataType::F32, 1));
        for comm in 0..communicators {
            scenario.steps.push(Step::Collective(Call::sum(NULL_STREAM, comm, "w", "w")));
        }
        scenario
    }
}
