//! Writes a decoded instruction in LLVM's syntax, for messages and for comparing with its disassembler.

mod memory;
mod operands;
mod scalar;
mod vector;

use crate::{
    chip::Chip,
    instruction::{Action, Instruction},
};

pub fn instruction(chip: Chip, instruction: &Instruction) -> String {
    match &instruction.action {
        Action::Scalar(scalar) => scalar::text(scalar),
        Action::ScalarMemory(memory) => memory::scalar_text(memory),
        Action::Vector(vector) => vector::text(vector),
        Action::Memory(memory) => memory::text(chip, memory),
    }
}
