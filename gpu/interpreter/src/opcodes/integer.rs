//! Vector moves, and integer and bitwise arithmetic.

use super::vector::{Form::*, VOP1, VOP2, VOP3P, VectorOp};
use crate::{chip::Chip::*, math::bits::*};

pub static TABLE: &[VectorOp] = vector_table! {
    VOP1 + 1, v_mov_b32(a: u32) -> u32 = a;
    VOP1 + 56, v_mov_b64(a: u64) -> u64 = a, since(Gfx942);
    VOP2, v_cndmask_b32(a: u32, b: u32, chosen: bool) -> u32 = if chosen { b } else { a };
    VOP1 + 82, v_accvgpr_mov_b32(a: u32) -> u32 = a, form(Accumulators(true, true));
    VOP3P + 88, v_accvgpr_read_b32(a: u32) -> u32 = a, form(Accumulators(true, false));
    VOP3P + 89, v_accvgpr_write_b32(a: u32) -> u32 = a, form(Accumulators(false, true));

    // These have no computation for each lane, and give only their operands' types.
    VOP1, v_nop() -> u32 = 0, form(Nop);
    VOP1 + 2, v_readfirstlane_b32(a: u32) -> u32 = a, form(ReadFirstLane);
    VOP1 + 81, v_swap_b32(a: u32) -> u32 = a, form(Swap);
    649, v_readlane_b32(a: u32, _lane: u32) -> u32 = a, form(ReadLane);
    650, v_writelane_b32(a: u32, _lane: u32) -> u32 = a, form(WriteLane);

    VOP2 + 52, v_add_u32(a: u32, b: u32) -> u32 = a.wrapping_add(b),
        clamp(computation!((a: u32, b: u32) -> u32 = a.saturating_add(b)));
    VOP2 + 53, v_sub_u32(a: u32, b: u32) -> u32 = a.wrapping_sub(b),
        clamp(computation!((a: u32, b: u32) -> u32 = a.saturating_sub(b)));
    VOP2 + 54, v_subrev_u32(a: u32, b: u32) -> u32 = b.wrapping_sub(a),
        clamp(computation!((a: u32, b: u32) -> u32 = b.saturating_sub(a)));
    668, v_add_i32(a: i32, b: i32) -> i32 = a.wrapping_add(b),
        clamp(computation!((a: i32, b: i32) -> i32 = a.saturating_add(b)));
    669, v_sub_i32(a: i32, b: i32) -> i32 = a.wrapping_sub(b),
        clamp(computation!((a: i32, b: i32) -> i32 = a.saturating_sub(b)));
    VOP2 + 25, v_add_co_u32(a: u32, b: u32) -> (u32, bool) = add_with_carry(a, b, false),
        clamp(computation!((a: u32, b: u32) -> (u32, bool) = (a.saturating_add(b), a > !b)));
    VOP2 + 26, v_sub_co_u32(a: u32, b: u32) -> (u32, bool) = (a.wrapping_sub(b), a < b),
        clamp(computation!((a: u32, b: u32) -> (u32, bool) = (a.saturating_sub(b), a < b)));
    VOP2 + 27, v_subrev_co_u32(a: u32, b: u32) -> (u32, bool) = (b.wrapping_sub(a), b < a);
    VOP2 + 28, v_addc_co_u32(a: u32, b: u32, c: bool) -> (u32, bool) = add_with_carry(a, b, c);
    VOP2 + 29, v_subb_co_u32(a: u32, b: u32, c: bool) -> (u32, bool) = subtract_with_borrow(a, b, c);
    VOP2 + 30, v_subbrev_co_u32(a: u32, b: u32, c: bool) -> (u32, bool) = subtract_with_borrow(b, a, c);
    499, v_xad_u32(a: u32, b: u32, c: u32) -> u32 = (a ^ b).wrapping_add(c);
    509, v_lshl_add_u32(a: u32, b: u32, c: u32) -> u32 = a.wrapping_shl(b).wrapping_add(c);
    510, v_add_lshl_u32(a: u32, b: u32, c: u32) -> u32 = a.wrapping_add(b).wrapping_shl(c);
    511, v_add3_u32(a: u32, b: u32, c: u32) -> u32 = a.wrapping_add(b).wrapping_add(c);
    520, v_lshl_add_u64(a: u64, b: u32, c: u64) -> u64 = (a << (b & 7)).wrapping_add(c), since(Gfx942);

    VOP2 + 6, v_mul_i32_i24(a: i32, b: i32) -> i32 = i24(a).wrapping_mul(i24(b));
    VOP2 + 7, v_mul_hi_i32_i24(a: i32, b: i32) -> i32 = (signed_product(i24(a), i24(b)) >> 32) as i32;
    VOP2 + 8, v_mul_u32_u24(a: u32, b: u32) -> u32 = u24(a).wrapping_mul(u24(b));
    VOP2 + 9, v_mul_hi_u32_u24(a: u32, b: u32) -> u32 = (product(u24(a), u24(b)) >> 32) as u32;
    645, v_mul_lo_u32(a: u32, b: u32) -> u32 = a.wrapping_mul(b);
    646, v_mul_hi_u32(a: u32, b: u32) -> u32 = (product(a, b) >> 32) as u32;
    647, v_mul_hi_i32(a: i32, b: i32) -> i32 = (signed_product(a, b) >> 32) as i32;
    450, v_mad_i32_i24(a: i32, b: i32, c: i32) -> i32 = i24(a).wrapping_mul(i24(b)).wrapping_add(c);
    451, v_mad_u32_u24(a: u32, b: u32, c: u32) -> u32 = u24(a).wrapping_mul(u24(b)).wrapping_add(c);
    488, v_mad_u64_u32(a: u32, b: u32, c: u64) -> (u64, bool) = {
        let sum = product(a, b).wrapping_add(c);
        (sum, sum < c)
    };
    // The flag is bit 64 of the exact sum.
    489, v_mad_i64_i32(a: i32, b: i32, c: i64) -> (i64, bool) = {
        let term = signed_product(a, b);
        (term.wrapping_add(c), (term & c).wrapping_add((term ^ c) >> 1) < 0)
    };
    497, v_mad_u32_u16(a: u16, b: u16, c: u32) -> u32 = u32::from(a).wrapping_mul(b.into()).wrapping_add(c), form(Halves);
    498, v_mad_i32_i16(a: i16, b: i16, c: i32) -> i32 = i32::from(a).wrapping_mul(b.into()).wrapping_add(c), form(Halves);

    VOP2 + 12, v_min_i32(a: i32, b: i32) -> i32 = a.min(b);
    VOP2 + 13, v_max_i32(a: i32, b: i32) -> i32 = a.max(b);
    VOP2 + 14, v_min_u32(a: u32, b: u32) -> u32 = a.min(b);
    VOP2 + 15, v_max_u32(a: u32, b: u32) -> u32 = a.max(b);
    465, v_min3_i32(a: i32, b: i32, c: i32) -> i32 = a.min(b).min(c);
    466, v_min3_u32(a: u32, b: u32, c: u32) -> u32 = a.min(b).min(c);
    468, v_max3_i32(a: i32, b: i32, c: i32) -> i32 = a.max(b).max(c);
    469, v_max3_u32(a: u32, b: u32, c: u32) -> u32 = a.max(b).max(c);
    471, v_med3_i32(a: i32, b: i32, c: i32) -> i32 = median(a, b, c);
    472, v_med3_u32(a: u32, b: u32, c: u32) -> u32 = median(a, b, c);
    473, v_sad_u8(a: u32, b: u32, c: u32) -> u32 = differences::<8>(a, b).wrapping_add(c);
    474, v_sad_hi_u8(a: u32, b: u32, c: u32) -> u32 = (differences::<8>(a, b) << 16).wrapping_add(c);
    475, v_sad_u16(a: u32, b: u32, c: u32) -> u32 = differences::<16>(a, b).wrapping_add(c);
    476, v_sad_u32(a: u32, b: u32, c: u32) -> u32 = a.abs_diff(b).wrapping_add(c);

    VOP2 + 16, v_lshrrev_b32(a: u32, b: u32) -> u32 = b.wrapping_shr(a);
    VOP2 + 17, v_ashrrev_i32(a: u32, b: i32) -> i32 = b.wrapping_shr(a);
    VOP2 + 18, v_lshlrev_b32(a: u32, b: u32) -> u32 = b.wrapping_shl(a);
    655, v_lshlrev_b64(a: u32, b: u64) -> u64 = b.wrapping_shl(a);
    656, v_lshrrev_b64(a: u32, b: u64) -> u64 = b.wrapping_shr(a);
    657, v_ashrrev_i64(a: u32, b: i64) -> i64 = b.wrapping_shr(a);
    VOP2 + 19, v_and_b32(a: u32, b: u32) -> u32 = a & b;
    VOP2 + 20, v_or_b32(a: u32, b: u32) -> u32 = a | b;
    VOP2 + 21, v_xor_b32(a: u32, b: u32) -> u32 = a ^ b;
    VOP2 + 61, v_xnor_b32(a: u32, b: u32) -> u32 = !(a ^ b);
    VOP1 + 43, v_not_b32(a: u32) -> u32 = !a;
    512, v_lshl_or_b32(a: u32, b: u32, c: u32) -> u32 = a.wrapping_shl(b) | c;
    513, v_and_or_b32(a: u32, b: u32, c: u32) -> u32 = a & b | c;
    514, v_or3_b32(a: u32, b: u32, c: u32) -> u32 = a | b | c;
    563, v_bitop3_b16(a: u16, b: u16, c: u16, table: u32) -> u16 = truth_table(a.into(), b.into(), c.into(), table) as u16,
        form(TruthTable), since(Gfx950);
    564, v_bitop3_b32(a: u32, b: u32, c: u32, table: u32) -> u32 = truth_table(a, b, c, table), form(TruthTable), since(Gfx950);
    456, v_bfe_u32(a: u32, b: u32, c: u32) -> u32 = a.wrapping_shr(b) & low_bits(c);
    457, v_bfe_i32(a: i32, b: u32, c: u32) -> i32 = signed_field(a, b, c);
    458, v_bfi_b32(a: u32, b: u32, c: u32) -> u32 = a & b | !a & c;
    659, v_bfm_b32(a: u32, b: u32) -> u32 = low_bits(a).wrapping_shl(b);
    462, v_alignbit_b32(a: u32, b: u32, c: u32) -> u32 = b.wrapping_shr(c) | (a << 1).wrapping_shl(!c);
    463, v_alignbyte_b32(a: u32, b: u32, c: u32) -> u32 = (join(b, a) >> ((c & 3) << 3)) as u32;
    493, v_perm_b32(a: u32, b: u32, c: u32) -> u32 = permute_bytes(a, b, c);
    VOP1 + 44, v_bfrev_b32(a: u32) -> u32 = a.reverse_bits();
    VOP1 + 45, v_ffbh_u32(a: u32) -> u32 = position_in(a.into(), a.leading_zeros());
    VOP1 + 46, v_ffbl_b32(a: u32) -> u32 = position_in(a.into(), a.trailing_zeros());
    VOP1 + 47, v_ffbh_i32(a: i32) -> u32 = position_in((a ^ a >> 31) as u64, (a ^ a >> 31).leading_zeros());
    651, v_bcnt_u32_b32(a: u32, b: u32) -> u32 = a.count_ones().wrapping_add(b);
    652, v_mbcnt_lo_u32_b32(a: u32, b: u32, lane: u32) -> u32 =
        (if lane < 32 { a & low_bits(lane) } else { a }).count_ones().wrapping_add(b), form(LaneNumber);
    653, v_mbcnt_hi_u32_b32(a: u32, b: u32, lane: u32) -> u32 =
        (if lane < 32 { 0 } else { a & low_bits(lane) }).count_ones().wrapping_add(b), form(LaneNumber);

    VOP2 + 38, v_add_u16(a: u16, b: u16) -> u16 = a.wrapping_add(b),
        clamp(computation!((a: u16, b: u16) -> u16 = a.saturating_add(b)));
    VOP2 + 39, v_sub_u16(a: u16, b: u16) -> u16 = a.wrapping_sub(b),
        clamp(computation!((a: u16, b: u16) -> u16 = a.saturating_sub(b)));
    VOP2 + 40, v_subrev_u16(a: u16, b: u16) -> u16 = b.wrapping_sub(a),
        clamp(computation!((a: u16, b: u16) -> u16 = b.saturating_sub(a)));
    670, v_add_i16(a: i16, b: i16) -> i16 = a.wrapping_add(b), form(Halves),
        clamp(computation!((a: i16, b: i16) -> i16 = a.saturating_add(b)));
    671, v_sub_i16(a: i16, b: i16) -> i16 = a.wrapping_sub(b), form(Halves),
        clamp(computation!((a: i16, b: i16) -> i16 = a.saturating_sub(b)));
    VOP2 + 41, v_mul_lo_u16(a: u16, b: u16) -> u16 = a.wrapping_mul(b);
    491, v_mad_legacy_u16(a: u16, b: u16, c: u16) -> u16 = a.wrapping_mul(b).wrapping_add(c);
    492, v_mad_legacy_i16(a: i16, b: i16, c: i16) -> i16 = a.wrapping_mul(b).wrapping_add(c);
    516, v_mad_u16(a: u16, b: u16, c: u16) -> u16 = a.wrapping_mul(b).wrapping_add(c), form(Halves);
    517, v_mad_i16(a: i16, b: i16, c: i16) -> i16 = a.wrapping_mul(b).wrapping_add(c), form(Halves);
    VOP2 + 42, v_lshlrev_b16(a: u16, b: u16) -> u16 = b << (a & 15);
    VOP2 + 43, v_lshrrev_b16(a: u16, b: u16) -> u16 = b >> (a & 15);
    VOP2 + 44, v_ashrrev_i16(a: u16, b: i16) -> i16 = b >> (a & 15);
    VOP2 + 47, v_max_u16(a: u16, b: u16) -> u16 = a.max(b);
    VOP2 + 48, v_max_i16(a: i16, b: i16) -> i16 = a.max(b);
    VOP2 + 49, v_min_u16(a: u16, b: u16) -> u16 = a.min(b);
    VOP2 + 50, v_min_i16(a: i16, b: i16) -> i16 = a.min(b);
    501, v_min3_i16(a: i16, b: i16, c: i16) -> i16 = a.min(b).min(c), form(Halves);
    502, v_min3_u16(a: u16, b: u16, c: u16) -> u16 = a.min(b).min(c), form(Halves);
    504, v_max3_i16(a: i16, b: i16, c: i16) -> i16 = a.max(b).max(c), form(Halves);
    505, v_max3_u16(a: u16, b: u16, c: u16) -> u16 = a.max(b).max(c), form(Halves);
    507, v_med3_i16(a: i16, b: i16, c: i16) -> i16 = median(a, b, c), form(Halves);
    508, v_med3_u16(a: u16, b: u16, c: u16) -> u16 = median(a, b, c), form(Halves);

    663, v_cvt_pk_u16_u32(a: u32, b: u32) -> u32 = a.min(0xffff) | b.min(0xffff) << 16;
    664, v_cvt_pk_i16_i32(a: i32, b: i32) -> u32 = pack(saturate_i16(a) as u16, saturate_i16(b) as u16);
    VOP1 + 79, v_sat_pk_u8_i16(a: i32) -> u16 = ((a << 16 >> 16).clamp(0, 255) | (a >> 16).clamp(0, 255) << 8) as u16;
    613, v_ashr_pk_i8_i32(a: i32, b: i32, c: u32) -> u16 =
        (a.wrapping_shr(c).clamp(-128, 127) & 0xff | b.wrapping_shr(c).clamp(-128, 127) << 8) as u16, form(Halves), since(Gfx950);
    614, v_ashr_pk_u8_i32(a: i32, b: i32, c: u32) -> u16 =
        (a.wrapping_shr(c).clamp(0, 255) | b.wrapping_shr(c).clamp(0, 255) << 8) as u16, form(Halves), since(Gfx950);
};
