//! Scalar ALU and control instructions.
//!
//! Sources are zero-extended to 64 bits, and a result is cut to its destination's size.

use self::Effect::*;
use crate::math::bits::{add_with_carry, position_in, subtract_with_borrow};

#[derive(Clone, Copy)]
pub enum Condition {
    Always,
    Scc(bool),
    VccIsZero(bool),
    ExecIsZero(bool),
}

#[derive(Clone, Copy)]
pub enum Effect {
    /// Writes a result, and leaves SCC alone.
    Value(fn(u64, u64) -> u64),
    /// Writes a result, and sets SCC if it is not zero.
    Logic(fn(u64, u64) -> u64),
    /// Computes the result and SCC from the sources and SCC.
    Carry(fn(u32, u32, bool) -> (u32, bool)),
    Compare(fn(u64, u64) -> bool),
    /// Writes the first source if SCC is set, and otherwise the second.
    Select,
    /// Combines the source with the execution mask, and writes the old mask.
    SaveExec(fn(u64, u64) -> u64),
    /// The same, but writes the new mask.
    WriteExec(fn(u64, u64) -> u64),
    /// Moves a value from or to a register whose number is increased by M0.
    MoveFromIndexed,
    MoveToIndexed,
    /// Makes vector instructions add M0 to their registers' numbers.
    IndexingOn,
    IndexingOff,
    GetRegister,
    SetRegister,
    GetPc,
    /// Jumps to the source, and writes the return address if there is a destination.
    Jump,
    /// Branches by the immediate, and writes the return address if there is a destination.
    Branch(Condition),
    Barrier,
    Sleep,
    Message,
    Trap,
    End,
    /// Affects only timing or caches.
    Nop,
}

pub struct ScalarOp {
    pub number: u8,
    pub name: &'static str,
    /// The sizes in words of the destination and the two sources. An absent operand has 0.
    pub words: [u8; 3],
    pub effect: Effect,
}

macro_rules! table {
    ($($number:literal $name:ident $words:tt $effect:expr;)*) => {
        &[$(ScalarOp { number: $number, name: stringify!($name), words: $words, effect: $effect }),*]
    };
}

/// Extracts the field whose offset is in the low bits of `place`, and whose width is in bits 16 to 22.
fn field(value: u64, place: u64, bits: u64, is_signed: bool) -> u64 {
    let offset = place & (bits - 1);
    match (place >> 16 & 0x7f).min(bits - offset) {
        0 => 0,
        width if is_signed => ((value << (64 - width - offset)) as i64 >> (64 - width)) as u64,
        width => value << (64 - width - offset) >> (64 - width),
    }
}

fn shift_and_add(value: u32, shift: u32, addend: u32) -> (u32, bool) {
    let sum = (u64::from(value) << shift) + u64::from(addend);
    (sum as u32, sum >> 32 != 0)
}

fn signed(result: (i32, bool)) -> (u32, bool) {
    (result.0 as u32, result.1)
}

fn first_if(is_first: bool, a: u32, b: u32) -> (u32, bool) {
    (if is_first { a } else { b }, is_first)
}

fn first_one(value: u64) -> u64 {
    position_in(value, value.trailing_zeros()).into()
}

fn last_one(value: u64) -> u64 {
    position_in(value, value.leading_zeros()).into()
}

fn whole_quads(mask: u64) -> u64 {
    ((mask | mask >> 1 | mask >> 2 | mask >> 3) & 0x1111_1111_1111_1111) * 15
}

