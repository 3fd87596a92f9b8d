//! `streamgate replay`: runs one cell of a stored run again.

use std::{env, path, process::ExitCode, time::SystemTime};

use streamgate_reports::{self as reports, Cell, Results};
use streamgate_workloads::identity::sha256;

use super::{bench, explore, run};
use crate::{
    cli::{self, release::Replay},
    error::{Context, Error, Result},
    options::{Request, RunRequest},
    progress,
    result_folder::ResultFolder,
    spec::{InputFiles, SavedSpec, restore_secret, shell_line},
    variables,
};

/// The request that runs `cell`, with its secrets taken from this process's environment.
fn request(cell: &Cell) -> Result<Request> {
    let Cell { id, arguments, repro, .. } = cell;
    if let Some(SavedSpec { mut redacted, .. }) = SavedSpec::of(cell) {
        return redacted.restore_secrets().map(|()| redacted.request());
    }
    // A cell that release 0.1.0 saved has no specification, only its arguments.
    if arguments.len() < 2 {
        let problem = format!("cell `{id}` has no saved arguments; its repro line is `{repro}`");
        return Err(Error::Usage(problem));
    }
    let words = arguments.iter().map(|word| restore_secret(word)).collect::<Result<Vec<_>>>()?;
    cli::parse_request(&words).or_usage_error(format_args!("cell `{id}`"))
}

/// Prints each library, input file and variable that has changed since the cell ran.
fn print_differences(results: &Results, cell: &Cell) {
    for library in cell.libraries.iter().filter(|library| !library.stand_in) {
        if sha256(library.path.as_ref()).ok().as_ref() != Some(&library.sha256) {
            progress::say(&format!("{} is not the file that the cell ran on.", library.path));
        }
    }
    if let Some(SavedSpec { redacted, inputs, .. }) = SavedSpec::of(cell) {
        let change = InputFiles::first_change([&inputs].into_iter(), [redacted].into_iter());
        change.iter().for_each(|change| progress::say(&format!("{change}.")));
    }
    variables::differences(&results.environment, &variables::inherited())
        .for_each(|(_, how)| progress::say(&format!("{how}.")));
}

pub fn replay(arguments: &Replay) -> Result<ExitCode> {
    let results = reports::load(&arguments.dir).map_err(Error::usage)?;
    let id = arguments.cell.trim_end_matches('/');
    let Some(cell) = results.cells.iter().find(|cell| cell.id == id) else {
        let ids: Vec<_> = results.cells.iter().map(|cell| cell.id.as_str()).collect();
        return Err(Error::Usage(format!(
            "{} has no cell `{id}`; its cells are {}",
            arguments.dir.display(),
            ids.join(", ")
        )));
    };
    let request = request(cell)?;
    let saved_scenario =
        path::absolute(arguments.dir.join(id).join("scenario.toml")).or_usage_error(id)?;
    let out = ResultFolder::new(arguments.out.as_deref(), SystemTime::now())?.path;
    let out = Some(path::absolute(out).or_usage_error("--out")?);
    progress::say(&format!("Replaying: {}", shell_line(&cell.arguments)));
    // Relative paths are relative to the folder that the run started in. If that folder does not
    // exist, the current folder is used.
    let own_folder = SavedSpec::of(cell).and_then(|spec| spec.folder);
    let _ = env::set_current_dir(own_folder.as_ref().unwrap_or(&results.folder));
    print_differences(&results, cell);
    match request {
        Request::Run(mut request) => {
            // A user's scenario file may have changed since, so the cell's own copy is run.
            if request.filters.iter().any(|filter| *filter != cell.case) && saved_scenario.is_file()
            {
                request.filters = vec![saved_scenario.to_string_lossy().into()];
            }
            run::run(&RunRequest {
                out,
                is_replay: true,
                stack_name: cell.stack_name.clone(),
                ..request
            })
        }
        Request::Bench(mut request) => {
            request.out = out;
            bench::bench(&request)
        }
        Request::Explore(mut request) => {
            request.out = out;
            explore::explore(&request)
        }
    }
}
