//! The kernels behind `hipStreamWriteValue`, `hipStreamWaitValue` and `hipStreamBatchMemOp`.
//!
//! Each function needs a real launch of its kernel, whose addresses it trusts.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use super::launch::Launch;
use crate::{memory, queue::Stop};

/// The operations of a batch, as `hipStreamBatchMemOpType` numbers them.
const WAIT_32: u32 = 1;
const WRITE_32: u32 = 2;
const WAIT_64: u32 = 4;
const WRITE_64: u32 = 5;

/// The address of a value of 32 or 64 bits. The host may be polling or writing it.
#[derive(Clone, Copy)]
enum Target {
    Narrow(u64),
    Wide(u64),
}

impl Target {
    /// A kernel's first two arguments are a 32-bit and a 64-bit target, and only one is set.
    fn of(launch: &Launch<'_>) -> Self {
        match launch.number(0) {
            0 => Self::Wide(launch.number(1)),
            address => Self::Narrow(address),
        }
    }

    /// Replaces the value with what `change` makes of it, if anything, and returns the old value.
    unsafe fn update(self, change: impl Fn(u64) -> Option<u64>) -> u64 {
        // SAFETY: see the module's contract.
        unsafe {
            match self {
                Self::Narrow(address) => AtomicU32::from_ptr(memory::pointer(address))
                    .try_update(SeqCst, SeqCst, |old| change(old.into()).map(|new| new as u32))
                    .unwrap_or_else(|old| old)
                    .into(),
                Self::Wide(address) => AtomicU64::from_ptr(memory::pointer(address))
                    .try_update(SeqCst, SeqCst, change)
                    .unwrap_or_else(|old| old),
            }
        }
    }

    /// Holds the queue until the condition, a `hipStreamWaitValue` flag, is met.
    unsafe fn wait(
        self,
        launch: &Launch<'_>,
        wanted: u64,
        condition: u64,
        mask: u64,
    ) -> Result<(), Stop> {
        let width = if matches!(self, Self::Narrow(_)) { u32::MAX.into() } else { u64::MAX };
        let (wanted, mask) = (wanted & width, mask & width);
        let holds: &dyn Fn(u64) -> bool = match condition {
            0 => &|value| value & mask >= wanted,
            1 => &|value| value & mask == wanted,
            2 => &|value| value & mask & wanted != 0,
            3 => &|value| (value | wanted) & mask != mask,
            _ => return Err(launch.unsupported(&format!("the condition {condition}"))),
        };
        // SAFETY: see the module's contract.
        launch.ring.wait_until(|| holds(unsafe { self.update(|_| None) }))
    }
}

/// The arguments are the target and an operand.
unsafe fn apply(launch: &Launch<'_>, operation: fn(u64, u64) -> u64) -> Result<(), Stop> {
    let [8, 8, 8] = launch.sizes()[..] else { return Err(launch.unknown_arguments()) };
    // SAFETY: see the module's contract.
    unsafe { Target::of(launch).update(|old| Some(operation(old, launch.number(2)))) };
    Ok(())
}

pub unsafe fn write(launch: &Launch<'_>) -> Result<(), Stop> {
    // SAFETY: see the module's contract.
    unsafe { apply(launch, |_, new| new) }
}

pub unsafe fn increment(launch: &Launch<'_>) -> Result<(), Stop> {
    // SAFETY: see the module's contract.
    unsafe { apply(launch, u64::wrapping_add) }
}

pub unsafe fn decrement(launch: &Launch<'_>) -> Result<(), Stop> {
    // SAFETY: see the module's contract.
    unsafe { apply(launch, u64::wrapping_sub) }
}

/// The arguments are the target, the value, the condition and a mask.
pub unsafe fn wait(launch: &Launch<'_>) -> Result<(), Stop> {
    let [8, 8, 8, 8, 8] = launch.sizes()[..] else { return Err(launch.unknown_arguments()) };
    // SAFETY: see the module's contract.
    unsafe { Target::of(launch).wait(launch, launch.number(2), launch.number(3), launch.number(4)) }
}

/// `hipStreamBatchMemOpParams`.
#[repr(C)]
struct BatchEntry {
    operation: u32,
    address: u64,
    value: u64,
    condition: u32,
    unused: [u64; 2],
}

/// The arguments are a list of operations and its length. A GPU runs them all at once, one in each
/// work-item, so no write is held back by a wait. It ignores operations of any other kind.
pub unsafe fn batch(launch: &Launch<'_>) -> Result<(), Stop> {
    let [8, 4] = launch.sizes()[..] else { return Err(launch.unknown_arguments()) };
    let (list, mut waits) = (memory::pointer::<BatchEntry>(launch.number(0)), Vec::new());
    // SAFETY: see the module's contract.
    unsafe {
        for entry in (0..launch.number(1) as usize).map(|index| list.add(index).read_unaligned()) {
            let target = match entry.operation {
                WAIT_32 | WRITE_32 => Target::Narrow(entry.address),
                WAIT_64 | WRITE_64 => Target::Wide(entry.address),
                _ => continue,
            };
            if matches!(entry.operation, WAIT_32 | WAIT_64) {
                waits.push((target, entry));
            } else {
                target.update(|_| Some(entry.value));
            }
        }
        waits.into_iter().try_for_each(|(target, entry)| {
            target.wait(launch, entry.value, entry.condition.into(), u64::MAX)
        })
    }
}
