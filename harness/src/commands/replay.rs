//! `streamgate replay`: one cell of a stored run, again.

use std::{env, path, process::ExitCode, time::SystemTime};

use clap::Parser;
use streamgate_reports::{Cell, Results};
use streamgate_workloads::identity::sha256;

use crate::{
    cli::{Cli, Command, release::Replay, shell_line},
    error::{Context, Error, Result},
    output::Output,
    progress, secrets, variables,
};

/// A secret was not saved, so it is taken from this process's environment.
fn restore(word: &str) -> Result<String> {
    if !word.contains(secrets::HIDDEN) {
        return Ok(word.into());
    }
    let name =
        word.split_once('=').filter(|(name, value)| !name.contains(' ') && !value.contains(' '));
    let restored = name.and_then(|(name, _)| Some(format!("{name}={}", env::var(name).ok()?)));
    restored.ok_or_else(|| Error::Usage(format!("the cell had a secret, which was not saved ({word}); if it is a variable of --env, set it; else run the repro line by hand")))
}

fn tell_differences(results: &Results, cell: &Cell) {
    for library in cell.libraries.iter().filter(|library| !library.stand_in) {
        if sha256(library.path.as_ref()).ok().as_ref() != Some(&library.sha256) {
            progress::say(&format!("{} is not the file that the cell ran on.", library.path));
        }
    }
    variables::differences(&results.environment, &variables::inherited())
        .for_each(|(_, how)| progress::say(&format!("{how}.")));
}

pub fn replay(arguments: &Replay) -> Result<ExitCode> {
    let (results, id) = (super::load(&arguments.dir)?, arguments.cell.trim_end_matches('/'));
    let Some(cell) = results.cells.iter().find(|cell| cell.id == id) else {
        let ids: Vec<_> = results.cells.iter().map(|cell| cell.id.as_str()).collect();
        return Err(Error::Usage(format!(
            "{} has no cell `{id}`; its cells are {}",
            arguments.dir.display(),
            ids.join(", ")
        )));
    };
    if cell.arguments.len() < 2 {
        return Err(Error::Usage(format!(
            "cell `{id}` has no saved arguments; its repro line is `{}`",
            cell.repro
        )));
    }
    let mut words = cell.arguments.iter().map(|word| restore(word)).collect::<Result<Vec<_>>>()?;
    // A user's scenario file may have changed since.
    let saved = path::absolute(arguments.dir.join(id).join("scenario.toml")).or_usage(id)?;
    if words[0] == "run" && words[1] != cell.case && saved.is_file() {
        words[1] = saved.to_string_lossy().into();
    }
    let out = path::absolute(Output::new(arguments.out.as_deref(), SystemTime::now())?.folder)
        .or_usage("--out")?;
    words.insert(1, format!("--out={}", out.display()));
    let mut command = Cli::try_parse_from(["streamgate".into()].into_iter().chain(words))
        .or_usage(format_args!("cell `{id}`"))?
        .command;
    if !matches!(command, Command::Run(_) | Command::Bench(_) | Command::Explore(_)) {
        return Err(Error::Usage(format!("cell `{id}` has the arguments of no run")));
    }
    if let Command::Run(run) = &mut command {
        run.is_replay = true;
    }
    progress::say(&format!("Replaying: {}", shell_line(&cell.arguments)));
    // Relative paths were typed there. On another machine they are taken from here.
    let _ = env::set_current_dir(&results.folder);
    tell_differences(&results, cell);
    super::dispatch(command)
}
