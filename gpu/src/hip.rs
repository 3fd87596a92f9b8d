//! [`Driver`] for HIP, in ROCm 6 and 7.

use std::{ffi::CStr, ptr};

use streamgate_kernels::args::SG_BLOCK;

use crate::{
    Api, Error, Result, StreamClass,
    bindings::hip::*,
    driver::{Direction, Driver, EventNode, Launch, name_output, output},
    error::{Cause, call},
    handle::*,
    loader,
};

pub(crate) struct HipDriver {
    table: Hip,
}

impl HipDriver {
    pub fn initialise() -> Result<Self> {
        // SAFETY: the table's types are generated from HIP's header.
        let table = unsafe { Hip::from_library(loader::global_scope()) };
        let mut table = table.map_err(|_| Error::MissingSymbol("hipInit"))?;
        if let (Err(_), Ok(mangled)) = (
            &table.hipExtModuleLaunchKernel,
            &table._Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j,
        ) {
            table.hipExtModuleLaunchKernel = Ok(*mangled);
        }
        let driver = Self { table };
        // SAFETY: the call takes no pointers.
        unsafe { call!(driver.hipInit(0)) }?;
        Ok(driver)
    }

    fn failure(&self, function: &'static str, code: hipError_t) -> Error {
        let text = match self.table.hipGetErrorString {
            // SAFETY: `hipGetErrorString` returns a string literal for any code.
            Ok(describe) => unsafe { loader::owned_string(describe(code)) },
            Err(_) => String::new(),
        };
        let cause = if code == hipErrorOutOfMemory { Cause::OutOfMemory } else { Cause::Other };
        Error::Call { function, code, text, cause }
    }
}

impl Driver for HipDriver {
    fn api(&self) -> Api {
        Api::Hip
    }

    fn version(&self) -> Result<String> {
        // SAFETY: `output` gives a valid pointer.
        let code = output(|out| unsafe { call!(self.hipRuntimeGetVersion(out)) })?;
        Ok(format!("HIP {}.{}.{}", code / 10_000_000, code / 100_000 % 100, code % 100_000))
    }

    fn device_count(&self) -> Result<u32> {
        // SAFETY: `output` gives a valid pointer.
        output(|out| unsafe { call!(self.hipGetDeviceCount(out)) }).map(|count| count as u32)
    }

    fn device_name(&self, device: u32) -> Result<String> {
        // SAFETY: `name_output` gives a buffer of that length.
        name_output(|name, length| unsafe {
            call!(self.hipDeviceGetName(name, length, device as i32))
        })
    }

    fn ticks_per_ms(&self, device: u32) -> Result<u64> {
        // SAFETY: `output` gives a valid pointer.
        let kilohertz = output(|out| unsafe {
            call!(self.hipDeviceGetAttribute(out, hipDeviceAttributeWallClockRate, device as i32))
        })?;
        u64::try_from(kilohertz).ok().filter(|&rate| rate > 0).ok_or(Error::Unsupported(
            "the device reports no wall-clock rate, so no spin can be bounded",
        ))
    }

    fn current_device(&self) -> Result<u32> {
        // SAFETY: `output` gives a valid pointer.
        output(|out| unsafe { call!(self.hipGetDevice(out)) }).map(|device| device as u32)
    }

    fn set_device(&self, device: u32) -> Result<()> {
        // SAFETY: the call takes no pointers.
        unsafe { call!(self.hipSetDevice(device as i32)) }
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: the call takes no pointers.
        unsafe { call!(self.hipDeviceSynchronize()) }
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        // SAFETY: `output` gives a valid pointer.
        output(|out| unsafe { call!(self.hipMalloc(out, bytes)) }).map(|address| address as u64)
    }

