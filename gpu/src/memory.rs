//! Device memory, and host memory that a device can reach.
//!
//! Dropping a value of these types first waits for its device, so queued work never outlives its
//! memory.

use std::{ptr, sync::atomic::AtomicU32};

use crate::{
    DataType, Result, Runtime, Stream,
    driver::Direction,
    open_groups::{self, Resource},
};

/// An array in device memory.
pub struct Buffer {
    runtime: Runtime,
    device: u32,
    pub(crate) address: u64,
    dtype: DataType,
    elements: usize,
}

impl Buffer {
    /// Allocates an array of zeros on the current device, and waits for the null stream.
    pub fn zeroed(runtime: Runtime, dtype: DataType, elements: usize) -> Result<Self> {
        let (buffer, null) =
            (Self::uninitialised(runtime, dtype, elements)?, Stream::null(runtime));
        buffer.clear(&null)?;
        null.synchronize().map(|()| buffer)
    }

    /// Allocates an array on the current device, and leaves its contents as they are.
    pub fn uninitialised(runtime: Runtime, dtype: DataType, elements: usize) -> Result<Self> {
        let device = runtime.current_device()?;
        let address = runtime.0.allocate(elements.saturating_mul(dtype.bytes()))?;
        Ok(Self { runtime, device, address, dtype, elements })
    }

    /// The element type.
    pub fn dtype(&self) -> DataType {
        self.dtype
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.elements
    }

    /// The size of the whole array, in bytes.
    pub fn bytes(&self) -> usize {
        self.elements * self.dtype.bytes()
    }

    /// Queues a copy from pinned host memory of the same size.
    pub fn upload(&self, from: &Pinned, stream: &Stream) -> Result<()> {
        assert_eq!(from.bytes, self.bytes(), "a copy needs two ends of one size");
        // SAFETY: both ranges have this size, and dropping either waits for queued work.
        unsafe {
            self.runtime.0.copy(
                Direction::HostToDevice,
                self.address,
                from.host as u64,
                from.bytes,
                stream.handle,
            )
        }
    }

    /// Queues a memset to zero.
    pub fn clear(&self, stream: &Stream) -> Result<()> {
        // SAFETY: this value owns the range, and dropping it waits for queued work.
        unsafe { self.runtime.0.zero(self.address, self.bytes(), stream.handle) }
    }

    /// Queues a copy from another array of the same size.
    pub fn copy_from(&self, from: &Self, stream: &Stream) -> Result<()> {
        assert_eq!(from.bytes(), self.bytes(), "a copy needs two ends of one size");
        // SAFETY: both ranges have this size, and dropping either waits for queued work.
        unsafe {
            self.runtime.0.copy(
                Direction::DeviceToDevice,
                self.address,
                from.address,
                self.bytes(),
                stream.handle,
            )
        }
    }

    /// Copies the array to the host after the work queued on `stream`, and waits for the copy.
    pub fn download(&self, stream: &Stream) -> Result<Vec<u8>> {
        self.download_into(Vec::new(), stream)
    }

    /// Downloads as [`Self::download`] does, to the start of `host` if that is long enough.
    pub fn download_into(&self, mut host: Vec<u8>, stream: &Stream) -> Result<Vec<u8>> {
        if host.len() < self.bytes() {
            host = vec![0; self.bytes()];
        }
        let to = host.as_mut_ptr() as u64;
        // SAFETY: `host` has at least this size. It is returned once the copy has ended, and leaked if the
        // wait fails.
        unsafe {
            self.runtime.0.copy(
                Direction::DeviceToHost,
                to,
                self.address,
                self.bytes(),
                stream.handle,
            )
        }?;
        match stream.synchronize() {
            Ok(()) => Ok(host),
            Err(error) => {
                host.leak();
                Err(error)
            }
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // Waiting for the device would not cover a collective that a group has yet to launch.
        if open_groups::is_in_use(Resource::Buffer(self.address)) {
            return;
        }
        // SAFETY: this value owns the allocation, and the device is idle.
        self.runtime
            .release_when_idle(self.device, || unsafe { self.runtime.0.free(self.address) });
    }
}

/// Pinned host memory. The host cannot change it, so a queued copy never races with the host.
pub struct Pinned {
    runtime: Runtime,
    device: u32,
    host: *mut u8,
    bytes: usize,
}

// SAFETY: the value owns its memory, and the runtime lets any thread free it.
unsafe impl Send for Pinned {}
// SAFETY: after construction the host reaches the memory only through atomics.
unsafe impl Sync for Pinned {}

impl Pinned {
    /// A pinned copy of `data`, for use on the current device.
    pub fn new(runtime: Runtime, data: &[u8]) -> Result<Self> {
        let device = runtime.current_device()?;
        let host = runtime.0.allocate_host(data.len())?;
        // SAFETY: `host` is a fresh allocation of that length.
        unsafe { ptr::copy_nonoverlapping(data.as_ptr(), host, data.len()) };
        Ok(Self { runtime, device, host, bytes: data.len() })
    }

    /// The memory as flags that a running kernel shares with the host.
    pub(crate) fn words(&self) -> &[AtomicU32] {
        // SAFETY: pinned allocations are page-aligned and live as long as `self`.
        unsafe { std::slice::from_raw_parts(self.host.cast(), self.bytes / size_of::<u32>()) }
    }

    pub(crate) fn device_address(&self) -> Result<u64> {
        // SAFETY: `host` is a live mapped allocation.
        unsafe { self.runtime.0.device_address(self.host) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: this value owns the allocation, and the device is idle.
        self.runtime
            .release_when_idle(self.device, || unsafe { self.runtime.0.free_host(self.host) });
    }
}

/// The caller's own host memory, made reachable from the current device.
pub struct Registered {
    runtime: Runtime,
    device: u32,
    host: usize,
    address: u64,
}

impl Registered {
    /// Pins and maps `bytes` at `host`.
    ///
    /// # Safety
    /// The range must stay mapped until the result is dropped.
    pub unsafe fn new(runtime: Runtime, host: *mut u8, bytes: usize) -> Result<Self> {
        let device = runtime.current_device()?;
        // SAFETY: the caller meets this function's safety requirements.
        unsafe { runtime.0.register_host(host, bytes) }?;
        let mut registered = Self { runtime, device, host: host as usize, address: 0 };
        // SAFETY: the range is registered.
        registered.address = unsafe { runtime.0.device_address(host) }?;
        Ok(registered)
    }

    /// The range's address for kernels. On AMD GPUs it can differ from the host's address.
    pub fn device_address(&self) -> u64 {
        self.address
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        // SAFETY: this value owns the registration, and the device is idle.
        self.runtime.release_when_idle(self.device, || unsafe {
            self.runtime.0.unregister_host(self.host as _)
        });
    }
}