pub static SOP2: &[ScalarOp] = table! {
    0 s_add_u32 [1, 1, 1] Carry(|a, b, _| a.overflowing_add(b));
    1 s_sub_u32 [1, 1, 1] Carry(|a, b, _| a.overflowing_sub(b));
    2 s_add_i32 [1, 1, 1] Carry(|a, b, _| signed((a as i32).overflowing_add(b as i32)));
    3 s_sub_i32 [1, 1, 1] Carry(|a, b, _| signed((a as i32).overflowing_sub(b as i32)));
    4 s_addc_u32 [1, 1, 1] Carry(add_with_carry);
    5 s_subb_u32 [1, 1, 1] Carry(subtract_with_borrow);
    6 s_min_i32 [1, 1, 1] Carry(|a, b, _| first_if((a as i32) < b as i32, a, b));
    7 s_min_u32 [1, 1, 1] Carry(|a, b, _| first_if(a < b, a, b));
    8 s_max_i32 [1, 1, 1] Carry(|a, b, _| first_if(a as i32 > b as i32, a, b));
    9 s_max_u32 [1, 1, 1] Carry(|a, b, _| first_if(a > b, a, b));
    10 s_cselect_b32 [1, 1, 1] Select;
    11 s_cselect_b64 [2, 2, 2] Select;
    12 s_and_b32 [1, 1, 1] Logic(|a, b| a & b);
    13 s_and_b64 [2, 2, 2] Logic(|a, b| a & b);
    14 s_or_b32 [1, 1, 1] Logic(|a, b| a | b);
    15 s_or_b64 [2, 2, 2] Logic(|a, b| a | b);
    16 s_xor_b32 [1, 1, 1] Logic(|a, b| a ^ b);
    17 s_xor_b64 [2, 2, 2] Logic(|a, b| a ^ b);
    18 s_andn2_b32 [1, 1, 1] Logic(|a, b| a & !b);
    19 s_andn2_b64 [2, 2, 2] Logic(|a, b| a & !b);
    20 s_orn2_b32 [1, 1, 1] Logic(|a, b| a | !b);
    21 s_orn2_b64 [2, 2, 2] Logic(|a, b| a | !b);
    22 s_nand_b32 [1, 1, 1] Logic(|a, b| !(a & b));
    23 s_nand_b64 [2, 2, 2] Logic(|a, b| !(a & b));
    24 s_nor_b32 [1, 1, 1] Logic(|a, b| !(a | b));
    25 s_nor_b64 [2, 2, 2] Logic(|a, b| !(a | b));
    26 s_xnor_b32 [1, 1, 1] Logic(|a, b| !(a ^ b));
    27 s_xnor_b64 [2, 2, 2] Logic(|a, b| !(a ^ b));
    28 s_lshl_b32 [1, 1, 1] Logic(|a, b| a << (b & 31));
    29 s_lshl_b64 [2, 2, 1] Logic(|a, b| a << (b & 63));
    30 s_lshr_b32 [1, 1, 1] Logic(|a, b| a >> (b & 31));
    31 s_lshr_b64 [2, 2, 1] Logic(|a, b| a >> (b & 63));
    32 s_ashr_i32 [1, 1, 1] Logic(|a, b| (a as i32 >> (b & 31)) as u64);
    33 s_ashr_i64 [2, 2, 1] Logic(|a, b| (a as i64 >> (b & 63)) as u64);
    34 s_bfm_b32 [1, 1, 1] Value(|a, b| ((1 << (a & 31)) - 1) << (b & 31));
    35 s_bfm_b64 [2, 1, 1] Value(|a, b| ((1 << (a & 63)) - 1) << (b & 63));
    36 s_mul_i32 [1, 1, 1] Value(|a, b| a * b);
    37 s_bfe_u32 [1, 1, 1] Logic(|a, b| field(a, b, 32, false));
    38 s_bfe_i32 [1, 1, 1] Logic(|a, b| field(a, b, 32, true));
    39 s_bfe_u64 [2, 2, 1] Logic(|a, b| field(a, b, 64, false));
    40 s_bfe_i64 [2, 2, 1] Logic(|a, b| field(a, b, 64, true));
    42 s_absdiff_i32 [1, 1, 1] Logic(|a, b| (a.wrapping_sub(b) as i32).unsigned_abs().into());
    44 s_mul_hi_u32 [1, 1, 1] Value(|a, b| (a * b) >> 32);
    45 s_mul_hi_i32 [1, 1, 1] Value(|a, b| ((i64::from(a as i32) * i64::from(b as i32)) >> 32) as u64);
    46 s_lshl1_add_u32 [1, 1, 1] Carry(|a, b, _| shift_and_add(a, 1, b));
    47 s_lshl2_add_u32 [1, 1, 1] Carry(|a, b, _| shift_and_add(a, 2, b));
    48 s_lshl3_add_u32 [1, 1, 1] Carry(|a, b, _| shift_and_add(a, 3, b));
    49 s_lshl4_add_u32 [1, 1, 1] Carry(|a, b, _| shift_and_add(a, 4, b));
    50 s_pack_ll_b32_b16 [1, 1, 1] Value(|a, b| a & 0xffff | b << 16);
    51 s_pack_lh_b32_b16 [1, 1, 1] Value(|a, b| a & 0xffff | b & 0xffff_0000);
    52 s_pack_hh_b32_b16 [1, 1, 1] Value(|a, b| a >> 16 | b & 0xffff_0000);
};

