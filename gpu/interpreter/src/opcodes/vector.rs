//! How a vector ALU instruction is described.
//!
//! An entry of a table gives the computation for one lane, with the types of its sources and its
//! result. Decoding takes the operands' sizes from those types. Selecting, negating, packing and
//! masking are the same for all instructions, and are done by `execute`.

use crate::{chip::Chip, lanes::Row, operand::Type};

/// Where each encoding's opcodes start among those of VOP3. Comparisons start at 0.
pub const VOP2: u16 = 256;
pub const VOP1: u16 = 320;
pub const VOP3_ONLY: u16 = 448;
pub const VOP3P: u16 = 896;

/// An f16 operand, which is widened before the computation and rounded after it.
#[allow(non_camel_case_types)]
pub type half = f32;

/// The low and the high word of each source.
pub type Sources<'a> = [&'a [Row; 2]; 4];

pub struct Results {
    /// The low and the high word.
    pub value: [Row; 2],
    /// A carry or a comparison's result, in each sign bit.
    pub flag: Row,
}

/// A computation on all lanes, active or not.
#[derive(Clone, Copy)]
pub struct Computation {
    /// The CPU must have AVX2, FMA and F16C.
    pub run: unsafe fn(&Sources<'_>, &mut Results),
    pub sources: &'static [Type],
    pub result: Option<Type>,
    pub has_flag: bool,
}

/// What distinguishes an instruction's operands from those that its computation suggests.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Plain,
    /// The last source is the destination.
    Accumulate,
    /// The source at this index is the literal word.
    Literal(usize),
    /// The last source is the lane's number.
    LaneNumber,
    /// The last source is a truth table in the modifier fields.
    TruthTable,
    /// `op_sel` chooses the half of each 16-bit operand, and a result keeps the other half.
    Halves,
    /// The comparison's result also replaces the execution mask.
    WritesExec,
    /// The computation is done for the low and for the high element of each operand.
    Packed,
    /// `v_pk_mov_b32`, which takes one element from each source.
    PackedMove,
    /// Each source is an f32 or an f16, as `op_sel_hi` says. The field says whether an f16 result
    /// goes to the high half.
    Mixed(bool),
    /// Whether the source and the destination are accumulation registers.
    Accumulators(bool, bool),
    ReadFirstLane,
    ReadLane,
    WriteLane,
    Swap,
    Nop,
}

impl Form {
    /// Whether the instruction does something else than its computation for each lane.
    pub fn crosses_lanes(self) -> bool {
        matches!(
            self,
            Self::ReadFirstLane | Self::ReadLane | Self::WriteLane | Self::Swap | Self::Nop
        )
    }
}

pub struct VectorOp {
    pub number: u16,
    pub name: &'static str,
    /// The first and the last chip that has the instruction.
    pub chips: (Chip, Chip),
    pub form: Form,
    pub computation: Computation,
    /// What the `clamp` modifier selects, if the result is an integer.
    pub saturating: Option<Computation>,
}

impl VectorOp {
    pub const fn new(number: u16, name: &'static str, computation: Computation) -> Self {
        let chips = (Chip::Gfx90a, Chip::Gfx950);
        Self { number, name, chips, form: Form::Plain, computation, saturating: None }
    }

    pub const fn form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    pub const fn since(self, chip: Chip) -> Self {
        Self { chips: (chip, Chip::Gfx950), ..self }
    }

    pub const fn only(self, chip: Chip) -> Self {
        Self { chips: (chip, chip), ..self }
    }

    pub const fn clamp(self, saturating: Computation) -> Self {
        Self { saturating: Some(saturating), ..self }
    }

    /// Whether this converts from 8-bit floats. Its SDWA form then selects only in the source.
    pub fn converts_float8(&self) -> bool {
        (VOP1 + 84..=VOP1 + 87).contains(&self.number)
    }
}

/// A value that one lane of a source can hold.
pub trait Input {
    fn read(rows: &[Row; 2], lane: usize) -> Self;
}

/// A value that a computation can give for one lane.
pub trait Output {
    fn write(self, results: &mut Results, lane: usize);
}

