//! The macro that turns the generated table into the library's exported functions.
//!
//! Each export is a stub that puts its slot number in `r11` and jumps to the trampoline.

/// Defines `ENTRIES`, which is sorted by name, and a stub for each entry. The link step removes the
/// stubs' `sanitizer_` prefix.
macro_rules! interpose {
    ($($name:ident: [$($parameter:expr),*] [$($source:expr),*],)*) => {
        use $crate::{arguments::Parameter::{self, *}, operands::{Operand::*, Source::{self, *}}};

        pub const ENTRIES: &[(&str, &[Parameter], &[Source])] =
            &[$((stringify!($name), &[$($parameter),*], &[$($source),*])),*];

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
