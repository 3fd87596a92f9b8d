//! Decides how a dispatched kernel runs: interpreted, as its host build, or not at all.

use std::{collections::BTreeMap, ffi::CString};

use parking_lot::RwLock;
use streamgate_interpreter::Launch;
use streamgate_kernels::HostKernel;

use crate::{
    config::{self, Kernels},
    interpret::{self, Kernel},
    log, memory,
    queue::{Ring, Stop},
    watch,
};

/// The prefix of the names of HIP's own kernels. Those of the HSA runtime have no names.
const HIP_PREFIX: &[u8] = b"__amd_rocclr_";

/// Kernel names by the address of their descriptors, as the runtime looked them up.
static NAMES: RwLock<BTreeMap<u64, CString>> = RwLock::new(BTreeMap::new());

/// Stores the name of the kernel whose descriptor is at this address.
pub fn register_name(descriptor: u64, symbol: &[u8]) {
    NAMES.write().insert(
        descriptor,
        CString::new(symbol.strip_suffix(b".kd").unwrap_or(symbol)).unwrap_or_default(),
    );
}

/// Runs the kernel that `launch` names.
///
/// # Safety
/// The launch must come from a packet that the runtime wrote.
pub unsafe fn run(ring: &Ring, launch: &Launch) -> Result<(), Stop> {
    let name = NAMES.read().get(&launch.descriptor).cloned();
    let kernel = Kernel {
        name: &name.as_ref().map_or("(unnamed)".into(), |name| name.to_string_lossy()),
        is_runtimes: name.as_ref().is_none_or(|name| name.to_bytes().starts_with(HIP_PREFIX)),
    };
    let (mode, host_build) = (config::kernels(), name.as_deref().and_then(HostKernel::find));
    let ticket = if kernel.is_runtimes { None } else { watch::ticket_of(ring, launch)? };
    let mut accesses = None;
    match host_build.filter(|_| mode != Kernels::Execute) {
        Some(host_build) => {
            log::once("ran", "host-build");
            // SAFETY: the launch is valid, and is one of this kernel.
            unsafe { run_host_build(host_build, launch) };
        }
        None if mode == Kernels::Skip && !kernel.is_runtimes => log::unknown_kernel(kernel.name),
        None => {
            // Copies and fills are always interpreted, so they say nothing of how the others ran.
            if mode == Kernels::Execute || !kernel.is_runtimes {
                log::once("ran", "executed");
            }
            accesses = interpret::run(ring, &kernel, launch, mode, ticket.is_some())?;
        }
    }
    if let Some(ticket) = ticket {
        watch::report(ticket, accesses);
    }
    Ok(())
}

unsafe fn run_host_build(kernel: &HostKernel, launch: &Launch) {
    let arguments = memory::pointer::<u64>(launch.arguments);
    let blocks = launch.grid[0].div_ceil(launch.workgroup[0].max(1).into());
    // SAFETY: the argument buffer belongs to a dispatch of this kernel, so its size and addresses
    // are valid.
    unsafe {
        // Translate every word as if it were an address. That is harmless, because our kernels'
        // addresses are aligned words, and no count or size is as large as an address.
        let words = (0..kernel.argument_bytes().div_ceil(8))
            .map(|index| memory::host_address(arguments.add(index).read_unaligned()));
        kernel.run(&words.flat_map(u64::to_le_bytes).collect::<Vec<_>>(), blocks);
    }
}
