//! The streams and buffers that the patterns use, and the record of the work issued on them.

use std::env;

use streamgate_gpu::{
    Buffer, DataType, Event, Graph, Hold, Kernel, Kernels, Pinned, Replay, Runtime, Stream,
};
use streamgate_trace::{LaunchRecord, WorkKind};

use crate::{error::Result, tracer::Tracer, world::World};

/// The elements in the large and the small array. 64 KiB is the smallest copy for which HIP uses a
/// copy engine, and it copies the small array's 1 KiB with a kernel.
const LARGE: usize = 16 << 10;
const SMALL: usize = 256;
/// The value of every element of the pinned arrays.
pub const UPLOADED: f32 = 7.0;
const DEFAULT_QUEUES: usize = 4;

/// A stream, its two arrays, the work issued on it, and the values that must result.
pub struct StreamState {
    name: String,
    is_default: bool,
    pub stream: Stream,
    pub large: Buffer,
    pub small: Buffer,
    /// The expected final value of every element of `large` and of `small`.
    pub expected: [f32; 2],
    issued: Vec<(WorkKind, &'static str)>,
}

/// Everything that one pattern uses. It is allocated before tracing starts, because allocating
/// makes GPU work too.
pub struct PatternResources {
    /// The created streams. There are twice as many as HIP has hardware queues.
    pub streams: Vec<StreamState>,
    pub default: StreamState,
    /// The state for streams that exist during only part of the pattern.
    pub temporary: [StreamState; 3],
    pub sources: [Pinned; 2],
    pub event: Event,
    pub hold: Hold,
    /// The graphs and their replays, which are kept until their work has ended.
    pub graphs: Vec<Graph>,
    pub replays: Vec<Replay>,
}

/// The resources of every pattern in a run.
pub struct Resources(Vec<PatternResources>);

/// The resources and the launcher that a pattern's `issue` function works with.
pub struct Context<'a> {
    pub resources: &'a mut PatternResources,
    pub launcher: Launcher<'a>,
}

/// Issues work inside trace annotations. Any thread may use a copy.
#[derive(Clone, Copy)]
pub struct Launcher<'a> {
    pub runtime: Runtime,
    pub device: u32,
    pub kernels: &'a Kernels,
    tracer: Option<Tracer>,
}

impl Launcher<'_> {
    /// Makes `calls` inside the stream's annotation, and lists `work` for the launch record.
    pub fn issue<T>(
        self,
        state: &mut StreamState,
        work: &[(WorkKind, &'static str)],
        calls: impl FnOnce(&StreamState) -> streamgate_gpu::Result<T>,
    ) -> Result<T> {
        state.issued.extend(work);
        Ok(match self.tracer {
            Some(tracer) => tracer.annotate(&state.name, || calls(state)),
            None => calls(state),
        }?)
    }

    /// Launches a kernel that adds one to the stream's large array.
    pub fn increment(self, state: &mut StreamState) -> Result<()> {
        state.expected[0] += 1.0;
        self.issue(state, &[INCREMENT], |state| {
            self.kernels.scale(&state.large, 1.0, 1.0, &state.stream)
        })
    }
}

pub const INCREMENT: (WorkKind, &str) = (WorkKind::Kernel, Kernel::Scale.name());

impl Resources {
    pub fn new(runtime: Runtime, patterns: usize) -> Result<Self> {
        let queues = env::var("GPU_MAX_HW_QUEUES").ok().and_then(|queues| queues.parse().ok());
        let count = 2 * queues.unwrap_or(DEFAULT_QUEUES).clamp(DEFAULT_QUEUES, 64);
        let state = |name: String, stream: Stream| -> Result<StreamState> {
            let [large, small] =
                [LARGE, SMALL].map(|elements| Buffer::zeroed(runtime, DataType::F32, elements));
            let is_default = stream.handle().0 == 0;
            Ok(StreamState {
                name,
                is_default,
                stream,
                large: large?,
                small: small?,
                expected: [0.0; 2],
                issued: Vec::new(),
            })
        };
        let resources = |index: usize| {
            let temporary = |name: &str| {
                state(format!("{name}{}", "'".repeat(index)), Stream::per_thread(runtime))
            };
            let [large, small] = [LARGE, SMALL]
                .map(|elements| Pinned::new(runtime, &UPLOADED.to_le_bytes().repeat(elements)));
            let numbers = index * count + 1..=(index + 1) * count;
            Ok(PatternResources {
                streams: numbers
                    .map(|number| state(format!("s{number}"), Stream::create(runtime)?))
                    .collect::<Result<_>>()?,
                default: state("default".into(), Stream::null(runtime))?,
                temporary: [
                    temporary("thread-a")?,
                    temporary("thread-b")?,
                    temporary("successor")?,
                ],
                sources: [large?, small?],
                event: Event::create(runtime)?,
                hold: Hold::new(runtime)?,
                graphs: Vec::new(),
                replays: Vec::new(),
            })
        };
        (0..patterns).map(resources).collect::<Result<_>>().map(Self)
    }

    pub fn context<'a>(&'a mut self, index: usize, world: &'a World<'_>) -> Context<'a> {
        let (member, runtime, tracer) = (&world.members[0], world.runtime, world.tracer);
        Context {
            resources: &mut self.0[index],
            launcher: Launcher { runtime, device: member.device, kernels: &member.kernels, tracer },
        }
    }

    fn streams(&self) -> impl Iterator<Item = &StreamState> {
        self.0.iter().flat_map(|resources| {
            [&resources.default].into_iter().chain(&resources.streams).chain(&resources.temporary)
        })
    }

    /// Adds all issued work to the launch record.
    pub fn record(&self, launches: &mut LaunchRecord) {
        for state in self.streams() {
            state
                .issued
                .iter()
                .for_each(|&(kind, name)| launches.add(&state.name, state.is_default, kind, name));
        }
        launches.streams.iter_mut().for_each(|stream| stream.tag = Some(stream.name.clone()));
    }

    /// Checks every array, and describes the first wrong value.
    pub fn check(&self) -> Result<Option<String>> {
        for state in self.streams() {
            for (array, expected) in [&state.large, &state.small].into_iter().zip(state.expected) {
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
                        state.name
                    )));
                }
            }
        }
        Ok(None)
    }
}
