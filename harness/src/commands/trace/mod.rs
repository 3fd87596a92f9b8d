//! `streamgate trace`: dispatches its subcommands, and implements `repair`.

mod check;
mod diff;
mod inputs;
pub mod outcome;
mod pairs;
mod records;

use std::{fs::File, io, path::Path, process::ExitCode};

use flate2::{Compression, write::GzEncoder};
use streamgate_reports::create_atomically;
use streamgate_trace::{Attribution, ReadError, Repair, RepairError, spool};

use crate::{
    cli::trace::Command,
    error::{Context, Error, Result},
    progress,
};

pub fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Check(arguments) => check::check(&arguments),
        Command::Diff(arguments) => diff::diff(&arguments),
        Command::Repair { input, output, attribution } => {
            repair(&input, &output, attribution.into())
        }
    }
}

fn repair(input: &Path, output: &Path, rule: Attribution) -> Result<ExitCode> {
    if output.symlink_metadata().is_ok() {
        return Err(Error::Usage(format!(
            "{} exists, and a repair overwrites nothing; name a new file",
            output.display()
        )));
    }
    if input.exists() && !input.is_file() {
        return Err(Error::Usage(format!(
            "{}: it is not a regular file, and a repair reads it twice",
            input.display()
        )));
    }
    let done = match Repair::plan(input, rule) {
        Ok(repair) => {
            write_new(output, |out| repair.write(out))?;
            let Repair { events, moved, attributed, unproved, .. } = repair;
            let mut done = format!("Moved {moved} of {events} GPU events, {}.", rule.name());
            if attributed > 0 {
                done += &format!(
                    " {attributed} are copies with no queue, whose row is attributed and not observed."
                );
            }
            if unproved > 0 {
                done += &format!(
                    " {unproved} have no launch that names their stream, so their rows are not proved."
                );
            }
            done
        }
        Err(RepairError::Read(ReadError::Spool)) => {
            let summary = write_new(output, |out| spool::convert(File::open(input)?, rule, out))?;
            format!(
                "Made a trace of {} GPU events from the recording, {}.",
                summary.gpu_events,
                rule.name()
            )
        }
        Err(RepairError::NoEvidence(reason)) => {
            return Err(Error::Machine(format!("{} was not repaired: {reason}", input.display())));
        }
        Err(error) => return Err(error).or_usage_error(input.display()),
    };
    progress::print(&format!("{done}\nWrote {}\n", output.display()));
    Ok(ExitCode::SUCCESS)
}

/// Creates the file at `path` atomically, compressed if its name ends in `.gz`. Never overwrites a file.
pub fn write_new<T>(
    path: &Path,
    write: impl FnOnce(&mut dyn io::Write) -> io::Result<T>,
) -> Result<T> {
    let fill = |file: &mut File| {
        if path.extension().is_some_and(|ending| ending == "gz") {
            let mut compressed = GzEncoder::new(file, Compression::default());
            write(&mut compressed).and_then(|value| compressed.finish().map(|_| value))
        } else {
            write(file)
        }
    };
    create_atomically(path, fill).or_usage_error(format_args!("cannot write {}", path.display()))
}
