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
pub use location::loader_can_take;
use streamgate_ordering::Variant;
use tempfile::TempDir;

use self::lease::Lease;
use crate::{
    cli::{Launching, Starter},
    error::{Error, Result},
    progress, variables,
};

const PREFIX: &str = "streamgate-";

/// A folder that only this user can enter, removed when the command ends.
pub struct Workspace {
    /// Dropped first, since NFS will not remove a folder that holds an open file.
    _lease: Lease,
    folder: TempDir,
}

fn named(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(Into::into)
}

impl Workspace {
    pub fn new() -> Result<Self> {
        let usual = ["/tmp", "/var/tmp"].map(|folder| Some(folder.into()));
        let others = ["XDG_RUNTIME_DIR", "HOME"].map(named);
        Self::in_first_of([named("TMPDIR")].into_iter().chain(usual).chain(others), "")
    }

    /// Other nodes have temporary folders of their own, but must share the current one.
    pub fn for_ranks(launching: &Launching) -> Result<Self> {
        match launching.launcher {
            Starter::Local => Self::new(),
            _ => Self::in_first_of([env::current_dir().ok(), named("HOME")], " on every node"),
        }
    }

    fn in_first_of(usual: impl IntoIterator<Item = Option<PathBuf>>, scope: &str) -> Result<Self> {
        // On a cluster every shared folder may lie in one of some other account. The user can vouch for that.
        let (parents, is_trusted): (Vec<_>, _) = match named(variables::WORKSPACE) {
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
            // Its own message would name a folder that was never made.
            .map_err(|error| io::Error::from(error.kind()))?;
        let lease = Lease::take(folder.path())?;
        unpack(folder.path()).map(|_| Self { _lease: lease, folder })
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

    pub fn one_copy(&self) -> PathBuf {
        self.path().join("one-copy/lib/libstreamgate-one-copy.so")
    }

    pub fn collector(&self) -> PathBuf {
        self.path().join("collector/lib/libstreamgate-collector.so")
    }
}
