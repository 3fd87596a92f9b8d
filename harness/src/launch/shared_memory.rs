//! Removes the shared memory of ranks that could not remove it themselves.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use nix::unistd::Pid;
use streamgate_workloads::identity::mapped_files;

const FOLDER: &str = "/dev/shm";

/// Sweeps when dropped. It touches only segments that are known to be this job's.
pub struct Sweeper {
    /// How the names of the reference library's segments begin.
    prefix: String,
    mapped: BTreeSet<PathBuf>,
}

fn name_starts(path: &Path, start: &str) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(start))
}

impl Sweeper {
    pub fn new(tag: &str) -> Self {
        Self { prefix: format!("streamgate-{tag}-"), mapped: BTreeSet::new() }
    }

    /// RCCL and NCCL give their segments random names, so only a rank's own map shows whose they are.
    pub fn note_mappings(&mut self, pid: Pid) {
        let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap_or_default();
        let theirs =
            |path: &&Path| path.parent() == Some(FOLDER.as_ref()) && name_starts(path, "nccl-");
        self.mapped.extend(mapped_files(&maps).filter(theirs).map(Into::into));
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        let tagged = fs::read_dir(FOLDER)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| name_starts(path, &self.prefix));
        tagged.chain(self.mapped.iter().cloned()).for_each(|path| _ = fs::remove_file(path));
    }
}
