//! The trampoline that every stub jumps to, and the pool of unnamed stubs.
//!
//! One trampoline serves all functions, because every intercepted call passes only integers.

use std::arch::global_asm;

use crate::{
    dispatch,
    frame::{Frame, Layout},
    slots::{self, POOL, STUB_BYTES},
    table::ENTRIES,
};

global_asm!(
    ".text",
    ".globl streamgate_trampoline, streamgate_pool",
    ".hidden streamgate_trampoline, streamgate_pool",
    // Saves the argument registers just below the return address, which completes a `Layout`.
    "streamgate_trampoline:",
    ".cfi_startproc",
    "sub rsp, 56",
    ".cfi_adjust_cfa_offset 56",
    "mov [rsp], rdi",
    "mov [rsp + 8], rsi",
    "mov [rsp + 16], rdx",
    "mov [rsp + 24], rcx",
    "mov [rsp + 32], r8",
    "mov [rsp + 40], r9",
    "mov rdi, r11",
    "mov rsi, rsp",
    "call {enter}",
    "add rsp, 56",
    ".cfi_adjust_cfa_offset -56",
    "ret",
    ".cfi_endproc",
    ".balign {bytes}",
    "streamgate_pool:",
    ".set streamgate_pool_slot, {first}",
    ".rept {pool}",
    "mov r11d, offset streamgate_pool_slot",
    "jmp streamgate_trampoline",
    ".balign {bytes}",
    ".set streamgate_pool_slot, streamgate_pool_slot + 1",
    ".endr",
    enter = sym enter,
    first = const ENTRIES.len(),
    pool = const POOL,
    bytes = const STUB_BYTES,
);

/// # Safety
/// Only the trampoline may call this function.
unsafe extern "C" fn enter(slot: usize, layout: *const Layout) -> u64 {
    /// The status for a function that no library has, which a weak reference can lead to. It means
    /// "not supported" to HIP and CUDA, and a failure to NCCL.
    const ABSENT: u64 = 801;
    // SAFETY: the trampoline passes what it saved, which stays in place until this function returns.
    let frame = unsafe { Frame::new(layout) };
    slots::function(slot).map_or(ABSENT, |function| dispatch::call(function, &frame))
}
