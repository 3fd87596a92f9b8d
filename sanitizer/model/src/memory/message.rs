//! Puts a race into words.

use std::ops::Range;

use super::{
    access::{Doubt, Evidence, Mode, Operation, Use},
    allocations::Allocation,
    shadow::Record,
};
use crate::{Hazard, Kind};

/// The earlier of two unordered accesses, and the bytes that both reach.
pub struct Race {
    pub earlier: Record,
    pub how: Use,
    pub bytes: Range<usize>,
    pub doubt: Option<Doubt>,
    pub is_known_elsewhere: bool,
}

fn subject(operation: &Operation) -> String {
    match operation.kernel {
        Some(name) => format!("the kernel `{name}` on {}", operation.on),
        None => format!("{} on {}", operation.origin.call, operation.on),
    }
}

fn verb(operation: &Operation, how: Use) -> &'static str {
    match (how.mode, how.evidence) {
        _ if operation.origin.call.contains("Free") => "frees",
        _ if operation.origin.call.contains("lloc") => "allocates",
        (Mode::Read, Evidence::Exact) => "reads",
        (Mode::Write, Evidence::Exact) => "writes",
        (Mode::Atomic, _) => "atomically writes",
        (Mode::Read, _) => "has a read-only pointer to",
        (Mode::Write, _) => "has a write-only pointer to",
        (Mode::Unknown, _) => "has a pointer to",
    }
}

fn place(bytes: &Range<usize>, allocation: Option<&Allocation>) -> String {
    let extent = match bytes.len() {
        1 => format!("the byte at {:#x}", bytes.start),
        count => format!("{count} bytes at {:#x}", bytes.start),
    };
    let Some(Allocation { range, .. }) = allocation else { return extent };
    format!(
        "{extent} (offset {} in an allocation of {} bytes)",
        bytes.start - range.start,
        range.len()
    )
}

impl Race {
    pub fn hazard(self, later: &Operation, allocation: Option<&Allocation>) -> Hazard {
        let earlier = self.earlier.operation;
        let remark = match self.doubt {
            Some(Doubt::Inferred) => {
                " The kernel's access is inferred from its arguments, and may be harmless."
            }
            Some(Doubt::KernelWaits) => {
                " A kernel may order the two by itself, through flags in memory."
            }
            Some(Doubt::HostMayKnow) => {
                " The host may know that the earlier has ended, from a flag in memory or from a call that need not wait."
            }
            None if self.is_known_elsewhere => {
                " Another thread has waited for the earlier, but has released no lock since."
            }
            None => "",
        };
        let message = format!(
            "{} {} {}, which {} {}, and nothing orders the two.{remark} To order them, record an event on {} after the earlier call, and make {} wait for it",
            subject(later),
            verb(later, self.how),
            place(&self.bytes, allocation),
            subject(&earlier),
            verb(&earlier, self.earlier.how),
            earlier.on,
            later.on,
        );
        Hazard {
            used: Some(later.origin.clone()),
            earlier: Some(earlier.origin),
            created: allocation.map(|allocation| allocation.origin.clone()),
            ..Hazard::new(
                if self.doubt.is_some() { Kind::PossibleRace } else { Kind::MemoryRace },
                message,
            )
        }
    }
}

/// The hazard of a write by the host to `bytes`, which `copy` has yet to read.
pub fn host_write(
    copy: &Operation,
    bytes: &Range<usize>,
    allocation: Option<&Allocation>,
    is_certain: bool,
) -> Hazard {
    let remark = if is_certain {
        ""
    } else {
        " Work that could not be checked may have ordered or made the write."
    };
    let message = format!(
        "the host wrote to pinned memory before it knew that {} had read it: {} changed.{remark} To order them, record an event on {} after the copy, and synchronize with it before the write",
        subject(copy),
        place(bytes, allocation),
        copy.on,
    );
    Hazard {
        used: Some(copy.origin.clone()),
        created: allocation.map(|allocation| allocation.origin.clone()),
        ..Hazard::new(if is_certain { Kind::MemoryRace } else { Kind::PossibleRace }, message)
    }
}
