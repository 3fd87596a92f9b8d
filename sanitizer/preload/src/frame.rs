//! An intercepted call's arguments, as the x86-64 calling convention passed them.
//!
//! The sanitizer does not know how many stack words a call has. Words past the last argument belong
//! to the caller: they may be uninitialised, and the callee or another thread may write them during
//! the call. So Rust code never holds a reference to the stack words, and reads only real arguments.

use std::{
    arch::naked_asm,
    mem::{MaybeUninit, offset_of},
};

const REGISTERS: usize = 6;
/// The most stack words that an intercepted call has. The generator checks the headers against this.
const STACK_WORDS: usize = 16;

/// The stack from the registers that the trampoline saved up to the caller's stack arguments.
#[repr(C)]
pub struct Layout {
    registers: [usize; REGISTERS],
    padding: MaybeUninit<usize>,
    return_address: usize,
    stack: [MaybeUninit<usize>; STACK_WORDS],
}

/// The arguments of an intercepted call that is in progress.
pub struct Frame(*const Layout);

impl Frame {
    /// # Safety
    /// `layout` must point to what the trampoline saved, and the call must outlast the result.
    #[inline]
    pub unsafe fn new(layout: *const Layout) -> Self {
        Self(layout)
    }

    #[inline]
    pub fn return_address(&self) -> usize {
        // SAFETY: the call instruction wrote this word, and nothing changes it before the return.
        unsafe { (*self.0).return_address }
    }

    /// Where on the stack the return address is.
    #[inline]
    pub fn return_slot(&self) -> usize {
        self.0 as usize + offset_of!(Layout, return_address)
    }

    /// Changes an argument register before the call is forwarded.
    pub fn set_register(&self, index: usize, value: usize) {
        // SAFETY: the words are the trampoline's own, and nothing else knows their address.
        unsafe { (*self.0.cast_mut()).registers[index] = value }
    }

    /// The argument register with this index, from 0 to 5.
    #[inline]
    pub fn register(&self, index: usize) -> usize {
        // SAFETY: the trampoline wrote all six words, and nothing else knows their address.
        unsafe { (*self.0).registers[index] }
    }

    /// The argument word with this index. Words 0 to 5 are registers, and the rest are on the stack.
    ///
    /// # Safety
    /// A stack word must be one that the call passed. Only its argument's own bits mean anything.
    #[inline]
    pub unsafe fn word(&self, index: usize) -> usize {
        match index.checked_sub(REGISTERS) {
            None => self.register(index),
            // SAFETY: the word is an argument, so the intercepted caller has initialised it.
            Some(index) => unsafe { (*self.0).stack[index].assume_init() },
        }
    }

    /// Calls `real` with this frame's arguments, and returns its status.
    ///
    /// # Safety
    /// `real` must be the function that the intercepted call was meant for.
    #[inline]
    pub unsafe fn forward(&self, real: usize) -> u32 {
        // SAFETY: the frame is live, and `real` takes these arguments and ignores further words.
        unsafe { call_with_frame(self.0, real) }
    }
}

/// Copies the stack words, restores the registers and calls `real`. This is assembly because the copy
/// includes words that are not arguments, and reading those from Rust could be a data race.
#[unsafe(naked)]
unsafe extern "C" fn call_with_frame(layout: *const Layout, real: usize) -> u32 {
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, {space}",
        ".cfi_adjust_cfa_offset {space}",
        ".set streamgate_copied, 0",
        ".rept {words}",
        "mov rax, [rdi + {stack} + streamgate_copied]",
        "mov [rsp + streamgate_copied], rax",
        ".set streamgate_copied, streamgate_copied + 8",
        ".endr",
        "mov rax, rsi",
        "mov r9, [rdi + 40]",
        "mov r8, [rdi + 32]",
        "mov rcx, [rdi + 24]",
        "mov rdx, [rdi + 16]",
        "mov rsi, [rdi + 8]",
        "mov rdi, [rdi]",
        "call rax",
        "add rsp, {space}",
        ".cfi_adjust_cfa_offset -{space}",
        "ret",
        ".cfi_endproc",
        // With the return address, an odd number of words aligns the stack to 16 bytes.
        space = const (STACK_WORDS | 1) * 8,
        words = const STACK_WORDS,
        stack = const offset_of!(Layout, stack),
    )
}

#[cfg(test)]
mod tests {
    use std::array;

    use super::*;

    /// A struct this large is passed on the stack, word for word.
    #[repr(C)]
    struct Stack([usize; STACK_WORDS]);

    /// Returns how many of the words hold their own index.
    extern "C" fn count_correct(
        a: usize,
        b: usize,
        c: usize,
        d: usize,
        e: usize,
        f: usize,
        stack: Stack,
    ) -> u32 {
        let words = [a, b, c, d, e, f].into_iter().chain(stack.0);
        words.enumerate().filter(|(index, word)| index == word).count() as u32
    }

    #[test]
    fn every_register_and_stack_word_reaches_the_real_function() {
        let layout = Layout {
            registers: array::from_fn(|index| index),
            padding: MaybeUninit::uninit(),
            return_address: 0x1234,
            stack: array::from_fn(|index| MaybeUninit::new(REGISTERS + index)),
        };
        // SAFETY: the layout outlives the frame, and holds all the arguments of `count_correct`.
        unsafe {
            let frame = Frame::new(&layout);
            assert_eq!([frame.word(5), frame.word(17), frame.return_address()], [5, 17, 0x1234]);
            assert_eq!(frame.forward(count_correct as *const () as usize), 22);
        }
    }
}