/// The second source, where an instruction has one, is the destination's old value.
pub static SOP1: &[ScalarOp] = table! {
    0 s_mov_b32 [1, 1, 0] Value(|a, _| a);
    1 s_mov_b64 [2, 2, 0] Value(|a, _| a);
    2 s_cmov_b32 [1, 1, 1] Select;
    3 s_cmov_b64 [2, 2, 2] Select;
    4 s_not_b32 [1, 1, 0] Logic(|a, _| !a);
    5 s_not_b64 [2, 2, 0] Logic(|a, _| !a);
    6 s_wqm_b32 [1, 1, 0] Logic(|a, _| whole_quads(a));
    7 s_wqm_b64 [2, 2, 0] Logic(|a, _| whole_quads(a));
    8 s_brev_b32 [1, 1, 0] Value(|a, _| a.reverse_bits() >> 32);
    9 s_brev_b64 [2, 2, 0] Value(|a, _| a.reverse_bits());
    10 s_bcnt0_i32_b32 [1, 1, 0] Logic(|a, _| (a as u32).count_zeros().into());
    11 s_bcnt0_i32_b64 [1, 2, 0] Logic(|a, _| a.count_zeros().into());
    12 s_bcnt1_i32_b32 [1, 1, 0] Logic(|a, _| a.count_ones().into());
    13 s_bcnt1_i32_b64 [1, 2, 0] Logic(|a, _| a.count_ones().into());
    14 s_ff0_i32_b32 [1, 1, 0] Value(|a, _| first_one(!a & 0xffff_ffff));
    15 s_ff0_i32_b64 [1, 2, 0] Value(|a, _| first_one(!a));
    16 s_ff1_i32_b32 [1, 1, 0] Value(|a, _| first_one(a));
    17 s_ff1_i32_b64 [1, 2, 0] Value(|a, _| first_one(a));
    18 s_flbit_i32_b32 [1, 1, 0] Value(|a, _| last_one(a << 32));
    19 s_flbit_i32_b64 [1, 2, 0] Value(|a, _| last_one(a));
    20 s_flbit_i32 [1, 1, 0] Value(|a, _| last_one((a ^ (a as i32 >> 31) as u64) << 32));
    21 s_flbit_i32_i64 [1, 2, 0] Value(|a, _| last_one(a ^ (a as i64 >> 63) as u64));
    22 s_sext_i32_i8 [1, 1, 0] Value(|a, _| a as i8 as u64);
    23 s_sext_i32_i16 [1, 1, 0] Value(|a, _| a as i16 as u64);
    24 s_bitset0_b32 [1, 1, 1] Value(|a, old| old & !(1 << (a & 31)));
    25 s_bitset0_b64 [2, 1, 2] Value(|a, old| old & !(1 << (a & 63)));
    26 s_bitset1_b32 [1, 1, 1] Value(|a, old| old | 1 << (a & 31));
    27 s_bitset1_b64 [2, 1, 2] Value(|a, old| old | 1 << (a & 63));
    28 s_getpc_b64 [2, 0, 0] GetPc;
    29 s_setpc_b64 [0, 2, 0] Jump;
    30 s_swappc_b64 [2, 2, 0] Jump;
    32 s_and_saveexec_b64 [2, 2, 0] SaveExec(|a, exec| a & exec);
    33 s_or_saveexec_b64 [2, 2, 0] SaveExec(|a, exec| a | exec);
    34 s_xor_saveexec_b64 [2, 2, 0] SaveExec(|a, exec| a ^ exec);
    35 s_andn2_saveexec_b64 [2, 2, 0] SaveExec(|a, exec| a & !exec);
    36 s_orn2_saveexec_b64 [2, 2, 0] SaveExec(|a, exec| a | !exec);
    37 s_nand_saveexec_b64 [2, 2, 0] SaveExec(|a, exec| !(a & exec));
    38 s_nor_saveexec_b64 [2, 2, 0] SaveExec(|a, exec| !(a | exec));
    39 s_xnor_saveexec_b64 [2, 2, 0] SaveExec(|a, exec| !(a ^ exec));
    42 s_movrels_b32 [1, 1, 0] MoveFromIndexed;
    43 s_movrels_b64 [2, 2, 0] MoveFromIndexed;
    44 s_movreld_b32 [1, 1, 0] MoveToIndexed;
    45 s_movreld_b64 [2, 2, 0] MoveToIndexed;
    48 s_abs_i32 [1, 1, 0] Logic(|a, _| (a as i32).unsigned_abs().into());
    51 s_andn1_saveexec_b64 [2, 2, 0] SaveExec(|a, exec| !a & exec);
    52 s_orn1_saveexec_b64 [2, 2, 0] SaveExec(|a, exec| !a | exec);
    53 s_andn1_wrexec_b64 [2, 2, 0] WriteExec(|a, exec| !a & exec);
    54 s_andn2_wrexec_b64 [2, 2, 0] WriteExec(|a, exec| a & !exec);
};

