//! The subcommands.

mod bench;
mod completions;
mod conclusion;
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
    path::{Path, PathBuf},
    process::ExitCode,
};

use streamgate_reports::{self as reports, Results};

use crate::{
    cli::Command,
    error::{Context, Error, Result},
    launch,
    output::Output,
    progress,
    session::summarise,
    workspace,
};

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
        Command::Validate(place) => doctor::validate(&place),
        Command::Completions { shell } => Ok(completions::print(shell)),
        Command::Report { dir, history } => report(&dir, &history),
        Command::Unpack { dir } => unpack(&dir),
        Command::Rank { job, process } => launch::rank::serve(&job, process),
        Command::Keeper { scratch } => launch::keeper::serve(&scratch)
            .or_machine("cannot start the ranks")
            .map(|()| ExitCode::SUCCESS),
        Command::Agent { starter, scratch } => launch::remote::serve(starter, &scratch)
            .or_machine("cannot start a rank")
            .map(|()| ExitCode::SUCCESS),
    }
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
    let _output = Output::claim(folder)?;
    let paths = workspace::unpack(folder)
        .or_machine(format_args!("cannot write into {}", folder.display()))?;
    progress::print(&paths.iter().map(|path| format!("{}\n", path.display())).collect::<String>());
    Ok(ExitCode::SUCCESS)
}
