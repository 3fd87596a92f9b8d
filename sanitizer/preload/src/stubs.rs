//! The entry points. One trampoline serves them all, since every call passes only integers.
//!
//! A stub puts its slot's number in `r11`. There is one for each exported name, and a pool of
//! nameless ones for the addresses that programs look up.

use std::{arch::global_asm, sync::OnceLock};

use crate::{arguments::Frame, dispatch, lookup, role::Function, table::ENTRIES};

const POOL: usize = 2048;
const STUB_BYTES: usize = 16;

/// Defines `ENTRIES`, sorted by name, and a stub for each. The link step takes the prefix off.
macro_rules! interpose {
    ($($name:ident: [$($parameter:expr),*],)*) => {
        use $crate::arguments::Parameter::{self, *};

        pub const ENTRIES: &[(&str, &[Parameter])] = &[$((stringify!($name), &[$($parameter),*])),*];

        std::arch::global_asm!(
            ".text",
            ".set streamgate_slot, 0",
            $(concat!(
                ".globl sanitizer_", stringify!($name), "\n",
                ".type sanitizer_", stringify!($name), ", @function\n",
                "sanitizer_", stringify!($name), ":\n",
                "mov r11d, offset streamgate_slot\n",
                "jmp streamgate_trampoline\n",
                ".set streamgate_slot, streamgate_slot + 1",
            ),)*
        );
    };
}
pub(crate) use interpose;

global_asm!(
    ".text",
    ".globl streamgate_trampoline, streamgate_pool",
    ".hidden streamgate_trampoline, streamgate_pool",
    // Saves the argument registers just below the return address, which makes a `Frame`.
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
    ".set streamgate_spare, {first}",
    ".rept {pool}",
    "mov r11d, offset streamgate_spare",
    "jmp streamgate_trampoline",
    ".balign {bytes}",
    ".set streamgate_spare, streamgate_spare + 1",
    ".endr",
    enter = sym enter,
    first = const ENTRIES.len(),
    pool = const POOL,
    bytes = const STUB_BYTES,
);

unsafe extern "C" {
    safe static streamgate_pool: [[u8; STUB_BYTES]; POOL];
}

static SLOTS: [OnceLock<Function>; ENTRIES.len() + POOL] = [const { OnceLock::new() }; _];

/// The function behind an exported name, once some library has it.
#[inline]
pub fn exported(entry: usize) -> Option<&'static Function> {
    // Not inside the cell: a look-up takes the loader's lock, whose holder may be calling us.
    SLOTS[entry].get().or_else(|| {
        lookup::find(ENTRIES[entry].0)
            .map(|real| SLOTS[entry].get_or_init(|| Function::new(entry, real)))
    })
}

/// The address of a stub that stands in front of `real`, unless the pool is used up.
pub fn spare(entry: usize, real: usize) -> Option<usize> {
    let is_ours = |slot: &OnceLock<Function>| {
        let function = slot.get_or_init(|| Function::new(entry, real));
        (function.name, function.real) == (ENTRIES[entry].0, real)
    };
    SLOTS[ENTRIES.len()..]
        .iter()
        .position(is_ours)
        .map(|index| streamgate_pool[index].as_ptr() as usize)
}

extern "C" fn enter(slot: usize, frame: &Frame) -> u64 {
    /// "Not supported" to HIP and CUDA, and a failure to NCCL. A weak reference can bring us here.
    const ABSENT: u64 = 801;
    SLOTS[slot]
        .get()
        .or_else(|| exported(slot))
        .map_or(ABSENT, |function| dispatch::call(function, frame))
}