pub static SOPC: &[ScalarOp] = table! {
    0 s_cmp_eq_i32 [0, 1, 1] Compare(|a, b| a == b);
    1 s_cmp_lg_i32 [0, 1, 1] Compare(|a, b| a != b);
    2 s_cmp_gt_i32 [0, 1, 1] Compare(|a, b| a as i32 > b as i32);
    3 s_cmp_ge_i32 [0, 1, 1] Compare(|a, b| a as i32 >= b as i32);
    4 s_cmp_lt_i32 [0, 1, 1] Compare(|a, b| (a as i32) < b as i32);
    5 s_cmp_le_i32 [0, 1, 1] Compare(|a, b| a as i32 <= b as i32);
    6 s_cmp_eq_u32 [0, 1, 1] Compare(|a, b| a == b);
    7 s_cmp_lg_u32 [0, 1, 1] Compare(|a, b| a != b);
    8 s_cmp_gt_u32 [0, 1, 1] Compare(|a, b| a > b);
    9 s_cmp_ge_u32 [0, 1, 1] Compare(|a, b| a >= b);
    10 s_cmp_lt_u32 [0, 1, 1] Compare(|a, b| a < b);
    11 s_cmp_le_u32 [0, 1, 1] Compare(|a, b| a <= b);
    12 s_bitcmp0_b32 [0, 1, 1] Compare(|a, b| a >> (b & 31) & 1 == 0);
    13 s_bitcmp1_b32 [0, 1, 1] Compare(|a, b| a >> (b & 31) & 1 == 1);
    14 s_bitcmp0_b64 [0, 2, 1] Compare(|a, b| a >> (b & 63) & 1 == 0);
    15 s_bitcmp1_b64 [0, 2, 1] Compare(|a, b| a >> (b & 63) & 1 == 1);
    17 s_set_gpr_idx_on [0, 1, 1] IndexingOn;
    18 s_cmp_eq_u64 [0, 2, 2] Compare(|a, b| a == b);
    19 s_cmp_lg_u64 [0, 2, 2] Compare(|a, b| a != b);
};

