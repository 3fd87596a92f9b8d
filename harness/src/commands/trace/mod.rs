//! `streamgate trace`: dispatches its subcommands, and implements `diff` and `repair`.

mod check;
mod inputs;
pub mod outcome;

use std::{fs::File, io, path::Path, process::ExitCode};

use flate2::{Compression, write::GzEncoder};
use serde_json::json;
use streamgate_reports::{Verdict, create_atomically};
use streamgate_trace::{Attribution, Keep, ReadError, Repair, RepairError, Trace, spool};

use crate::{
    cli::trace::Command,
    error::{Context, Error, Result, exit_code},
    progress,
};

pub fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Check(arguments) => check::check(&arguments),
        Command::Diff { a, b, json } => diff(&a, &b, json),
        Command::Repair { input, output, attribution } => {
            repair(&input, &output, attribution.into())
        }
    }
}

fn diff(a: &Path, b: &Path, as_json: bool) -> Result<ExitCode> {
    let [old, new] =
        [a, b].map(|path| Trace::open(path, &Keep::default()).or_usage_error(path.display()));
    let (old, new) = (old?, new?);
    let differences = streamgate_trace::diff(&old, &new);
    let (verdict, summary) = match (differences.len(), old.gpu.len()) {
        (0, 0) => (Verdict::Unproven, "NO VERDICT: neither trace has GPU events.".into()),
        (0, events) => (
            Verdict::Pass,
            format!("SAME: {events} GPU events, grouped alike on {} rows.", old.rows().len()),
        ),
        (count, events) => (
            Verdict::Defect,
            format!(
                "DIFFERENT in {count} ways: A has {events} GPU events, and B {}.",
                new.gpu.len()
            ),
        ),
    };
    if as_json {
        let [a, b] = [a, b].map(Path::to_string_lossy);
        progress::print(&format!(
            "{:#}\n",
            json!({ "schema": 1, "a": a, "b": b, "differences": differences })
        ));
    } else {
        let lines = differences.iter().map(|found| {
            (found.change.to_string(), format!("{:<7} {}", found.change.to_string(), found.message))
        });
        progress::print(&format!("{}{summary}\n", outcome::abridged(lines, "")));
    }
    Ok(exit_code(verdict))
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
