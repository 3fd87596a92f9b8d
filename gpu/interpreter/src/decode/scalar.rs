//! Decodes scalar ALU and control instructions.

use super::fields::Fields;
use crate::{
    instruction::{Action, Scalar, ScalarEncoding},
    opcodes::{
        scalar::{Effect, SOP1, SOP2, SOPC, SOPK, SOPP},
        unimplemented::Encoding,
    },
    operand::{Operand, Type},
};

const SET_REGISTER_TO_LITERAL: u8 = 20;

/// Returns the instruction and its length in words.
pub fn decode(encoding: Encoding, number: u16, [word, literal]: [u32; 2]) -> Option<(Action, u8)> {
    let (encoding, table) = match encoding {
        Encoding::Sop1 => (ScalarEncoding::Sop1, SOP1),
        Encoding::Sop2 => (ScalarEncoding::Sop2, SOP2),
        Encoding::Sopc => (ScalarEncoding::Sopc, SOPC),
        Encoding::Sopk => (ScalarEncoding::Sopk, SOPK),
        _ => (ScalarEncoding::Sopp, SOPP),
    };
    let op = table.iter().find(|op| u16::from(op.number) == number)?;
    let source = |index: usize, field| {
        let kind = match op.words[1 + index] {
            0 => return Some(Operand::None),
            1 => Type::Int32,
            _ if op.name.ends_with("_i64") => Type::Signed64,
            _ => Type::Unsigned64,
        };
        Operand::source(field, kind, Some(literal))
    };
    let (register, first, second) = (word.bits(22, 16), word.bits(7, 0), word.bits(15, 8));
    let immediate = Operand::immediate(word.signed_bits(15, 0) as u64);
    let (sources, has_literal) = match encoding {
        ScalarEncoding::Sopp => ([immediate, Operand::None], false),
        ScalarEncoding::Sopk if op.number == SET_REGISTER_TO_LITERAL => {
            ([immediate, Operand::immediate(literal.into())], true)
        }
        ScalarEncoding::Sopk => ([immediate, source(1, register)?], false),
        _ if matches!(op.effect, Effect::IndexingOn) => {
            let index = source(0, first)?;
            ([index, Operand::immediate(second.into())], index.is_literal())
        }
        _ => {
            let second = if encoding == ScalarEncoding::Sop1 { register } else { second };
            let sources = [source(0, first)?, source(1, second)?];
            (sources, sources.iter().any(|source| source.is_literal()))
        }
    };
    Operand::scalar(register, op.words[0])?;
    let scalar = Scalar { op, encoding, destination: register as u8, sources };
    Some((Action::Scalar(scalar), 1 + u8::from(has_literal)))
}
