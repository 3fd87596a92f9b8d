//! [`Driver`] for the CUDA driver API. Each device is used through its primary context, as NCCL
//! expects.

use std::{ffi::CStr, ptr, sync::OnceLock};

use streamgate_kernels::args::SG_BLOCK;

use crate::{
    Api, Error, Result, StreamClass,
    bindings::cuda::*,
    driver::{Direction, Driver, EventNode, Launch, name_output, output},
    error::{Cause, call},
    handle::*,
    loader,
};

/// `%globaltimer` counts nanoseconds on every NVIDIA GPU.
const TICKS_PER_MS: u64 = 1_000_000;

pub(crate) struct CudaDriver {
    table: Cuda,
    /// Each device's primary context. A context costs GPU memory, so it is retained only on first
    /// use. It is never released.
    contexts: Vec<OnceLock<ContextHandle>>,
}

impl CudaDriver {
    pub fn initialise() -> Result<Self> {
        // SAFETY: the table's types are generated from CUDA's header.
        let table = unsafe { Cuda::from_library(loader::global_scope()) };
        let table = table.map_err(|_| Error::MissingSymbol("cuInit"))?;
        let mut driver = Self { table, contexts: Vec::new() };
        // SAFETY: the call takes no pointers.
        unsafe { call!(driver.cuInit(0)) }?;
        driver.contexts = vec![OnceLock::new(); driver.device_count()? as usize];
        Ok(driver)
    }

    fn failure(&self, function: &'static str, code: CUresult) -> Error {
        let mut text = ptr::null();
        if let Ok(describe) = self.table.cuGetErrorString {
            // SAFETY: `cuGetErrorString` only writes a pointer to `text`.
            unsafe { describe(code, &mut text) };
        }
        // SAFETY: `text` points to a string literal, or is null for an unknown code.
        let text = unsafe { loader::owned_string(text) };
        let cause =
            if code == CUDA_ERROR_OUT_OF_MEMORY { Cause::OutOfMemory } else { Cause::Other };
        Error::Call { function, code, text, cause }
    }

    fn device(&self, ordinal: u32) -> Result<CUdevice> {
        // SAFETY: `output` gives a valid pointer.
        output(|out| unsafe { call!(self.cuDeviceGet(out, ordinal as i32)) })
    }

    fn context(&self, ordinal: u32) -> Result<ContextHandle> {
        let slot =
            self.contexts.get(ordinal as usize).ok_or(Error::Unsupported("no such device"))?;
        if let Some(&context) = slot.get() {
            return Ok(context);
        }
        let device = self.device(ordinal)?;
        // SAFETY: `output` gives a valid pointer.
        let context = output(|out| unsafe { call!(self.cuDevicePrimaryCtxRetain(out, device)) })?;
        Ok(*slot.get_or_init(|| Handle::from_raw(context)))
    }
}

impl Driver for CudaDriver {
    fn api(&self) -> Api {
        Api::Cuda
    }

    fn version(&self) -> Result<String> {
        // SAFETY: `output` gives a valid pointer.
        let code = output(|out| unsafe { call!(self.cuDriverGetVersion(out)) })?;
        Ok(format!("CUDA {}.{}", code / 1000, code % 1000 / 10))
    }

    fn device_count(&self) -> Result<u32> {
        // SAFETY: `output` gives a valid pointer.
        output(|out| unsafe { call!(self.cuDeviceGetCount(out)) }).map(|count| count as u32)
    }

    fn device_name(&self, device: u32) -> Result<String> {
        let device = self.device(device)?;
        // SAFETY: `name_output` gives a buffer of that length.
        name_output(|name, length| unsafe { call!(self.cuDeviceGetName(name, length, device)) })
    }

    fn ticks_per_ms(&self, _device: u32) -> Result<u64> {
        Ok(TICKS_PER_MS)
    }

    fn current_device(&self) -> Result<u32> {
        // SAFETY: `output` gives a valid pointer.
        match output(|out| unsafe { call!(self.cuCtxGetDevice(out)) }) {
            // A thread with no current context is on device 0, as in the CUDA runtime and in HIP.
            Err(Error::Call { code: CUDA_ERROR_INVALID_CONTEXT, .. }) => {
                self.set_device(0).map(|()| 0)
            }
            device => device.map(|device| device as u32),
        }
    }

