//! The runtime that a run holds constant.

use std::path::PathBuf;

use streamgate_gpu::Api;

use super::{Library, tree};
use crate::{
    cli::Place,
    error::{Context, Error, Result},
    target::Target,
    workspace::Workspace,
};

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
    /// The dynamic loader that ranks must be started through.
    pub loader: Option<PathBuf>,
    /// What the virtual device presents.
    pub device: Option<VirtualDevice>,
}

#[derive(Clone, Debug)]
pub struct VirtualDevice {
    pub gpus: u32,
    pub chip: String,
}

impl Runtime {
    /// What `--rocm` names.
    pub fn named(name: &str, place: &Place, workspace: &Workspace) -> Result<Self> {
        let (target, folder) = match name.strip_prefix("sim:") {
            Some(major @ ("6" | "7")) => (Target::Sim, workspace.simulator(major)),
            Some(_) => {
                return Err(Error::Usage(format!(
                    "--rocm {name}: the simulator is sim:6 or sim:7"
                )));
            }
            None if place.target == Target::Virtual => (Target::Virtual, name.into()),
            None => (Target::Rocm, name.into()),
        };
        if place.target != Target::Auto && place.target != target {
            return Err(Error::Usage(format!(
                "--rocm {name} belongs to --target {target}, not to --target {}",
                place.target
            )));
        }
        folder.read_dir().or_usage(format_args!("cannot use {name} as a ROCm tree"))?;
        let library = Library::open(
            name,
            &tree::find(&folder, tree::HIP).ok_or_else(|| tree::lacks(name, tree::HIP))?,
        )?;
        let chip = || place.virtual_chip.clone().unwrap_or("gfx942".into());
        Ok(Self {
            target,
            label: name.into(),
            is_tree: true,
            own_collectives: tree::find(&folder, tree::RCCL),
            loader: tree::own_loader(&library.path),
            library: Some(library),
            device: (target == Target::Virtual)
                .then(|| VirtualDevice { gpus: place.virtual_gpus.unwrap_or(4), chip: chip() }),
        })
    }

    pub fn default_for(target: Target, place: &Place, workspace: &Workspace) -> Result<Self> {
        let searched = |collectives: &str| {
            let (label, own_collectives) = (target.to_string(), Some(collectives.into()));
            Self {
                target,
                label,
                is_tree: false,
                library: None,
                own_collectives,
                loader: None,
                device: None,
            }
        };
        match target {
            Target::Auto | Target::Sim => Self::named("sim:7", place, workspace),
            Target::Cuda => Ok(searched("libnccl.so.2")),
            Target::Rocm | Target::Virtual => match tree::installed().first() {
                Some(tree) => Self::named(&tree.to_string_lossy(), place, workspace),
                None if target == Target::Rocm => Ok(searched("librccl.so.1")),
                None => Err(Error::Machine("--target virtual runs AMD's own HIP, and none is installed; name a tree with --rocm".into())),
            },
        }
    }

    pub fn api(&self) -> Api {
        if self.target == Target::Cuda { Api::Cuda } else { Api::Hip }
    }
}
