//! Finds and starts a GPU runtime, and selects among its devices.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, cuda::CudaDriver, driver::Driver, hip::HipDriver, loader};

/// The C interface that a runtime has. What stands behind it is not this layer's concern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    /// libamdhip64.
    Hip,
    /// libcuda.
    Cuda,
}

impl Api {
    /// The functions whose binding shows which runtime a process really uses.
    pub fn key_symbols(self) -> &'static [&'static str] {
        match self {
            Self::Hip => {
                &["hipInit", "hipStreamDestroy", "hipEventRecord", "hipModuleLaunchKernel"]
            }
            Self::Cuda => &["cuInit", "cuStreamDestroy_v2", "cuEventRecord", "cuLaunchKernel"],
        }
    }

    /// Whether a launch can carry an event that completes with the kernel.
    pub fn has_stop_events(self) -> bool {
        self == Self::Hip
    }

    /// Whether destroying a stream is meant to wait for its work.
    pub fn destroy_blocks(self) -> bool {
        self == Self::Hip
    }

    fn sonames(self) -> &'static [&'static str] {
        match self {
            Self::Hip => &["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"],
            Self::Cuda => &["libcuda.so.1"],
        }
    }

    fn is_mapped(self) -> bool {
        loader::bound_file(self.key_symbols()[0]).is_some()
            || self.sonames().iter().any(|soname| loader::promote(soname))
    }

    /// Brings the runtime into the process, unless it is there already. Starts nothing.
    pub fn load(self) -> Result<()> {
        if self.is_mapped() {
            return Ok(());
        }
        let [newest, older @ ..] = self.sonames() else { unreachable!("every API has a soname") };
        loader::load(newest).or_else(|error| {
            if older.iter().any(|soname| loader::load(soname).is_ok()) {
                Ok(())
            } else {
                Err(error)
            }
        })
    }
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hip => "HIP",
            Self::Cuda => "CUDA",
        })
    }
}

/// A started runtime. It is never shut down.
#[derive(Clone, Copy)]
pub struct Runtime(pub(crate) &'static dyn Driver);

impl Runtime {
    /// Starts the runtime with this interface, preferring one that is already in the process.
    pub fn open(api: Api) -> Result<Self> {
        api.load()?;
        Ok(Self(match api {
            Api::Hip => Box::leak(Box::new(HipDriver::initialise()?)),
            Api::Cuda => Box::leak(Box::new(CudaDriver::initialise()?)),
        }))
    }

    /// Starts the runtime that the surrounding program uses. For code that runs as a library.
    pub fn of_this_process() -> Result<Self> {
        let apis = [Api::Hip, Api::Cuda];
        let mapped = apis.into_iter().find(|api| api.is_mapped());
        let api = mapped.or_else(|| apis.into_iter().find(|api| api.load().is_ok()));
        Self::open(api.ok_or(Error::Unsupported("neither libamdhip64 nor libcuda can be loaded"))?)
    }

    /// The interface in use.
    pub fn api(self) -> Api {
        self.0.api()
    }

    /// The version that the runtime reports of itself, such as `HIP 7.2.53211`.
    pub fn version(self) -> Result<String> {
        self.0.version()
    }

    /// The names of the visible devices, by ordinal.
    pub fn device_names(self) -> Result<Vec<String>> {
        (0..self.device_count()?).map(|device| self.0.device_name(device)).collect()
    }

    /// How many devices are visible.
    pub fn device_count(self) -> Result<u32> {
        self.0.device_count()
    }

    /// The device that this thread's calls act on.
    pub fn current_device(self) -> Result<u32> {
        self.0.current_device()
    }

    /// Makes later calls on this thread act on `device`.
    pub fn set_device(self, device: u32) -> Result<()> {
        self.0.set_device(device)
    }

    /// Runs `work` with `device` current, and leaves the thread's device as it was.
    pub fn with_device<T, E: From<Error>>(
        self,
        device: u32,
        work: impl FnOnce() -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let before = self.current_device()?;
        if before == device {
            return work();
        }
        self.set_device(device)?;
        let result = work();
        let restored = self.set_device(before);
        let value = result?;
        restored?;
        Ok(value)
    }

    /// Waits for all work on the current device.
    pub fn synchronize(self) -> Result<()> {
        self.0.synchronize()
    }

    /// Releases memory of `device` once no queued work can still use it. If that cannot be made
    /// sure, the memory leaks.
    pub(crate) fn release_when_idle(self, device: u32, release: impl FnOnce() -> Result<()>) {
        let _: Result<()> =
            self.with_device(device, || self.synchronize().and_then(|()| release()));
    }
}
