//! Emulates the kernels behind `hipStreamWriteValue`, `hipStreamWaitValue` and
//! `hipStreamBatchMemOp`.
//!
//! Every unsafe block here relies on one contract: `launch` is a real launch of the kernel, so its
//! addresses are valid.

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
    U32(u64),
    U64(u64),
}

impl Target {
    /// Reads a kernel's target. Its first two arguments are a 32-bit and a 64-bit address, and only
    /// one is set.
    fn of(launch: &Launch<'_>) -> Self {
        match launch.number(0) {
            0 => Self::U64(launch.number(1)),
            address => Self::U32(address),
        }
    }

    /// Atomically applies `change` to the value, unless it returns `None`. Returns the old value.
    unsafe fn update(self, change: impl Fn(u64) -> Option<u64>) -> u64 {
        // SAFETY: the launch is a real one of this kernel, so its addresses are valid.
        unsafe {
            match self {
                Self::U32(address) => AtomicU32::from_ptr(memory::pointer(address))
                    .try_update(SeqCst, SeqCst, |old| change(old.into()).map(|new| new as u32))
                    .unwrap_or_else(|old| old)
                    .into(),
                Self::U64(address) => AtomicU64::from_ptr(memory::pointer(address))
                    .try_update(SeqCst, SeqCst, change)
                    .unwrap_or_else(|old| old),
            }
        }
    }

    /// Blocks the queue until `condition`, a `hipStreamWaitValue` flag, is met.
    unsafe fn wait(
        self,
        launch: &Launch<'_>,
        wanted: u64,
        condition: u64,
        mask: u64,
    ) -> Result<(), Stop> {
        let width = if matches!(self, Self::U32(_)) { u32::MAX.into() } else { u64::MAX };
        let (wanted, mask) = (wanted & width, mask & width);
        let holds: &dyn Fn(u64) -> bool = match condition {
            0 => &|value| value & mask >= wanted,
            1 => &|value| value & mask == wanted,
            2 => &|value| value & mask & wanted != 0,
            3 => &|value| (value | wanted) & mask != mask,
            _ => return Err(launch.unsupported(&format!("the condition {condition}"))),
        };
        // SAFETY: the launch is a real one of this kernel, so its addresses are valid.
        launch.ring.wait_until(|| holds(unsafe { self.update(|_| None) }))
    }
}

/// Emulates a kernel that updates a value. Its arguments are the target and an operand.
unsafe fn apply(launch: &Launch<'_>, operation: fn(u64, u64) -> u64) -> Result<(), Stop> {
    let [8, 8, 8] = launch.sizes()[..] else { return Err(launch.unknown_arguments()) };
    // SAFETY: the launch is a real one of this kernel, so its addresses are valid.
    unsafe { Target::of(launch).update(|old| Some(operation(old, launch.number(2)))) };
    Ok(())
}

pub unsafe fn write(launch: &Launch<'_>) -> Result<(), Stop> {
    // SAFETY: the launch is a real one of this kernel, so its addresses are valid.
    unsafe { apply(launch, |_, new| new) }
}

pub unsafe fn increment(launch: &Launch<'_>) -> Result<(), Stop> {
    // SAFETY: the launch is a real one of this kernel, so its addresses are valid.
    unsafe { apply(launch, u64::wrapping_add) }
}

pub unsafe fn decrement(launch: &Launch<'_>) -> Result<(), Stop> {
    // SAFETY: the launch is a real one of this kernel, so its addresses are valid.
    unsafe { apply(launch, u64::wrapping_sub) }
}

/// Emulates `streamOpsWait`. The arguments are the target, the value, the condition and a mask.
pub unsafe fn wait(launch: &Launch<'_>) -> Result<(), Stop> {
    let [8, 8, 8, 8, 8] = launch.sizes()[..] else { return Err(launch.unknown_arguments()) };
    // SAFETY: the launch is a real one of this kernel, so its addresses are valid.
    unsafe { Target::of(launch).wait(launch, launch.number(2), launch.number(3), launch.number(4)) }
}

/// The layout of `hipStreamBatchMemOpParams`.
#[repr(C)]
struct BatchEntry {
    operation: u32,
    address: u64,
    value: u64,
    condition: u32,
    unused: [u64; 2],
}

/// Emulates `batchMemOp`, whose arguments are a list of operations and its length. A GPU runs them
/// all at once, one in each work-item, so a wait never delays a write. The kernel ignores
/// operations of any other kind.
pub unsafe fn batch(launch: &Launch<'_>) -> Result<(), Stop> {
    let [8, 4] = launch.sizes()[..] else { return Err(launch.unknown_arguments()) };
    let (list, mut waits) = (memory::pointer::<BatchEntry>(launch.number(0)), Vec::new());
    // SAFETY: the launch is a real one of this kernel, so its addresses are valid.
    unsafe {
        for entry in (0..launch.number(1) as usize).map(|index| list.add(index).read_unaligned()) {
            let target = match entry.operation {
                WAIT_32 | WRITE_32 => Target::U32(entry.address),
                WAIT_64 | WRITE_64 => Target::U64(entry.address),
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
