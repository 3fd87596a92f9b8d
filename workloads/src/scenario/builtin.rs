//! The scenarios that ship in the binary.

use std::sync::LazyLock;

use streamgate_gpu::DataType;

use super::{
    Control, Scenario,
    step::{Call, Step},
};
use crate::journal::Signature;

const FILES: &[&str] = include!(concat!(env!("OUT_DIR"), "/scenarios.rs"));

const COMMUNICATORS: usize = 6;
const PHASES: [DataType; 3] = [DataType::F32, DataType::F16, DataType::Bf16];

/// How much work `concurrent-collectives` does.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// The size of each all-reduce.
    pub bytes: usize,
    /// All-reduces for each communicator and phase.
    pub iterations: u32,
}

impl Load {
    /// The least load that makes the control fail, which it does at the first collective of the
    /// second phase.
    pub const LEAST: Self = Self { bytes: 4 << 10, iterations: 1 };
    /// The default load on a simulated or virtual device.
    pub const SMALL: Self = Self { bytes: 64 << 10, iterations: 5 };
    /// The default load on real GPUs.
    pub const FULL: Self = Self { bytes: 1 << 20, iterations: 20 };
}

/// Every built-in scenario, in the order in which they run.
pub fn builtin(load: Load) -> Vec<Scenario> {
    static PARSED: LazyLock<Vec<Scenario>> = LazyLock::new(|| {
        let parse = |text| Scenario::parse(text).expect("a test parses every built-in scenario");
        FILES.iter().copied().map(parse).collect()
    });
    PARSED.iter().cloned().chain([concurrent_collectives(load)]).collect()
}

/// Builds the workload that exposes a library's use of a destroyed stream. That defect shows only
/// when no new stream reuses the handle. One stream of each phase is destroyed after the next
/// phase's streams exist, so its handle is sure to dangle.
fn concurrent_collectives(load: Load) -> Scenario {
    let comms = || 0..COMMUNICATORS;
    let stream = |phase: usize, comm: usize| format!("phase{phase}-{comm}");
    let data = |comm| format!("data{comm}");
    let total = |comm| format!("total{comm}");
    let mut steps = Vec::new();
    for (phase, dtype) in PHASES.into_iter().enumerate() {
        let elements = load.bytes.div_ceil(dtype.bytes());
        let buffers = |names, dtype| Step::Buffers { names, dtype, elements, per_rank: false };
        steps.push(buffers(comms().map(data).collect(), dtype));
        steps.push(buffers(comms().map(total).collect(), DataType::F32));
        steps.extend(comms().map(|comm| Step::create(&stream(phase, comm), None)));
        if let Some(stream) = phase.checked_sub(1).map(|before| stream(before, 0)) {
            steps
                .extend([Step::Destroy { stream: stream.clone() }, Step::ProveDangling { stream }]);
        }
        // Each iteration has new data and adds its result to a total, so one check covers them all.
        let iteration = comms().flat_map(|comm| {
            let (on, data) = (stream(phase, comm), data(comm));
            let sum = Step::Collective(Call::sum(&on, comm, &data, &data));
            [Step::fill(&on, &data, None), sum, Step::add(&on, &data, &total(comm))]
        });
        steps.push(Step::Repeat { times: load.iterations, steps: iteration.collect() });
        steps.extend(comms().map(|comm| Step::check(&total(comm))));
        let kept = usize::from(phase + 1 < PHASES.len());
        steps.extend(comms().skip(kept).map(|comm| Step::Destroy { stream: stream(phase, comm) }));
    }
    let description = "Six communicators outlive three phases of six streams each";
    Scenario {
        control: Some(Control {
            variant: "record-on-switch".into(),
            signature: Signature::StaleStream,
            unless_destroy_blocks: false,
        }),
        ..Scenario::new("concurrent-collectives".into(), description.into(), COMMUNICATORS, steps)
    }
}
