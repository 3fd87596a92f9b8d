//! The job that the harness gives to a cell's processes. Both sides are always the same binary.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use streamgate_gpu::Api;

use crate::{
    CostPass,
    conformance::Question,
    ddp,
    paths::{Family, Probing},
    rows::Pattern,
    scenario::{Exploration, Scenario},
};

/// The instructions that all of a cell's processes share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// The workload to run.
    pub workload: Workload,
    /// Which runtime to start.
    pub api: Api,
    /// The libraries that were preloaded. They are only opened to learn why a preload was ignored.
    pub preloads: Vec<PathBuf>,
    /// The number of ranks in all processes together.
    pub ranks: u32,
    /// The number of ranks in each process, each on a device of its own.
    pub gpus_per_process: u32,
    /// Whether the sanitizer or the guard keeps destroyed streams alive, so that no handle dangles or is reused.
    pub keeps_streams: bool,
    /// Where launch records and traces go.
    pub artifacts: PathBuf,
    /// An empty folder for the journals, and for the files through which the ranks synchronise.
    pub scratch: PathBuf,
}

/// The programs that a rank can run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Workload {
    /// Reports the runtime, its devices and its own collective library, and runs one kernel.
    Probe {
        /// A collective library to try, if none was preloaded.
        collectives: Option<PathBuf>,
    },
    /// Reports whether the collector can trace.
    ProbeTracer,
    /// Interprets a scenario.
    Scenario(Scenario),
    /// Interprets several scenarios, each with its own communicators, and writes no launch record.
    Scenarios(Vec<Scenario>),
    /// Trains a small network under the collector.
    Ddp(ddp::Shape),
    /// Issues small collectives on one stream.
    LaunchCost(CostPass),
    /// Times all-reduce over sizes.
    Latency(crate::Sweep),
    /// Runs one kernel on each rank's device, with no collective library.
    Health,
    /// A user's own program, which the harness starts in place of a rank.
    Command(Vec<String>),
    /// Issues work on many streams under the collector.
    Rows(Vec<Pattern>),
    /// One of the cases of [`crate::TORCH_SCRIPT`], which Python runs.
    Torch(TorchCase, ddp::Shape),
    /// Answers one conformance question about the runtime.
    Ask(Question),
    /// Runs one self-test on every device.
    Examine(crate::SelfTest),
    /// The function that is passed to [`crate::run_with`], which lets a case bring its own GPU code.
    Supplied {
        /// The name of the case, by which the rank finds the function.
        case: String,
        /// Whether the function traces its work, and so needs the collector.
        is_traced: bool,
    },
    /// Generates random scenarios, and runs them on the same communicators.
    Explore(Exploration),
    /// Probes launch paths.
    Paths(Probing),
    /// Trains a small network whose weights are sharded over the ranks, under the collector.
    Fsdp(ddp::Shape),
}

/// What PyTorch does under its own profiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum TorchCase {
    Ddp,
    Streams,
}

impl Workload {
    /// Whether the workload is certain to launch a collective that is alone in its group.
    pub fn has_plain_collective(&self) -> bool {
        match self {
            Self::Scenario(scenario) => scenario.has_plain_collective(),
            Self::Scenarios(all) => all.iter().any(Scenario::has_plain_collective),
            Self::Explore(_) => true,
            Self::Ddp(_) | Self::Fsdp(_) | Self::LaunchCost(_) | Self::Torch(TorchCase::Ddp, _) => {
                true
            }
            _ => false,
        }
    }

    /// Whether the workload asks the sanitizer's clocks, so that the sanitizer must be preloaded.
    pub fn checks_order(&self) -> bool {
        match self {
            Self::Scenario(scenario) => scenario.check_order,
            other => matches!(other, Self::Paths(_) | Self::Explore(_)),
        }
    }

    /// The hardware queues that the workload needs on CUDA, for kernels and for copies. `None` leaves
    /// the latter to the driver. Each queue adds milliseconds to the start of every process, and
    /// processes start one at a time. But with too few, an unrelated stream waits for a hold.
    pub fn cuda_connections(&self) -> (usize, Option<usize>) {
        const DEFAULT: usize = 8;
        const MOST: usize = 32;
        match self {
            Self::Scenario(scenario) => {
                let (streams, has_copies) = scenario.concurrency();
                (streams.saturating_add(DEFAULT).min(MOST), (!has_copies).then_some(1))
            }
            Self::Paths(Probing { family: Family::Graphs, .. }) => (2 * DEFAULT, Some(1)),
            Self::Ask(Question::Queues) => (MOST, Some(1)),
            Self::Paths(_)
            | Self::Ask(_)
            | Self::Ddp(_)
            | Self::Fsdp(_)
            | Self::LaunchCost(_)
            | Self::Rows(_)
            | Self::Supplied { .. }
            | Self::Health
            | Self::Probe { .. } => (DEFAULT, Some(1)),
            _ => (MOST, None),
        }
    }

    /// Whether the collector must be preloaded.
    pub fn is_traced(&self) -> bool {
        matches!(
            self,
            Self::ProbeTracer
                | Self::Ddp(_)
                | Self::Fsdp(_)
                | Self::Rows(_)
                | Self::LaunchCost(CostPass::Traced)
                | Self::Supplied { is_traced: true, .. }
        )
    }
}

impl Job {
    /// How many processes run the job.
    pub fn processes(&self) -> u32 {
        self.ranks / self.gpus_per_process
    }

    /// The devices of a process's ranks. Devices are assigned in order, and wrap around if there
    /// are too few.
    pub(crate) fn devices(&self, process: u32, visible: u32) -> impl Iterator<Item = u32> + use<> {
        let local = std::env::var(crate::LOCAL_INDEX).ok().and_then(|index| index.parse().ok());
        let first = local.unwrap_or(process) * self.gpus_per_process;
        (first..first + self.gpus_per_process).map(move |rank| rank % visible.max(1))
    }

    /// The path of the trace of the process whose first rank is `rank`.
    pub fn trace_path(&self, rank: u32) -> PathBuf {
        self.artifacts.join(format!("rank{rank}.trace.json"))
    }

    /// The path of a rank's launch record.
    pub fn launches_path(&self, rank: u32) -> PathBuf {
        self.artifacts.join(format!("rank{rank}.launches.json"))
    }
}
