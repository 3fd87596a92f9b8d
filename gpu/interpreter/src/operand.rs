//! Operands and their types.

use crate::device::{LDS_APERTURE, SCRATCH_APERTURE};

/// The numbers of the special scalar registers.
pub const VCC: u8 = 106;
pub const M0: u8 = 124;
pub const EXEC: u8 = 126;

/// Accumulation registers follow the 256 vector registers.
pub const FIRST_ACCUMULATOR: u16 = 256;
/// A row that follows the registers, and holds each lane's number.
pub const LANE_NUMBERS: u16 = 512;

/// The codes of the operands that are neither registers nor integers.
pub const FIRST_APERTURE: u8 = 235;
pub const FIRST_FLOAT: u8 = 240;
pub const VCCZ: u8 = 251;
pub const EXECZ: u8 = 252;
pub const SCC: u8 = 253;
pub const LITERAL: u8 = 255;

/// The bit of a buffer descriptor's last word that gives each lane its own words, as scratch memory has.
pub const BUFFER_ADDS_LANE: u32 = 1 << 23;

/// The inline floating-point constants as f64 and as f16. The last is 1/(2π).
const FLOATS: [(f64, u16); 9] = [
    (0.5, 0x3800),
    (-0.5, 0xb800),
    (1.0, 0x3c00),
    (-1.0, 0xbc00),
    (2.0, 0x4000),
    (-2.0, 0xc000),
    (4.0, 0x4400),
    (-4.0, 0xc400),
    (f64::from_bits(0x3fc4_5f30_6dc9_c882), 0x3118),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    /// One bit for each lane, in a pair of scalar registers.
    Mask,
    Int16,
    Int32,
    Unsigned64,
    Signed64,
    Float16,
    Float32,
    Float64,
}

impl Type {
    /// The number of registers that a value takes.
    pub const fn words(self) -> u8 {
        match self {
            Self::Mask | Self::Unsigned64 | Self::Signed64 | Self::Float64 => 2,
            _ => 1,
        }
    }

    pub fn is_16_bit(self) -> bool {
        matches!(self, Self::Int16 | Self::Float16)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float16 | Self::Float32 | Self::Float64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    None,
    /// The first of one or more scalar registers.
    Scalar(u8),
    /// The first of one or more vector or accumulation registers.
    Vector(u16),
    /// A value that is known when the instruction is decoded, and the code that selected it.
    Constant {
        code: u8,
        bits: u64,
    },
    /// [`VCCZ`], [`EXECZ`] or [`SCC`].
    Condition(u8),
}

impl Operand {
    pub fn immediate(bits: u64) -> Self {
        Self::Constant { code: LITERAL, bits }
    }

    /// Decodes a source field. `literal` is the word after the instruction, if it can have one.
    pub fn source(field: u32, kind: Type, literal: Option<u32>) -> Option<Self> {
        if field >= 256 {
            return Self::vector(field - 256, kind.words(), false).filter(|_| kind != Type::Mask);
        }
        let code = field as u8;
        let bits = match code {
            ..128 => return Self::scalar(field, kind.words()),
            128..=192 => u64::from(code - 128),
            193..=208 => (192 - i64::from(code)) as u64,
            FIRST_APERTURE..=238 => {
                let base = if code < FIRST_APERTURE + 2 { LDS_APERTURE } else { SCRATCH_APERTURE };
                base + u64::from((code - FIRST_APERTURE) % 2) * u64::from(u32::MAX)
            }
            FIRST_FLOAT..=248 => match (FLOATS[usize::from(code - FIRST_FLOAT)], kind) {
                ((_, half), Type::Float16) => half.into(),
                ((value, _), _) if kind.words() == 2 => value.to_bits(),
                ((value, _), _) => (value as f32).to_bits().into(),
            },
            VCCZ..=SCC => return Some(Self::Condition(code)),
            LITERAL => match kind {
                Type::Float64 => u64::from(literal?) << 32,
                Type::Signed64 => literal? as i32 as u64,
                _ => literal?.into(),
            },
            _ => return None,
        };
        Some(Self::Constant { code, bits })
    }

    pub fn scalar(number: u32, words: u8) -> Option<Self> {
        (number + u32::from(words) <= 128).then_some(Self::Scalar(number as u8))
    }

    pub fn vector(number: u32, words: u8, is_accumulator: bool) -> Option<Self> {
        row(number, words, is_accumulator).map(Self::Vector)
    }

    pub fn is_literal(self) -> bool {
        matches!(self, Self::Constant { code: LITERAL, .. })
    }
}

/// The row of a vector or accumulation register, if all `words` from there exist.
pub fn row(number: u32, words: u8, is_accumulator: bool) -> Option<u16> {
    let first = if is_accumulator { FIRST_ACCUMULATOR } else { 0 };
    (number + u32::from(words) <= 256).then_some(first + number as u16)
}
