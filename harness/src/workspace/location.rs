//! Whether a folder is fit to hold libraries that this user's processes will load.

use std::{
    fs, io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use nix::{
    sys::statvfs::{FsFlags, statvfs},
    unistd::{Group, User, geteuid},
};

const STICKY: u32 = 0o1000;
const GROUP_WRITES: u32 = 0o020;
const ALL_WRITE: u32 = 0o002;
/// In a user namespace, the owner that is shown for all users outside it, the real root included.
const UNMAPPED: u32 = 65534;

/// Whether a path is valid in `LD_PRELOAD` and `LD_LIBRARY_PATH`, which have no way to quote.
pub fn is_valid_for_loader(path: &Path) -> bool {
    !path.as_os_str().as_bytes().iter().any(|byte| b" :;$\t\n".contains(byte))
}

/// Checks `folder`, and returns it with its links resolved, so that no link can be changed later.
/// The owners and permissions of a trusted folder are not checked.
pub fn check(folder: &Path, is_trusted: bool) -> io::Result<PathBuf> {
    let folder = folder.canonicalize()?;
    if statvfs(&folder)?.flags().contains(FsFlags::ST_NOEXEC) {
        return Err(io::Error::other("it is mounted noexec"));
    }
    if !is_valid_for_loader(&folder) {
        return Err(io::Error::other(
            "LD_PRELOAD cannot hold a space, a colon, a semicolon or a $",
        ));
    }
    // Whoever can rename a folder above the workspace can replace the libraries in it.
    for above in folder.ancestors().filter(|_| !is_trusted) {
        let found = fs::metadata(above)?;
        if let Some(weakness) = weakness(found.uid(), found.gid(), found.mode()) {
            return Err(io::Error::other(format!("{} {weakness}", above.display())));
        }
    }
    Ok(folder)
}

/// How another user could tamper with a folder that has this owner, group and mode, if they could.
fn weakness(owner: u32, group: u32, mode: u32) -> Option<&'static str> {
    let is_open = mode & ALL_WRITE != 0 || mode & GROUP_WRITES != 0 && !is_private(group);
    let is_trusted =
        [0, geteuid().as_raw()].contains(&owner) || owner == UNMAPPED && is_in_user_namespace();
    if !is_trusted {
        Some("belongs to another user, who could replace the libraries")
    } else if is_open && mode & STICKY == 0 {
        Some("lets other users replace the libraries, since it is writable and not sticky")
    } else {
        None
    }
}

/// Whether `group` is root's, or the one that many systems make for each user alone.
fn is_private(group: u32) -> bool {
    match (Group::from_gid(group.into()), User::from_uid(geteuid())) {
        (Ok(Some(group)), Ok(Some(user))) => {
            (group.gid.as_raw() == 0 || group.name == user.name)
                && group.mem.iter().all(|member| *member == user.name)
        }
        _ => false,
    }
}

fn is_in_user_namespace() -> bool {
    fs::read_to_string("/proc/self/uid_map").is_ok_and(|map| !map.contains(&u32::MAX.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_safe_only_if_no_other_user_can_rename_what_is_in_it() {
        let (me, stranger) = (geteuid().as_raw(), 54_321);
        let is_safe = |(owner, mode)| weakness(owner, stranger, mode).is_none();
        assert!([(me, 0o700), (me, 0o755), (0, 0o755), (0, 0o1777)].into_iter().all(is_safe));
        let unsafe_ones =
            [(me, 0o777), (me, 0o775), (0, 0o777), (stranger, 0o755), (stranger, 0o1777)];
        assert!(!unsafe_ones.into_iter().any(is_safe));
    }
}
