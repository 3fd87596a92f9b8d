//! The command line of `streamgate trace diff`.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
#[command(after_help = "Example:\n  streamgate trace diff before.json.gz after.json.gz")]
pub struct Diffing {
    /// A trace
    pub a: PathBuf,
    /// The trace to compare it with
    pub b: PathBuf,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}
