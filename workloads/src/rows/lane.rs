//! A stream with an array of its own, a count of what it was given, and the value that must result.

use std::env;

use streamgate_gpu::{
    Buffer, DataType, Event, Graph, Hold, Kernel, Kernels, Pinned, Replay, Runtime, Stream,
};
use streamgate_trace::{LaunchRecord, WorkKind};

use crate::{error::Result, tracer::Tracer, world::World};

/// 64 KiB, the least that HIP gives to a copy engine, and 1 KiB, which it copies with a kernel.
const LARGE: usize = 16 << 10;
const SMALL: usize = 256;
/// What the pinned arrays hold.
pub const UPLOADED: f32 = 7.0;
const USUAL_QUEUES: usize = 4;

pub struct Lane {
    name: String,
    is_default: bool,
    pub stream: Stream,
    pub large: Buffer,
    pub small: Buffer,
    /// What every element of the two arrays must end as.
    pub expected: [f32; 2],
    issued: Vec<(WorkKind, &'static str)>,
}

/// All that one pattern uses. It is made before tracing starts, since allocating makes GPU work too.
pub struct Set {
    /// Twice as many as HIP has queues.
    pub lanes: Vec<Lane>,
    pub default: Lane,
    /// For streams that come and go.
    pub spares: [Lane; 3],
    pub sources: [Pinned; 2],
    pub event: Event,
    pub hold: Hold,
    /// Kept until their work has ended.
    pub graphs: Vec<Graph>,
    pub replays: Vec<Replay>,
}

pub struct Bench(Vec<Set>);

/// What a pattern works with.
pub struct Stage<'a> {
    pub set: &'a mut Set,
    pub issuer: Issuer<'a>,
}

#[derive(Clone, Copy)]
pub struct Issuer<'a> {
    pub runtime: Runtime,
    pub device: u32,
    pub kernels: &'a Kernels,
    tracer: Option<Tracer>,
}

impl Issuer<'_> {
    /// Makes `calls` under the lane's annotation, and counts them as `work`.
    pub fn issue<T>(
        self,
        lane: &mut Lane,
        work: &[(WorkKind, &'static str)],
        calls: impl FnOnce(&Lane) -> streamgate_gpu::Result<T>,
    ) -> Result<T> {
        lane.issued.extend(work);
        Ok(match self.tracer {
            Some(tracer) => tracer.annotate(&lane.name, || calls(lane)),
            None => calls(lane),
        }?)
    }

    /// A kernel that adds one to the lane's large array.
    pub fn increment(self, lane: &mut Lane) -> Result<()> {
        lane.expected[0] += 1.0;
        self.issue(lane, &[INCREMENT], |lane| {
            self.kernels.scale(&lane.large, 1.0, 1.0, &lane.stream)
        })
    }
}

pub const INCREMENT: (WorkKind, &str) = (WorkKind::Kernel, Kernel::Scale.name());

impl Bench {
    pub fn new(runtime: Runtime, patterns: usize) -> Result<Self> {
        let queues = env::var("GPU_MAX_HW_QUEUES").ok().and_then(|queues| queues.parse().ok());
        let streams = 2 * queues.unwrap_or(USUAL_QUEUES).clamp(USUAL_QUEUES, 64);
        let lane = |name: String, stream: Stream| -> Result<Lane> {
            let [large, small] =
                [LARGE, SMALL].map(|elements| Buffer::zeroed(runtime, DataType::F32, elements));
            let is_default = stream.handle().0 == 0;
            Ok(Lane {
                name,
                is_default,
                stream,
                large: large?,
                small: small?,
                expected: [0.0; 2],
                issued: Vec::new(),
            })
        };
        let set = |index: usize| {
            let spare = |name: &str| {
                lane(format!("{name}{}", "'".repeat(index)), Stream::per_thread(runtime))
            };
            let [large, small] = [LARGE, SMALL]
                .map(|elements| Pinned::new(runtime, &UPLOADED.to_le_bytes().repeat(elements)));
            let numbers = index * streams + 1..=(index + 1) * streams;
            Ok(Set {
                lanes: numbers
                    .map(|number| lane(format!("s{number}"), Stream::create(runtime)?))
                    .collect::<Result<_>>()?,
                default: lane("default".into(), Stream::null(runtime))?,
                spares: [spare("thread-a")?, spare("thread-b")?, spare("successor")?],
                sources: [large?, small?],
                event: Event::create(runtime)?,
                hold: Hold::new(runtime)?,
                graphs: Vec::new(),
                replays: Vec::new(),
            })
        };
        (0..patterns).map(set).collect::<Result<_>>().map(Self)
    }

    pub fn stage<'a>(&'a mut self, index: usize, world: &'a World<'_>) -> Stage<'a> {
        let (member, runtime, tracer) = (&world.members[0], world.runtime, world.tracer);
        Stage {
            set: &mut self.0[index],
            issuer: Issuer { runtime, device: member.device, kernels: &member.kernels, tracer },
        }
    }

    fn lanes(&self) -> impl Iterator<Item = &Lane> {
        self.0
            .iter()
            .flat_map(|set| [&set.default].into_iter().chain(&set.lanes).chain(&set.spares))
    }

    pub fn record(&self, launches: &mut LaunchRecord) {
        for lane in self.lanes() {
            lane.issued
                .iter()
                .for_each(|&(kind, name)| launches.add(&lane.name, lane.is_default, kind, name));
        }
        launches.streams.iter_mut().for_each(|stream| stream.tag = Some(stream.name.clone()));
    }

    /// The first wrong value, in words.
    pub fn check(&self) -> Result<Option<String>> {
        for lane in self.lanes() {
            for (array, expected) in [&lane.large, &lane.small].into_iter().zip(lane.expected) {
                let bytes = array.download(&self.0[0].default.stream)?;
                if let Some(found) = bytes
                    .as_chunks()
                    .0
                    .iter()
                    .copied()
                    .map(f32::from_le_bytes)
                    .find(|&found| found != expected)
                {
                    return Ok(Some(format!(
                        "an array of stream `{}` holds {found}, and should hold {expected}",
                        lane.name
                    )));
                }
            }
        }
        Ok(None)
    }
}
