//! Decodes vector ALU instructions.

use super::fields::Fields;
use crate::{
    chip::Chip,
    instruction::{Action, Dpp, Select, Source, Unused, Vector, VectorEncoding},
    opcodes::{
        vector::{Form, VOP2, VOP3P, VectorOp},
        vector_op,
    },
    operand::{FIRST_ACCUMULATOR, LANE_NUMBERS, Operand, Type, VCC},
};

/// The values of the first source field that announce a second word.
const SDWA: u32 = 249;
const DPP: u32 = 250;
/// A source field from this value up names a vector register.
const VECTOR_REGISTERS: u32 = 256;

/// Returns the instruction and its length in words.
pub fn decode(chip: Chip, number: u16, [first, second]: [u32; 2]) -> Option<(Action, u8)> {
    let mut vector = Vector::blank(vector_op(chip, number)?);
    let is_long = first.bit(31);
    match first.bits(8, 0) {
        _ if number >= VOP3P => vector.read_vop3p(first, second)?,
        _ if is_long => vector.read_vop3(first, second)?,
        SDWA => vector.read_sdwa(first, second)?,
        DPP => vector.read_dpp(first, second)?,
        field => {
            vector.read_short(first, [field, VECTOR_REGISTERS + first.bits(16, 9)], Some(second))?
        }
    }
    let has_literal = vector.sources.iter().any(|source| source.operand.is_literal());
    let words = if vector.encoding == VectorEncoding::Short && !has_literal { 1 } else { 2 };
    Some((Action::Vector(vector.finish()?), words))
}

fn sdwa_select(field: u32) -> Option<Select> {
    match field as u8 {
        index @ 0..4 => Some(Select::Byte(index)),
        index @ 4..6 => Some(Select::Half(index - 4)),
        6 => Some(Select::Whole),
        _ => None,
    }
}

impl Vector {
    fn blank(op: &'static VectorOp) -> Self {
        let source = |index| {
            let kind = op.computation.sources.get(index).copied().unwrap_or(Type::Int32);
            let is_pair = matches!(op.form, Form::Packed | Form::PackedMove) && !kind.is_16_bit();
            Source {
                operand: Operand::None,
                kind,
                words: if is_pair { 2 } else { kind.words() },
                select: [Select::Whole; 2],
                negate: [false; 2],
                absolute: false,
                sign_extend: false,
            }
        };
        Self {
            op,
            computation: &op.computation,
            encoding: VectorEncoding::Short,
            sources: std::array::from_fn(source),
            destination: Operand::None,
            flag: None,
            select: Select::Whole,
            unused: Unused::Zero,
            clamp: false,
            scale: 0,
            is_simple: false,
        }
    }

    /// Decodes the destination and the explicit sources from their fields.
    fn read_operands(
        &mut self,
        destination: u32,
        fields: [u32; 3],
        literal: Option<u32>,
    ) -> Option<()> {
        let count = self.explicit_sources();
        for (source, field) in self.sources.iter_mut().zip(fields).take(count) {
            source.operand = match Operand::source(field, source.kind, literal)? {
                Operand::Vector(row) => Operand::vector(row.into(), source.words, false)?,
                Operand::Scalar(number) => Operand::scalar(number.into(), source.words)?,
                other => other,
            };
        }
        self.destination = match (self.op.form, self.result_words()) {
            (Form::Nop, _) | (_, 0) => Operand::None,
            (Form::ReadLane | Form::ReadFirstLane, _) => Operand::scalar(destination, 1)?,
            (Form::Accumulators(_, to), _) => Operand::vector(destination, 1, to)?,
            (_, words) => Operand::vector(destination, words, false)?,
        };
        Some(())
    }

    fn read_flag(&mut self, field: u32) -> Option<()> {
        self.flag = Some(Operand::scalar(field, 2).map(|_| field as u8)?);
        Some(())
    }

