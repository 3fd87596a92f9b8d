//! The subcommands.

mod bench;
mod doctor;
mod dry_run;
mod explore;
mod gate;
mod list;
mod perf;
mod profile;
mod replay;
mod run;
mod sanitize;
mod trace;

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use streamgate_reports::{self as reports, Results};
use streamgate_workloads::{Exit, Job};

use crate::{
    cli::Command,
    embedded,
    error::{Context, Error, Result, exit_code},
    launch::{self, LastMap},
    output, progress,
};

/// The exit code of a rank that has said in its journal why it stops.
pub const RANK_GAVE_UP: i32 = 75;

pub fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(arguments) => run::run(&arguments, false),
        Command::Sweep(arguments) => run::run(&arguments, true),
        Command::Bench(arguments) => bench::bench(&arguments),
        Command::Gate(arguments) => gate::gate(&arguments),
        Command::Perf(command) => perf::dispatch(command),
        Command::Replay(arguments) => replay::replay(&arguments),
        Command::Profile(arguments) => profile::profile(&arguments),
        Command::Sanitize(arguments) => sanitize::sanitize(&arguments),
        Command::Guard(arguments) => sanitize::guard(&arguments),
        Command::Explore(arguments) => explore::explore(&arguments),
        Command::Trace(command) => trace::dispatch(command),
        Command::List => Ok(list::list()),
        Command::Doctor(place) => doctor::doctor(&place),
        Command::Report { dir, history } => report(&dir, &history),
        Command::Unpack { dir } => unpack(&dir),
        Command::Rank { job, process } => rank(&job, process),
        Command::Agent { starter, scratch } => launch::serve(starter, &scratch)
            .or_machine("cannot start a rank")
            .map(|()| ExitCode::SUCCESS),
    }
}

pub fn summarise(results: &Results) -> ExitCode {
    progress::print(&reports::terminal(results, progress::wants_colour(&io::stdout())));
    exit_code(results.verdict())
}

fn load(folder: &Path) -> Result<Results> {
    reports::load(folder).map_err(|error| Error::Usage(error.to_string()))
}

fn report(folder: &Path, history: &[PathBuf]) -> Result<ExitCode> {
    let (results, history) =
        (load(folder)?, history.iter().map(|folder| load(folder)).collect::<Result<Vec<_>>>()?);
    if let Err(error) = reports::save_reports(&results, folder, &history) {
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
