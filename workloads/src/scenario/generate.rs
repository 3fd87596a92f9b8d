//! Generates random valid scenarios. Steps are drawn at random and kept if the compiler accepts
//! them, so the generator is not tuned to any known defect.

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use streamgate_gpu::DataType;

use super::{
    Scenario,
    format::{Kernel, NULL_STREAM, SCHEMA, Step, StreamKind},
};

const STREAMS: [&str; 5] = [NULL_STREAM, "a", "b", "c", "d"];
const ARRAYS: [&str; 6] = ["p", "q", "r", "s", "t", "u"];
const EVENTS: [&str; 2] = ["e", "f"];
const ELEMENTS: usize = 64;
const LENGTHS: std::ops::RangeInclusive<usize> = 6..=28;

struct StepGenerator {
    random: ChaCha8Rng,
    communicators: usize,
}

impl StepGenerator {
    fn one_of(&mut self, names: &[&str]) -> String {
        names.choose(&mut self.random).copied().unwrap_or_default().into()
    }

    fn collective(&mut self) -> Step {
        let (stream, comm) =
            (self.one_of(&STREAMS), self.random.random_range(0..self.communicators));
        Step::Collective { stream, comm, from: self.one_of(&ARRAYS), to: self.one_of(&ARRAYS) }
    }

    fn step(&mut self) -> Step {
        let (stream, from, to) =
            (self.one_of(&STREAMS), self.one_of(&ARRAYS), self.one_of(&ARRAYS));
        let comm = self.random.random_range(0..self.communicators);
        match self.random.random_range(0..100) {
            0..16 => Step::Create { stream, handle_of: None, kind: None },
            16..18 => Step::Create { stream, handle_of: None, kind: Some(StreamKind::OwnThread) },
            18..21 => Step::Create { stream, handle_of: None, kind: Some(StreamKind::PerThread) },
            21..29 => Step::Destroy { stream },
            29..54 => self.collective(),
            54..70 => Step::Group {
                steps: (0..self.random.random_range(2..=3)).map(|_| self.collective()).collect(),
            },
            70..75 => Step::Launch { stream, kernel: Kernel::Fill, from: None, to },
            75..78 => Step::Launch { stream, kernel: Kernel::Add, from: Some(from), to },
            78..81 => Step::Copy { stream, from, to },
            81..86 => Step::Record { stream, event: self.one_of(&EVENTS) },
            86..92 => Step::Wait { stream, event: self.one_of(&EVENTS) },
            92..94 => Step::Sync { stream: Some(stream) },
            94 => Step::Sync { stream: None },
            95..97 => Step::Capture { stream, graph: "g".into(), comm, from, to },
            97..99 => Step::Replay { stream, graph: "g".into() },
            _ => Step::Remake { comm },
        }
    }
}

impl Scenario {
    /// Generates the scenario with this number under this seed. The result is the same on every
    /// machine.
    pub fn random(seed: u64, number: u64, ranks: u32) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(number);
        let (communicators, length) =
            (1 + usize::from(random.random_bool(0.3)), random.random_range(LENGTHS));
        let mut generator = StepGenerator { random, communicators };
        let arrays = Step::Buffers {
            names: ARRAYS.map(Into::into).into(),
            dtype: DataType::F32,
            elements: ELEMENTS,
        };
        let fill = |to: &str| Step::Launch {
            stream: NULL_STREAM.into(),
            kernel: Kernel::Fill,
            from: None,
            to: to.into(),
        };
        let checks = ARRAYS.map(|name| Step::Check { buffer: name.into(), signature: None });
        let mut scenario = Self {
            schema: SCHEMA,
            name: format!("explore/{seed}-{number}"),
            description: format!("Program {number} of seed {seed}"),
            communicators,
            steps: [arrays, fill(ARRAYS[0]), fill(ARRAYS[1]), Step::Sync { stream: None }]
                .into_iter()
                .chain(checks)
                .collect(),
            control: None,
        };
        let wanted = scenario.steps.len() + length;
        while scenario.steps.len() < wanted {
            let place = scenario.steps.len() - ARRAYS.len();
            scenario.steps.insert(place, generator.step());
            if scenario.validate(ranks).is_err() {
                scenario.steps.remove(place);
            }
        }
        scenario
    }
}