    unsafe fn free(&self, address: u64) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.hipFree(address as _)) }
    }

    fn allocate_host(&self, bytes: usize) -> Result<*mut u8> {
        // Ask for coherent memory regardless of HIP_HOST_COHERENT, because running kernels and the
        // host both poll it.
        let flags = hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent;
        // SAFETY: `output` gives a valid pointer.
        output(|out| unsafe { call!(self.hipHostMalloc(out, bytes, flags)) })
            .map(|host| host.cast())
    }

    unsafe fn free_host(&self, host: *mut u8) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.hipHostFree(host.cast())) }
    }

    unsafe fn register_host(&self, host: *mut u8, bytes: usize) -> Result<()> {
        let flags = hipHostRegisterPortable | hipHostRegisterMapped;
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.hipHostRegister(host.cast(), bytes, flags)) }
    }

    unsafe fn unregister_host(&self, host: *mut u8) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.hipHostUnregister(host.cast())) }
    }

    unsafe fn device_address(&self, host: *mut u8) -> Result<u64> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        output(|out| unsafe { call!(self.hipHostGetDevicePointer(out, host.cast(), 0)) })
            .map(|address| address as u64)
    }

    unsafe fn copy(
        &self,
        direction: Direction,
        to: u64,
        from: u64,
        bytes: usize,
        stream: StreamHandle,
    ) -> Result<()> {
        let kind = match direction {
            Direction::HostToDevice => hipMemcpyHostToDevice,
            Direction::DeviceToHost => hipMemcpyDeviceToHost,
            Direction::DeviceToDevice => hipMemcpyDeviceToDevice,
        };
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.hipMemcpyAsync(to as _, from as _, bytes, kind, stream.raw())) }
    }

    unsafe fn zero(&self, address: u64, bytes: usize, stream: StreamHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.hipMemsetAsync(address as _, 0, bytes, stream.raw())) }
    }

    fn create_stream(&self) -> Result<StreamHandle> {
        // SAFETY: `output` gives a valid pointer.
        output(|out| unsafe { call!(self.hipStreamCreateWithFlags(out, hipStreamNonBlocking)) })
            .map(Handle::from_raw)
    }

    fn create_stream_as(&self, class: StreamClass) -> Result<StreamHandle> {
        let (mut lowest, mut highest) = (0, 0);
        // SAFETY: the calls only write to the local variables that they are given.
        unsafe {
            call!(self.hipDeviceGetStreamPriorityRange(&mut lowest, &mut highest))?;
            let (flags, priority) = match class {
                StreamClass::Blocking => (hipStreamDefault, 0),
                StreamClass::HighPriority => (hipStreamNonBlocking, highest),
                StreamClass::LowPriority => (hipStreamNonBlocking, lowest),
            };
            output(|out| call!(self.hipStreamCreateWithPriority(out, flags, priority)))
                .map(Handle::from_raw)
        }
    }

    unsafe fn destroy_stream(&self, stream: StreamHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.hipStreamDestroy(stream.raw())) }
    }

    unsafe fn synchronize_stream(&self, stream: StreamHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.hipStreamSynchronize(stream.raw())) }
    }

    unsafe fn is_capturing(&self, stream: StreamHandle) -> Result<bool> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        output(|out| unsafe { call!(self.hipStreamIsCapturing(stream.raw(), out)) })
            .map(|status| status != hipStreamCaptureStatusNone)
    }

    fn is_live_stream(&self, stream: StreamHandle) -> Option<bool> {
        // SAFETY: this call looks the handle up in HIP's set of streams before it reads it.
        match output(|out| unsafe { call!(self.hipStreamGetDevice(stream.raw(), out)) }) {
            Ok(_) => Some(true),
            Err(Error::Call { .. }) => {
                // Clear the error. HIP 7 keeps that error, and a library that polls the last error
                // would mistake it for its own error.
                // SAFETY: the call takes no pointers.
                let _ = unsafe { call!(self.hipGetLastError()) };
                Some(false)
            }
            Err(_) => None,
        }
    }

    unsafe fn query_stream(&self, stream: StreamHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.hipStreamQuery(stream.raw())) }
    }

    unsafe fn begin_capture(&self, stream: StreamHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.hipStreamBeginCapture(stream.raw(), hipStreamCaptureModeThreadLocal)) }
    }

    unsafe fn end_capture(&self, stream: StreamHandle) -> Result<GraphHandle> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        output(|out| unsafe { call!(self.hipStreamEndCapture(stream.raw(), out)) })
            .map(Handle::from_raw)
    }

    /// Adds the node by hand, because HIP 6.3 has no flag that captures a record as a node.
    unsafe fn capture_event_node(
        &self,
        stream: StreamHandle,
        node: EventNode,
        event: EventHandle,
    ) -> Result<()> {
        let (stream, event) = (stream.raw(), event.raw());
        let (mut status, mut id, mut graph, mut after, mut count) =
            (0, 0, ptr::null_mut(), ptr::null(), 0);
        // SAFETY: the caller passes live handles. The list `after` is valid until the capture changes.
        unsafe {
            call!(self.hipStreamGetCaptureInfo_v2(
                stream,
                &mut status,
                &mut id,
                &mut graph,
                &mut after,
                &mut count
            ))?;
            let mut added = output(|out| match node {
                EventNode::Record => {
                    call!(self.hipGraphAddEventRecordNode(out, graph, after, count, event))
                }
                EventNode::Wait => {
                    call!(self.hipGraphAddEventWaitNode(out, graph, after, count, event))
                }
            })?;
            call!(self.hipStreamUpdateCaptureDependencies(
                stream,
                &mut added,
                1,
                hipStreamSetCaptureDependencies
            ))
        }
    }

    unsafe fn instantiate(&self, graph: GraphHandle) -> Result<GraphExecHandle> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        output(|out| unsafe { call!(self.hipGraphInstantiateWithFlags(out, graph.raw(), 0)) })
            .map(Handle::from_raw)
    }

    unsafe fn launch_graph(&self, instance: GraphExecHandle, stream: StreamHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.hipGraphLaunch(instance.raw(), stream.raw())) }
    }

    unsafe fn destroy_instance(&self, instance: GraphExecHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.hipGraphExecDestroy(instance.raw())) }
    }

    unsafe fn destroy_graph(&self, graph: GraphHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.hipGraphDestroy(graph.raw())) }
    }

    fn create_event(&self) -> Result<EventHandle> {
        // SAFETY: `output` gives a valid pointer.
        output(|out| unsafe { call!(self.hipEventCreateWithFlags(out, hipEventDisableTiming)) })
            .map(Handle::from_raw)
    }

    unsafe fn destroy_event(&self, event: EventHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.hipEventDestroy(event.raw())) }
    }

    unsafe fn record(&self, event: EventHandle, stream: StreamHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.hipEventRecord(event.raw(), stream.raw())) }
    }

    unsafe fn wait(&self, stream: StreamHandle, event: EventHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.hipStreamWaitEvent(stream.raw(), event.raw(), 0)) }
    }

    fn load_kernels(&self) -> Result<ModuleHandle> {
        let image = streamgate_kernels::amd_bundle().as_ptr();
        // SAFETY: the image is a whole bundle that lives as long as the process.
        output(|out| unsafe { call!(self.hipModuleLoadData(out, image.cast())) })
            .map(Handle::from_raw)
    }

    unsafe fn unload(&self, module: ModuleHandle) -> Result<()> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        unsafe { call!(self.hipModuleUnload(module.raw())) }
    }

    unsafe fn function(&self, module: ModuleHandle, name: &CStr) -> Result<FunctionHandle> {
        // SAFETY: the caller passes live handles and valid addresses, as `Driver` requires.
        output(|out| unsafe { call!(self.hipModuleGetFunction(out, module.raw(), name.as_ptr())) })
            .map(Handle::from_raw)
    }

    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()> {
        let (function, stream) = (launch.function.raw(), launch.stream.raw());
        let mut parameters = [launch.argument.as_ptr().cast_mut().cast()];
        let (parameters, extra) = (parameters.as_mut_ptr(), ptr::null_mut());
        match launch.stop_event {
            // SAFETY: the caller upholds the contract of `Driver`, and HIP copies the argument
            // before it returns.
            None => unsafe {
                call!(self.hipModuleLaunchKernel(
                    function,
                    launch.blocks,
                    1,
                    1,
                    SG_BLOCK,
                    1,
                    1,
                    0,
                    stream,
                    parameters,
                    extra
                ))
            },
            Some(stop) => {
                // `hipExtModuleLaunchKernel` counts work-items, not blocks.
                let (items, start) = (launch.blocks * SG_BLOCK, ptr::null_mut());
                // SAFETY: the caller upholds the contract of `Driver`, and HIP copies the argument
                // before it returns.
                unsafe {
                    call!(self.hipExtModuleLaunchKernel(
                        function,
                        items,
                        1,
                        1,
                        SG_BLOCK,
                        1,
                        1,
                        0,
                        stream,
                        parameters,
                        extra,
                        start,
                        stop.raw(),
                        0
                    ))
                }
            }
        }
    }
}
