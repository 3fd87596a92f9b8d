//! Decodes machine words. An instruction that cannot be run is not decoded.

mod fields;
mod memory;
mod scalar;
mod vector;

use self::fields::Fields;
use crate::{
    chip::Chip,
    instruction::{Action, Instruction},
    opcodes::{
        unimplemented::{self, Encoding},
        vector::{VOP1, VOP2},
    },
};

/// The encoding that an instruction's first word belongs to, and its opcode there. All vector ALU
/// instructions are numbered as in VOP3.
fn classify(word: u32) -> Option<(Encoding, u16)> {
    let (encoding, number) = match (word.bits(31, 26), word.bits(31, 23)) {
        (0x1f, _) if word.bit(25) => (Encoding::Vector, u32::from(VOP1) + word.bits(16, 9)),
        (0x1f, _) => (Encoding::Vector, word.bits(24, 17)),
        (..0x1f, _) => (Encoding::Vector, u32::from(VOP2) + word.bits(30, 25)),
        (0x34, _) => (Encoding::Vector, word.bits(25, 16)),
        (_, 0x17d) => (Encoding::Sop1, word.bits(15, 8)),
        (_, 0x17e) => (Encoding::Sopc, word.bits(22, 16)),
        (_, 0x17f) => (Encoding::Sopp, word.bits(22, 16)),
        (0x2c..=0x2f, _) => (Encoding::Sopk, word.bits(27, 23)),
        (0x20..=0x2b, _) => (Encoding::Sop2, word.bits(29, 23)),
        (0x30, _) => (Encoding::Smem, word.bits(25, 18)),
        (0x36, _) => (Encoding::Ds, word.bits(24, 17)),
        (0x37, _) => (Encoding::Flat, word.bits(24, 18)),
        (0x38, _) => (Encoding::Buffer, word.bits(24, 18)),
        _ => return None,
    };
    Some((encoding, number as u16))
}

/// Decodes the instruction at `address`. The second word is ignored if it has only one.
pub fn instruction(chip: Chip, address: u64, words: [u32; 2]) -> Option<Instruction> {
    let (encoding, number) = classify(words[0])?;
    let (action, words) = match encoding {
        Encoding::Vector => vector::decode(chip, number, words)?,
        Encoding::Smem => (Action::ScalarMemory(memory::scalar(number, words)?), 2),
        Encoding::Ds => (Action::Memory(memory::lds(number, words)?), 2),
        Encoding::Flat => (Action::Memory(memory::flat(chip, number, words)?), 2),
        Encoding::Buffer => (Action::Memory(memory::buffer(chip, number, words)?), 2),
        _ => scalar::decode(encoding, number, words)?,
    };
    Some(Instruction { address, words, action })
}

/// Names an instruction that [`instruction`] does not decode.
pub fn describe_unknown(chip: Chip, [first, second]: [u32; 2]) -> String {
    let name = match classify(first) {
        Some((encoding, number)) => unimplemented::name(chip, encoding, number)
            .map_or_else(|| format!("{encoding:?} opcode {number}"), Into::into),
        None => "unknown encoding".into(),
    };
    format!("{name} ({first:08X} {second:08X})")
}
