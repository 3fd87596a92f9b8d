//! The runtime that a run holds constant.

use std::{
    env,
    path::{Path, PathBuf},
};

use streamgate_gpu::Api;

use super::library::{Library, find_in_tree, not_in_tree};
use crate::{
    embedded::Workspace,
    error::{Context, Error, Result},
    target::Target,
};

const HIP: &str = "libamdhip64.so";
/// Tried in this order, after `ROCM_PATH`.
const USUAL_TREES: [&str; 3] = ["/opt/rocm", "/opt/rocm/core", "/usr"];

#[derive(Clone, Debug)]
pub struct Runtime {
    pub target: Target,
    /// As the user typed it.
    pub label: String,
    /// Whether `--rocm` must be given to get this runtime again.
    pub is_tree: bool,
    /// The file to preload. Without one, the loader's own search decides.
    pub library: Option<Library>,
    /// The collective library that comes with it: a path, or a name for the loader to search for.
    pub own_collectives: Option<PathBuf>,
}

impl Runtime {
    /// What `--rocm` names.
    pub fn named(name: &str, asked: Target, workspace: &Workspace) -> Result<Self> {
        let (target, tree) = match name.strip_prefix("sim:") {
            Some(major @ ("6" | "7")) => (Target::Sim, workspace.simulator(major)),
            Some(_) => {
                return Err(Error::Usage(format!(
                    "--rocm {name}: the simulator is sim:6 or sim:7"
                )));
            }
            None => (Target::Rocm, name.into()),
        };
        if asked != Target::Auto && asked != target {
            return Err(Error::Usage(format!(
                "--rocm {name} belongs to --target {target}, not to --target {asked}"
            )));
        }
        tree.read_dir().or_usage(format_args!("cannot use {name} as a ROCm tree"))?;
        let library =
            Library::open(name, &find_in_tree(&tree, HIP).ok_or_else(|| not_in_tree(name, HIP))?)?;
        let own_collectives = find_in_tree(&tree, "librccl.so");
        Ok(Self {
            target,
            label: name.into(),
            is_tree: true,
            library: Some(library),
            own_collectives,
        })
    }

    pub fn default_for(target: Target, workspace: &Workspace) -> Result<Self> {
        let searched = |collectives: &str| Self {
            target,
            label: target.to_string(),
            is_tree: false,
            library: None,
            own_collectives: Some(collectives.into()),
        };
        match target {
            Target::Auto | Target::Sim => Self::named("sim:7", Target::Sim, workspace),
            Target::Cuda => Ok(searched("libnccl.so.2")),
            Target::Rocm => {
                let trees = env::var("ROCM_PATH")
                    .into_iter()
                    .filter(|tree| !tree.is_empty())
                    .chain(USUAL_TREES.map(Into::into));
                let installed =
                    trees.into_iter().find(|tree| find_in_tree(Path::new(tree), HIP).is_some());
                installed.map_or_else(
                    || Ok(searched("librccl.so.1")),
                    |tree| Self::named(&tree, target, workspace),
                )
            }
        }
    }

    pub fn api(&self) -> Api {
        if self.target == Target::Cuda { Api::Cuda } else { Api::Hip }
    }
}