macro_rules! lane_types {
    ($($type:ty: $bits:ty, $from_bits:expr, $to_bits:expr;)*) => {$(
        impl Input for $type {
            #[inline(always)]
            fn read([low, high]: &[Row; 2], lane: usize) -> Self {
                $from_bits((u64::from(high.0[lane]) << 32 | u64::from(low.0[lane])) as $bits)
            }
        }

        impl Output for $type {
            #[inline(always)]
            fn write(self, results: &mut Results, lane: usize) {
                let bits = $to_bits(self) as u64;
                results.value[0].0[lane] = bits as u32;
                if size_of::<Self>() == 8 {
                    results.value[1].0[lane] = (bits >> 32) as u32;
                }
            }
        }
    )*};
}

lane_types! {
    u16: u16, u16::from, u16::from;
    i16: u16, u16::cast_signed, i16::cast_unsigned;
    u32: u32, u32::from, u32::from;
    i32: u32, u32::cast_signed, i32::cast_unsigned;
    u64: u64, u64::from, u64::from;
    i64: u64, u64::cast_signed, i64::cast_unsigned;
    f32: u32, f32::from_bits, f32::to_bits;
    f64: u64, f64::from_bits, f64::to_bits;
}

impl Input for bool {
    #[inline(always)]
    fn read(rows: &[Row; 2], lane: usize) -> Self {
        (rows[0].0[lane] as i32) < 0
    }
}

impl Output for bool {
    #[inline(always)]
    fn write(self, results: &mut Results, lane: usize) {
        results.flag.0[lane] = u32::from(self).wrapping_neg();
    }
}

impl<T: Output> Output for (T, bool) {
    #[inline(always)]
    fn write(self, results: &mut Results, lane: usize) {
        self.0.write(results, lane);
        self.1.write(results, lane);
    }
}

#[rustfmt::skip]
macro_rules! operand_type {
    (bool) => { $crate::operand::Type::Mask };
    (u16) => { $crate::operand::Type::Int16 };
    (i16) => { $crate::operand::Type::Int16 };
    (u32) => { $crate::operand::Type::Int32 };
    (i32) => { $crate::operand::Type::Int32 };
    (u64) => { $crate::operand::Type::Unsigned64 };
    (i64) => { $crate::operand::Type::Signed64 };
    (half) => { $crate::operand::Type::Float16 };
    (f32) => { $crate::operand::Type::Float32 };
    (f64) => { $crate::operand::Type::Float64 };
}

/// The type of a result's value, and whether it has a flag.
#[rustfmt::skip]
macro_rules! result_type {
    (bool) => { (None, true) };
    (($value:ident, bool)) => { (Some(operand_type!($value)), true) };
    ($value:ident) => { (Some(operand_type!($value)), false) };
}

/// Makes a [`Computation`] of `(a: TYPE, ...) -> TYPE = EXPRESSION`.
macro_rules! computation {
    (($($source:ident: $type:ident),*) -> $result:tt = $body:expr) => {{
        use $crate::opcodes::vector::{Computation, Output, Results, Sources};
        #[target_feature(enable = "avx2,fma,f16c")]
        fn run(sources: &Sources<'_>, results: &mut Results) {
            let [$($source,)* ..] = *sources;
            let mut lane = 0;
            while lane < $crate::lanes::LANES {
                $(let $source = <$type as $crate::opcodes::vector::Input>::read($source, lane);)*
                <$result as Output>::write($body, results, lane);
                lane += 1;
            }
        }
        let (result, has_flag) = result_type!($result);
        Computation { run, sources: &[$(operand_type!($type)),*], result, has_flag }
    }};
}

/// Makes a table of `NUMBER, NAME(SOURCES) -> TYPE = EXPRESSION;`. Calls of [`VectorOp`]'s methods
/// can follow the expression.
macro_rules! vector_table {
    ($($number:expr, $name:ident $sources:tt -> $result:tt = $body:expr $(, $method:ident $arguments:tt)*;)*) => {
        &[$(
            $crate::opcodes::vector::VectorOp::new(
                $number, stringify!($name), computation!($sources -> $result = $body)
            )$(.$method $arguments)*
        ),*]
    };
}
