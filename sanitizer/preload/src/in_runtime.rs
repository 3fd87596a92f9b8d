//! A thread's flag that it is inside a runtime call, where nothing that it does is checked.
//!
//! The stubs in `threads` test the flag on every unlock of a mutex. So it is a variable of the initial-exec
//! model, which Rust cannot declare, and which costs no call to read.

use std::arch::{asm, global_asm};

global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".globl streamgate_in_runtime",
    ".hidden streamgate_in_runtime",
    ".type streamgate_in_runtime, @tls_object",
    "streamgate_in_runtime: .zero 1",
    ".popsection",
);

#[inline]
pub fn get() -> bool {
    let value: usize;
    // SAFETY: the instructions read this thread's variable.
    unsafe {
        asm!(
            "mov {0}, [rip + streamgate_in_runtime@gottpoff]",
            "movzx {0:e}, byte ptr fs:[{0}]",
            out(reg) value,
            options(nostack, readonly, preserves_flags),
        );
    }
    value != 0
}

#[inline]
pub fn set(value: bool) {
    // SAFETY: the instructions write this thread's variable.
    unsafe {
        asm!(
            "mov {0}, [rip + streamgate_in_runtime@gottpoff]",
            "mov fs:[{0}], {1}",
            out(reg) _,
            in(reg_byte) u8::from(value),
            options(nostack, preserves_flags),
        );
    }
}
