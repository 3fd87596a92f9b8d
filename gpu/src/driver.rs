//! What HIP and CUDA have in common, on raw handles.

use std::ffi::CStr;

use crate::{Api, Result};

/// A stream, event, module or function, as the runtime issued it.
pub(crate) type Handle = usize;

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
}

pub(crate) struct Launch<'a> {
    pub function: Handle,
    pub blocks: u32,
    /// The kernel's one argument.
    pub argument: &'a [u8],
    pub stream: Handle,
    pub stop_event: Option<Handle>,
}

/// # Safety of the unsafe methods
/// Handles must have come from this driver and be live. Addresses must be valid for the given
/// length until the work that uses them has ended.
pub(crate) trait Driver: Sync {
    fn api(&self) -> Api;
    fn version(&self) -> Result<String>;
    fn device_count(&self) -> Result<u32>;
    fn device_name(&self, device: u32) -> Result<String>;
    fn ticks_per_ms(&self, device: u32) -> Result<u64>;
    fn current_device(&self) -> Result<u32>;
    fn set_device(&self, device: u32) -> Result<()>;
    fn synchronize(&self) -> Result<()>;

    fn allocate(&self, bytes: usize) -> Result<u64>;
    unsafe fn free(&self, address: u64) -> Result<()>;
    fn allocate_host(&self, bytes: usize) -> Result<*mut u8>;
    unsafe fn free_host(&self, host: *mut u8) -> Result<()>;
    unsafe fn register_host(&self, host: *mut u8, bytes: usize) -> Result<()>;
    unsafe fn unregister_host(&self, host: *mut u8) -> Result<()>;
    unsafe fn device_address(&self, host: *mut u8) -> Result<u64>;
    unsafe fn copy(
        &self,
        way: Direction,
        to: u64,
        from: u64,
        bytes: usize,
        stream: Handle,
    ) -> Result<()>;
    unsafe fn zero(&self, address: u64, bytes: usize, stream: Handle) -> Result<()>;

    fn create_stream(&self) -> Result<Handle>;
    unsafe fn destroy_stream(&self, stream: Handle) -> Result<()>;
    unsafe fn synchronize_stream(&self, stream: Handle) -> Result<()>;
    unsafe fn query_stream(&self, stream: Handle) -> Result<()>;
    unsafe fn is_capturing(&self, stream: Handle) -> Result<bool>;
    /// Whether the handle names a stream, if the runtime can be asked that safely.
    fn is_live_stream(&self, stream: Handle) -> Option<bool>;

    unsafe fn begin_capture(&self, stream: Handle) -> Result<()>;
    unsafe fn end_capture(&self, stream: Handle) -> Result<Handle>;
    unsafe fn instantiate(&self, graph: Handle) -> Result<Handle>;
    unsafe fn launch_graph(&self, instance: Handle, stream: Handle) -> Result<()>;
    unsafe fn destroy_instance(&self, instance: Handle) -> Result<()>;
    unsafe fn destroy_graph(&self, graph: Handle) -> Result<()>;

    fn create_event(&self) -> Result<Handle>;
    unsafe fn destroy_event(&self, event: Handle) -> Result<()>;
    unsafe fn record(&self, event: Handle, stream: Handle) -> Result<()>;
    unsafe fn wait(&self, stream: Handle, event: Handle) -> Result<()>;

    /// Loads this vendor's build of the kernels on the current device.
    fn load_kernels(&self) -> Result<Handle>;
    unsafe fn unload(&self, module: Handle) -> Result<()>;
    unsafe fn function(&self, module: Handle, name: &CStr) -> Result<Handle>;
    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()>;
}

/// Runs a C call that reports through a pointer, and returns what it wrote.
pub(crate) fn output<T: Default>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&raw mut value)?;
    Ok(value)
}

/// Runs a C call that writes a name into a buffer of the given length.
pub(crate) fn name_output(
    call: impl FnOnce(*mut std::ffi::c_char, i32) -> Result<()>,
) -> Result<String> {
    let mut name = [0u8; 256];
    call(name.as_mut_ptr().cast(), name.len() as i32 - 1)?;
    Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
}
