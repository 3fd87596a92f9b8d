//! The state of one wave.

use crate::{
    lanes::Row,
    opcodes::vector::Results,
    operand::{EXEC, EXECZ, LANE_NUMBERS, Operand, VCC, VCCZ},
    polling::Polling,
};

/// The first of eight rows that hold operands while one instruction runs.
pub const TEMPORARY: usize = LANE_NUMBERS as usize + 1;
const ROWS: usize = TEMPORARY + 8;

/// The bits of the MODE register that select rounding, and those that keep f32 subnormals.
pub const MODE_ROUNDING: u32 = 0xf;
pub const MODE_F32_SUBNORMALS: u32 = 0x30;
/// The bit of the MODE register that makes vector instructions add M0 to their registers' numbers.
pub const MODE_INDEXING: u32 = 1 << 27;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Ready,
    AtBarrier,
    Ended,
}

pub struct Wave {
    pub pc: u64,
    pub state: State,
    /// The scalar registers by their operand codes. Only the first 128 exist, and the rest spare a
    /// bounds check.
    pub scalars: [u32; 257],
    pub scc: bool,
    pub mode: u32,
    /// The vector and accumulation registers, the lane numbers and the temporary rows.
    pub rows: Box<[Row; ROWS]>,
    pub results: Results,
    /// Scratch memory. Row `n` holds word `n` of each lane, so that a spill is a copy of one row.
    pub scratch: Vec<Row>,
    pub polling: Polling,
}

impl Wave {
    pub fn new() -> Box<Self> {
        let Ok(mut rows) = Box::<[Row; ROWS]>::try_from(vec![Row::ZERO; ROWS]) else {
            unreachable!("the vector has the array's length")
        };
        rows[usize::from(LANE_NUMBERS)] = Row(std::array::from_fn(|lane| lane as u32));
        Box::new(Self {
            pc: 0,
            state: State::Ended,
            scalars: [0; 257],
            scc: false,
            mode: 0,
            rows,
            results: Results { value: [Row::ZERO; 2], flag: Row::ZERO },
            scratch: Vec::new(),
            polling: Polling::default(),
        })
    }

    /// Reads two scalar registers. They are read one by one, because a wide load cannot take its
    /// value from two recent stores, and would stall.
    #[inline(always)]
    pub fn pair(&self, first: u8) -> u64 {
        // SAFETY: a reference is valid to read.
        let high = unsafe { std::ptr::read_volatile(&self.scalars[usize::from(first) + 1]) };
        u64::from(high) << 32 | u64::from(self.scalars[usize::from(first)])
    }

    #[inline(always)]
    pub fn set_pair(&mut self, first: u8, value: u64) {
        self.scalars[usize::from(first)] = value as u32;
        self.scalars[usize::from(first) + 1] = (value >> 32) as u32;
    }

    /// Writes up to two scalar registers.
    #[inline(always)]
    pub fn set_scalar(&mut self, first: u8, words: u8, value: u64) {
        match words {
            0 => {}
            1 => self.scalars[usize::from(first)] = value as u32,
            _ => self.set_pair(first, value),
        }
    }

    #[inline(always)]
    pub fn exec(&self) -> u64 {
        self.pair(EXEC)
    }

    /// Reads two words of an operand that is the same for all lanes.
    #[inline(always)]
    pub fn uniform(&self, operand: Operand) -> u64 {
        match operand {
            Operand::Scalar(first) => self.pair(first),
            Operand::Constant { bits, .. } => bits,
            Operand::Condition(code) => self.condition(code).into(),
            Operand::None | Operand::Vector(_) => 0,
        }
    }

    #[cold]
    fn condition(&self, code: u8) -> bool {
        match code {
            VCCZ => self.pair(VCC) == 0,
            EXECZ => self.exec() == 0,
            _ => self.scc,
        }
    }

    /// Whether MODE changes what a vector instruction does.
    #[inline(always)]
    pub fn has_unusual_mode(&self) -> bool {
        self.mode & (MODE_F32_SUBNORMALS | MODE_INDEXING) != MODE_F32_SUBNORMALS
    }
}
