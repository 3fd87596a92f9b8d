//! Vector instructions on pairs of elements, mixed-precision FMAs and dot products.

use super::vector::{Form::*, VOP2, VOP3P, VectorOp, half};
use crate::{
    chip::Chip::*,
    math::{
        bits::{saturate_i32, saturate_u32, signed_dot, unsigned_dot},
        float::{max, maximum, min, minimum},
        narrow::{half_dot, half_fma},
    },
};

pub static TABLE: &[VectorOp] = vector_table! {
    VOP3P, v_pk_mad_i16(a: i16, b: i16, c: i16) -> i16 = a.wrapping_mul(b).wrapping_add(c), form(Packed);
    VOP3P + 1, v_pk_mul_lo_u16(a: u16, b: u16) -> u16 = a.wrapping_mul(b), form(Packed);
    VOP3P + 2, v_pk_add_i16(a: i16, b: i16) -> i16 = a.wrapping_add(b), form(Packed),
        clamp(computation!((a: i16, b: i16) -> i16 = a.saturating_add(b)));
    VOP3P + 3, v_pk_sub_i16(a: i16, b: i16) -> i16 = a.wrapping_sub(b), form(Packed),
        clamp(computation!((a: i16, b: i16) -> i16 = a.saturating_sub(b)));
    VOP3P + 4, v_pk_lshlrev_b16(a: u16, b: u16) -> u16 = b << (a & 15), form(Packed);
    VOP3P + 5, v_pk_lshrrev_b16(a: u16, b: u16) -> u16 = b >> (a & 15), form(Packed);
    VOP3P + 6, v_pk_ashrrev_i16(a: u16, b: i16) -> i16 = b >> (a & 15), form(Packed);
    VOP3P + 7, v_pk_max_i16(a: i16, b: i16) -> i16 = a.max(b), form(Packed);
    VOP3P + 8, v_pk_min_i16(a: i16, b: i16) -> i16 = a.min(b), form(Packed);
    VOP3P + 9, v_pk_mad_u16(a: u16, b: u16, c: u16) -> u16 = a.wrapping_mul(b).wrapping_add(c), form(Packed);
    VOP3P + 10, v_pk_add_u16(a: u16, b: u16) -> u16 = a.wrapping_add(b), form(Packed),
        clamp(computation!((a: u16, b: u16) -> u16 = a.saturating_add(b)));
    VOP3P + 11, v_pk_sub_u16(a: u16, b: u16) -> u16 = a.wrapping_sub(b), form(Packed),
        clamp(computation!((a: u16, b: u16) -> u16 = a.saturating_sub(b)));
    VOP3P + 12, v_pk_max_u16(a: u16, b: u16) -> u16 = a.max(b), form(Packed);
    VOP3P + 13, v_pk_min_u16(a: u16, b: u16) -> u16 = a.min(b), form(Packed);

    VOP3P + 14, v_pk_fma_f16(a: half, b: half, c: half) -> half = half_fma(a, b, c), form(Packed);
    VOP3P + 15, v_pk_add_f16(a: half, b: half) -> half = a + b, form(Packed);
    VOP3P + 16, v_pk_mul_f16(a: half, b: half) -> half = a * b, form(Packed);
    VOP3P + 17, v_pk_min_f16(a: half, b: half) -> half = min(a, b), form(Packed);
    VOP3P + 18, v_pk_max_f16(a: half, b: half) -> half = max(a, b), form(Packed);
    VOP3P + 27, v_pk_minimum3_f16(a: half, b: half, c: half) -> half = minimum(minimum(a, b), c), form(Packed), since(Gfx950);
    VOP3P + 28, v_pk_maximum3_f16(a: half, b: half, c: half) -> half = maximum(maximum(a, b), c), form(Packed), since(Gfx950);

    VOP3P + 48, v_pk_fma_f32(a: f32, b: f32, c: f32) -> f32 = a.mul_add(b, c), form(Packed);
    VOP3P + 49, v_pk_mul_f32(a: f32, b: f32) -> f32 = a * b, form(Packed);
    VOP3P + 50, v_pk_add_f32(a: f32, b: f32) -> f32 = a + b, form(Packed);
    VOP3P + 51, v_pk_mov_b32(a: u32, b: u32) -> u64 = u64::from(b) << 32 | u64::from(a), form(PackedMove);

    VOP3P + 32, v_fma_mix_f32(a: f32, b: f32, c: f32) -> f32 = a.mul_add(b, c), form(Mixed(false));
    VOP3P + 33, v_fma_mixlo_f16(a: f32, b: f32, c: f32) -> half = a.mul_add(b, c), form(Mixed(false));
    VOP3P + 34, v_fma_mixhi_f16(a: f32, b: f32, c: f32) -> half = a.mul_add(b, c), form(Mixed(true));

    VOP3P + 35, v_dot2_f32_f16(a: u32, b: u32, c: f32) -> f32 = half_dot(a, b, c);
    VOP2 + 55, v_dot2c_f32_f16(a: u32, b: u32, c: f32) -> f32 = half_dot(a, b, c), form(Accumulate);
    VOP2 + 56, v_dot2c_i32_i16(a: u32, b: u32, c: i32) -> i32 = signed_dot::<16>(a, b, c) as i32, form(Accumulate);
    VOP2 + 57, v_dot4c_i32_i8(a: u32, b: u32, c: i32) -> i32 = signed_dot::<8>(a, b, c) as i32, form(Accumulate);
    VOP2 + 58, v_dot8c_i32_i4(a: u32, b: u32, c: i32) -> i32 = signed_dot::<4>(a, b, c) as i32, form(Accumulate);
    VOP3P + 38, v_dot2_i32_i16(a: u32, b: u32, c: i32) -> i32 = signed_dot::<16>(a, b, c) as i32,
        clamp(computation!((a: u32, b: u32, c: i32) -> i32 = saturate_i32(signed_dot::<16>(a, b, c))));
    VOP3P + 39, v_dot2_u32_u16(a: u32, b: u32, c: u32) -> u32 = unsigned_dot::<16>(a, b, c) as u32,
        clamp(computation!((a: u32, b: u32, c: u32) -> u32 = saturate_u32(unsigned_dot::<16>(a, b, c))));
    VOP3P + 40, v_dot4_i32_i8(a: u32, b: u32, c: i32) -> i32 = signed_dot::<8>(a, b, c) as i32,
        clamp(computation!((a: u32, b: u32, c: i32) -> i32 = saturate_i32(signed_dot::<8>(a, b, c))));
    VOP3P + 41, v_dot4_u32_u8(a: u32, b: u32, c: u32) -> u32 = unsigned_dot::<8>(a, b, c) as u32,
        clamp(computation!((a: u32, b: u32, c: u32) -> u32 = saturate_u32(unsigned_dot::<8>(a, b, c))));
    VOP3P + 42, v_dot8_i32_i4(a: u32, b: u32, c: i32) -> i32 = signed_dot::<4>(a, b, c) as i32;
    VOP3P + 43, v_dot8_u32_u4(a: u32, b: u32, c: u32) -> u32 = unsigned_dot::<4>(a, b, c) as u32;
};