    fn set_device(&self, device: u32) -> Result<()> {
        let context = self.context(device)?;
        // SAFETY: the context is retained and never released.
        unsafe { call!(self.cuCtxSetCurrent(context.raw())) }
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: the call takes no pointers.
        unsafe { call!(self.cuCtxSynchronize()) }
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        // SAFETY: `output` gives a valid pointer.
        output(|out| unsafe { call!(self.cuMemAlloc_v2(out, bytes)) })
    }

    unsafe fn free(&self, address: u64) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.cuMemFree_v2(address)) }
    }

    fn allocate_host(&self, bytes: usize) -> Result<*mut u8> {
        let flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: `output` gives a valid pointer.
        output(|out| unsafe { call!(self.cuMemHostAlloc(out, bytes, flags)) })
            .map(|host| host.cast())
    }

    unsafe fn free_host(&self, host: *mut u8) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.cuMemFreeHost(host.cast())) }
    }

    unsafe fn register_host(&self, host: *mut u8, bytes: usize) -> Result<()> {
        let flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.cuMemHostRegister_v2(host.cast(), bytes, flags)) }
    }

    unsafe fn unregister_host(&self, host: *mut u8) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.cuMemHostUnregister(host.cast())) }
    }

    unsafe fn device_address(&self, host: *mut u8) -> Result<u64> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        output(|out| unsafe { call!(self.cuMemHostGetDevicePointer_v2(out, host.cast(), 0)) })
    }

    unsafe fn copy(
        &self,
        direction: Direction,
        to: u64,
        from: u64,
        bytes: usize,
        stream: StreamHandle,
    ) -> Result<()> {
        let stream = stream.raw();
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe {
            match direction {
                Direction::HostToDevice => {
                    call!(self.cuMemcpyHtoDAsync_v2(to, from as _, bytes, stream))
                }
                Direction::DeviceToHost => {
                    call!(self.cuMemcpyDtoHAsync_v2(to as _, from, bytes, stream))
                }
                Direction::DeviceToDevice => {
                    call!(self.cuMemcpyDtoDAsync_v2(to, from, bytes, stream))
                }
            }
        }
    }

    unsafe fn zero(&self, address: u64, bytes: usize, stream: StreamHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.cuMemsetD8Async(address, 0, bytes, stream.raw())) }
    }

    fn create_stream(&self) -> Result<StreamHandle> {
        // SAFETY: `output` gives a valid pointer.
        output(|out| unsafe { call!(self.cuStreamCreate(out, CU_STREAM_NON_BLOCKING)) })
            .map(Handle::from_raw)
    }

    fn create_stream_as(&self, class: StreamClass) -> Result<StreamHandle> {
        let (mut lowest, mut highest) = (0, 0);
        // SAFETY: the calls only write to the local variables that they are given.
        unsafe {
            call!(self.cuCtxGetStreamPriorityRange(&mut lowest, &mut highest))?;
            let (flags, priority) = match class {
                StreamClass::Blocking => (CU_STREAM_DEFAULT, 0),
                StreamClass::HighPriority => (CU_STREAM_NON_BLOCKING, highest),
                StreamClass::LowPriority => (CU_STREAM_NON_BLOCKING, lowest),
            };
            output(|out| call!(self.cuStreamCreateWithPriority(out, flags, priority)))
                .map(Handle::from_raw)
        }
    }

    unsafe fn destroy_stream(&self, stream: StreamHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.cuStreamDestroy_v2(stream.raw())) }
    }

    unsafe fn synchronize_stream(&self, stream: StreamHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.cuStreamSynchronize(stream.raw())) }
    }

    unsafe fn is_capturing(&self, stream: StreamHandle) -> Result<bool> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        output(|out| unsafe { call!(self.cuStreamIsCapturing(stream.raw(), out)) })
            .map(|status| status != CU_STREAM_CAPTURE_STATUS_NONE)
    }

    fn is_live_stream(&self, _stream: StreamHandle) -> Option<bool> {
        // Every CUDA call dereferences the handle before validating it, so no call can test a
        // handle safely.
        None
    }

    unsafe fn query_stream(&self, stream: StreamHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.cuStreamQuery(stream.raw())) }
    }

    unsafe fn begin_capture(&self, stream: StreamHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe {
            call!(self.cuStreamBeginCapture_v2(stream.raw(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
        }
    }

    unsafe fn end_capture(&self, stream: StreamHandle) -> Result<GraphHandle> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        output(|out| unsafe { call!(self.cuStreamEndCapture(stream.raw(), out)) })
            .map(Handle::from_raw)
    }

    unsafe fn capture_event_node(
        &self,
        stream: StreamHandle,
        node: EventNode,
        event: EventHandle,
    ) -> Result<()> {
        let (stream, event) = (stream.raw(), event.raw());
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe {
            match node {
                EventNode::Record => {
                    call!(self.cuEventRecordWithFlags(event, stream, CU_EVENT_RECORD_EXTERNAL))
                }
                EventNode::Wait => {
                    call!(self.cuStreamWaitEvent(stream, event, CU_EVENT_WAIT_EXTERNAL))
                }
            }
        }
    }

    unsafe fn instantiate(&self, graph: GraphHandle) -> Result<GraphExecHandle> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        output(|out| unsafe { call!(self.cuGraphInstantiateWithFlags(out, graph.raw(), 0)) })
            .map(Handle::from_raw)
    }

    unsafe fn launch_graph(&self, instance: GraphExecHandle, stream: StreamHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.cuGraphLaunch(instance.raw(), stream.raw())) }
    }

    unsafe fn destroy_instance(&self, instance: GraphExecHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.cuGraphExecDestroy(instance.raw())) }
    }

    unsafe fn destroy_graph(&self, graph: GraphHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.cuGraphDestroy(graph.raw())) }
    }

    fn create_event(&self) -> Result<EventHandle> {
        // SAFETY: `output` gives a valid pointer.
        output(|out| unsafe { call!(self.cuEventCreate(out, CU_EVENT_DISABLE_TIMING)) })
            .map(Handle::from_raw)
    }

    unsafe fn destroy_event(&self, event: EventHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.cuEventDestroy_v2(event.raw())) }
    }

    unsafe fn record(&self, event: EventHandle, stream: StreamHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.cuEventRecord(event.raw(), stream.raw())) }
    }

    unsafe fn wait(&self, stream: StreamHandle, event: EventHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.cuStreamWaitEvent(stream.raw(), event.raw(), 0)) }
    }

    fn load_kernels(&self) -> Result<ModuleHandle> {
        let image = streamgate_kernels::ptx().as_ptr();
        // SAFETY: the image is PTX text that ends in a NUL.
        output(|out| unsafe { call!(self.cuModuleLoadData(out, image.cast())) })
            .map(Handle::from_raw)
    }

    unsafe fn unload(&self, module: ModuleHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.cuModuleUnload(module.raw())) }
    }

    unsafe fn function(&self, module: ModuleHandle, name: &CStr) -> Result<FunctionHandle> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        output(|out| unsafe { call!(self.cuModuleGetFunction(out, module.raw(), name.as_ptr())) })
            .map(Handle::from_raw)
    }

    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()> {
        if launch.stop_event.is_some() {
            return Err(Error::Unsupported("CUDA cannot bind an event to the end of a launch"));
        }
        let mut parameters = [launch.argument.as_ptr().cast_mut().cast()];
        let (function, stream) = (launch.function.raw(), launch.stream.raw());
        // SAFETY: the caller upholds the contract of `Driver`, and CUDA copies the argument before
        // it returns.
        unsafe {
            call!(self.cuLaunchKernel(
                function,
                launch.blocks,
                1,
                1,
                SG_BLOCK,
                1,
                1,
                0,
                stream,
                parameters.as_mut_ptr(),
                ptr::null_mut()
            ))
        }
    }
}
