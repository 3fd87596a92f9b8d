//! The `streamgate` command: it chooses stacks and cases, starts ranks, and judges what they report.
//!
//! The command line, the exit codes and the result files are the interface. This library exists for
//! the binary and for the test runner in `tests/gpu.rs`.

mod cases;
mod cell;
mod cli;
mod commands;
mod doctor;
mod error;
mod input;
mod judge;
mod launch;
mod options;
mod plan;
mod policy;
mod progress;
mod redacted_toml;
mod result_folder;
mod rules;
mod sanitizer;
mod secrets;
mod session;
mod spec;
mod stack;
mod target;
mod variables;
mod workspace;

use std::process::ExitCode;

use clap::{Parser, ValueEnum};

/// Runs the command in this process's arguments.
pub fn main() -> ExitCode {
    launch::reset_sigchld();
    secrets::learn_from_process();
    let arguments = cli::repeat_flags(std::env::args_os(), &case_names);
    commands::dispatch(cli::Cli::parse_from(arguments).command).unwrap_or_else(|error| {
        progress::say(&format!("streamgate: {error}"));
        error.exit_code()
    })
}

/// The names of the built-in cases.
pub fn case_names() -> Vec<String> {
    cases::built_in(&Default::default()).into_iter().map(|case| case.name).collect()
}

/// Whether this machine has the target with this name, such as `rocm`. No device is opened.
pub fn has_target(name: &str) -> bool {
    target::Target::from_str(name, false).is_ok_and(target::Target::is_present)
}
