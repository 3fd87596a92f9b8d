//! The subcommands.

mod doctor;
mod dry_run;
mod explore;
mod list;
mod profile;
mod run;
mod sanitize;
mod trace;

use std::{fs, io, path::Path, process::ExitCode};

use streamgate_reports::{self as reports, Results};
use streamgate_workloads::{Exit, Job};

use crate::{
    cli::Command,
    embedded,
    error::{Context, Error, Result, exit_code},
    launch::LastMap,
    output, progress,
};

/// The exit code of a rank that has said in its journal why it stops.
pub const RANK_GAVE_UP: i32 = 75;

pub fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(arguments) => run::run(&arguments, false),
        Command::Sweep(arguments) => run::run(&arguments, true),
        Command::Profile(arguments) => profile::profile(&arguments),
        Command::Sanitize(arguments) => sanitize::sanitize(&arguments),
        Command::Guard(arguments) => sanitize::guard(&arguments),
        Command::Explore(arguments) => explore::explore(&arguments),
        Command::Trace(command) => trace::dispatch(command),
        Command::List => Ok(list::list()),
        Command::Doctor(place) => doctor::doctor(&place),
        Command::Report { dir } => report(&dir),
        Command::Unpack { dir } => unpack(&dir),
        Command::Rank { job, process } => rank(&job, process),
    }
}

pub fn summarise(results: &Results) -> ExitCode {
    progress::print(&reports::terminal(results, progress::wants_colour(&io::stdout())));
    exit_code(results.verdict())
}

fn report(folder: &Path) -> Result<ExitCode> {
    let results = reports::load(folder).map_err(|error| Error::Usage(error.to_string()))?;
    if let Err(error) = reports::save(&results, folder, true) {
        progress::say(&format!("streamgate: the reports were not written again: {error}"));
    }
    Ok(summarise(&results))
}

fn unpack(folder: &Path) -> Result<ExitCode> {
    output::claim(folder)?;
    let paths = embedded::unpack(folder)
        .or_machine(format_args!("cannot write into {}", folder.display()))?;
    progress::print(&paths.iter().map(|path| format!("{}\n", path.display())).collect::<String>());
    Ok(ExitCode::SUCCESS)
}

fn rank(job: &Path, process: u32) -> Result<ExitCode> {
    let job: Job =
        serde_json::from_slice(&fs::read(job).or_usage(job.display())?).or_usage(job.display())?;
    // A scratch folder that cannot be written is our failure, which a panic's exit code tells the harness.
    let ran =
        LastMap::arm(&job.scratch, process).and_then(|()| streamgate_workloads::run(&job, process));
    match ran.expect("cannot write the journal") {
        Exit::Normally => Ok(ExitCode::SUCCESS),
        Exit::AtOnce => signal_hook::low_level::exit(0),
        Exit::GivingUp => {
            LastMap::save();
            signal_hook::low_level::exit(RANK_GAVE_UP)
        }
    }
}
