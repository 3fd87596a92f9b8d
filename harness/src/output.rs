//! The result folder of a run.

use std::{
    collections::HashSet,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use streamgate_reports::{self as reports, Results};

use crate::error::{Context, Error, Result};

const DEFAULT_PARENT: &str = "streamgate-results";
/// Of each part of an id, the end is kept: that is where paths differ.
const LONGEST_PART: usize = 48;

pub struct Output {
    pub folder: PathBuf,
    ids: HashSet<String>,
    _lock: File,
}

/// Makes `folder` if need be. One that holds anything is refused, so that no result is overwritten.
pub fn claim(folder: &Path) -> Result<()> {
    let subject = format!("cannot use {} for output", folder.display());
    fs::create_dir_all(folder).or_usage(&subject)?;
    match fs::read_dir(folder).or_usage(&subject)?.next() {
        None => Ok(()),
        Some(_) => Err(Error::Usage(format!("{subject}: it is not empty; name a new folder"))),
    }
}

impl Output {
    pub fn new(chosen: Option<&Path>, started: SystemTime) -> Result<Self> {
        let folder = match chosen {
            Some(folder) => claim(folder).map(|()| folder.into())?,
            None => fresh_folder(started).or_usage(format_args!(
                "cannot make a folder in {DEFAULT_PARENT}; name one with --out"
            ))?,
        };
        Self::lock(folder)
    }

    /// Where the file system has no locks, we go on without one.
    fn lock(folder: PathBuf) -> Result<Self> {
        let subject = format!("cannot use {} for output", folder.display());
        let lock = File::open(&folder).or_usage(&subject)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                Err(Error::Usage(format!("{subject}: another run is using it")))
            }
            _ => Ok(Self { folder, ids: HashSet::new(), _lock: lock }),
        }
    }

    /// Opens a folder that may hold a stopped run, and returns that run.
    pub fn reopen(folder: &Path) -> Result<(Self, Option<Results>)> {
        let subject = format!("cannot resume in {}", folder.display());
        fs::create_dir_all(folder).or_usage(&subject)?;
        let mut output = Self::lock(folder.into())?;
        if !reports::has_results(folder) {
            reports::remove_drafts(folder);
            return claim(folder).map(|()| (output, None));
        }
        let results = reports::load(folder).or_usage(&subject)?;
        reports::remove_drafts(folder);
        output.ids.extend(results.cells.iter().map(|cell| cell.id.clone()));
        Ok((output, Some(results)))
    }

    /// A new id made of `parts`, and its folder.
    pub fn reserve(&mut self, parts: &[&str]) -> Result<(String, PathBuf)> {
        let base = parts
            .iter()
            .filter(|part| !part.is_empty())
            .map(|part| slug(part))
            .collect::<Vec<_>>()
            .join("_");
        let mut ids =
            (1..).map(|copy| if copy == 1 { base.clone() } else { format!("{base}_{copy}") });
        let id = ids.find(|id| self.ids.insert(id.clone())).expect("some number is free");
        let folder = self.folder.join(&id);
        // It can only be that of a cell that a stopped run did not finish.
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).or_machine(format_args!("cannot make {}", folder.display()))?;
        Ok((id, folder))
    }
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

/// Lower-case letters, digits and single hyphens.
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
        let mut output = Output::new(Some(root.path()), SystemTime::now()).unwrap();
        let ids = [["a/b", "ref:tag"], ["a b", "ref/tag"], ["../..", "é"]]
            .map(|parts| output.reserve(&parts).unwrap().0);
        assert_eq!(ids, ["a-b_ref-tag", "a-b_ref-tag_2", "x_x"]);
        assert!(claim(root.path()).unwrap_err().to_string().contains("not empty"));
    }
}
