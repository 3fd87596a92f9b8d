//! `streamgate merge`: one result folder from the shards of a run, or from runs on different stacks.

mod files;
mod header;
mod parts;
mod runs;
mod shards;

use std::{path::Path, process::ExitCode};

use streamgate_reports as reports;

use self::parts::{Merged, Part};
use crate::{
    cli::nightly::Merge,
    error::{Error, Result},
    progress,
    result_folder::ResultFolder,
    session::summarise,
};

fn load(folder: &Path) -> Result<Part> {
    Ok(Part { folder: folder.into(), results: reports::load(folder).map_err(Error::usage)? })
}

pub fn merge(Merge { folders, out }: &Merge) -> Result<ExitCode> {
    let (present, mut absent): (Vec<_>, Vec<_>) =
        folders.iter().cloned().partition(|folder| reports::has_results(folder));
    let mut parts = present.iter().map(|folder| load(folder)).collect::<Result<Vec<_>>>()?;
    if header::common_folder(&parts).is_none() {
        parts.iter_mut().for_each(Part::save_folder_in_cells);
    }
    let merged = if parts.iter().any(|part| part.results.shard.is_some()) {
        // A runner that lacks the policy's target saves results before it knows its share.
        let never_began =
            |part: &mut Part| part.results.shard.is_none() && part.results.cells.is_empty();
        absent.extend(parts.extract_if(.., never_began).map(|part| part.folder));
        shards::merge(&mut parts, &absent)?
    } else {
        // A folder without results is a run that did not start. Any other path is a mistake.
        if let Some(mistake) = absent.iter().find(|folder| parts.is_empty() || !folder.is_dir()) {
            load(mistake)?;
        }
        runs::merge(&mut parts, &absent)?
    };
    let mut folder = ResultFolder::claim(out)?;
    let Merged { mut results, cells, replaced, rulings } = merged;
    results.cells = files::copy_cells(&parts, cells, &replaced, &mut folder)?;
    files::copy_rules(&parts, out)?;
    let kept = results.gate.as_mut().map_or(&mut results.rulings, |gate| &mut gate.rulings);
    for ruling in rulings {
        if !kept.contains(&ruling) {
            kept.push(ruling);
        }
    }
    reports::save(&results, out).map_err(|error| Error::Machine(error.to_string()))?;
    let code = summarise(&results);
    progress::say(&format!("Reports are in {}", out.display()));
    Ok(code)
}