    /// Reads the fields of VOP1, VOP2 or VOPC, whose masks are all in VCC.
    fn read_short(
        &mut self,
        word: u32,
        [first, second]: [u32; 2],
        literal: Option<u32>,
    ) -> Option<()> {
        const LITERAL: u32 = crate::operand::LITERAL as u32;
        let fields = match self.op.form {
            Form::Literal(1) => [first, LITERAL, second],
            Form::Literal(_) => [first, second, LITERAL],
            _ => [first, second, VCC.into()],
        };
        self.flag = self.computation.has_flag.then_some(VCC);
        self.read_operands(word.bits(24, 17), fields, literal)
    }

    fn read_sdwa(&mut self, word: u32, extra: u32) -> Option<()> {
        self.encoding = VectorEncoding::Sdwa;
        let field = |number, is_scalar| if is_scalar { number } else { VECTOR_REGISTERS + number };
        let fields =
            [field(extra.bits(7, 0), extra.bit(23)), field(word.bits(16, 9), extra.bit(31))];
        self.read_short(word, fields, None)?;
        let count = self.explicit_sources();
        for (source, low) in self.sources.iter_mut().zip([16, 24]).take(count) {
            source.select[0] =
                sdwa_select(extra.bits(low + 2, low)).filter(|_| source.words == 1)?;
            source.sign_extend = extra.bit(low + 3);
            (source.negate[0], source.absolute) = (extra.bit(low + 4), extra.bit(low + 5));
        }
        if self.op.number < VOP2 {
            return if extra.bit(15) { self.read_flag(extra.bits(14, 8)) } else { Some(()) };
        }
        (self.clamp, self.scale) = (extra.bit(13), extra.bits(15, 14) as u8);
        if !self.op.converts_float8() {
            let unused = [Unused::Zero, Unused::SignExtend, Unused::Preserve];
            self.unused = *unused.get(extra.bits(12, 11) as usize)?;
            self.select = sdwa_select(extra.bits(10, 8)).filter(|_| self.result_words() == 1)?;
        }
        Some(())
    }

    fn read_dpp(&mut self, word: u32, extra: u32) -> Option<()> {
        let dpp = Dpp {
            control: extra.bits(16, 8) as u16,
            reads_zero: extra.bit(19),
            row_mask: extra.bits(31, 28) as u8,
            bank_mask: extra.bits(27, 24) as u8,
        };
        self.encoding = VectorEncoding::Dpp(dpp);
        let fields = [extra.bits(7, 0), word.bits(16, 9)].map(|number| VECTOR_REGISTERS + number);
        self.read_short(word, fields, None)?;
        let count = self.explicit_sources();
        for (source, low) in self.sources.iter_mut().zip([20, 22]).take(count) {
            (source.negate[0], source.absolute) = (extra.bit(low), extra.bit(low + 1));
        }
        dpp.source_lane(0).map(drop)
    }

    fn read_long_operands(&mut self, first: u32, second: u32) -> Option<()> {
        let fields = [second.bits(8, 0), second.bits(17, 9), second.bits(26, 18)];
        self.clamp = first.bit(15);
        self.read_operands(first.bits(7, 0), fields, None)
    }

