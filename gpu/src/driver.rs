//! The operations that HIP and CUDA have in common, on handles that nothing owns.

use std::ffi::CStr;

use crate::{Api, Result, handle::*};

/// How a stream differs from a non-blocking one of the default priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamClass {
    /// The stream synchronises with the null stream.
    Blocking,
    /// The stream has the device's highest priority.
    HighPriority,
    /// The stream has the device's lowest priority, which on CUDA is the default one.
    LowPriority,
}

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
}

/// What a graph's node does with an event that work outside the graph uses too.
#[derive(Clone, Copy)]
pub(crate) enum EventNode {
    Record,
    Wait,
}

/// The parameters of one kernel launch.
pub(crate) struct Launch<'a> {
    pub function: FunctionHandle,
    pub blocks: u32,
    /// The kernel's one argument.
    pub argument: &'a [u8],
    pub stream: StreamHandle,
    pub stop_event: Option<EventHandle>,
}

/// One vendor's runtime. Each method wraps the C function of the same purpose.
///
/// # Safety
/// For every unsafe method, handles must come from this driver and must not have been destroyed.
/// Addresses must be valid for the given length until the work that uses them has ended.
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
        direction: Direction,
        to: u64,
        from: u64,
        bytes: usize,
        stream: StreamHandle,
    ) -> Result<()>;
    unsafe fn zero(&self, address: u64, bytes: usize, stream: StreamHandle) -> Result<()>;

    fn create_stream(&self) -> Result<StreamHandle>;
    fn create_stream_as(&self, class: StreamClass) -> Result<StreamHandle>;
    unsafe fn destroy_stream(&self, stream: StreamHandle) -> Result<()>;
    unsafe fn synchronize_stream(&self, stream: StreamHandle) -> Result<()>;
    unsafe fn query_stream(&self, stream: StreamHandle) -> Result<()>;
    unsafe fn is_capturing(&self, stream: StreamHandle) -> Result<bool>;
    /// Whether the handle belongs to a live stream, or `None` if the runtime has no safe way to
    /// test that.
    fn is_live_stream(&self, stream: StreamHandle) -> Option<bool>;

    unsafe fn begin_capture(&self, stream: StreamHandle) -> Result<()>;
    unsafe fn end_capture(&self, stream: StreamHandle) -> Result<GraphHandle>;
    unsafe fn capture_event_node(
        &self,
        stream: StreamHandle,
        node: EventNode,
        event: EventHandle,
    ) -> Result<()>;
    unsafe fn instantiate(&self, graph: GraphHandle) -> Result<GraphExecHandle>;
    unsafe fn launch_graph(&self, instance: GraphExecHandle, stream: StreamHandle) -> Result<()>;
    unsafe fn destroy_instance(&self, instance: GraphExecHandle) -> Result<()>;
    unsafe fn destroy_graph(&self, graph: GraphHandle) -> Result<()>;

    fn create_event(&self) -> Result<EventHandle>;
    unsafe fn destroy_event(&self, event: EventHandle) -> Result<()>;
    unsafe fn record(&self, event: EventHandle, stream: StreamHandle) -> Result<()>;
    unsafe fn wait(&self, stream: StreamHandle, event: EventHandle) -> Result<()>;

    /// Loads this vendor's build of the kernels on the current device.
    fn load_kernels(&self) -> Result<ModuleHandle>;
    unsafe fn unload(&self, module: ModuleHandle) -> Result<()>;
    unsafe fn function(&self, module: ModuleHandle, name: &CStr) -> Result<FunctionHandle>;
    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()>;
}

/// Runs a C call that returns its result through a pointer, and returns that result.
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
