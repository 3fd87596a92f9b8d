//! `streamgate report`: prints a stored run's summary, and writes its reports again.

use std::{
    io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use streamgate_reports::{self as reports, Changes};

use crate::{
    error::{Error, Result, exit_code},
    progress,
    session::summarise,
};

pub fn report(folder: &Path, history: &[PathBuf]) -> Result<ExitCode> {
    let load = |folder: &Path| reports::load(folder).map_err(Error::usage);
    let (results, history) =
        (load(folder)?, history.iter().map(|folder| load(folder)).collect::<Result<Vec<_>>>()?);
    if let Err(error) = reports::save_reports(&results, folder, &history) {
        progress::say(&format!("streamgate: the reports were not written again: {error}"));
    }
    let Some(changes) = Changes::since(&results, &history) else {
        if !history.is_empty() {
            progress::say("No run of --history started before this one, so no changes are listed.");
        }
        return Ok(summarise(&results));
    };
    let colour = progress::wants_colour(&io::stdout());
    progress::print(&changes.terminal_with_summary(&results, colour));
    Ok(exit_code(results.verdict()))
}
