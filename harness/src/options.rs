//! What a user asks for, whether it came from the command line, a policy or a stored cell.

use std::{fmt, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize, Serializer};
use streamgate_reports::Level;

use crate::target::Target;

/// A command that runs cells.
#[derive(Debug, PartialEq)]
pub enum Request {
    Run(RunRequest),
    Bench(BenchRequest),
    Explore(ExploreRequest),
}

/// `run` or `sweep`.
#[derive(Debug, Default, PartialEq)]
pub struct RunRequest {
    /// Parts of case names, and scenario files. Empty means every case, unless there is a command.
    pub filters: Vec<String>,
    /// Whether a filter that is a case's whole name matches no other case.
    pub exact: bool,
    /// A user's program and its arguments, to run as the case `command`.
    pub command: Vec<String>,
    pub stacks: StackOptions,
    /// Whether `stacks` may describe more than one stack.
    pub is_sweep: bool,
    pub options: RunOptions,
    /// The values of `--python`, if one has a name or there are several. A single one is also in `options`.
    pub pythons: Vec<Python>,
    /// How often each cell runs after the first time.
    pub extra_repeats: u32,
    pub level: Option<Level>,
    pub known_failures: Option<PathBuf>,
    pub out: Option<PathBuf>,
    pub resume: bool,
    pub dry_run: bool,
    pub shard: Option<Shard>,
    /// Whether one stored cell is run again. Its own outcome is then the verdict.
    pub is_replay: bool,
    /// For `replay`: the name of the stored cell's stack, which a policy or a merge may have given.
    pub stack_name: Option<String>,
}

/// One of the `count` parts into which a run is split. `index` counts from 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

/// `bench`.
#[derive(Debug, PartialEq)]
pub struct BenchRequest {
    /// The baseline first, and then each candidate.
    pub arms: Vec<StackOptions>,
    /// One comparison for each value of `-g`.
    pub benches: Vec<BenchOptions>,
    pub options: RunOptions,
    pub out: Option<PathBuf>,
}

/// `explore`.
#[derive(Debug, PartialEq)]
pub struct ExploreRequest {
    pub seed: u64,
    /// The run ends at whichever of these two limits comes first. At least one is set.
    pub programs: Option<u64>,
    pub time: Option<Duration>,
    pub stack: StackOptions,
    pub options: RunOptions,
    pub out: Option<PathBuf>,
}

/// The runtimes, collective libraries and variables to test, as the user named them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StackOptions {
    pub target: Target,
    pub rocm: Vec<Named>,
    pub rccl: Vec<Named>,
    pub env: Vec<(String, String)>,
    pub discover: Option<Discover>,
    pub virtual_gpus: Option<u32>,
    pub virtual_chip: Option<String>,
    pub virtual_kernels: Option<VirtualKernels>,
}

/// The value of a flag that takes `[NAME=]VALUE`.
#[derive(Clone, Debug, PartialEq)]
pub struct Named {
    pub name: Option<String>,
    pub value: String,
}

impl From<&str> for Named {
    /// Takes the whole text for the value.
    fn from(value: &str) -> Self {
        Self { name: None, value: value.into() }
    }
}

impl Named {
    /// The name, or else the value.
    pub fn shown(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.value)
    }
}

/// A value of `--python`.
#[derive(Clone, Debug, PartialEq)]
pub struct Python {
    pub typed: Named,
    pub program: PathBuf,
}

/// Which kernels the virtual device interprets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VirtualKernels {
    Auto,
    Execute,
    Skip,
}

impl VirtualKernels {
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Execute => "execute",
            Self::Skip => "skip",
        }
    }
}

/// Where `--discover` looks for ROCm trees, or for builds of the collective library.
#[derive(Clone, Debug, PartialEq)]
pub enum Discover {
    Installed,
    In(PathBuf),
}

/// The options that change how a cell runs. `None` means the case's own default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    pub ranks: Option<u32>,
    pub gpus_per_process: Option<u32>,
    pub timeout: Option<Duration>,
    /// Bytes in each all-reduce of `concurrent-collectives`.
    pub size: Option<usize>,
    pub iterations: Option<u32>,
    /// Rows and columns of each layer that the DDP cases train.
    pub width: Option<u32>,
    /// Gradient bytes in each all-reduce of the DDP cases.
    pub bucket: Option<usize>,
    #[serde(serialize_with = "path_as_text")]
    pub python: Option<PathBuf>,
    /// What tells this Python from the others of a sweep, if there are others.
    pub python_name: Option<String>,
    pub sanitizer: SanitizerOptions,
    pub launcher: LauncherOptions,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SanitizerOptions {
    pub sanitize: bool,
    pub guard: bool,
    pub quarantine: Option<u32>,
    #[serde(serialize_with = "path_as_text")]
    pub suppressions: Option<PathBuf>,
}

/// What starts the ranks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LauncherOptions {
    pub kind: LauncherKind,
    /// The extra arguments for mpirun or srun.
    pub arguments: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LauncherKind {
    #[default]
    Local,
    Mpirun,
    Srun,
}

/// What `bench` measures, and what it allows. `None` means the default for the kind of target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BenchOptions {
    pub min_bytes: usize,
    pub max_bytes: usize,
    pub step_factor: u32,
    pub gpus_per_process: u32,
    pub iterations: Option<u32>,
    pub warm_up: Option<u32>,
    pub ranks: Option<u32>,
    pub rounds: Option<u32>,
    pub budget_percent: f64,
    pub call_budget: Option<f64>,
    /// A program of rccl-tests or nccl-tests, to time instead of our own loop.
    pub all_reduce_perf: Option<String>,
    /// Whether the run also has this comparison for another number of GPUs.
    #[serde(default)]
    pub is_one_of_several: bool,
}

impl fmt::Display for LauncherKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Serde's default serialiser fails on a path that is not UTF-8, which must not prevent a run's
/// results from being saved.
fn path_as_text<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(serializer)
}
