//! Runs a kernel: one of ours by its host build, or one of the runtime's own by imitation.
//! Any other computes nothing, and is logged.

use std::{collections::BTreeMap, ffi::CString};

use parking_lot::RwLock;
use streamgate_kernels::HostKernel;

use crate::{
    blit,
    dispatch_packet::Dispatch,
    log, memory,
    queue::{Ring, Stop},
};

/// Kernel names by the address of their descriptors, as the runtime looked them up.
static NAMES: RwLock<BTreeMap<u64, CString>> = RwLock::new(BTreeMap::new());

pub fn learn(descriptor: u64, symbol: &[u8]) {
    NAMES.write().insert(
        descriptor,
        CString::new(symbol.strip_suffix(b".kd").unwrap_or(symbol)).unwrap_or_default(),
    );
}

/// # Safety
/// The dispatch must be a real one.
pub unsafe fn run(ring: &Ring, dispatch: &Dispatch) -> Result<(), Stop> {
    let name = NAMES.read().get(&dispatch.descriptor).cloned();
    // SAFETY: the caller's promise, and the name is that of the dispatch's kernel.
    unsafe {
        let Some(name) = name else { return blit::hsa::run(dispatch) };
        match (HostKernel::find(&name), name.to_string_lossy()) {
            (Some(kernel), _) => run_host_build(kernel, dispatch),
            (None, name) if name.starts_with(blit::PREFIX) => blit::run(ring, &name, dispatch)?,
            (None, name) => log::unknown_kernel(&name),
        }
    }
    Ok(())
}

unsafe fn run_host_build(kernel: &HostKernel, dispatch: &Dispatch) {
    let arguments = memory::pointer::<u64>(dispatch.arguments);
    // SAFETY: the arguments are the kernel's.
    unsafe {
        // Our kernels' addresses are aligned words, and no count or size is as large as an address.
        let words = (0..kernel.argument_bytes().div_ceil(8))
            .map(|index| memory::host_address(arguments.add(index).read_unaligned()));
        kernel.run(&words.flat_map(u64::to_le_bytes).collect::<Vec<_>>(), dispatch.blocks(0));
    }
}
