//! Every instruction that the interpreter runs: its number, its name and what it computes.

#[macro_use]
pub mod vector;

mod compare;
mod float;
mod integer;
pub mod memory;
mod packed;
pub mod scalar;
pub mod unimplemented;

use self::vector::VectorOp;
use crate::chip::Chip;

/// Finds a vector instruction by its number in the VOP3 encoding.
pub fn vector_op(chip: Chip, number: u16) -> Option<&'static VectorOp> {
    let others = [integer::TABLE, float::TABLE, float::CONVERSIONS, packed::TABLE];
    let tables = if number < vector::VOP2 { compare::TABLES } else { &others };
    let mut all = tables.iter().copied().flatten();
    all.find(|op| op.number == number && (op.chips.0..=op.chips.1).contains(&chip))
}
