//! `streamgate completions`.

use std::process::ExitCode;

use clap::{Command, CommandFactory};
use clap_complete::Shell;

use crate::{cli::Cli, progress};

pub fn print(shell: Shell) -> ExitCode {
    // clap_complete would offer the hidden commands too.
    let all = Cli::command();
    let public = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command =
        Command::new("streamgate").version(env!("CARGO_PKG_VERSION")).subcommands(public);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "streamgate", &mut script);
    progress::print(&String::from_utf8_lossy(&script));
    ExitCode::SUCCESS
}
