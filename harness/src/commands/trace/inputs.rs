//! Finds the traces that a command line names.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use streamgate_trace::{PackedTrace, ROCPROF_TABLES, ReadError};
use walkdir::WalkDir;

use crate::error::{Context, Result};

/// One file that may be a trace.
pub struct Input {
    pub path: PathBuf,
    /// The indices of the command-line paths that name this file or a folder around it.
    pub arguments: Vec<usize>,
    /// The canonical path, which shows whether two arguments name the same file.
    canonical_path: PathBuf,
    pub is_from_folder: bool,
}

impl Input {
    /// The file at `member` in this archive, which is treated like a file in a folder.
    pub fn member(&self, member: &Path) -> Self {
        Self {
            path: self.path.join(member),
            arguments: self.arguments.clone(),
            canonical_path: self.canonical_path.join(member),
            is_from_folder: true,
        }
    }

    /// Whether `error` only means that a file found in a folder is not a trace. Such a file is
    /// skipped.
    pub fn is_unrelated_file(&self, error: &ReadError) -> bool {
        let is_named_like_a_trace = PackedTrace::is_named_like_one(&self.path);
        self.is_from_folder
            && (matches!(error, ReadError::Other(_))
                || matches!(error, ReadError::Unknown(_)) && !is_named_like_a_trace)
    }

    /// Whether this is the `PID.problem` file that `profile` leaves for a process that it could not
    /// trace.
    pub fn is_problem_file(&self) -> bool {
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        self.path.extension().is_some_and(|ending| ending == "problem")
            && stem.parse::<u32>().is_ok()
    }

    /// The path prefix that all tables of this file's rocprofv3 run share. `None` for any other
    /// file.
    pub fn run(&self) -> Option<String> {
        let name = self.path.file_name()?.to_string_lossy();
        let stem = ROCPROF_TABLES.iter().find_map(|table| {
            name.trim_end_matches(".gz").trim_end_matches(".zst").strip_suffix(table)
        })?;
        let folder = Path::new(".").join(self.path.parent()?);
        let folder = folder.canonicalize().unwrap_or(folder);
        Some(folder.join(stem).to_string_lossy().into())
    }

    /// The rank in the file's name, such as 3 for `rank3.json` or `rank-3.json`.
    pub fn rank_in_name(&self) -> Option<u32> {
        let name = self.path.file_name()?.to_string_lossy().to_lowercase();
        let digits = name.rsplit_once("rank")?.1.trim_start_matches(['-', '_']);
        digits.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
    }
}

/// Lists the files under `folder` in name order, without hidden ones.
pub(super) fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_shown = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
    };
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_shown);
    let entries =
        entries.collect::<std::result::Result<Vec<_>, _>>().or_usage_error(folder.display())?;
    Ok(entries
        .into_iter()
        .map(walkdir::DirEntry::into_path)
        .filter(|path| path.is_file())
        .collect())
}

/// Removes each `perfetto_trace.json.gz` that stands beside the trace of which JAX made it a copy.
pub(super) fn remove_jax_copies<T>(files: &mut Vec<T>, path: impl Fn(&T) -> &Path) {
    let copies: BTreeSet<PathBuf> = (files.iter().map(&path))
        .filter(|path| path.to_string_lossy().ends_with(".trace.json.gz"))
        .map(|path| path.with_file_name("perfetto_trace.json.gz"))
        .collect();
    files.retain(|file| !copies.contains(path(file)));
}

/// Groups the files under `paths` by run. A run is a single file, or the tables that rocprofv3
/// wrote side by side.
pub fn runs(paths: &[PathBuf]) -> Result<Vec<Vec<Input>>> {
    let (mut runs, mut known) = (Vec::<Vec<Input>>::new(), BTreeMap::new());
    for (argument, path) in paths.iter().enumerate() {
        let is_from_folder = path.is_dir();
        let mut files = if is_from_folder { files_in(path)? } else { vec![path.clone()] };
        remove_jax_copies(&mut files, |path| path);
        for path in files {
            let canonical_path = path.canonicalize().unwrap_or_else(|_| path.clone());
            let input = Input { path, arguments: vec![argument], canonical_path, is_from_folder };
            let index = *known
                .entry(input.run().ok_or_else(|| input.canonical_path.clone()))
                .or_insert(runs.len());
            runs.resize_with(runs.len().max(index + 1), Vec::new);
            match runs[index].iter_mut().find(|other| other.canonical_path == input.canonical_path)
            {
                Some(same) => same.arguments.push(argument),
                None => runs[index].push(input),
            }
        }
    }
    Ok(runs)
}
