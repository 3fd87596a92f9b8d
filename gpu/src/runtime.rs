//! Finds and starts a GPU runtime, and selects among its devices.

use crate::{Api, Error, Result, cuda::CudaDriver, driver::Driver, hip::HipDriver};

/// An initialised HIP or CUDA runtime, which is never shut down.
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

    /// Starts whichever runtime the surrounding program uses, for code that runs as a library.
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

    /// Waits for `device` and then runs `release`, so that no queued work can use the released
    /// resource. If the wait fails, the resource is leaked.
    pub(crate) fn release_when_idle(self, device: u32, release: impl FnOnce() -> Result<()>) {
        let _: Result<()> =
            self.with_device(device, || self.synchronize().and_then(|()| release()));
    }
}
