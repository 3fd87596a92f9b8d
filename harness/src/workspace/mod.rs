//! The private folder that a command unpacks its libraries into, and keeps its scratch files in.

mod embedded;
mod lease;
mod location;

use std::{
    env,
    fs::Permissions,
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

pub use embedded::unpack;
pub use location::is_valid_for_loader;
use nix::{errno::Errno, sys::statvfs::statvfs};
use streamgate_ordering::Variant;
use tempfile::TempDir;

use self::lease::Lease;
use crate::{
    error::{Error, Result},
    options::{LauncherKind, LauncherOptions},
    progress, variables,
};

/// Begins the error when a library cannot be written into the workspace.
pub const CANNOT_UNPACK: &str = "cannot unpack a library into the temporary folder";
const PREFIX: &str = "streamgate-";

/// A folder that only this user can enter, removed when the command ends.
pub struct Workspace {
    /// The lease is dropped before the folder, since NFS will not remove a folder that holds an open file.
    _lease: Lease,
    folder: TempDir,
}

fn folder_in_variable(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(Into::into)
}

impl Workspace {
    pub fn new() -> Result<Self> {
        let usual = ["/tmp", "/var/tmp"].map(|folder| Some(folder.into()));
        let others = ["XDG_RUNTIME_DIR", "HOME"].map(folder_in_variable);
        Self::create_in_first_usable(
            [folder_in_variable("TMPDIR")].into_iter().chain(usual).chain(others),
            "",
        )
    }

    /// A workspace that the ranks of `launcher` can see. Other nodes have temporary folders of
    /// their own, but must share the current folder.
    pub fn for_ranks(launcher: &LauncherOptions) -> Result<Self> {
        match launcher.kind {
            LauncherKind::Local => Self::new(),
            _ => Self::create_in_first_usable(
                [env::current_dir().ok(), folder_in_variable("HOME")],
                " on every node",
            ),
        }
    }

    fn create_in_first_usable(
        usual: impl IntoIterator<Item = Option<PathBuf>>,
        scope: &str,
    ) -> Result<Self> {
        // On a cluster, every shared folder may lie inside another account's. So a folder that the
        // user names is trusted.
        let (parents, is_trusted): (Vec<_>, _) = match folder_in_variable(variables::WORKSPACE) {
            Some(chosen) => (vec![chosen], true),
            None => (usual.into_iter().flatten().collect(), false),
        };
        let mut refusals = Vec::new();
        for parent in parents {
            match location::check(&parent, is_trusted).and_then(|parent| Self::under(&parent)) {
                Ok(workspace) => {
                    if let Some(refusal) = refusals.first() {
                        progress::say(&format!(
                            "streamgate: using {}, and not {refusal}",
                            parent.display()
                        ));
                    }
                    return Ok(workspace);
                }
                Err(reason) => refusals.push(format!("{} ({reason})", parent.display())),
            }
        }
        refusals.dedup();
        Err(Error::Machine(format!(
            "cannot unpack libraries into {}; set {} to a folder that you trust, and can write to and execute from{scope}",
            refusals.join(", nor "),
            variables::WORKSPACE
        )))
    }

    fn under(parent: &Path) -> io::Result<Self> {
        lease::remove_abandoned(parent, PREFIX);
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)
            // tempfile's message would name a folder that was never made.
            .map_err(|error| io::Error::from(error.kind()))?;
        let lease = Lease::take(folder.path())?;
        // A file system that reports no size, such as a tmpfs without a limit, has enough space.
        let disk = statvfs(folder.path())?;
        let free_bytes = disk.blocks_available() * disk.fragment_size();
        if disk.blocks() > 0 && free_bytes < embedded::total_bytes() {
            return Err(Errno::ENOSPC.into());
        }
        Ok(Self { _lease: lease, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Returns the folder of one embedded tree, which is unpacked when it is first asked for.
    fn tree(&self, name: &str) -> io::Result<PathBuf> {
        let folder = self.path().join(name);
        if !folder.exists() {
            unpack(self.path(), &format!("{name}/"))?;
        }
        Ok(folder)
    }

    fn tool(&self, name: &str) -> io::Result<PathBuf> {
        Ok(self.tree(name)?.join(format!("lib/libstreamgate-{name}.so")))
    }

    pub fn simulator(&self, major: &str) -> io::Result<PathBuf> {
        self.tree(&format!("sim-{major}"))
    }

    pub fn reference(&self, variant: Variant) -> io::Result<PathBuf> {
        Ok(self.tree(&format!("ref-{variant}"))?.join("lib/librccl.so.1"))
    }

    pub fn virtual_device(&self) -> io::Result<PathBuf> {
        self.tool("virtual")
    }

    pub fn sanitizer(&self) -> io::Result<PathBuf> {
        self.tool("sanitizer")
    }

    /// The `LD_AUDIT` library that keeps a process to one copy of each GPU library.
    pub fn one_copy(&self) -> io::Result<PathBuf> {
        self.tool("one-copy")
    }

    pub fn collector(&self) -> io::Result<PathBuf> {
        self.tool("collector")
    }
}
