//! The result folder of a run.

use std::{
    collections::HashSet,
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use streamgate_reports::{self as reports, Results};

use crate::error::{Context, Error, Result};

const DEFAULT_PARENT: &str = "streamgate-results";
/// The longest part of a cell's id. A longer part keeps only its end, which is where paths differ.
const LONGEST_PART: usize = 48;
/// A disk with fewer free bytes than this counts as full.
const LEAST_FREE_SPACE: usize = 256 << 10;

/// A result folder, locked against other runs.
pub struct ResultFolder {
    pub path: PathBuf,
    /// The ids of the cells in the folder.
    ids: HashSet<String>,
    _lock: File,
}

impl ResultFolder {
    /// Uses the folder that the user chose, or makes one that is named after the time.
    pub fn new(chosen: Option<&Path>, started: SystemTime) -> Result<Self> {
        match chosen {
            Some(folder) => Self::claim(folder),
            None => Self::lock(fresh_folder(started).or_usage_error(format_args!(
                "cannot make a folder in {DEFAULT_PARENT}; name one with --out"
            ))?),
        }
    }

    /// Makes `folder` if need be. A folder that holds anything is refused, so that no result is overwritten.
    pub fn claim(folder: &Path) -> Result<Self> {
        Self::lock(folder.into())?.require_empty()
    }

    fn require_empty(self) -> Result<Self> {
        let subject = format!("cannot use {} for output", self.path.display());
        // The root of a volume has `lost+found` from the start.
        let is_content = |entry: &fs::DirEntry| entry.file_name() != "lost+found";
        match fs::read_dir(&self.path).or_usage_error(&subject)?.flatten().find(is_content) {
            None => Ok(self),
            Some(_) if reports::has_results(&self.path) => Err(Error::Usage(format!(
                "{subject}: it is not empty; name a new folder, or continue its run by adding --resume to the command that began it"
            ))),
            Some(_) => Err(Error::Usage(format!("{subject}: it is not empty; name a new folder"))),
        }
    }

    /// Locks the folder, unless its file system has no locks.
    fn lock(folder: PathBuf) -> Result<Self> {
        let subject = format!("cannot use {} for output", folder.display());
        fs::create_dir_all(&folder).or_usage_error(&subject)?;
        let lock = File::open(&folder).or_usage_error(&subject)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                Err(Error::Usage(format!("{subject}: another run is using it")))
            }
            _ => Ok(Self { path: folder, ids: HashSet::new(), _lock: lock }),
        }
    }

    /// Opens a folder that may hold a stopped run, and returns that run.
    pub fn reopen(folder: &Path) -> Result<(Self, Option<Results>)> {
        let subject = format!("cannot resume in {}", folder.display());
        let mut output = Self::lock(folder.into())?;
        if !reports::has_results(folder) {
            reports::remove_drafts(folder);
            return output.require_empty().map(|output| (output, None));
        }
        let results = reports::load(folder).or_usage_error(&subject)?;
        reports::remove_drafts(folder);
        output.ids.extend(results.cells.iter().map(|cell| cell.id.clone()));
        Ok((output, Some(results)))
    }

    /// Makes an unused cell id of `parts`, and creates the cell's folder.
    pub fn add_cell(&mut self, parts: &[impl AsRef<str>]) -> Result<(String, PathBuf)> {
        let base = parts
            .iter()
            .map(AsRef::as_ref)
            .filter(|part| !part.is_empty())
            .map(slug)
            .collect::<Vec<_>>()
            .join("_");
        self.add_cell_named(&base)
    }

    /// Makes an unused cell id that is `base` or begins with it, and creates the cell's folder.
    pub fn add_cell_named(&mut self, base: &str) -> Result<(String, PathBuf)> {
        let mut ids =
            (1..).map(|copy| if copy == 1 { base.into() } else { format!("{base}_{copy}") });
        let id = ids.find(|id| self.ids.insert(id.clone())).expect("some number is free");
        let folder = self.path.join(&id);
        // A folder of this name can only belong to a cell that a stopped run did not finish.
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder)
            .or_machine_error(format_args!("cannot make {}", folder.display()))?;
        Ok((id, folder))
    }
}

/// Fails if the disk of `folder` is full, since what was written to it may then be incomplete.
/// The check writes a file, since neither a quota nor a size limit shows in the count of free blocks.
pub fn require_free_space(folder: &Path) -> Result<()> {
    tempfile::tempfile_in(folder)
        .and_then(|mut file| file.write_all(&vec![0; LEAST_FREE_SPACE]))
        .or_machine_error(format_args!("cannot write into {}", folder.display()))
}

fn fresh_folder(started: SystemTime) -> io::Result<PathBuf> {
    fs::create_dir_all(DEFAULT_PARENT)?;
    let time = humantime::format_rfc3339_seconds(started).to_string().replace([':', '-'], "");
    for copy in 1.. {
        let folder = Path::new(DEFAULT_PARENT).join(if copy == 1 {
            time.clone()
        } else {
            format!("{time}-{copy}")
        });
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => return made.map(|()| folder),
        }
    }
    unreachable!("some number is free")
}

/// Reduces `text` to lower-case letters, digits and single hyphens.
fn slug(text: &str) -> String {
    let words: Vec<_> = text
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let slug = words.join("-").to_ascii_lowercase();
    if slug.is_empty() {
        "x".into()
    } else {
        slug[slug.len().saturating_sub(LONGEST_PART)..].trim_start_matches('-').into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_unique_and_stay_inside_the_folder() {
        let root = tempfile::tempdir().unwrap();
        let mut output = ResultFolder::new(Some(root.path()), SystemTime::now()).unwrap();
        let ids = [["a/b", "ref:tag"], ["a b", "ref/tag"], ["../..", "é"]]
            .map(|parts| output.add_cell(&parts).unwrap().0);
        assert_eq!(ids, ["a-b_ref-tag", "a-b_ref-tag_2", "x_x"]);
        assert!(output.require_empty().is_err_and(|error| error.to_string().contains("not empty")));
    }
}
