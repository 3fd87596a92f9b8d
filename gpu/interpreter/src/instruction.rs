//! A decoded instruction. Both its text and its execution come from these fields.

use crate::{
    opcodes::{
        memory::MemoryOp,
        scalar::ScalarOp,
        vector::{Computation, Form, VectorOp},
    },
    operand::{Operand, Type},
};

#[derive(Clone, Copy)]
pub struct Instruction {
    pub address: u64,
    /// The length, with any literal.
    pub words: u8,
    pub action: Action,
}

impl Instruction {
    pub fn next(&self) -> u64 {
        self.address.wrapping_add(4 * u64::from(self.words))
    }
}

#[derive(Clone, Copy)]
pub enum Action {
    Scalar(Scalar),
    ScalarMemory(ScalarMemory),
    Vector(Vector),
    Memory(Memory),
}

#[derive(Clone, Copy, PartialEq)]
pub enum ScalarEncoding {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
}

#[derive(Clone, Copy)]
pub struct Scalar {
    pub op: &'static ScalarOp,
    pub encoding: ScalarEncoding,
    pub destination: u8,
    pub sources: [Operand; 2],
}

#[derive(Clone, Copy)]
pub struct ScalarMemory {
    pub op: &'static MemoryOp,
    pub destination: u8,
    /// The address is the sum of this pair of registers and both offsets.
    pub base: u8,
    pub register_offset: Option<u8>,
    pub offset: Option<i32>,
    pub is_coherent: bool,
}

/// The part of an operand that is read or written.
#[derive(Clone, Copy, PartialEq)]
pub enum Select {
    Whole,
    Byte(u8),
    Half(u8),
    /// The second register of a pair of f32 values.
    SecondWord,
}

impl Select {
    /// The position and the width of the bits within a word.
    pub fn bits(self) -> (u32, u32) {
        match self {
            Self::Byte(index) => (8 * u32::from(index), 8),
            Self::Half(index) => (16 * u32::from(index), 16),
            Self::Whole | Self::SecondWord => (0, 32),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Source {
    pub operand: Operand,
    pub kind: Type,
    /// The number of registers, which is 2 for a pair of f32 values too.
    pub words: u8,
    /// These two have an entry for the low and for the high element of a packed instruction. Other
    /// instructions use the first.
    pub select: [Select; 2],
    pub negate: [bool; 2],
    pub absolute: bool,
    pub sign_extend: bool,
}

impl Source {
    /// Whether the low or the high element must be changed before a computation can use it.
    pub fn has_modifiers(&self, element: usize) -> bool {
        matches!(self.select[element], Select::Byte(_) | Select::Half(_))
            || self.negate[element]
            || self.absolute
            || self.kind == Type::Float16
    }
}

/// What becomes of the destination's bits outside the selected part.
#[derive(Clone, Copy, PartialEq)]
pub enum Unused {
    Zero,
    SignExtend,
    Preserve,
}

#[derive(Clone, Copy, PartialEq)]
pub enum VectorEncoding {
    /// VOP1, VOP2 or VOPC.
    Short,
    Vop3,
    Vop3p,
    Sdwa,
    Dpp(Dpp),
}

/// How the first source is taken from other lanes.
#[derive(Clone, Copy, PartialEq)]
pub struct Dpp {
    pub control: u16,
    /// Whether a lane with no valid source reads zero. Otherwise it writes nothing.
    pub reads_zero: bool,
    pub row_mask: u8,
    pub bank_mask: u8,
}

impl Dpp {
    /// The lane that `lane` reads, if any. The outer `None` means that the control is not valid. A
    /// row is 16 lanes here.
    pub fn source_lane(self, lane: usize) -> Option<Option<usize>> {
        let (control, row, place) = (usize::from(self.control), lane & !15, lane & 15);
        let count = control & 15;
        Some(match control {
            ..=0xff => Some(lane & !3 | control >> (2 * (lane & 3)) & 3),
            0x101..=0x10f => (place + count < 16).then_some(lane + count),
            0x111..=0x11f => place.checked_sub(count).map(|place| row + place),
            0x121..0x130 => Some(row + (place + 16 - count) % 16),
            0x130 => (lane < 63).then_some(lane + 1),
            0x134 => Some((lane + 1) % 64),
            0x138 => lane.checked_sub(1),
            0x13c => Some((lane + 63) % 64),
            0x140 => Some(lane ^ 15),
            0x141 => Some(lane ^ 7),
            0x142 => row.checked_sub(1),
            0x143 => (lane >= 32).then_some(31),
            0x150..0x160 => Some(row + count),
            _ => return None,
        })
    }
}

#[derive(Clone, Copy)]
pub struct Vector {
    pub op: &'static VectorOp,
    pub computation: &'static Computation,
    pub encoding: VectorEncoding,
    pub sources: [Source; 4],
    pub destination: Operand,
    /// The pair of scalar registers that gets the carry or the comparison's result.
    pub flag: Option<u8>,
    pub select: Select,
    pub unused: Unused,
    pub clamp: bool,
    /// The `omod` field: 1, 2 and 3 multiply the result by 2, 4 and 0.5.
    pub scale: u8,
    /// Whether the operands are used and the result is written just as they are.
    pub is_simple: bool,
}

impl Vector {
    pub fn sources(&self) -> &[Source] {
        &self.sources[..self.computation.sources.len()]
    }

    /// The number of sources that the instruction's text shows.
    pub fn explicit_sources(&self) -> usize {
        let is_implicit =
            matches!(self.op.form, Form::Accumulate | Form::LaneNumber | Form::TruthTable);
        (self.sources().len() - usize::from(is_implicit)).min(3)
    }

    /// The number of registers that the result takes.
    pub fn result_words(&self) -> u8 {
        let is_pair =
            self.op.form == Form::Packed && self.computation.result == Some(Type::Float32);
        if is_pair { 2 } else { self.computation.result.map_or(0, Type::words) }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Segment {
    Flat,
    Global,
    Scratch,
    Lds,
    /// The field is the first of the four scalar registers that describe the buffer.
    Buffer(u8),
}

#[derive(Clone, Copy)]
pub struct Memory {
    pub op: &'static MemoryOp,
    pub segment: Segment,
    /// The address is the sum of a vector part, a scalar part and an offset. The vector part has
    /// two words if it is the whole of a flat or global address.
    pub address: Option<u16>,
    pub base: Operand,
    /// The second offset is for the second element of an LDS access.
    pub offsets: [i32; 2],
    pub data: [Option<u16>; 2],
    pub destination: Option<u16>,
    /// The bits `sc0`, `nt` and `sc1`, which gfx90a calls `glc`, `slc` and `scc`.
    pub cache: [bool; 3],
}

impl Memory {
    pub fn address_words(&self) -> u8 {
        let is_whole = matches!(self.segment, Segment::Flat | Segment::Global);
        if is_whole && self.base == Operand::None { 2 } else { 1 }
    }
}
