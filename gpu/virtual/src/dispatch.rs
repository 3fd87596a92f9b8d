//! Runs a kernel: one of ours by its host build, or one of the runtime's copy and fill kernels.
//! Any other computes nothing, and is logged.

use std::{collections::BTreeMap, ffi::CString, slice};

use parking_lot::RwLock;
use streamgate_kernels::HostKernel;

use crate::{log, memory};

/// Kernel names by the address of their descriptors, as the runtime looked them up.
static NAMES: RwLock<BTreeMap<u64, CString>> = RwLock::new(BTreeMap::new());

pub fn learn(descriptor: u64, symbol: &[u8]) {
    NAMES.write().insert(
        descriptor,
        CString::new(symbol.strip_suffix(b".kd").unwrap_or(symbol)).unwrap_or_default(),
    );
}

/// # Safety
/// The descriptor and the arguments must be a real dispatch's.
pub unsafe fn run(descriptor: u64, arguments: u64, blocks: u32) {
    let arguments = memory::pointer::<u64>(arguments);
    let name = NAMES.read().get(&descriptor).cloned();
    // SAFETY: each arm reads the arguments that its kernel takes, and touches what the kernel would.
    unsafe {
        let word = |index: usize| arguments.add(index).read_unaligned();
        let Some(name) = name else { return run_unnamed(descriptor, word) };
        if let Some(kernel) = HostKernel::find(&name) {
            // Our kernels' addresses are aligned words, and no count or size is as large as an address.
            let words = (0..kernel.argument_bytes().div_ceil(8))
                .map(|index| memory::host_address(word(index)));
            return kernel.run(&words.flat_map(u64::to_le_bytes).collect::<Vec<_>>(), blocks);
        }
        match name.to_bytes() {
            // (source, destination, bytes, ...)
            b"__amd_rocclr_copyBuffer" => memory::copy(word(1), word(0), word(2)),
            // (destination, pattern, units in the pattern and bytes in a unit, end, ...)
            b"__amd_rocclr_fillBufferAligned" => {
                let pattern = slice::from_raw_parts(
                    memory::pointer(word(1)),
                    (word(2) as u32 * (word(2) >> 32) as u32) as usize,
                );
                memory::fill(word(0), word(3) - word(0), pattern);
            }
            _ => log::unknown_kernel(&name.to_string_lossy()),
        }
    }
}

/// The HSA runtime assembles three kernels itself, and names none. Each begins by loading its
/// arguments, and they differ in how many loads that takes.
unsafe fn run_unnamed(descriptor: u64, word: impl Fn(usize) -> u64) {
    const ENTRY_OFFSET: u64 = 16;
    const SCALAR_LOAD: u64 = 0x30;
    // SAFETY: the caller's promise; the code ends in an instruction that is no load.
    unsafe {
        let code = memory::pointer::<u64>(
            descriptor
                .wrapping_add_signed(memory::pointer::<i64>(descriptor + ENTRY_OFFSET).read()),
        );
        // The copies list a source and a destination for each phase, and then where each ends.
        match (0..).take_while(|&index| code.add(index).read() >> 26 & 0x3f == SCALAR_LOAD).count()
        {
            6 => memory::copy(word(1), word(0), word(8) - word(0)),
            4 => memory::copy(word(1), word(0), word(4) - word(0)),
            2 => memory::fill(word(0), word(2) - word(0), &(word(3) as u32).to_le_bytes()),
            loads => log::give_up(&format!(
                "an unnamed kernel of the HSA runtime that begins with {loads} loads"
            )),
        }
    }
}
