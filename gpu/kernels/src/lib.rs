//! The kernels of `c/kernels.c`: committed GPU code, argument layouts and the host build.

use std::ffi::{CStr, c_char, c_void};

#[allow(missing_docs, non_camel_case_types, non_upper_case_globals)]
#[rustfmt::skip]
#[path = "bindings.rs"]
pub mod args;

#[repr(C, align(4096))]
struct PageAligned<T: ?Sized>(T);

static AMD: &PageAligned<[u8]> = &PageAligned(*include_bytes!("../objects/kernels.hipfb"));

/// An offload bundle with one code object each for gfx90a, gfx942 and gfx950.
pub fn amd_bundle() -> &'static [u8] {
    &AMD.0
}

/// PTX for sm_70 and later, with the NUL that the CUDA driver needs.
pub fn ptx() -> &'static [u8] {
    concat!(include_str!("../objects/kernels.ptx"), "\0").as_bytes()
}

/// A kernel compiled for the CPU. The layout mirrors `struct sg_host_kernel` in `c/host.c`.
#[repr(C)]
#[derive(Debug)]
pub struct HostKernel {
    name: *const c_char,
    argument_bytes: usize,
    run: unsafe extern "C" fn(*const c_void, u32),
}

// SAFETY: the only pointer is to a string literal.
unsafe impl Sync for HostKernel {}

unsafe extern "C" {
    fn sg_host_kernel(name: *const c_char) -> Option<&'static HostKernel>;
}

impl HostKernel {
    /// The host build of the kernel with this symbol name.
    pub fn find(name: &CStr) -> Option<&'static Self> {
        // SAFETY: the function reads the string and returns null or an entry of a constant table.
        unsafe { sg_host_kernel(name.as_ptr()) }
    }

    /// The kernel's symbol name.
    pub fn name(&self) -> &'static CStr {
        // SAFETY: the table holds string literals.
        unsafe { CStr::from_ptr(self.name) }
    }

    /// The size of the kernel's one argument.
    pub fn argument_bytes(&self) -> usize {
        self.argument_bytes
    }

    /// Runs `blocks` blocks, one after another, on this thread.
    ///
    /// # Safety
    /// Every address in `arguments` must be valid for what the kernel does with it.
    pub unsafe fn run(&self, arguments: &[u8], blocks: u32) {
        assert!(arguments.len() >= self.argument_bytes, "{:?} lacks arguments", self.name());
        // SAFETY: the length was just checked, and the caller guarantees that the addresses are
        // valid.
        unsafe { (self.run)(arguments.as_ptr().cast(), blocks) }
    }
}
