//! A file lock that distinguishes a workspace in use from one whose command was killed.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use nix::unistd::geteuid;

/// A lock on a file in a workspace. The kernel releases it however the process ends.
pub struct Lease {
    _file: File,
}

/// The lease's file is named after this boot, since a lock that another node holds may not show here.
fn path(workspace: &Path) -> Option<PathBuf> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(workspace.join(format!("lease-{}", boot.trim())))
}

impl Lease {
    /// Locks the file before renaming it, so that a clean-up never removes a live workspace. On a
    /// file system with no locks the file keeps its first name, and the workspace is never removed.
    pub fn take(workspace: &Path) -> io::Result<Self> {
        let unnamed = workspace.join("lease");
        let file = File::create(&unnamed)?;
        if let Some(path) = path(workspace).filter(|_| file.try_lock().is_ok()) {
            fs::rename(unnamed, path)?;
        }
        Ok(Self { _file: file })
    }
}

/// Removes this user's workspaces in `parent` whose leases nobody holds.
pub fn remove_abandoned(parent: &Path, prefix: &str) {
    let is_ours = |entry: &fs::DirEntry| {
        entry.file_name().to_string_lossy().starts_with(prefix)
            && entry
                .metadata()
                .is_ok_and(|found| found.is_dir() && found.uid() == geteuid().as_raw())
    };
    for entry in fs::read_dir(parent).into_iter().flatten().flatten().filter(is_ours) {
        let lease =
            path(&entry.path()).and_then(|path| File::options().write(true).open(path).ok());
        if lease.is_some_and(|lease| lease.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_folder_whose_lease_has_lapsed_is_removed() {
        let parent = tempfile::tempdir().unwrap();
        let folders = ["x-held", "x-lapsed", "x-results"].map(|name| parent.path().join(name));
        folders.iter().for_each(|folder| fs::create_dir(folder).unwrap());
        let _held = Lease::take(&folders[0]).unwrap();
        fs::write(path(&folders[1]).unwrap(), "").unwrap();
        remove_abandoned(parent.path(), "x-");
        assert_eq!(folders.map(|folder| folder.exists()), [true, false, true]);
    }
}