    fn read_vop3(&mut self, first: u32, second: u32) -> Option<()> {
        self.encoding = VectorEncoding::Vop3;
        self.read_long_operands(first, second)
            .filter(|()| !matches!(self.op.form, Form::Literal(_)))?;
        let (mut absolute, mut halves) = (first.bits(10, 8), first.bits(14, 11));
        let (mut negate, mut scale) = (second.bits(31, 29), second.bits(28, 27));
        match (self.computation.has_flag, self.computation.result) {
            (true, None) => self.read_flag(first.bits(7, 0))?,
            (true, Some(_)) => {
                self.read_flag(first.bits(14, 8))?;
                (absolute, halves) = (0, 0);
            }
            _ => {}
        }
        if self.op.form == Form::TruthTable {
            self.sources[3].operand =
                Operand::immediate((scale << 6 | absolute << 3 | negate).into());
            (absolute, negate, scale) = (0, 0, 0);
        }
        self.scale = scale as u8;
        let count = self.explicit_sources();
        for (source, index) in self.sources.iter_mut().zip(0..).take(count) {
            (source.negate[0], source.absolute) = (negate.bit(index), absolute.bit(index));
            if halves.bit(index) && source.kind.is_16_bit() {
                source.select[0] = Select::Half(1);
            }
        }
        if !matches!(self.op.form, Form::Halves | Form::TruthTable) {
            return (halves == 0).then_some(());
        }
        if self.computation.result.is_some_and(Type::is_16_bit) {
            (self.select, self.unused) = (Select::Half(halves.bit(3).into()), Unused::Preserve);
        }
        Some(())
    }

    fn read_vop3p(&mut self, first: u32, second: u32) -> Option<()> {
        self.encoding = VectorEncoding::Vop3p;
        // Each of these has a bit for each source, first for the low element and then for the high.
        let upper = [first.bits(13, 11), second.bits(28, 27) | first.bits(14, 14) << 2];
        let negate = [second.bits(31, 29), first.bits(10, 8)];
        let count = self.explicit_sources();
        for (source, index) in self.sources.iter_mut().zip(0..).take(count) {
            let (upper, negate) =
                (upper.map(|bits| bits.bit(index)), negate.map(|bits| bits.bit(index)));
            match self.op.form {
                Form::Packed | Form::PackedMove => {
                    let high = if source.words == 2 { Select::SecondWord } else { Select::Half(1) };
                    source.select =
                        upper.map(|is_upper| if is_upper { high } else { Select::Whole });
                    source.negate = negate;
                }
                Form::Mixed(_) => {
                    source.kind = if upper[1] { Type::Float16 } else { Type::Float32 };
                    source.select[0] =
                        if upper == [true; 2] { Select::Half(1) } else { Select::Whole };
                    (source.negate[0], source.absolute) = (negate[0], negate[1]);
                }
                _ if upper != [false, true] || negate != [false; 2] => return None,
                _ => {}
            }
        }
        if let (Form::Mixed(is_high), Some(Type::Float16)) = (self.op.form, self.computation.result)
        {
            (self.select, self.unused) = (Select::Half(is_high.into()), Unused::Preserve);
        }
        self.read_long_operands(first, second)
    }

    /// Adds the implicit operands, and rejects what cannot be run.
    fn finish(mut self) -> Option<Self> {
        let last = self.sources().len().saturating_sub(1);
        match (self.op.form, self.sources[0].operand) {
            (Form::Accumulate, _) => self.sources[last].operand = self.destination,
            (Form::LaneNumber, _) => self.sources[last].operand = Operand::Vector(LANE_NUMBERS),
            (Form::Accumulators(true, _), Operand::Vector(row)) => {
                self.sources[0].operand = Operand::Vector(FIRST_ACCUMULATOR + row);
            }
            _ if self.sources[3].kind == Type::Mask => {
                self.sources[3].operand = Operand::Scalar(VCC)
            }
            _ => {}
        }
        let is_float = self.computation.result.is_some_and(Type::is_float);
        if self.clamp && !is_float {
            self.computation = self.op.saturating.as_ref()?;
        }
        let is_used_as_it_is =
            |source: &Source| source.select[0] == Select::Whole && !source.has_modifiers(0);
        self.is_simple = self.sources().iter().all(is_used_as_it_is)
            && !(self.op.form.crosses_lanes() || self.op.form == Form::Packed)
            && !matches!(self.encoding, VectorEncoding::Dpp(_))
            && !(self.clamp || self.scale != 0 || self.select != Select::Whole)
            && self.computation.result != Some(Type::Float16);
        (is_float || self.scale == 0).then_some(self)
    }
}
