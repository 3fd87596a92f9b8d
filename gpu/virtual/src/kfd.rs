//! The ioctls of `/dev/kfd`, at interface version 1.15, the first with which the runtime maps
//! virtual memory.
//!
//! Each struct mirrors the leading fields of the ioctl's argument in `linux/kfd_ioctl.h`.

use std::{
    cell::Cell,
    ffi::c_void,
    slice,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use streamgate_interpreter::{LDS_APERTURE, SCRATCH_APERTURE};

use crate::{
    aql, buffers, config, dispatch_packet, events, gpu_clock, ipc, log, memory, now,
    queue::{self, Ring},
    sdma, watch,
};

const GET_VERSION: u8 = 0x01;
const CREATE_QUEUE: u8 = 0x02;
const DESTROY_QUEUE: u8 = 0x03;
const GET_CLOCK_COUNTERS: u8 = 0x05;
const CREATE_EVENT: u8 = 0x08;
const DESTROY_EVENT: u8 = 0x09;
const SET_EVENT: u8 = 0x0a;
const RESET_EVENT: u8 = 0x0b;
const WAIT_EVENTS: u8 = 0x0c;
const GET_PROCESS_APERTURES_NEW: u8 = 0x14;
const ALLOC_MEMORY_OF_GPU: u8 = 0x16;
const FREE_MEMORY_OF_GPU: u8 = 0x17;
const MAP_MEMORY_TO_GPU: u8 = 0x18;
const UNMAP_MEMORY_FROM_GPU: u8 = 0x19;
const SET_XNACK_MODE: u8 = 0x21;
const AVAILABLE_MEMORY: u8 = 0x23;
const EXPORT_DMABUF: u8 = 0x24;
const IPC_IMPORT_HANDLE: u8 = 0x80;
const IPC_EXPORT_HANDLE: u8 = 0x81;

/// The ioctls that import a dma-buf: GET_DMABUF_INFO and IMPORT_DMABUF.
const IMPORTS: [u8; 2] = [0x1c, 0x1d];
/// The ioctls that succeed with no effect, because they configure hardware: SET_MEMORY_POLICY,
/// UPDATE_QUEUE, SET_SCRATCH_BACKING_VA, GET_TILE_CONFIG, SET_TRAP_HANDLER, ACQUIRE_VM, SET_CU_MASK
/// and RUNTIME_ENABLE.
const IGNORED: [u8; 8] = [0x04, 0x07, 0x11, 0x12, 0x13, 0x15, 0x1a, 0x25];
/// The ioctls that fail, as they may on a real driver, and that the runtime does without:
/// ALLOC_QUEUE_GWS, SMI_EVENTS, SVM, DBG_TRAP and PC_SAMPLE.
const DECLINED: [u8; 5] = [0x1e, 0x1f, 0x20, 0x26, 0x85];

const QUEUE_SDMA: u32 = 1;
const QUEUE_AQL: u32 = 2;
const QUEUE_SDMA_XGMI: u32 = 3;
const QUEUE_SDMA_BY_ENGINE: u32 = 4;
const ALLOCATION_IS_DEVICE_MEMORY: u32 = 1;
const ALLOCATION_IS_HOST_MEMORY: u32 = 1 << 2;
/// The runtime divides blocks of this size among small allocations.
const SHARED_BLOCK_BYTES: u64 = 2 << 20;

thread_local! {
    /// Whether the thread is in the HSA loader, so that it allocates memory for code.
    pub static IS_LOADING_CODE: Cell<bool> = const { Cell::new(false) };
}

#[repr(C)]
struct CreateQueue {
    ring: u64,
    written: u64,
    read: u64,
    doorbell_offset: u64,
    ring_bytes: u32,
    gpu: u32,
    kind: u32,
    share_and_priority: [u32; 2],
    id: u32,
}

#[repr(C)]
struct CreateEvent {
    page_offset: u64,
    trigger_data: u32,
    kind: u32,
    resets_itself: u32,
    node: u32,
    id: u32,
    slot: u32,
}

#[repr(C)]
struct WaitEvents {
    events: *mut events::EventData,
    count: u32,
    for_all: u32,
    milliseconds: u32,
    timed_out: u32,
}

#[repr(C)]
struct Apertures {
    out: *mut DeviceApertures,
    count: u32,
}

#[repr(C)]
struct DeviceApertures {
    /// The first and last address of the local, the scratch and the global aperture.
    ranges: [[u64; 2]; 3],
    gpu: u32,
}

#[repr(C)]
struct Allocate {
    address: u64,
    bytes: u64,
    handle: u64,
    /// For host memory, the runtime passes the host address in this field.
    map_offset: u64,
    gpu: u32,
    flags: u32,
}

#[repr(C)]
struct Map {
    handle: u64,
    gpus: u64,
    count: u32,
    done: u32,
}

#[repr(C)]
struct Export {
    handle: u64,
    flags: u32,
    descriptor: i32,
}

#[repr(C)]
struct IpcExport {
    handle: u64,
    shared: ipc::Handle,
    gpu: u32,
    flags: u32,
}

#[repr(C)]
struct IpcImport {
    handle: u64,
    address: u64,
    map_offset: u64,
    shared: ipc::Handle,
    gpu: u32,
    flags: u32,
}

/// Handles one ioctl. The error is an `errno`.
///
/// # Safety
/// `argument` must point to the request's struct, and everything in it must be valid for a real
/// driver.
pub unsafe fn ioctl(request: u64, argument: *mut c_void) -> Result<(), i32> {
    let (number, bytes) = (request as u8, (request >> 16 & 0x3fff) as usize);
    macro_rules! argument {
        ($type:ty) => {{
            if bytes < size_of::<$type>() {
                log::exit_unsupported(&format!(
                    "the KFD ioctl {number:#04x} with an argument of {bytes} bytes"
                ));
            }
            &mut *argument.cast::<$type>()
        }};
    }
    // SAFETY: the caller guarantees that the argument is valid, and the macro checks its size.
    unsafe {
        match number {
            GET_VERSION => *argument!([u32; 2]) = [1, 15],
            GET_CLOCK_COUNTERS => {
                *argument!([u64; 4]) = {
                    let now = now();
                    [gpu_clock(now), now, now, 1_000_000_000]
                }
            }
            GET_PROCESS_APERTURES_NEW => apertures(argument!(Apertures)),
            SET_XNACK_MODE => *argument!(i32) = 0,
            AVAILABLE_MEMORY => *argument!(u64) = 15 << 30,
            ALLOC_MEMORY_OF_GPU => allocate(argument!(Allocate))?,
            FREE_MEMORY_OF_GPU => {
                let handle = *argument!(u64);
                memory::unmap_all(handle);
                buffers::free(handle);
                ipc::close(handle);
            }
            EXPORT_DMABUF => export(argument!(Export))?,
            IPC_EXPORT_HANDLE => {
                let request = argument!(IpcExport);
                request.shared = ipc::export(request.handle, request.flags).ok_or(libc::EINVAL)?;
            }
            IPC_IMPORT_HANDLE => {
                let request = argument!(IpcImport);
                (request.handle, request.map_offset) = (new_handle(), ipc::MAP_OFFSET);
                request.flags = ipc::import(request.handle, request.shared, request.address)
                    .map_err(|_| libc::EINVAL)?;
            }
            MAP_MEMORY_TO_GPU | UNMAP_MEMORY_FROM_GPU => {
                let map = argument!(Map);
                map.done = map.count;
            }
            CREATE_QUEUE => create_queue(argument!(CreateQueue))?,
            DESTROY_QUEUE => queue::stop(*argument!(u32)),
            CREATE_EVENT => create_event(argument!(CreateEvent))?,
            DESTROY_EVENT => events::destroy(*argument!(u32)),
            SET_EVENT | RESET_EVENT => events::set(*argument!(u32), number == SET_EVENT),
            WAIT_EVENTS => {
                let wait = argument!(WaitEvents);
                let awaited = if wait.count == 0 {
                    &mut []
                } else {
                    slice::from_raw_parts_mut(wait.events, wait.count as usize)
                };
                wait.timed_out =
                    (!events::wait(awaited, Duration::from_millis(wait.milliseconds.into())))
                        .into();
            }
            _ if IGNORED.contains(&number) => {}
            _ if DECLINED.contains(&number) => return Err(libc::EINVAL),
            _ if IMPORTS.contains(&number) => log::exit_unsupported(&format!(
                "the KFD ioctl {number:#04x}, which imports a dma-buf"
            )),
            _ => log::exit_unsupported(&format!("the KFD ioctl {number:#04x}")),
        }
    }
    Ok(())
}

unsafe fn apertures(request: &mut Apertures) {
    const FOUR_GIB: u64 = 1 << 32;
    let ranges = [
        [LDS_APERTURE, LDS_APERTURE + FOUR_GIB - 1],
        [SCRATCH_APERTURE, SCRATCH_APERTURE + FOUR_GIB - 1],
        [16 << 20, (1 << 47) - 1],
    ];
    for index in 0..request.count.min(config::gpus()) {
        // SAFETY: the runtime's array has room for `count` entries.
        unsafe {
            request
                .out
                .add(index as usize)
                .write(DeviceApertures { ranges, gpu: config::gpu_id(index + 1) })
        };
    }
    request.count = config::gpus();
}

fn new_handle() -> u64 {
    static HANDLES: AtomicU64 = AtomicU64::new(1);
    HANDLES.fetch_add(1, Ordering::Relaxed)
}

/// Handles an allocation. If the request has an address, the runtime has reserved it and will map
/// the device file over it. Otherwise the runtime will export the allocation and map it through
/// libdrm.
fn allocate(request: &mut Allocate) -> Result<(), i32> {
    request.handle = new_handle();
    // Device memory is shared memory from the start, since it may be in use when it is exported.
    // Code is never exported, and private memory is faster to fill.
    let is_large_code = IS_LOADING_CODE.get() && request.bytes > SHARED_BLOCK_BYTES;
    let can_be_exported = request.flags & ALLOCATION_IS_DEVICE_MEMORY != 0 && !is_large_code;
    if request.address == 0 || can_be_exported {
        buffers::create(request.handle, request.bytes).map_err(|_| libc::ENOMEM)?;
    }
    if request.flags & ALLOCATION_IS_HOST_MEMORY != 0 {
        memory::map(request.handle, request.address, request.map_offset, request.bytes);
        return Ok(());
    }
    request.map_offset = buffers::map_offset(request.handle).unwrap_or(0);
    if request.address != 0 {
        memory::map(request.handle, request.address, request.address, request.bytes);
    }
    Ok(())
}

fn export(request: &mut Export) -> Result<(), i32> {
    if buffers::bytes(request.handle).is_none() {
        log::exit_unsupported(&format!(
            "the KFD ioctl {EXPORT_DMABUF:#04x} on memory that is not device memory"
        ));
    }
    request.descriptor = buffers::export(request.handle).map_err(|_| libc::EMFILE)?;
    Ok(())
}

unsafe fn create_queue(request: &mut CreateQueue) -> Result<(), i32> {
    let step = match request.kind {
        QUEUE_AQL => aql::step,
        QUEUE_SDMA | QUEUE_SDMA_XGMI | QUEUE_SDMA_BY_ENGINE => sdma::step,
        kind => log::exit_unsupported(&format!("queues of type {kind}")),
    };
    let CreateQueue { ring: base, written, read, ring_bytes, .. } = *request;
    // A new queue can have the address of a destroyed one.
    watch::forget(dispatch_packet::queue_address(read), u64::MAX);
    // SAFETY: the caller meets this function's safety requirements.
    request.id = unsafe {
        queue::start(
            Ring {
                base,
                bytes: ring_bytes.into(),
                written,
                read,
                closing: false.into(),
                is_in_packet: false.into(),
            },
            step,
        )
    }
    .map_err(|_| libc::ENOMEM)?;
    request.doorbell_offset = u64::from(request.id) * 8;
    Ok(())
}

fn create_event(request: &mut CreateEvent) -> Result<(), i32> {
    let id = events::create(request.kind == 0, request.resets_itself != 0).ok_or(libc::ENOMEM)?;
    // Any offset but zero tells the runtime that there is a signal page.
    (request.id, request.slot, request.trigger_data, request.page_offset) = (id, id, id, 1);
    Ok(())
}
