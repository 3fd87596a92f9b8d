//! The arguments of `bench`, `gate`, `perf` and `replay`.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Subcommand, value_parser};

use super::{
    running::{LauncherArgs, StackArgs},
    values::{not_negative, size, time, variable},
};

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    pub latency: LatencyArgs,
    /// A variable for the baseline alone
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    pub env_a: Vec<(String, String)>,
    /// A variable for the candidates alone
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    pub env_b: Vec<(String, String)>,
    /// Each process's deadline, such as 90s or 20m [default: grows with the work]
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub timeout: Option<Duration>,
    #[command(flatten)]
    pub stack: StackArgs,
    #[command(flatten)]
    pub launcher_args: LauncherArgs,
}

/// What a comparison measures. The short flags are those of `all_reduce_perf`.
#[derive(Args)]
pub struct LatencyArgs {
    /// The smallest size
    #[arg(short = 'b', long, value_name = "BYTES", default_value = "8", value_parser = size)]
    pub minbytes: usize,
    /// No size is larger
    #[arg(short = 'e', long, value_name = "BYTES", default_value = "8K", value_parser = size)]
    pub maxbytes: usize,
    /// Each size is this many times the last
    #[arg(short = 'f', long, value_name = "N", default_value = "8", value_parser = value_parser!(u32).range(2..))]
    pub stepfactor: u32,
    /// GPUs in each process; give several, as in -g 2 -g 8 or -g 2,8, to measure each
    #[arg(short = 'g', long, value_delimiter = ',', visible_alias = "gpus-per-process", value_name = "N", default_value = "1", value_parser = value_parser!(u32).range(1..=256))]
    pub ngpus: Vec<u32>,
    /// Timed operations for each sample [default: 1000 on GPUs, else 50]
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub iters: Option<u32>,
    /// Operations before those [default: 200 on GPUs, else 10]
    #[arg(short = 'w', long, alias = "warmup_iters", value_name = "N")]
    pub warmup_iters: Option<u32>,
    /// Ranks in all processes together [default: -g, and at least 2]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=256))]
    pub ranks: Option<u32>,
    /// Samples of each arm, each from new processes [default: 21 on GPUs, else 9]
    #[arg(long, visible_alias = "repeat", value_name = "N", value_parser = value_parser!(u32).range(1..=1000))]
    pub rounds: Option<u32>,
    /// How much slower B may be
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = not_negative)]
    pub budget: f64,
    /// How many more runtime calls B may make in a launch [default: any number on GPUs, else 0]
    #[arg(long, value_name = "N", value_parser = not_negative)]
    pub call_budget: Option<f64>,
    /// Time this all_reduce_perf, in one process, instead of our own loop
    #[arg(long, value_name = "PATH")]
    pub all_reduce_perf: Option<String>,
}

#[derive(Args)]
pub struct Gate {
    /// The policy; --rocm, --rccl and --env fill in what its stacks leave out
    #[arg(value_name = "POLICY.toml")]
    pub policy: PathBuf,
    /// Run only the I-th of N parts of the cells, counting from 1; `merge` joins the parts
    #[arg(long, value_name = "I/N", value_parser = super::nightly::shard)]
    pub shard: Option<crate::options::Shard>,
    /// Continue the run in --out, or begin it if the folder is new
    #[arg(long, requires = "out")]
    pub resume: bool,
    /// Check the policy, print its stacks and what cannot load, and run no case
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub stack: StackArgs,
    #[command(flatten)]
    pub launcher_args: LauncherArgs,
}

#[derive(Subcommand)]
pub enum Perf {
    /// List the measurements in a file; exits 1 if a test in it failed or was cut short
    #[command(after_help = "Example:\n  streamgate perf import all_reduce.log --json")]
    Import {
        /// Text, JSON, JSON lines or CSV, recognised by content; - is standard input
        file: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Compare two sets of runs; a line that comes again is one more sample
    #[command(after_help = "Example:\n  streamgate perf compare before/ after/ --budget 3")]
    Compare {
        /// The baseline: a file, or a folder of files
        a: PathBuf,
        /// The candidate
        b: PathBuf,
        /// How much slower B may be
        #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = not_negative)]
        budget: f64,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Args)]
pub struct Replay {
    /// A folder that holds a results.json
    pub dir: PathBuf,
    /// A cell's id, which is also its folder's name
    pub cell: String,
    /// A new or empty folder for the results [default: streamgate-results/TIME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}
