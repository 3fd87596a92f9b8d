//! Replaces the rocm_smi calls that would reach a driver, and intercepts the calls through which
//! GPU code is registered, loaded and named.

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    mem, slice,
};

use super::write_out;
use crate::{
    bundle,
    config::{self, FIRMWARE_VERSION, XGMI_WEIGHT},
    dispatch, kfd, log,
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

/// The layout of the argument of `__hipRegisterFatBinary`.
#[repr(C)]
#[derive(Clone, Copy)]
struct FatBinary {
    magic: u32,
    version: u32,
    bundle: *const u8,
    unused: *const c_void,
}

/// The `magic` and `version` of a [`FatBinary`] that points to an offload bundle.
const FAT_BINARY_FORMAT: (u32, u32) = (u32::from_be_bytes(*b"HIPF"), 1);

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

    // HIP loads every code object through this call, also the one that it compiles for itself.
    fn [virtual_hsa_code_object_reader_create_from_memory](elf: *const u8, bytes: usize, out: *mut u64) -> u32 {
        let real: unsafe extern "C" fn(*const u8, usize, *mut u64) -> u32 = hsa_function(c"hsa_code_object_reader_create_from_memory");
        if elf.is_null() {
            return real(elf, bytes, out);
        }
        let elf = bundle::original(slice::from_raw_parts(elf, bytes));
        real(elf.as_ptr(), elf.len(), out)
    }

    fn [virtual_hsa_executable_load_agent_code_object](executable: u64, agent: u64, reader: u64, options: *const c_char, out: *mut u64) -> u32 {
        let real: unsafe extern "C" fn(u64, u64, u64, *const c_char, *mut u64) -> u32 = hsa_function(c"hsa_executable_load_agent_code_object");
        kfd::IS_LOADING_CODE.set(true);
        let status = real(executable, agent, reader, options, out);
        kfd::IS_LOADING_CODE.set(false);
        status
    }

    // A library with GPU code calls this when it is loaded.
    fn [virtual___hipRegisterFatBinary](binary: *const FatBinary) -> *mut c_void {
        let real: unsafe extern "C" fn(*const FatBinary) -> *mut c_void = real_function("libamdhip64", c"__hipRegisterFatBinary");
        let is_bundle = ((*binary).magic, (*binary).version) == FAT_BINARY_FORMAT;
        match is_bundle.then(|| bundle::replacement((*binary).bundle)).flatten() {
            Some(bundle) => real(Box::leak(Box::new(FatBinary { bundle: bundle.as_ptr(), ..*binary }))),
            None => real(binary),
        }
    }
}

pub unsafe fn hsa_function<F: Copy>(name: &CStr) -> F {
    // SAFETY: the caller gives the function's type.
    unsafe { real_function("libhsa-runtime64", name) }
}

/// Finds a library's own function. `RTLD_NEXT` is not enough, because it misses a library that a
/// plugin loaded, as under Python.
unsafe fn real_function<F: Copy>(library: &str, name: &CStr) -> F {
    // SAFETY: the strings are C strings, and the caller gives the function's type.
    unsafe {
        let find =
            |handle| Some(libc::dlsym(handle, name.as_ptr())).filter(|found| !found.is_null());
        let open = |path: CString| libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let found = find(libc::RTLD_NEXT).or_else(|| {
            loaded_path(library).map(open).filter(|handle| !handle.is_null()).and_then(find)
        });
        mem::transmute_copy(
            &found
                .unwrap_or_else(|| log::exit_unsupported(&format!("a process without {library}"))),
        )
    }
}

/// The path of the first loaded library whose file name starts with `prefix`.
fn loaded_path(prefix: &str) -> Option<CString> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid entry, and `all` is the vector below.
        unsafe { (*all.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).into()) };
        0
    }
    let mut all = Vec::<CString>::new();
    // SAFETY: the callback is given the vector that it expects.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut all).cast()) };
    all.into_iter().find(|path| {
        let name = path.to_bytes().rsplit(|&byte| byte == b'/').next();
        name.is_some_and(|name| name.starts_with(prefix.as_bytes()))
    })
}
