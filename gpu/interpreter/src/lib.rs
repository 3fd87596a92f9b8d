//! An interpreter for the machine code of AMD's gfx90a, gfx942 and gfx950 GPUs.
//!
//! It knows nothing of HIP or the driver. Its user describes a [`Launch`], says through [`Device`]
//! which memory exists, and calls [`Dispatch::advance`] until the kernel has finished.
//!
//! `opcodes` lists every instruction with what it computes, `decode` reads the encodings, and
//! `execute` runs one wave. Vector code is compiled for AVX2, FMA and F16C, which
//! [`Interpreter::new`] requires of the CPU.

mod accesses;
mod address_space;
mod chip;
mod code;
mod decode;
mod device;
mod dispatch;
mod execute;
mod instruction;
mod lanes;
mod launch;
mod math;
mod opcodes;
mod operand;
mod polling;
mod stop;
mod text;
mod wave;

pub use accesses::{Accesses, ByteSet};
pub use chip::Chip;
pub use device::{Device, LDS_APERTURE, Region, SCRATCH_APERTURE};
pub use dispatch::{Dispatch, Interpreter, Progress, WaveReport};
pub use launch::Launch;
pub use stop::{Cause, Stop};

/// Decodes the instruction that `words` begins with. Returns its text as LLVM writes it and its
/// length in words, or `None` if the interpreter cannot run it.
pub fn disassemble(chip: Chip, words: &[u32]) -> Option<(String, usize)> {
    let word = |index| words.get(index).copied().unwrap_or(0);
    let decoded = decode::instruction(chip, 0, [word(0), word(1)])?;
    let length = usize::from(decoded.words);
    (length <= words.len()).then(|| (text::instruction(chip, &decoded), length))
}
