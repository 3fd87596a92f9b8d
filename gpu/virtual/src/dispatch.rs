//! Runs a dispatched kernel. streamgate's own kernels run as their host builds, and the runtime's
//! are emulated. Any other kernel is logged and skipped.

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

/// Stores the name of the kernel whose descriptor is at this address.
pub fn register_name(descriptor: u64, symbol: &[u8]) {
    NAMES.write().insert(
        descriptor,
        CString::new(symbol.strip_suffix(b".kd").unwrap_or(symbol)).unwrap_or_default(),
    );
}

/// Runs the kernel that `dispatch` names.
///
/// # Safety
/// The dispatch must come from a packet that the runtime wrote.
pub unsafe fn run(ring: &Ring, dispatch: &Dispatch) -> Result<(), Stop> {
    let name = NAMES.read().get(&dispatch.descriptor).cloned();
    // SAFETY: the caller guarantees that the dispatch is valid, and `name` is the name of its
    // kernel.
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
    // SAFETY: the argument buffer belongs to a dispatch of this kernel, so its size and addresses
    // are valid.
    unsafe {
        // Translate every word as if it were an address. That is harmless, because our kernels'
        // addresses are aligned words, and no count or size is as large as an address.
        let words = (0..kernel.argument_bytes().div_ceil(8))
            .map(|index| memory::host_address(arguments.add(index).read_unaligned()));
        kernel.run(&words.flat_map(u64::to_le_bytes).collect::<Vec<_>>(), dispatch.blocks(0));
    }
}
