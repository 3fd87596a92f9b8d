//! A HIP or CUDA runtime, and how the one that an option names is found.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use streamgate_gpu::Api;

use super::{library::Library, tree};
use crate::{
    error::{Context, Error, Result},
    options::{StackOptions, VirtualKernels},
    target::Target,
    workspace::{CANNOT_UNPACK, Workspace},
};

#[derive(Clone, Debug)]
pub struct Runtime {
    pub target: Target,
    /// The tree as the user typed it or as it was found, or else the target's name.
    pub label: String,
    /// The `NAME=` that the user gave the runtime.
    pub name: Option<String>,
    /// Whether the runtime comes from a tree, which `--rocm` can name.
    pub is_tree: bool,
    /// Whether the user chose the runtime, with `--rocm`, `--discover` or a policy.
    pub is_named: bool,
    /// The file to preload. Without one, the loader's own search decides.
    pub library: Option<Library>,
    /// The collective library that comes with the runtime: a path, or a name for the loader to
    /// search for.
    pub own_collectives: Option<PathBuf>,
    /// The dynamic loader that ranks must be started through.
    pub loader: Option<PathBuf>,
    /// The GPUs to present, if the runtime is to run on the virtual device.
    pub device: Option<VirtualDevice>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VirtualDevice {
    pub gpus: u32,
    pub chip: String,
    /// A release that did not store this skipped kernels.
    #[serde(default = "skip", skip_serializing_if = "is_skip")]
    pub kernels: VirtualKernels,
}

fn skip() -> VirtualKernels {
    VirtualKernels::Skip
}

fn is_skip(kernels: &VirtualKernels) -> bool {
    *kernels == VirtualKernels::Skip
}

impl Runtime {
    /// Opens the tree or the simulator that a value of `--rocm` names.
    pub fn named(name: &str, options: &StackOptions, workspace: &Workspace) -> Result<Self> {
        let (target, folder) = match name.strip_prefix("sim:") {
            Some(major @ ("6" | "7")) => {
                (Target::Sim, workspace.simulator(major).or_machine_error(CANNOT_UNPACK)?)
            }
            Some(_) => {
                return Err(Error::Usage(format!(
                    "--rocm {name}: the simulator is sim:6 or sim:7"
                )));
            }
            None if options.target == Target::Virtual => (Target::Virtual, name.into()),
            None => (Target::Rocm, name.into()),
        };
        if options.target != Target::Auto && options.target != target {
            return Err(Error::Usage(format!(
                "--rocm {name} belongs to --target {target}, not to --target {}",
                options.target
            )));
        }
        folder.read_dir().or_usage_error(format_args!("cannot use {name} as a ROCm tree"))?;
        let library = Library::open(
            name,
            &tree::find(&folder, tree::HIP).ok_or_else(|| tree::lacks(name, tree::HIP))?,
        )?;
        let chip = || options.virtual_chip.clone().unwrap_or("gfx942".into());
        Ok(Self {
            target,
            label: name.into(),
            name: None,
            is_tree: true,
            is_named: true,
            own_collectives: tree::find(&folder, tree::RCCL),
            loader: tree::own_loader(&library.path),
            library: Some(library),
            device: (target == Target::Virtual).then(|| VirtualDevice {
                gpus: options.virtual_gpus.unwrap_or(4),
                chip: chip(),
                kernels: options.virtual_kernels.unwrap_or(VirtualKernels::Auto),
            }),
        })
    }

    /// The runtime to use on `target` when the user named none.
    pub fn default_for(
        target: Target,
        options: &StackOptions,
        workspace: &Workspace,
    ) -> Result<Self> {
        let tree = match (target, tree::installed().first()) {
            (Target::Auto | Target::Sim, _) => "sim:7".into(),
            (Target::Cuda, _) => return Ok(Self::found_by_loader(target, "libnccl.so.2")),
            (Target::Rocm | Target::Virtual, Some(tree)) => tree.to_string_lossy().into_owned(),
            (Target::Rocm, None) => return Ok(Self::found_by_loader(target, "librccl.so.1")),
            (Target::Virtual, None) => {
                return Err(Error::Machine(
                    "--target virtual runs AMD's own HIP, and none is installed; name a tree with --rocm"
                        .into(),
                ));
            }
        };
        Ok(Self { is_named: false, ..Self::named(&tree, options, workspace)? })
    }

    /// The runtime that the dynamic loader finds by itself, with the collective library `soname`.
    pub fn found_by_loader(target: Target, soname: &str) -> Self {
        Self {
            target,
            label: target.to_string(),
            name: None,
            is_tree: false,
            is_named: false,
            library: None,
            own_collectives: Some(soname.into()),
            loader: None,
            device: None,
        }
    }

    /// What reports call the runtime.
    pub fn shown(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.label)
    }

    pub fn api(&self) -> Api {
        if self.target == Target::Cuda { Api::Cuda } else { Api::Hip }
    }
}
