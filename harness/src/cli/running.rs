//! The arguments of the commands that run cases or a user's program.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{Args, value_parser};
use streamgate_reports::Level;

use super::{
    trace,
    values::{level, named, python, size, time, variable},
};
use crate::{
    options::{LauncherKind, Named, Python},
    target::{CHIPS, Target},
};

/// The stacks to run on, and the folder for the results.
#[derive(Args)]
pub struct StackArgs {
    /// What to run on; auto takes rocm or cuda if this machine has one, else sim
    #[arg(long, value_enum, default_value = "auto")]
    pub target: Target,
    /// The runtime: a ROCm tree, sim:6 or sim:7. NAME is what reports call it
    #[arg(long, value_name = "[NAME=]TREE", value_parser = named)]
    pub rocm: Vec<Named>,
    /// The collective library: a file, a ROCm tree, a build, a folder of builds or ref:VARIANT [default: the runtime's own]
    #[arg(long, value_name = "[NAME=]LIB", value_parser = named)]
    pub rccl: Vec<Named>,
    /// A variable for the ranks; in a sweep, give a name several times to try each value
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    pub env: Vec<(String, String)>,
    /// Add every ROCm tree that is installed, or with =DIR every tree, or else every build of librccl, in that folder
    #[arg(long, value_name = "DIR", require_equals = true)]
    pub discover: Option<Option<PathBuf>>,
    /// How many GPUs --target virtual presents [default: 4]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=8))]
    pub virtual_gpus: Option<u32>,
    /// Which GPU --target virtual presents [default: gfx942]
    #[arg(long, value_name = "CHIP", value_parser = CHIPS)]
    pub virtual_chip: Option<String>,
    /// How --target virtual runs GPU kernels [default: auto]
    #[arg(long, value_name = "MODE")]
    pub virtual_kernels: Option<crate::options::VirtualKernels>,
    /// A new or empty folder for the results [default for runs: streamgate-results/TIME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct Run {
    /// Parts of case names, or scenario files [default: every case]
    #[arg(value_name = "FILTER|SCENARIO.toml")]
    pub cases: Vec<String>,
    #[command(flatten)]
    pub stack: StackArgs,
    #[command(flatten)]
    pub case_args: CaseArgs,
    /// Print the stacks and what cannot load, and run no case
    #[arg(long)]
    pub dry_run: bool,
    /// A filter that is a case's whole name matches no other case
    #[arg(long)]
    pub exact: bool,
    /// Run everything this many times, alternating between the stacks; one failure fails
    #[arg(long, value_name = "N", default_value = "1", value_parser = value_parser!(u32).range(1..=100_000))]
    pub repeat: u32,
    /// Continue the run in --out, or begin it if the folder is new
    #[arg(long, requires = "out")]
    pub resume: bool,
    /// Run only the I-th of N parts of the cells, counting from 1; `merge` joins the parts
    #[arg(long, value_name = "I/N", value_parser = super::nightly::shard)]
    pub shard: Option<crate::options::Shard>,
    /// A TOML file of [[known-failure]] tables: failures that are shown, and do not fail the run
    #[arg(long, value_name = "FILE")]
    pub known_failures: Option<PathBuf>,
    /// A program of your own, as the case `command`; it passes if it exits with 0
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
}

/// What starts the ranks.
#[derive(Args)]
pub struct LauncherArgs {
    /// With mpirun or srun, all nodes must see this program, the current folder and --out
    #[arg(long, value_enum, default_value = "local")]
    pub launcher: LauncherKind,
    /// One more argument for the launcher, such as --launcher-arg=--nodes=2
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    pub launcher_arg: Vec<String>,
}

/// A user's program, and what it is to run on.
#[derive(Args)]
pub struct ProgramArgs {
    #[command(flatten)]
    pub stack: StackArgs,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Sanitize {
    /// Print JSON on standard output, after all that the program prints there
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub sanitizer: SanitizerArgs,
    #[command(flatten)]
    pub program: ProgramArgs,
}

#[derive(Args)]
pub struct SanitizerArgs {
    /// How many destroyed streams the sanitizer keeps from being recycled; 0 turns that off [default: 64]
    #[arg(long, value_name = "N")]
    pub quarantine: Option<u32>,
    /// A TOML file of the sanitizer's findings to accept
    #[arg(long, value_name = "FILE")]
    pub suppressions: Option<PathBuf>,
}

#[derive(Args)]
pub struct Explore {
    /// The same seed gives the same programs
    #[arg(long, value_name = "N", default_value = "0")]
    pub seed: u64,
    /// How many programs to run, unless one fails [default: 1000, or no limit with --time]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub programs: Option<u64>,
    /// Begin no program after this long, such as 90s or 20m
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub time: Option<Duration>,
    /// Ranks, each in a process of its own
    #[arg(long, value_name = "N", default_value = "2", value_parser = value_parser!(u32).range(2..=256))]
    pub ranks: u32,
    /// The deadline of each set of processes, which runs programs for half of it
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub timeout: Option<Duration>,
    #[command(flatten)]
    pub sanitizer: SanitizerArgs,
    #[command(flatten)]
    pub stack: StackArgs,
}

#[derive(Args)]
pub struct Profile {
    /// On ROCm, allow only this source [default: sdk where HIP loads it, else hook]
    #[arg(long, value_parser = ["sdk", "hook"])]
    pub source: Option<String>,
    /// How work gets its row
    #[arg(long, value_enum, default_value = "by-stream", visible_alias = "policy")]
    pub attribution: trace::Policy,
    #[command(flatten)]
    pub program: ProgramArgs,
}

/// The flags that tune the cases. A policy has them as its `[options]`.
#[derive(Args)]
pub struct CaseArgs {
    /// Ranks in all processes together; RCCL skips its ordering code with one [default: 4 for ddp, else 2]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(2..=256))]
    pub ranks: Option<u32>,
    /// Ranks in each process, each on a GPU of its own; ddp always has one [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=256))]
    pub gpus_per_process: Option<u32>,
    /// Each cell's deadline, such as 90s or 20m [default: grows with the work]
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub timeout: Option<Duration>,
    /// concurrent-collectives: bytes in each all-reduce, up to 256M [default: 1M on GPUs, else 64K]
    #[arg(long, value_name = "BYTES", value_parser = size)]
    pub size: Option<usize>,
    /// concurrent-collectives: all-reduces for each communicator and phase [default: 20 on GPUs, else 5]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1000))]
    pub iterations: Option<u32>,
    /// ddp: rows and columns of each layer [default: 4096 on GPUs, else 256]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(16..=16384))]
    pub width: Option<u32>,
    /// ddp: gradient bytes in each all-reduce [default: 8M on GPUs, else 32K]
    #[arg(long, value_name = "BYTES", value_parser = size)]
    pub bucket: Option<usize>,
    /// torch-*: a Python, or a virtual environment, that has PyTorch; a sweep takes several [default: python3]
    #[arg(long, value_name = "[NAME=]PYTHON", value_parser = python)]
    pub python: Vec<Python>,
    /// With promised, a failure that only differs from NCCL is excused [default: strict]
    #[arg(long, value_parser = level())]
    pub level: Option<Level>,
    /// Run the stack under the sanitizer, whose findings fail a cell
    #[arg(long)]
    pub sanitize: bool,
    /// Run the stack under the guard, which keeps destroyed streams alive for the library
    #[arg(long)]
    pub guard: bool,
    #[command(flatten)]
    pub sanitizer: SanitizerArgs,
    #[command(flatten)]
    pub launcher_args: LauncherArgs,
}
