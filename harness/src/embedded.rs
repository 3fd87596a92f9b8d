//! The shared libraries inside this binary, and the private folder that a command unpacks them into.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use nix::sys::statvfs::{FsFlags, statvfs};
use streamgate_ordering::Variant;
use tempfile::TempDir;

use crate::{
    cli::Launching,
    error::{Context, Error, Result},
    launch::Starter,
};

const LIBRARIES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// Writes every library under `root`, each kind as a tree of its own, and returns their paths.
pub fn unpack(root: &Path) -> io::Result<Vec<PathBuf>> {
    let write = |&(name, bytes): &(&str, &[u8])| {
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap_or(root))?;
        fs::write(&path, bytes).map(|()| path)
    };
    LIBRARIES.iter().map(write).collect()
}

/// A folder that only this user can enter, removed when the command ends.
pub struct Workspace {
    folder: TempDir,
}

impl Workspace {
    pub fn new() -> Result<Self> {
        Self::under(&env::temp_dir(), "set TMPDIR to another folder")
    }

    /// Other nodes have temporary folders of their own, but must share the current one.
    pub fn for_ranks(launching: &Launching) -> Result<Self> {
        match launching.launcher {
            Starter::Local => Self::new(),
            _ => Self::under(
                &env::current_dir().or_machine("cannot find the current folder")?,
                "change to another folder that all nodes share",
            ),
        }
    }

    fn under(parent: &Path, remedy: &str) -> Result<Self> {
        let problem = format!("cannot use {} for libraries; {remedy}", parent.display());
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("streamgate-")
            .permissions(private)
            .tempdir_in(parent)
            .or_machine(&problem)?;
        if statvfs(folder.path()).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_NOEXEC)) {
            return Err(Error::Machine(format!("{problem}: it is mounted noexec")));
        }
        if !crate::launch::loader_can_take(folder.path()) {
            return Err(Error::Machine(format!(
                "{problem}: LD_PRELOAD cannot hold a path with a space, a colon, a semicolon or a $"
            )));
        }
        unpack(folder.path()).or_machine(&problem)?;
        Ok(Self { folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn simulator(&self, major: &str) -> PathBuf {
        self.path().join(format!("sim-{major}"))
    }

    pub fn reference(&self, variant: Variant) -> PathBuf {
        self.path().join(format!("ref-{variant}/lib/librccl.so.1"))
    }

    pub fn virtual_device(&self) -> PathBuf {
        self.path().join("virtual/lib/libstreamgate-virtual.so")
    }

    pub fn sanitizer(&self) -> PathBuf {
        self.path().join("sanitizer/lib/libstreamgate-sanitizer.so")
    }

    pub fn collector(&self) -> PathBuf {
        self.path().join("collector/lib/libstreamgate-collector.so")
    }
}
