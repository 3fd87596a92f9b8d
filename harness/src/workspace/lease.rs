//! Tells a workspace that is in use from one whose command was killed.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use nix::unistd::geteuid;

/// A lock, which the kernel lets go of however its process ends.
pub struct Lease {
    _file: File,
}

/// Named after this boot, since a lock that another node holds may not show here.
fn path(workspace: &Path) -> Option<PathBuf> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(workspace.join(format!("lease-{}", boot.trim())))
}

impl Lease {
    /// It gets its name only once it is locked. Where there are no locks, the folder never looks abandoned.
    pub fn take(workspace: &Path) -> io::Result<Self> {
        let draft = workspace.join("lease");
        let file = File::create(&draft)?;
        if let Some(path) = path(workspace).filter(|_| file.try_lock().is_ok()) {
            fs::rename(draft, path)?;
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
