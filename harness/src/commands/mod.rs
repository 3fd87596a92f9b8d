//! The subcommands.

mod bench;
mod compare;
mod completions;
mod doctor;
mod dry_run;
mod explore;
mod gate;
mod last_line;
mod list;
mod merge;
mod perf;
mod profile;
mod pythons;
mod record;
mod replay;
mod report;
mod run;
mod sanitize;
mod trace;

use std::{path::Path, process::ExitCode};

use crate::{
    cases,
    cli::Command,
    error::{Context, Result},
    launch, progress,
    result_folder::ResultFolder,
    workspace,
};

pub fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(arguments) => run::run(&arguments.request(false)),
        Command::Sweep(arguments) => run::run(&arguments.request(true)),
        Command::Bench(arguments) => bench::bench(&arguments.request()?),
        Command::Gate(arguments) => gate::gate(&arguments),
        Command::Compare(arguments) => compare::compare(&arguments),
        Command::Merge(arguments) => merge::merge(&arguments),
        Command::Perf(command) => perf::dispatch(command),
        Command::Replay(arguments) => replay::replay(&arguments),
        Command::Profile(arguments) => profile::profile(&arguments),
        Command::Record(arguments) => record::record(&arguments),
        Command::Sanitize(arguments) => sanitize::sanitize(&arguments),
        Command::Guard(arguments) => sanitize::guard(&arguments),
        Command::Explore(arguments) => explore::explore(&arguments.request()),
        Command::Trace(command) => trace::dispatch(command),
        Command::List => Ok(list::list()),
        Command::Doctor(arguments) => doctor::doctor(&arguments),
        Command::Validate(arguments) => doctor::validate(&arguments),
        Command::Completions { shell } => Ok(completions::print(shell)),
        Command::Report { dir, history } => report::report(&dir, &history),
        Command::Unpack { dir } => unpack(&dir),
        Command::Rank { job, process } => launch::rank::serve(&job, process, cases::rank_code),
        Command::Supervisor { scratch } => launch::supervisor::serve(&scratch)
            .or_machine_error("cannot start the ranks")
            .map(|()| ExitCode::SUCCESS),
        Command::Agent { launcher, scratch } => launch::remote::serve(launcher, &scratch)
            .or_machine_error("cannot start a rank")
            .map(|()| ExitCode::SUCCESS),
    }
}

fn unpack(folder: &Path) -> Result<ExitCode> {
    let _lock = ResultFolder::claim(folder)?;
    let paths = workspace::unpack(folder, "")
        .or_machine_error(format_args!("cannot write into {}", folder.display()))?;
    progress::print(&paths.iter().map(|path| format!("{}\n", path.display())).collect::<String>());
    Ok(ExitCode::SUCCESS)
}
