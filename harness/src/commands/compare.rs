//! `streamgate compare`: what changed between two stored runs.

use std::{io, process::ExitCode};

use streamgate_reports::{self as reports, Changes};

use crate::{
    cli::nightly::Compare,
    error::{Context, Error, Result, exit_code},
    progress,
};

pub fn compare(arguments: &Compare) -> Result<ExitCode> {
    let [old, new] = [&arguments.old, &arguments.new].map(|folder| reports::load(folder));
    let (old, new) = (old.map_err(Error::usage)?, new.map_err(Error::usage)?);
    if old.started > new.started {
        progress::say(&format!(
            "{} started after {}, and is still taken as the old run.",
            arguments.old.display(),
            arguments.new.display()
        ));
    }
    let changes = Changes::between(&old, &new);
    progress::print(&if arguments.json {
        serde_json::to_string_pretty(&changes).or_machine_error("cannot write JSON")? + "\n"
    } else if arguments.markdown {
        changes.markdown()
    } else {
        changes.terminal(progress::wants_colour(&io::stdout()))
    });
    Ok(exit_code(changes.verdict()))
}
