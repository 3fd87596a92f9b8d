//! The command line. No module below this one knows of clap.

mod globs;
pub mod nightly;
pub mod release;
mod requests;
mod running;
pub mod trace;
pub mod trace_diff;
mod values;

use std::path::PathBuf;

use clap::{Parser, Subcommand};

pub use self::globs::repeat_flags;
pub use self::running::{CaseArgs, Explore, Profile, ProgramArgs, Run, Sanitize, StackArgs};
use crate::{
    error::{Error, Result},
    options::{LauncherKind, Request},
};

const EPILOGUE: &str = "\
Examples:
  streamgate run
  streamgate sweep --discover
  streamgate help run

Exit codes:
  0    everything asked for ran and was as expected
  1    a defect was found
  2    bad usage or unreadable input
  125  no verdict: nothing failed, but something required could not run or had no evidence";

#[derive(Parser)]
#[command(name = "streamgate", version, about, after_help = EPILOGUE)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run cases on one stack
    #[command(after_help = "Example:\n  streamgate run destroyed-stream --rccl build/librccl.so.1")]
    Run(Run),
    /// Run cases on every combination of --rocm, --rccl, --python and --env
    #[command(
        after_help = "Example:\n  streamgate sweep --rccl /opt/rocm-7.1.0 --rccl /opt/rocm-7.2.0"
    )]
    Sweep(Run),
    /// Compare all-reduce latency between libraries, against a budget
    #[command(
        after_help = "Example:\n  streamgate bench --rccl /opt/rocm --rccl build/librccl.so.1 -b 8 -e 8K -f 8 -g 8"
    )]
    Bench(release::Bench),
    /// Run what a policy asks for, and give one exit code for a release
    #[command(after_help = "Example:\n  streamgate gate gate.toml --out results --resume")]
    Gate(release::Gate),
    /// List what newly fails, is fixed or lost its verdict between two stored runs, and what changed
    #[command(after_help = "Example:\n  streamgate compare monday tuesday --markdown")]
    Compare(nightly::Compare),
    /// Join the shards of a run, or runs on different stacks, into one result folder and verdict
    #[command(after_help = "Example:\n  streamgate merge shard-1 shard-2 shard-3 --out tuesday")]
    Merge(nightly::Merge),
    /// Read and compare the output of rccl-tests and nccl-tests
    #[command(subcommand)]
    #[command(after_help = "Example:\n  streamgate perf import all_reduce.log")]
    Perf(release::Perf),
    /// Run one cell of a stored run again
    #[command(after_help = "Example:\n  streamgate replay results stream-switch_sim-7_ref-tag")]
    Replay(release::Replay),
    /// Trace any program, with its GPU work filed by stream
    #[command(after_help = "Example:\n  streamgate profile --out traces -- python train.py")]
    Profile(Profile),
    /// Write the launch record of any program, with which `trace check` proves another profiler's trace
    #[command(
        after_help = "Example:\n  streamgate record --out launches -- python train.py\n  streamgate trace check traces --launches launches"
    )]
    Record(ProgramArgs),
    /// Run any program, and report its misuse of streams and events at the first occurrence
    #[command(after_help = "Example:\n  streamgate sanitize -- python train.py")]
    Sanitize(Sanitize),
    /// Run any program, and keep each destroyed stream alive while a communicator remembers it
    #[command(after_help = "Example:\n  streamgate guard -- python train.py")]
    Guard(ProgramArgs),
    /// Run random scenarios under the sanitizer, and shrink the first that fails
    #[command(
        after_help = "Example:\n  streamgate explore --rccl build/librccl.so.1 --programs 5000"
    )]
    Explore(Explore),
    /// Check, compare and repair traces from Kineto, rocprofv3 or streamgate
    #[command(subcommand)]
    #[command(after_help = "Example:\n  streamgate trace check rank0.json.gz")]
    Trace(trace::Command),
    /// List the cases and the reference variants
    #[command(after_help = "Example:\n  streamgate list")]
    List,
    /// Check that this machine can run the cases, and say what is wrong if not
    #[command(after_help = "Example:\n  streamgate doctor --target rocm --rocm /opt/rocm")]
    Doctor(StackArgs),
    /// Prove a new runner: doctor, then the suite on ref:safe, and one archive of the evidence
    #[command(after_help = "Example:\n  streamgate validate --out first-run")]
    Validate(StackArgs),
    /// Print a stored run's summary, and write its reports again
    #[command(after_help = "Example:\n  streamgate report results --history monday tuesday")]
    Report {
        /// A folder that holds a results.json
        dir: PathBuf,
        /// Earlier result folders: list what changed since the last, and draw the trend
        #[arg(long, value_name = "DIR", num_args = 1..)]
        history: Vec<PathBuf>,
    },
    /// Write out the simulator, the virtual device, the reference variants and the collector, for use by other programs
    #[command(after_help = "Example:\n  streamgate unpack libraries")]
    Unpack {
        /// A new or empty folder
        dir: PathBuf,
    },
    /// Print a script that completes commands and options in a shell
    #[command(
        after_help = "Examples:\n  source <(streamgate completions bash)\n  streamgate completions fish > ~/.config/fish/completions/streamgate.fish"
    )]
    Completions { shell: clap_complete::Shell },
    /// One process of a cell
    #[command(hide = true, name = "__rank")]
    Rank { job: PathBuf, process: u32 },
    /// What starts and ends the processes of a cell on this machine
    #[command(hide = true, name = "__supervisor")]
    Supervisor { scratch: PathBuf },
    /// What a launcher starts for each process of a cell
    #[command(hide = true, name = "__agent")]
    Agent { launcher: LauncherKind, scratch: PathBuf },
}

/// Parses the arguments of a command that runs cells.
pub fn parse_request(arguments: &[String]) -> Result<Request> {
    let words = ["streamgate"].into_iter().chain(arguments.iter().map(String::as_str));
    match Cli::try_parse_from(words).map_err(Error::usage)?.command {
        Command::Run(run) => Ok(Request::Run(run.request(false))),
        Command::Bench(bench) => bench.request().map(Request::Bench),
        Command::Explore(explore) => Ok(Request::Explore(explore.request())),
        _ => Err(Error::Usage("these are the arguments of no run".into())),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn assert_examples(command: &clap::Command) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples: Vec<_> =
            help.lines().filter(|line| line.starts_with("  streamgate")).collect();
        assert!(!examples.is_empty(), "{command} has no example");
        for example in examples.into_iter().filter(|line| !line.contains(" help ")) {
            let words = example.split_whitespace().take_while(|&word| word != ">");
            Cli::try_parse_from(words).unwrap_or_else(|error| panic!("{example}: {error}"));
        }
        command.get_subcommands().filter(|one| !one.is_hide_set()).for_each(assert_examples);
    }

    #[test]
    fn a_cells_command_line_asks_for_the_same_as_its_replay() {
        for spec in crate::spec::tests::examples() {
            assert_eq!(parse_request(&spec.arguments()).unwrap(), spec.request());
        }
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        assert_examples(&Cli::command());
    }
}
