//! Sorts GPU work into the classes by which a reader knows a row: compute, RCCL and copies.

use crate::{GpuEvent, GpuKind};

/// Parts of the function names of RCCL's and NCCL's kernels.
const LIBRARY_MARKS: [&str; 4] = ["nccl", "rccl", "msccl", "oneRankReduce"];
/// The kernels of the reference librccl.
const REFERENCE_KERNELS: [&str; 3] = ["sg_all_reduce", "sg_collective", "sg_send_recv"];

/// A class of GPU work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    /// Any kernel but a collective library's.
    Compute,
    /// A kernel of RCCL or NCCL.
    Rccl,
    /// A copy in any direction.
    Copy,
    /// A memset.
    Memset,
}

impl Work {
    /// The class of `event`. A kernel's arguments and template parameters do not count.
    pub fn of(event: &GpuEvent) -> Self {
        match event.kind {
            GpuKind::Copy => Self::Copy,
            GpuKind::Memset => Self::Memset,
            GpuKind::Kernel => {
                let name = event.plain_name();
                let name = name.strip_prefix("void (anonymous namespace)::").unwrap_or(name);
                let function = name.split(['(', '<']).next().unwrap_or(name);
                let is_rccl = REFERENCE_KERNELS.contains(&function)
                    || LIBRARY_MARKS.iter().any(|mark| function.contains(mark));
                if is_rccl { Self::Rccl } else { Self::Compute }
            }
        }
    }
}
