//! Writes memory instructions.

use super::operands::{self, line, scalar, signed_hex, vector};
use crate::{
    chip::Chip,
    instruction::{Memory, ScalarMemory, Segment},
    opcodes::memory::Access,
    operand::Type,
};

pub fn scalar_text(memory: &ScalarMemory) -> String {
    let (op, mut operands, mut modifiers) = (memory.op, Vec::new(), Vec::new());
    operands.extend((op.bytes > 0).then(|| scalar(memory.destination, op.words())));
    if matches!(op.access, Access::Load(_)) {
        operands.push(scalar(memory.base, 2));
        let offset = memory.offset.map(signed_hex);
        match memory.register_offset {
            Some(register) => {
                operands.push(scalar(register, 1));
                modifiers.extend(offset.map(|offset| format!("offset:{offset}")));
            }
            None => operands.extend(offset),
        }
        modifiers.extend(memory.is_coherent.then(|| "glc".into()));
    }
    line(&format!("s_{}", op.name), &operands, &modifiers)
}

fn swizzle(pattern: i32) -> String {
    let field = |low: i32, width: i32| pattern >> low & ((1 << width) - 1);
    let (and, or, xor) = (field(0, 5), field(5, 5), field(10, 5));
    let group = 32 - and;
    let letter = |bit: i32| {
        let of = |lane: i32| ((lane & and | or) ^ xor) >> bit & 1;
        [["0", "p"], ["i", "1"]][of(0) as usize][of(31) as usize]
    };
    let mode = match (and, or, xor) {
        _ if pattern >> 8 == 0x80 => {
            format!("QUAD_PERM,{},{},{},{}", field(0, 2), field(2, 2), field(4, 2), field(6, 2))
        }
        _ if pattern >= 0x8000 => return pattern.to_string(),
        (31, 0, _) if xor.count_ones() == 1 => format!("SWAP,{xor}"),
        (31, 0, 1..) if (xor + 1).count_ones() == 1 => format!("REVERSE,{}", xor + 1),
        (_, _, 0) if group > 1 && group.count_ones() == 1 && or < group => {
            format!("BROADCAST,{group},{or}")
        }
        _ => format!("BITMASK_PERM,\"{}\"", (0..5).rev().map(letter).collect::<String>()),
    };
    format!("swizzle({mode})")
}

fn offsets(memory: &Memory) -> Vec<String> {
    let [first, second] = memory.offsets;
    match memory.op.access {
        Access::LoadTwo(stride) | Access::StoreTwo(stride) => {
            let unit = i32::from(stride) * i32::from(memory.op.bytes);
            let used = [(0, first), (1, second)].into_iter().filter(|&(_, bytes)| bytes != 0);
            used.map(|(index, bytes)| format!("offset{index}:{}", bytes / unit)).collect()
        }
        _ if first == 0 => vec![],
        Access::Swizzle => vec![format!("offset:{}", swizzle(first))],
        _ => vec![format!("offset:{first}")],
    }
}

pub fn text(chip: Chip, memory: &Memory) -> String {
    let (op, words) = (memory.op, memory.op.words());
    let result_words = if matches!(op.access, Access::LoadTwo(_)) { 2 * words } else { words };
    let destination = memory.destination.map(|row| vector(row, result_words));
    let address =
        Some(memory.address.map_or("off".into(), |row| vector(row, memory.address_words())));
    let data =
        memory.data[0].map(|row| vector(row, words * memory.data.iter().flatten().count() as u8));
    let base = |words| Some(operands::operand(memory.base, Type::Int32, words));
    let (prefix, operands) = match memory.segment {
        Segment::Flat => ("flat", [destination, address, data, None]),
        Segment::Global => ("global", [destination, address, data, base(2)]),
        Segment::Scratch => ("scratch", [destination, address, data, base(1)]),
        Segment::Lds => {
            let [first, second] = memory.data.map(|row| row.map(|row| vector(row, words)));
            ("ds", [destination, address, first, second])
        }
        Segment::Buffer(_) if op.bytes == 0 => ("buffer", Default::default()),
        Segment::Buffer(buffer) => {
            ("buffer", [data.or(destination), address, Some(scalar(buffer, 4)), base(1)])
        }
    };
    let has_offset = matches!(memory.segment, Segment::Buffer(_)) && memory.address.is_some();
    let mut modifiers = Vec::from_iter(has_offset.then(|| "offen".into()));
    modifiers.extend(offsets(memory));
    let names: &[&str] = match chip {
        Chip::Gfx90a if op.bytes == 0 => &[],
        Chip::Gfx90a => &["glc", "slc", "scc"],
        _ => &["sc0", "nt", "sc1"],
    };
    modifiers.extend(
        names.iter().zip(memory.cache).filter(|(_, is_set)| *is_set).map(|(&name, _)| name.into()),
    );
    line(
        &format!("{prefix}_{}", op.name),
        &Vec::from_iter(operands.into_iter().flatten()),
        &modifiers,
    )
}
