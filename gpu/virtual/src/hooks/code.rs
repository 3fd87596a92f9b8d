//! Intercepts the calls through which GPU code is registered, loaded and named.

use std::{
    ffi::{c_char, c_void},
    io, ptr, slice,
};

use super::lookup::{hsa_function, real_function};
use crate::{bundle, dispatch, kfd, log};

const SYMBOL_NAME_LENGTH: u32 = 1;
const SYMBOL_NAME: u32 = 2;
const SYMBOL_KERNEL_OBJECT: u32 = 22;

/// `HSA_EXTENSION_AMD_LOADER`, and two of the attributes of a loaded code object.
const EXTENSION_LOADER: u16 = 0x201;
const STORAGE_MEMORY_BASE: u32 = 5;
const LOAD_DELTA: u32 = 8;

type Visit = unsafe extern "C" fn(u64, u64, *mut c_void) -> u32;

/// The layout of `hsa_ven_amd_loader_1_01_pfn_t`.
#[repr(C)]
#[derive(Default)]
struct Loader {
    queries: [usize; 3],
    iterate_code_objects: Option<unsafe extern "C" fn(u64, Visit, *mut c_void) -> u32>,
    code_object_info: Option<unsafe extern "C" fn(u64, u32, *mut u64) -> u32>,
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

/// Gives each of an executable's code objects the instructions that the loader was spared.
unsafe fn map_instructions(executable: u64) -> io::Result<()> {
    unsafe extern "C" fn add(_: u64, object: u64, all: *mut c_void) -> u32 {
        // SAFETY: `all` is the vector below.
        unsafe { (*all.cast::<Vec<u64>>()).push(object) };
        0
    }
    let (mut loader, mut objects) = (Loader::default(), Vec::<u64>::new());
    // SAFETY: the functions have these types, and each writes only to the variable that it is given.
    // The loader has placed each code object at its delta.
    unsafe {
        let get_table: unsafe extern "C" fn(u16, u16, usize, *mut Loader) -> u32 =
            hsa_function(c"hsa_system_get_major_extension_table");
        get_table(EXTENSION_LOADER, 1, size_of::<Loader>(), &mut loader);
        let (iterate, info) = (loader.iterate_code_objects.zip(loader.code_object_info))
            .ok_or_else(|| io::Error::other("the HSA runtime lacks its loader extension"))?;
        iterate(executable, add, ptr::from_mut(&mut objects).cast());
        objects.into_iter().try_for_each(|object| {
            let (mut elf, mut delta) = (0, 0);
            match info(object, STORAGE_MEMORY_BASE, &mut elf) | info(object, LOAD_DELTA, &mut delta)
            {
                0 => bundle::map_instructions(elf, delta),
                status => Err(io::Error::other(format!("HSA status {status:#x}"))),
            }
        })
    }
}

hooks! {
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
        let elf = bundle::for_loader(slice::from_raw_parts(elf, bytes));
        real(elf.as_ptr(), elf.len(), out)
    }

    fn [virtual_hsa_executable_load_agent_code_object](executable: u64, agent: u64, reader: u64, options: *const c_char, out: *mut u64) -> u32 {
        let real: unsafe extern "C" fn(u64, u64, u64, *const c_char, *mut u64) -> u32 = hsa_function(c"hsa_executable_load_agent_code_object");
        kfd::IS_LOADING_CODE.set(true);
        let status = real(executable, agent, reader, options, out);
        kfd::IS_LOADING_CODE.set(false);
        status
    }

    // The loader has copied the executable's code objects to the device when this returns.
    fn [virtual_hsa_executable_freeze](executable: u64, options: *const c_char) -> u32 {
        let real: unsafe extern "C" fn(u64, *const c_char) -> u32 = hsa_function(c"hsa_executable_freeze");
        let status = real(executable, options);
        if status == 0 && bundle::is_any_deferred() && let Err(error) = map_instructions(executable) {
            log::exit_unsupported(&format!("loading a code object without mapping its instructions: {error}"));
        }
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
