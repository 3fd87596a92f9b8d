//! Copies the parts' cell folders, policies and known failures into the merged folder.

use std::{collections::HashMap, fs, io, os::unix::fs::symlink, path::Path};

use streamgate_reports::Cell;
use walkdir::WalkDir;

use super::parts::Part;
use crate::{
    error::{Context, Error, Result},
    result_folder::ResultFolder,
};

/// Copies what `from` holds into the folder `to`. Links stay links, and are not followed.
fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    for entry in WalkDir::new(from).min_depth(1) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        match entry.file_type() {
            kind if kind.is_dir() => fs::create_dir(copy)?,
            kind if kind.is_file() => _ = fs::copy(entry.path(), copy)?,
            kind if kind.is_symlink() => symlink(fs::read_link(entry.path())?, copy)?,
            _ => {}
        }
    }
    Ok(())
}

/// Gives each cell an unused id and a copy of its folder, and points it to its control's new id.
pub fn copy_cells(
    parts: &[Part],
    mut cells: Vec<(usize, Cell)>,
    replaced: &[(usize, String, usize)],
    folder: &mut ResultFolder,
) -> Result<Vec<Cell>> {
    let mut new_ids = HashMap::new();
    for (index, cell) in &mut cells {
        let part = &parts[*index];
        let from = cell.folder_in(&part.folder).ok_or_else(|| {
            Error::Usage(format!("in {}, the id `{}` is no folder's name", part.name(), cell.id))
        })?;
        let (id, to) = folder.add_cell_named(&cell.id)?;
        // A folder that was downloaded without its logs still has its results.
        if from.is_dir() {
            copy_folder(&from, &to)
                .or_machine_error(format_args!("cannot copy {}", from.display()))?;
        }
        new_ids.insert((*index, std::mem::replace(&mut cell.id, id.clone())), id);
    }
    for (part, id, kept) in replaced {
        new_ids.insert((*part, id.clone()), cells[*kept].1.id.clone());
    }
    let link = |(part, mut cell): (usize, Cell)| {
        cell.control_id = cell.control_id.and_then(|id| new_ids.get(&(part, id)).cloned());
        cell
    };
    Ok(cells.into_iter().map(link).collect())
}

/// Copies each different policy and file of known failures. The second gets `-2` in its name.
pub fn copy_rules(parts: &[Part], out: &Path) -> Result<()> {
    for stem in ["policy", "known-failures"] {
        let mut copied = Vec::new();
        let files = parts.iter().map(|part| part.folder.join(format!("{stem}.toml")));
        for file in files.filter(|file| file.is_file()) {
            let subject = format!("cannot copy {}", file.display());
            let bytes = fs::read(&file).or_usage_error(&subject)?;
            if !copied.contains(&bytes) {
                let number = (!copied.is_empty()).then(|| format!("-{}", copied.len() + 1));
                let name = format!("{stem}{}.toml", number.unwrap_or_default());
                fs::write(out.join(name), &bytes).or_machine_error(&subject)?;
                copied.push(bytes);
            }
        }
    }
    Ok(())
}
