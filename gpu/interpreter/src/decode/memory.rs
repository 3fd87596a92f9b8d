//! Decodes memory instructions.

use super::fields::Fields;
use crate::{
    chip::Chip,
    instruction::{Memory, ScalarMemory, Segment},
    opcodes::memory::{Access, CACHES, GFX90A_CACHES, LDS, MemoryOp, SCALAR, VECTOR},
    operand::{Operand, Type, row},
};

/// The value of a flat instruction's `saddr` field that means no register.
const NO_BASE: u32 = 0x7f;

fn find(table: &'static [MemoryOp], number: u16) -> Option<&'static MemoryOp> {
    table.iter().find(|op| u16::from(op.number) == number)
}

/// The first of `words` registers, or `Some(None)` if the instruction uses none.
fn registers(field: u32, words: u8, is_accumulator: bool) -> Option<Option<u16>> {
    if words == 0 { Some(None) } else { row(field, words, is_accumulator).map(Some) }
}

pub fn scalar(number: u16, [first, second]: [u32; 2]) -> Option<ScalarMemory> {
    let op = find(SCALAR, number)?;
    Operand::scalar(first.bits(12, 6), op.words())?;
    let (has_register, has_offset) = (first.bit(14), first.bit(17));
    let register_offset = match (has_register, has_offset) {
        (true, _) => Some(second.bits(31, 25) as u8),
        (false, false) => Some(second.bits(6, 0) as u8),
        (false, true) => None,
    };
    Some(ScalarMemory {
        op,
        destination: first.bits(12, 6) as u8,
        base: 2 * first.bits(5, 0) as u8,
        register_offset,
        offset: has_offset.then(|| second.signed_bits(20, 0)),
        is_coherent: first.bit(16),
    })
}

pub fn lds(number: u16, [first, second]: [u32; 2]) -> Option<Memory> {
    let is_gds = first.bit(16);
    let op = find(LDS, number).filter(|_| !is_gds)?;
    let words = op.words();
    let (operands, result_words) = match op.access {
        Access::Store(_) => (1, 0),
        Access::StoreTwo(_) => (2, 0),
        Access::LoadTwo(_) => (0, 2 * words),
        Access::Atomic(operands, _) => (operands, if op.name.contains("rtn") { words } else { 0 }),
        Access::Permute | Access::BackwardPermute => (1, 1),
        _ => (0, words),
    };
    let offsets = match op.access {
        Access::LoadTwo(stride) | Access::StoreTwo(stride) => [first.bits(7, 0), first.bits(15, 8)]
            .map(|elements| elements as i32 * i32::from(stride) * i32::from(op.bytes)),
        _ => [first.bits(15, 0) as i32, 0],
    };
    let data =
        |index, field| registers(field, if index < operands { words } else { 0 }, first.bit(25));
    Some(Memory {
        op,
        segment: Segment::Lds,
        address: Some(second.bits(7, 0) as u16),
        base: Operand::None,
        offsets,
        data: [data(0, second.bits(15, 8))?, data(1, second.bits(23, 16))?],
        destination: registers(second.bits(31, 24), result_words, first.bit(25))?,
        cache: [false; 3],
    })
}

/// Sets the data and the destination of a flat or buffer instruction. An atomic operation returns
/// the old value if `sc0` is set.
fn with_registers(
    memory: Memory,
    data: u32,
    destination: u32,
    is_accumulator: bool,
) -> Option<Memory> {
    let words = memory.op.words();
    let (operands, has_result) = match memory.op.access {
        Access::Store(_) => (1, false),
        Access::Atomic(operands, _) => (operands, memory.cache[0]),
        _ => (0, true),
    };
    let first = registers(data, operands * words, is_accumulator)?;
    Some(Memory {
        data: [first, first.filter(|_| operands == 2).map(|row| row + u16::from(words))],
        destination: registers(destination, if has_result { words } else { 0 }, is_accumulator)?,
        ..memory
    })
}

pub fn flat(chip: Chip, number: u16, [first, second]: [u32; 2]) -> Option<Memory> {
    let (base, has_base) = (second.bits(22, 16), second.bits(22, 16) != NO_BASE);
    let base = |words| if has_base { Operand::scalar(base, words) } else { Some(Operand::None) };
    let offset = first.signed_bits(12, 0);
    // Bit 13 enables a scratch access's vector address from gfx942 on. Otherwise it loads into LDS.
    let (segment, base, offset, has_address) = match (first.bits(15, 14), first.bit(13)) {
        (0, false) => (Segment::Flat, Operand::None, first.bits(11, 0) as i32, true),
        (1, is_enabled) if chip > Chip::Gfx90a => (Segment::Scratch, base(1)?, offset, is_enabled),
        (1, false) => (Segment::Scratch, base(1)?, offset, !has_base),
        (2, false) => (Segment::Global, base(2)?, offset, true),
        _ => return None,
    };
    let mut memory = Memory {
        op: find(VECTOR, number)?,
        segment,
        address: None,
        base,
        offsets: [offset, 0],
        data: [None; 2],
        destination: None,
        cache: [first.bit(16), first.bit(17), first.bit(25)],
    };
    if has_address {
        memory.address = Some(row(second.bits(7, 0), memory.address_words(), false)?);
    }
    with_registers(memory, second.bits(15, 8), second.bits(31, 24), second.bit(23))
}

pub fn buffer(chip: Chip, number: u16, [first, second]: [u32; 2]) -> Option<Memory> {
    let (is_indexed, loads_into_lds) = (first.bit(13), first.bit(16));
    let caches = if chip == Chip::Gfx90a { GFX90A_CACHES } else { CACHES };
    let op = find(VECTOR, number).or(find(caches, number));
    let memory = Memory {
        op: op.filter(|_| !is_indexed && !loads_into_lds)?,
        segment: Segment::Buffer(4 * second.bits(20, 16) as u8),
        address: first.bit(12).then_some(second.bits(7, 0) as u16),
        base: Operand::source(second.bits(31, 24), Type::Int32, None)?,
        offsets: [first.bits(11, 0) as i32, 0],
        data: [None; 2],
        destination: None,
        cache: [first.bit(14), first.bit(17), first.bit(15)],
    };
    with_registers(memory, second.bits(15, 8), second.bits(15, 8), second.bit(23))
}
