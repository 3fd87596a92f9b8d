//! The environment of a rank: the swap itself, and what lets ranks find each other.

use std::{
    env,
    ffi::OsString,
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use streamgate_ordering::Variant;
use streamgate_workloads::Workload;

use super::Launch;
use crate::{
    stack::Runtime,
    target::Target,
    variables::{self, Environment},
    workspace::{Workspace, loader_can_take},
};

/// Used unless the user sets them.
const DEFAULTS: [(&str, &str); 2] = [
    ("NCCL_DEBUG", "WARN"),
    // CUDA's counterpart of hardware queues. With the default 8, unrelated streams wait for a hold.
    ("CUDA_DEVICE_MAX_CONNECTIONS", "32"),
];

/// The same on the virtual device, which has no network, no scratch memory and no IPC handles.
const VIRTUAL_DEFAULTS: [(&str, &str); 6] = [
    ("HSA_ENABLE_IPC_MODE_LEGACY", "1"),
    ("HSA_NO_SCRATCH_RECLAIM", "1"),
    ("NCCL_IB_DISABLE", "1"),
    ("NCCL_P2P_DISABLE", "1"),
    // Every channel costs host memory and start-up time.
    ("NCCL_MAX_NCHANNELS", "2"),
    // The device imitates rocm-smi, and newer RCCL builds would open amd-smi instead.
    ("RCCL_USE_AMD_SMI_LIB", "0"),
];

/// What the dynamic loader is told.
pub struct Loader {
    /// The runtime comes before the library. A librccl would otherwise bring in the HIP of its own tree.
    pub preloads: Vec<PathBuf>,
    runtime_folder: Option<PathBuf>,
    library_folder: Option<PathBuf>,
    /// Keeps PyTorch from loading its bundled libraries beside those that are preloaded.
    audit: Option<PathBuf>,
}

impl Loader {
    pub fn new(launch: &Launch<'_>, workspace: &Workspace, scratch: &Path) -> io::Result<Self> {
        let held = launch.platform.runtime.library.as_ref().filter(|_| launch.holds_runtime);
        let runtime = (held.map(|library| library.path.as_path()).or(launch.own_runtime))
            .map(|path| reachable(path, &scratch.join("runtime")))
            .transpose()?;
        let library = launch
            .library
            .map(|library| reachable(&library.path, &scratch.join("library")))
            .transpose()?;
        let [runtime_folder, library_folder] =
            [&runtime, &library].map(|file| Some(file.as_ref()?.parent()?.into()));
        // On the simulator, a program that needs a librccl and was given none finds ours.
        let is_served = matches!(launch.workload, Workload::Command(_))
            && launch.platform.runtime.target == Target::Sim;
        let library_folder = library_folder.or_else(|| {
            workspace.reference(Variant::Safe).parent().filter(|_| is_served).map(Into::into)
        });
        let collector = launch.workload.is_traced().then(|| workspace.collector());
        let device = launch.platform.runtime.device.as_ref().map(|_| workspace.virtual_device());
        let is_swapped = runtime.is_some() || library.is_some();
        Ok(Self {
            audit: launch.python.filter(|_| is_swapped).map(|_| workspace.one_copy()),
            preloads: [
                device,
                launch.watch.map(|_| workspace.sanitizer()),
                runtime,
                library,
                collector,
            ]
            .into_iter()
            .flatten()
            .collect(),
            runtime_folder,
            library_folder,
        })
    }
}

/// A path to `file` that the loader can take. Where it can, it links the folder and not the file,
/// so that the library still finds what lies beside it.
pub fn reachable(file: &Path, link: &Path) -> io::Result<PathBuf> {
    match (file.parent(), file.file_name()) {
        _ if loader_can_take(file) => Ok(file.into()),
        (Some(folder), Some(name)) if loader_can_take(name.as_ref()) => {
            symlink(folder, link).map(|()| link.join(name))
        }
        _ => symlink(file, link).map(|()| link.into()),
    }
}

/// Tells the virtual device what to present, if the runtime is to run on it.
pub fn virtual_device(command: &mut Command, runtime: &Runtime, chosen: &Environment) {
    if let Some(device) = &runtime.device {
        let is_unset =
            |(name, _): &(&str, &str)| !chosen.contains_key(*name) && env::var_os(name).is_none();
        command.envs(VIRTUAL_DEFAULTS.into_iter().filter(is_unset));
        command
            .env("STREAMGATE_VIRTUAL_GPUS", device.gpus.to_string())
            .env("STREAMGATE_VIRTUAL_CHIP", &device.chip);
    }
}

pub fn apply(
    command: &mut Command,
    launch: &Launch<'_>,
    loader: &Loader,
    is_local: bool,
    tag: &str,
) {
    let chosen = launch.platform.env;
    let users = |name: &str| chosen.get(name).map(OsString::from).or_else(|| env::var_os(name));
    command.envs(DEFAULTS.into_iter().filter(|(name, _)| users(name).is_none()));
    virtual_device(command, launch.platform.runtime, chosen);
    if let Workload::Scenario(scenario) = &launch.workload
        && let (Some(blocks), None) = (scenario.thread_cache(), users("GLIBC_TUNABLES"))
    {
        command.env("GLIBC_TUNABLES", format!("glibc.malloc.tcache_count={blocks}"));
    }
    if !is_local {
        // mpirun passes nothing on to other nodes. Which GPUs a rank may see is the launcher's to say.
        command.envs(env::vars_os().filter(|(name, _)| {
            name.to_str()
                .is_some_and(|name| variables::is_relevant(name) && !variables::is_grant(name))
        }));
    } else if users("NCCL_SOCKET_IFNAME").is_none() {
        command.env("NCCL_SOCKET_IFNAME", "lo");
    }
    command.envs(chosen).envs(launch.env.iter().copied()).env("STREAMGATE_SHM_TAG", tag);

    // What the user preloads stays, behind ours, so that ours are the ones bound.
    let path = |path: &PathBuf| path.clone().into_os_string();
    let preloads = loader.preloads.iter().map(path).chain(users("LD_PRELOAD"));
    let folders = (loader.runtime_folder.iter().map(path).chain(users("LD_LIBRARY_PATH")))
        .chain(loader.library_folder.iter().map(path));
    command.env("LD_PRELOAD", joined(preloads)).env("LD_LIBRARY_PATH", joined(folders));
    if let Some(audit) = &loader.audit {
        command.env("LD_AUDIT", joined([path(audit)].into_iter().chain(users("LD_AUDIT"))));
    }
}

/// An empty entry would mean the current folder.
fn joined(entries: impl Iterator<Item = OsString>) -> OsString {
    entries.filter(|entry| !entry.is_empty()).collect::<Vec<_>>().join(":".as_ref())
}
