//! Replaces the libdrm calls that would reach a driver.
//!
//! A device's handle is a file descriptor, and a buffer object's handle is its allocation's number.

use std::ffi::{c_char, c_int, c_ulong, c_void};

use super::{system::open_device, write_out};
use crate::{GPU_KILOHERTZ, buffers, log, memory};

/// The size of `struct amdgpu_gpu_info` in 32-bit words. The runtime reads only the two words
/// below.
const GPU_INFO_WORDS: usize = 104;
const FAMILY_WORD: usize = 3;
const COUNTER_RATE_WORD: usize = 18;
const FAMILY_AI: u32 = 141;

const COMMAND_GEM_MMAP: c_ulong = 1;
const HANDLE_KMS: u32 = 1;
const HANDLE_DMA_BUF: u32 = 2;
const OPERATION_MAP: u32 = 1;
const OPERATION_UNMAP: u32 = 2;

hooks! {
    fn [virtual_drmOpenRender](_minor: c_int) -> c_int { open_device() }
    fn [virtual_drmClose](file: c_int) -> c_int { libc::close(file) }

    // `GEM_MMAP` takes a buffer's handle in `data`, and overwrites it with the buffer's offset.
    fn [virtual_drmCommandWriteRead](_file: c_int, command: c_ulong, data: *mut c_void, _bytes: c_ulong) -> c_int {
        if command != COMMAND_GEM_MMAP {
            return -libc::EINVAL;
        }
        let offset = buffers::map_offset(data.cast::<u32>().read().into());
        offset.map_or(-libc::ENOENT, |offset| write_out(data.cast(), offset))
    }

    // As in libdrm, a device has a descriptor of its own, since the runtime closes the one it passes.
    fn [virtual_amdgpu_device_initialize](_file: c_int, major: *mut u32, minor: *mut u32, handle: *mut usize) -> c_int {
        write_out(major, 3) | write_out(minor, 60) | write_out(handle, open_device() as usize)
    }
    fn [virtual_amdgpu_device_deinitialize](_handle: usize) -> c_int { 0 }
    fn [virtual_amdgpu_device_get_fd](handle: usize) -> c_int { handle as c_int }
    fn [virtual_amdgpu_get_marketing_name](_handle: usize) -> *const c_char { c"virtual GPU".as_ptr() }
    fn [virtual_amdgpu_query_gpu_info](_handle: usize, out: *mut [u32; GPU_INFO_WORDS]) -> c_int {
        let mut info = [0; GPU_INFO_WORDS];
        (info[FAMILY_WORD], info[COUNTER_RATE_WORD]) = (FAMILY_AI, GPU_KILOHERTZ);
        write_out(out, info)
    }

    fn [virtual_amdgpu_bo_import](_device: usize, kind: u32, descriptor: c_int, out: *mut [u64; 2]) -> c_int {
        let own = (kind == HANDLE_DMA_BUF).then(|| buffers::import(descriptor)).flatten();
        let buffer = own.unwrap_or_else(|| log::exit_unsupported("importing another process's memory (amdgpu_bo_import)"));
        buffers::bytes(buffer).map_or(-libc::ENOENT, |bytes| write_out(out, [buffer, bytes]))
    }
    fn [virtual_amdgpu_bo_export](buffer: u64, kind: u32, out: *mut u32) -> c_int {
        if kind != HANDLE_KMS {
            log::exit_unsupported(&format!("amdgpu_bo_export to a handle of type {kind}"));
        }
        write_out(out, buffer as u32)
    }
    fn [virtual_amdgpu_bo_free](_buffer: u64) -> c_int { 0 }

    // All GPUs and the CPU share one mapping, so the CPU keeps it until the runtime reuses or frees its address.
    fn [virtual_amdgpu_bo_va_op](buffer: u64, offset: u64, bytes: u64, address: u64, _access: u64, operation: u32) -> c_int {
        match operation {
            OPERATION_MAP => buffers::map(buffer, offset, bytes, address)
                .map(|()| memory::map(buffer, address, address, bytes))
                .map_or_else(|error| -error.raw_os_error().unwrap_or(libc::EINVAL), |()| 0),
            OPERATION_UNMAP => {
                memory::unmap(address);
                0
            }
            _ => log::exit_unsupported(&format!("the operation {operation} of amdgpu_bo_va_op")),
        }
    }

    // The runtime needs these functions only for IPC. The real ones would dereference our handles.
    fn [virtual_amdgpu_bo_cpu_map, virtual_amdgpu_bo_query_info, virtual_amdgpu_bo_set_metadata]() -> c_int {
        log::exit_unsupported("sharing buffer objects between processes")
    }
}
