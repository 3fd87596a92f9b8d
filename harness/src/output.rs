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
/// Of each part of an id, the end is kept: that is where paths differ.
const LONGEST_PART: usize = 48;
/// In bytes.
const LEAST_ROOM: usize = 256 << 10;

pub struct Output {
    pub folder: PathBuf,
    ids: HashSet<String>,
    _lock: File,
}

impl Output {
    pub fn new(chosen: Option<&Path>, started: SystemTime) -> Result<Self> {
        match chosen {
            Some(folder) => Self::claim(folder),
            None => Self::lock(fresh_folder(started).or_usage(format_args!(
                "cannot make a folder in {DEFAULT_PARENT}; name one with --out"
            ))?),
        }
    }

    /// Makes `folder` if need be. One that holds anything is refused, so that no result is overwritten.
    pub fn claim(folder: &Path) -> Result<Self> {
        Self::lock(folder.into())?.if_empty()
    }

    fn if_empty(self) -> Result<Self> {
        let subject = format!("cannot use {} for output", self.folder.display());
        // The root of a volume has this from the start.
        let is_content = |entry: &fs::DirEntry| entry.file_name() != "lost+found";
        match fs::read_dir(&self.folder).or_usage(&subject)?.flatten().find(is_content) {
            None => Ok(self),
            Some(_) if reports::has_results(&self.folder) => Err(Error::Usage(format!(
                "{subject}: it is not empty; name a new folder, or continue its run by adding --resume to the command that began it"
            ))),
            Some(_) => Err(Error::Usage(format!("{subject}: it is not empty; name a new folder"))),
        }
    }

    /// Where the file system has no locks, we go on without one.
    fn lock(folder: PathBuf) -> Result<Self> {
        let subject = format!("cannot use {} for output", folder.display());
        fs::create_dir_all(&folder).or_usage(&subject)?;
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
        let mut output = Self::lock(folder.into())?;
        if !reports::has_results(folder) {
            reports::remove_drafts(folder);
            return output.if_empty().map(|output| (output, None));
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

/// Whatever wrote to a disk that is full now may have lost some of it, so none of that is evidence.
/// It writes, since neither a quota nor a size limit shows in the count of free blocks.
pub fn require_room(folder: &Path) -> Result<()> {
    tempfile::tempfile_in(folder)
        .and_then(|mut file| file.write_all(&vec![0; LEAST_ROOM]))
        .or_machine(format_args!("cannot write into {}", folder.display()))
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
        assert!(output.if_empty().is_err_and(|error| error.to_string().contains("not empty")));
    }
}
