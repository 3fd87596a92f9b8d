//! The environment of a rank or of a user's program: the preloads that make the swap, and the
//! defaults that let ranks find each other.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use streamgate_ordering::Variant;
use streamgate_workloads::{Workload, scenario::Scenario};

use crate::{
    options::LauncherKind,
    stack::{Client, Swap},
    variables::{self, Environment},
    workspace::{Workspace, is_valid_for_loader},
};

/// Defaults on the virtual device, which has no network and no dma-bufs, and allocates scratch memory
/// itself.
const VIRTUAL_DEFAULTS: [(&str, &str); 8] = [
    // The HSA loader then copies a code object with `memcpy`, and not with a kernel.
    ("HSA_CO_DMACOPY_SIZE", "2000000000"),
    ("HSA_ENABLE_IPC_MODE_LEGACY", "1"),
    ("HSA_NO_SCRATCH_RECLAIM", "1"),
    ("NCCL_IB_DISABLE", "1"),
    ("NCCL_P2P_DISABLE", "1"),
    // Every channel costs host memory and start-up time.
    ("NCCL_MAX_NCHANNELS", "2"),
    // RCCL doubles this. Before ROCm/rocm-systems #6307 it drops part of a large send if a peer gets more
    // channels than there are.
    ("NCCL_NCHANNELS_PER_PEER", "1"),
    // The device imitates rocm-smi, and newer RCCL builds would open amd-smi instead.
    ("RCCL_USE_AMD_SMI_LIB", "0"),
];

/// The variables that a process gets on top of those that it inherits.
pub struct ProcessEnv(BTreeMap<OsString, OsString>);

impl ProcessEnv {
    /// Starts from the variables of `--env`.
    pub fn new(chosen: &Environment) -> Self {
        Self(chosen.iter().map(|(name, value)| (name.into(), value.into())).collect())
    }

    pub fn variables(&self) -> Vec<(OsString, OsString)> {
        self.0.clone().into_iter().collect()
    }

