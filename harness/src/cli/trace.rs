//! The command line of `streamgate trace`.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum, value_parser};
use streamgate_trace::{Attribution, Check};

#[derive(Subcommand)]
pub enum Command {
    /// Check rows, counts, times and arrows
    #[command(
        after_help = "Examples:\n  streamgate trace check rank0.json.gz\n  streamgate trace check traces/ --ranks 8 --require shared-row\n  streamgate trace check traces.tar.gz --deny lost-work"
    )]
    Check(Checking),
    /// Compare two traces, whatever numbers their rows have; exits 1 if they differ
    Diff(super::trace_diff::Diffing),
    /// Write a copy of a trace with its events on the rows that a policy gives
    #[command(after_help = "Example:\n  streamgate trace repair rank0.json.gz -o fixed.json.gz")]
    Repair {
        /// A Kineto trace, or a spool that `profile` left
        #[arg(value_name = "IN")]
        input: PathBuf,
        /// A new file; it is compressed if its name ends in .gz
        #[arg(short, long, value_name = "OUT")]
        output: PathBuf,
        /// How work gets its row
        #[arg(long, value_enum, default_value = "by-stream", visible_alias = "policy")]
        attribution: Policy,
    },
}

#[derive(Args)]
pub struct Checking {
    /// Traces, or folders or archives to search for them; - is standard input
    #[arg(value_name = "FILE|DIR", required = true)]
    pub paths: Vec<PathBuf>,
    /// A launch record to judge against, or a folder of *.launches.json; may be given several times
    #[arg(long, value_name = "RECORD")]
    pub launches: Vec<PathBuf>,
    /// How many ranks must have GPU work among the traces
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MOST_RANKS)))]
    pub ranks: Option<u32>,
    /// Exit 125 if this check has no evidence to work on; may be given several times
    #[arg(long, value_name = "CHECK", value_delimiter = ',')]
    pub require: Vec<Check>,
    /// Make the warnings of this check errors, or all of them with `warnings`; may be given several times
    #[arg(long, value_name = "CHECK|warnings", value_delimiter = ',', value_parser = denied)]
    pub deny: Vec<Denied>,
    /// Microseconds of overlap, or of work before its launch, to allow for clock error [default: 5]
    #[arg(long, value_name = "US", value_parser = microseconds)]
    pub tolerance: Option<i64>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// The warnings that one `--deny` makes errors.
#[derive(Clone, Copy, PartialEq)]
pub enum Denied {
    Warnings,
    Check(Check),
}

fn denied(text: &str) -> Result<Denied, String> {
    match text {
        "warnings" => Ok(Denied::Warnings),
        _ => text
            .parse()
            .map(Denied::Check)
            .map_err(|checks| format!("{checks}; `warnings` means all")),
    }
}

pub const MOST_RANKS: u32 = 1 << 20;

#[derive(Clone, Copy, ValueEnum)]
pub enum Policy {
    /// By the stream that each launch was given
    #[value(alias = "stream")]
    ByStream,
    /// By hardware queue, with copies on row 0: Kineto's defect
    #[value(alias = "queue")]
    ByQueue,
    /// By queue, but an HtoD copy joins its stream's queue if that stream has only one
    Backfill,
}

impl From<Policy> for Attribution {
    fn from(policy: Policy) -> Self {
        match policy {
            Policy::ByStream => Self::ByStream,
            Policy::ByQueue => Self::ByQueue,
            Policy::Backfill => Self::Backfill,
        }
    }
}

/// Parses a number of microseconds, and returns it in nanoseconds.
fn microseconds(text: &str) -> Result<i64, String> {
    let number = text
        .trim_end_matches("us")
        .parse::<f64>()
        .ok()
        .filter(|number| (0.0..1e12).contains(number));
    number
        .map(|number| (number * 1e3).round() as i64)
        .ok_or_else(|| "expected microseconds, such as 0.5".into())
}