/// The first source is the immediate, sign-extended. The second is the register, or else a literal.
pub static SOPK: &[ScalarOp] = table! {
    0 s_movk_i32 [1, 1, 0] Value(|k, _| k);
    1 s_cmovk_i32 [1, 1, 1] Select;
    2 s_cmpk_eq_i32 [0, 1, 1] Compare(|k, a| a == k);
    3 s_cmpk_lg_i32 [0, 1, 1] Compare(|k, a| a != k);
    4 s_cmpk_gt_i32 [0, 1, 1] Compare(|k, a| a as i32 > k as i32);
    5 s_cmpk_ge_i32 [0, 1, 1] Compare(|k, a| a as i32 >= k as i32);
    6 s_cmpk_lt_i32 [0, 1, 1] Compare(|k, a| (a as i32) < k as i32);
    7 s_cmpk_le_i32 [0, 1, 1] Compare(|k, a| a as i32 <= k as i32);
    8 s_cmpk_eq_u32 [0, 1, 1] Compare(|k, a| a == k & 0xffff);
    9 s_cmpk_lg_u32 [0, 1, 1] Compare(|k, a| a != k & 0xffff);
    10 s_cmpk_gt_u32 [0, 1, 1] Compare(|k, a| a > k & 0xffff);
    11 s_cmpk_ge_u32 [0, 1, 1] Compare(|k, a| a >= k & 0xffff);
    12 s_cmpk_lt_u32 [0, 1, 1] Compare(|k, a| a < k & 0xffff);
    13 s_cmpk_le_u32 [0, 1, 1] Compare(|k, a| a <= k & 0xffff);
    14 s_addk_i32 [1, 1, 1] Carry(|k, a, _| signed((a as i32).overflowing_add(k as i32)));
    15 s_mulk_i32 [1, 1, 1] Value(|k, a| a * k);
    17 s_getreg_b32 [1, 1, 0] GetRegister;
    18 s_setreg_b32 [0, 1, 1] SetRegister;
    20 s_setreg_imm32_b32 [0, 1, 1] SetRegister;
    21 s_call_b64 [2, 1, 0] Branch(Condition::Always);
};

/// The source is the immediate, sign-extended.
pub static SOPP: &[ScalarOp] = table! {
    0 s_nop [0, 1, 0] Nop;
    1 s_endpgm [0, 0, 0] End;
    2 s_branch [0, 1, 0] Branch(Condition::Always);
    3 s_wakeup [0, 0, 0] Nop;
    4 s_cbranch_scc0 [0, 1, 0] Branch(Condition::Scc(false));
    5 s_cbranch_scc1 [0, 1, 0] Branch(Condition::Scc(true));
    6 s_cbranch_vccz [0, 1, 0] Branch(Condition::VccIsZero(true));
    7 s_cbranch_vccnz [0, 1, 0] Branch(Condition::VccIsZero(false));
    8 s_cbranch_execz [0, 1, 0] Branch(Condition::ExecIsZero(true));
    9 s_cbranch_execnz [0, 1, 0] Branch(Condition::ExecIsZero(false));
    10 s_barrier [0, 0, 0] Barrier;
    12 s_waitcnt [0, 1, 0] Nop;
    14 s_sleep [0, 1, 0] Sleep;
    15 s_setprio [0, 1, 0] Nop;
    16 s_sendmsg [0, 1, 0] Message;
    18 s_trap [0, 1, 0] Trap;
    19 s_icache_inv [0, 0, 0] Nop;
    20 s_incperflevel [0, 1, 0] Nop;
    21 s_decperflevel [0, 1, 0] Nop;
    22 s_ttracedata [0, 0, 0] Nop;
    28 s_set_gpr_idx_off [0, 0, 0] IndexingOff;
};
