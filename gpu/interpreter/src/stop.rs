//! Why a kernel cannot go on.

use std::fmt;

/// What went wrong in a kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// The interpreter does not implement the instruction. This is no fault of the kernel.
    Unsupported,
    /// An access to an address at which nothing is mapped.
    Unmapped(u64),
    /// An access at this offset, which is beyond the workgroup's LDS.
    BeyondLds(u32),
    /// An access at this offset, which is beyond the work-item's scratch memory.
    BeyondScratch(u32),
    /// An atomic operation on an address that is misaligned or in scratch memory.
    BadAtomic(u64),
    /// An indexed register is beyond the register file.
    BadRegister,
    /// The kernel ran `s_trap`, as `abort` and a failed `assert` do.
    Trap,
}

/// A kernel that has stopped, and where.
#[derive(Clone, Debug, PartialEq)]
pub struct Stop {
    /// What went wrong.
    pub cause: Cause,
    /// The instruction's text, or else what was being done.
    pub instruction: String,
    /// The instruction's address.
    pub pc: u64,
}

impl fmt::Display for Stop {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "`{}` at {:#x}", self.instruction, self.pc)?;
        match self.cause {
            Cause::Unsupported => Ok(()),
            Cause::Unmapped(address) => write!(out, " accessed {address:#x}, which is not mapped"),
            Cause::BeyondLds(offset) => {
                write!(out, " accessed LDS offset {offset:#x}, which is beyond the workgroup's LDS")
            }
            Cause::BeyondScratch(offset) => {
                write!(out, " accessed scratch offset {offset:#x}, which is beyond the stack")
            }
            Cause::BadAtomic(address) => {
                write!(out, " is atomic, and {address:#x} is misaligned or in scratch memory")
            }
            Cause::BadRegister => write!(out, " indexed beyond the register file"),
            Cause::Trap => write!(out, " aborted the kernel"),
        }
    }
}

impl std::error::Error for Stop {}
