//! The scenarios that ship in the binary.

use streamgate_gpu::DataType;

use super::{
    Control, Scenario,
    format::{Kernel, SCHEMA, Step},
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
    /// Enough for a control, whose failure comes with the first collective of the second phase.
    pub const LEAST: Self = Self { bytes: 4 << 10, iterations: 1 };
    /// The default on a CPU.
    pub const SMALL: Self = Self { bytes: 64 << 10, iterations: 5 };
    /// The default on GPUs.
    pub const FULL: Self = Self { bytes: 1 << 20, iterations: 20 };
}

/// Every built-in scenario, in the order in which they run.
pub fn builtin(load: Load) -> Vec<Scenario> {
    let files = FILES
        .iter()
        .map(|text| Scenario::parse(text).expect("a test parses every built-in scenario"));
    files.chain([concurrent_collectives(load)]).collect()
}

/// The workload in which the destroyed-stream defect was found. There it fired only when a new
/// stream happened to get another handle. Here one stream of each phase is destroyed after the next
/// phase's streams exist, so its handle is sure to dangle.
fn concurrent_collectives(load: Load) -> Scenario {
    let lanes = || 0..COMMUNICATORS;
    let stream = |phase: usize, lane: usize| format!("phase{phase}-{lane}");
    let data = |lane| format!("data{lane}");
    let total = |lane| format!("total{lane}");
    let mut steps = Vec::new();
    for (phase, dtype) in PHASES.into_iter().enumerate() {
        let elements = load.bytes.div_ceil(dtype.bytes());
        steps.push(Step::Buffers { names: lanes().map(data).collect(), dtype, elements });
        steps.push(Step::Buffers {
            names: lanes().map(total).collect(),
            dtype: DataType::F32,
            elements,
        });
        steps.extend(lanes().map(|lane| Step::Create {
            stream: stream(phase, lane),
            handle_of: None,
            kind: None,
        }));
        if let Some(stream) = phase.checked_sub(1).map(|before| stream(before, 0)) {
            steps
                .extend([Step::Destroy { stream: stream.clone() }, Step::ProveDangling { stream }]);
        }
        // Each iteration has new data and adds its result to a total, so one check covers them all.
        let iteration = lanes().flat_map(|lane| {
            let on = || stream(phase, lane);
            [
                Step::Launch { stream: on(), kernel: Kernel::Fill, from: None, to: data(lane) },
                Step::Collective { stream: on(), comm: lane, from: data(lane), to: data(lane) },
                Step::Launch {
                    stream: on(),
                    kernel: Kernel::Add,
                    from: Some(data(lane)),
                    to: total(lane),
                },
            ]
        });
        steps.push(Step::Repeat { times: load.iterations, steps: iteration.collect() });
        steps.extend(lanes().map(|lane| Step::Check { buffer: total(lane), signature: None }));
        let kept = usize::from(phase + 1 < PHASES.len());
        steps.extend(lanes().skip(kept).map(|lane| Step::Destroy { stream: stream(phase, lane) }));
    }
    Scenario {
        schema: SCHEMA,
        name: "concurrent-collectives".into(),
        description: "Six communicators outlive three phases of six streams each".into(),
        communicators: COMMUNICATORS,
        steps,
        control: Some(Control {
            variant: "record-on-switch".into(),
            signature: Signature::StaleStream,
            unless_destroy_blocks: false,
        }),
    }
}
