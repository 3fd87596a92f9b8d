//! The command line of `streamgate trace diff`.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
#[command(after_help = "Examples:\n  streamgate trace diff before.json.gz after.json.gz\n  \
    streamgate trace diff before/ after/ --markdown --out timelines.html")]
pub struct Diffing {
    /// The trace before a change, or a folder with a trace for each rank
    pub a: PathBuf,
    /// The trace or the folder after it
    pub b: PathBuf,
    /// Also exit 1 if only the rows' numbers differ
    #[arg(long)]
    pub row_numbers: bool,
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Draw both timelines in this new HTML file
    #[arg(long, value_name = "PAGE")]
    pub out: Option<PathBuf>,
}
