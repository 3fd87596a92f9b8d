//! Replaces the rocm_smi calls that would reach a driver, and intercepts the HSA calls that reveal
//! kernels' names and layouts.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    mem, slice,
};

use super::write_out;
use crate::{
    blit,
    config::{self, FIRMWARE_VERSION, XGMI_WEIGHT},
    dispatch, log,
};

const RSMI_LINK_XGMI: c_int = 2;

const SYMBOL_NAME_LENGTH: u32 = 1;
const SYMBOL_NAME: u32 = 2;
const SYMBOL_KERNEL_OBJECT: u32 = 22;

/// The layout of `rsmi_version_t`.
#[repr(C)]
struct SmiVersion {
    numbers: [u32; 3],
    build: *const c_char,
}

hooks! {
    fn [virtual_rsmi_init](_flags: u64) -> c_int { 0 }
    fn [virtual_rsmi_version_get](out: *mut SmiVersion) -> c_int { write_out(out, SmiVersion { numbers: [7, 0, 0], build: c"0".as_ptr() }) }
    fn [virtual_rsmi_num_monitor_devices](out: *mut u32) -> c_int { write_out(out, config::gpus()) }
    fn [virtual_rsmi_dev_pci_id_get](gpu: u32, out: *mut u64) -> c_int { write_out(out, u64::from(config::bus(gpu + 1)) << 8) }
    fn [virtual_rsmi_dev_firmware_version_get](_gpu: u32, _block: c_int, out: *mut u64) -> c_int { write_out(out, FIRMWARE_VERSION.into()) }
    fn [virtual_rsmi_topo_get_link_type](_from: u32, _to: u32, hops: *mut u64, kind: *mut c_int) -> c_int {
        write_out(hops, 1) | write_out(kind, RSMI_LINK_XGMI)
    }
    fn [virtual_rsmi_topo_get_link_weight](_from: u32, _to: u32, out: *mut u64) -> c_int { write_out(out, XGMI_WEIGHT.into()) }

    // A dispatch packet has only the kernel descriptor's address. HIP gets that address from this
    // call, in which the kernel's name is known too.
    fn [virtual_hsa_executable_symbol_get_info](symbol: u64, attribute: u32, out: *mut c_void) -> u32 {
        let real: unsafe extern "C" fn(u64, u32, *mut c_void) -> u32 = hsa_function(c"hsa_executable_symbol_get_info");
        let status = real(symbol, attribute, out);
        let mut length = 0u32;
        if status == 0 && attribute == SYMBOL_KERNEL_OBJECT && real(symbol, SYMBOL_NAME_LENGTH, (&raw mut length).cast()) == 0 {
            let mut name = vec![0u8; length as usize + 1];
            real(symbol, SYMBOL_NAME, name.as_mut_ptr().cast());
            dispatch::register_name(*out.cast::<u64>(), &name[..length as usize]);
        }
        status
    }

    // HIP compiles its own kernels when it starts, and loads them through this call.
    fn [virtual_hsa_code_object_reader_create_from_memory](elf: *const u8, bytes: usize, out: *mut u64) -> u32 {
        let real: unsafe extern "C" fn(*const u8, usize, *mut u64) -> u32 = hsa_function(c"hsa_code_object_reader_create_from_memory");
        let status = real(elf, bytes, out);
        if status == 0 {
            blit::register_layouts(slice::from_raw_parts(elf, bytes));
        }
        status
    }
}

/// Finds the HSA runtime's own function. `RTLD_NEXT` is not enough, because it misses a runtime
/// that a plugin loaded, as under Python.
unsafe fn hsa_function<F: Copy>(name: &CStr) -> F {
    // SAFETY: the strings are C strings, and the caller gives the function's type.
    unsafe {
        let find =
            |library| Some(libc::dlsym(library, name.as_ptr())).filter(|found| !found.is_null());
        let loaded =
            || libc::dlopen(c"libhsa-runtime64.so.1".as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD);
        let found = find(libc::RTLD_NEXT)
            .or_else(|| Some(loaded()).filter(|hsa| !hsa.is_null()).and_then(find));
        mem::transmute_copy(
            &found.unwrap_or_else(|| log::exit_unsupported("a process without libhsa-runtime64")),
        )
    }
}