    /// The value that the process would get now.
    fn get(&self, name: &OsStr) -> Option<OsString> {
        self.0.get(name).cloned().or_else(|| env::var_os(name))
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn extend<'a>(&mut self, all: impl IntoIterator<Item = (&'a str, impl Into<OsString>)>) {
        all.into_iter().for_each(|(name, value)| self.set(name, value));
    }

    fn set_default(&mut self, name: &str, value: &str) {
        if self.get(name.as_ref()).is_none() {
            self.set(name, value);
        }
    }

    /// Adds entries before and after those of a list variable. Empty entries are left out, since
    /// the dynamic loader takes one for the current folder.
    pub fn surround(&mut self, name: &str, before: &[PathBuf], after: &[PathBuf], separator: &str) {
        if before.is_empty() && after.is_empty() {
            return;
        }
        let entries = (before.iter().map(OsString::from))
            .chain(self.get(name.as_ref()))
            .chain(after.iter().map(OsString::from))
            .filter(|entry| !entry.is_empty());
        self.set(name, entries.collect::<Vec<_>>().join(separator.as_ref()));
    }

    /// Tells the dynamic loader to make `swap`, with our `tools` in front of the libraries that they
    /// watch. Links and the virtual device's files go in `scratch`. Returns what is preloaded.
    pub fn swap_in(
        &mut self,
        swap: &Swap<'_>,
        tools: impl IntoIterator<Item = PathBuf>,
        workspace: &Workspace,
        scratch: &Path,
    ) -> io::Result<Vec<PathBuf>> {
        let runtime = swap.runtime_library().map(|runtime| &*runtime.path).or(swap.own_runtime);
        let runtime =
            runtime.map(|file| preloadable_path(file, &scratch.join("runtime"))).transpose()?;
        let library =
            (swap.library.map(|library| preloadable_path(&library.path, &scratch.join("library"))))
                .transpose()?;
        let fallback = swap
            .offers_reference_library()
            .then(|| workspace.reference(Variant::Safe))
            .transpose()?;
        let [runtime_folder, library_folder] = [runtime.clone(), library.clone().or(fallback)]
            .map(|file| file.and_then(|file| Some(file.parent()?.to_owned())));
        let (mut before, mut after) =
            (Vec::from_iter(runtime_folder), Vec::from_iter(library_folder));
        // A user's program may be started with a path that has another librccl on it.
        if swap.client == Client::Program {
            before.append(&mut after);
        }
        self.surround("LD_LIBRARY_PATH", &before, &after, ":");

        // The runtime comes before the library, or a librccl would bring in the HIP of its own
        // tree. The user's own preloads come last, so that symbols are bound to the stack's
        // libraries.
        let device =
            swap.runtime.device.as_ref().map(|_| workspace.virtual_device()).transpose()?;
        let preloads: Vec<_> =
            device.into_iter().chain(tools).chain(runtime).chain(library).collect();
        self.surround("LD_PRELOAD", &preloads, &[], ":");
        if swap.may_load_duplicates() {
            self.surround("LD_AUDIT", &[workspace.one_copy()?], &[], ":");
        }

        self.set("STREAMGATE_VIRTUAL_FOLDER", scratch);
        self.set("STREAMGATE_SHARED_FOLDER", workspace.path());
        if let Some(device) = &swap.runtime.device {
            VIRTUAL_DEFAULTS.into_iter().for_each(|(name, value)| self.set_default(name, value));
            self.set("STREAMGATE_VIRTUAL_GPUS", device.gpus.to_string());
            self.set("STREAMGATE_VIRTUAL_CHIP", &device.chip);
            self.set("STREAMGATE_VIRTUAL_KERNELS", device.kernels.name());
        }
        Ok(preloads)
    }

    /// Adds what the processes of a job need, wherever the user has set nothing else.
    pub fn add_rank_defaults(&mut self, workload: &Workload, launcher: LauncherKind) {
        self.set_default("NCCL_DEBUG", "WARN");
        let (for_kernels, for_copies) = workload.cuda_connections();
        self.set_default("CUDA_DEVICE_MAX_CONNECTIONS", &for_kernels.to_string());
        if let Some(count) = for_copies {
            self.set_default("CUDA_DEVICE_MAX_COPY_CONNECTIONS", &count.to_string());
        }
        if let Workload::Scenario(scenario) = workload
            && let Some(blocks) = scenario.thread_cache()
        {
            self.set_default("GLIBC_TUNABLES", &format!("glibc.malloc.tcache_count={blocks}"));
        }
        if matches!(workload, Workload::Scenario(scenario) if scenario.implicit_order) {
            self.set(Scenario::IMPLICIT_ORDER, "1");
            // Before ROCm/rocm-systems #3175, RCCL ignores the first variable without this one.
            self.set_default("RCCL_ENABLE_CONTEXT_TRACKING", "1");
        }
        if launcher == LauncherKind::Local {
            return self.set_default("NCCL_SOCKET_IFNAME", "lo");
        }
        // mpirun passes no variable on to other nodes. The launcher decides which GPUs a rank sees.
        let is_forwarded =
            |name: &str| variables::is_relevant(name) && !variables::selects_gpus(name);
        for (name, value) in env::vars_os() {
            if name.to_str().is_some_and(is_forwarded) {
                self.0.entry(name).or_insert(value);
            }
        }
    }
}

/// Returns a path to `file` that `LD_PRELOAD` can hold, and makes `link` for that if need be. The
/// link points to the file's folder where possible, so that the library still finds its neighbours.
fn preloadable_path(file: &Path, link: &Path) -> io::Result<PathBuf> {
    match (file.parent(), file.file_name()) {
        _ if is_valid_for_loader(file) => Ok(file.into()),
        (Some(folder), Some(name)) if is_valid_for_loader(name.as_ref()) => {
            symlink(folder, link).map(|()| link.join(name))
        }
        _ => symlink(file, link).map(|()| link.into()),
    }
}
