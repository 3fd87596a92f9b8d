//! Vector floating-point arithmetic and conversions.
//!
//! The hardware's reciprocals, roots and transcendental functions are within about one unit in the
//! last place. These are the host's, so their last bit can differ from a GPU's.

use super::vector::{Form::*, VOP1, VOP2, VectorOp, half};
use crate::{
    chip::Chip::*,
    math::{
        bits::{join, pack},
        division::{double, single},
        float::*,
        narrow::*,
    },
};

pub static TABLE: &[VectorOp] = vector_table! {
    VOP2 + 1, v_add_f32(a: f32, b: f32) -> f32 = a + b;
    VOP2 + 2, v_sub_f32(a: f32, b: f32) -> f32 = a - b;
    VOP2 + 3, v_subrev_f32(a: f32, b: f32) -> f32 = b - a;
    VOP2 + 5, v_mul_f32(a: f32, b: f32) -> f32 = a * b;
    673, v_mul_legacy_f32(a: f32, b: f32) -> f32 = if (a == 0.0) | (b == 0.0) { 0.0 } else { a * b };
    459, v_fma_f32(a: f32, b: f32, c: f32) -> f32 = a.mul_add(b, c);
    VOP2 + 59, v_fmac_f32(a: f32, b: f32, c: f32) -> f32 = a.mul_add(b, c), form(Accumulate);
    VOP2 + 23, v_fmamk_f32(a: f32, b: f32, c: f32) -> f32 = a.mul_add(b, c), form(Literal(1)), since(Gfx942);
    VOP2 + 24, v_fmaak_f32(a: f32, b: f32, c: f32) -> f32 = a.mul_add(b, c), form(Literal(2)), since(Gfx942);
    449, v_mad_f32(a: f32, b: f32, c: f32) -> f32 = a * b + c, only(Gfx90a);
    VOP2 + 22, v_mac_f32(a: f32, b: f32, c: f32) -> f32 = a * b + c, form(Accumulate), only(Gfx90a);
    VOP2 + 23, v_madmk_f32(a: f32, b: f32, c: f32) -> f32 = a * b + c, form(Literal(1)), only(Gfx90a);
    VOP2 + 24, v_madak_f32(a: f32, b: f32, c: f32) -> f32 = a * b + c, form(Literal(2)), only(Gfx90a);
    VOP2 + 10, v_min_f32(a: f32, b: f32) -> f32 = min(a, b);
    VOP2 + 11, v_max_f32(a: f32, b: f32) -> f32 = max(a, b);
    464, v_min3_f32(a: f32, b: f32, c: f32) -> f32 = min(min(a, b), c);
    467, v_max3_f32(a: f32, b: f32, c: f32) -> f32 = max(max(a, b), c);
    470, v_med3_f32(a: f32, b: f32, c: f32) -> f32 = median(a, b, c);
    680, v_minimum3_f32(a: f32, b: f32, c: f32) -> f32 = minimum(minimum(a, b), c), since(Gfx950);
    681, v_maximum3_f32(a: f32, b: f32, c: f32) -> f32 = maximum(maximum(a, b), c), since(Gfx950);
    VOP1 + 27, v_fract_f32(a: f32) -> f32 = fract(a.into(), 1f32.next_down().into()) as f32;
    VOP1 + 28, v_trunc_f32(a: f32) -> f32 = a.trunc();
    VOP1 + 29, v_ceil_f32(a: f32) -> f32 = a.ceil();
    VOP1 + 30, v_rndne_f32(a: f32) -> f32 = a.round_ties_even();
    VOP1 + 31, v_floor_f32(a: f32) -> f32 = a.floor();
    VOP1 + 32, v_exp_f32(a: f32) -> f32 = a.exp2();
    VOP1 + 33, v_log_f32(a: f32) -> f32 = a.log2();
    VOP1 + 34, v_rcp_f32(a: f32) -> f32 = 1.0 / a;
    VOP1 + 35, v_rcp_iflag_f32(a: f32) -> f32 = 1.0 / a;
    VOP1 + 36, v_rsq_f32(a: f32) -> f32 = (1.0 / f64::from(a).sqrt()) as f32;
    VOP1 + 39, v_sqrt_f32(a: f32) -> f32 = a.sqrt();
    VOP1 + 41, v_sin_f32(a: f32) -> f32 = of_turns(f64::sin, a);
    VOP1 + 42, v_cos_f32(a: f32) -> f32 = of_turns(f64::cos, a);
    VOP1 + 51, v_frexp_exp_i32_f32(a: f32) -> i32 = frexp(a.into()).1;
    VOP1 + 52, v_frexp_mant_f32(a: f32) -> f32 = frexp(a.into()).0 as f32;
    648, v_ldexp_f32(a: f32, b: i32) -> f32 = ldexp(a, b);
    480, v_div_scale_f32(a: f32, b: f32, c: f32) -> (f32, bool) = single::scale(a, b, c);
    482, v_div_fmas_f32(a: f32, b: f32, c: f32, scaled: bool) -> f32 = single::fmas(a, b, c, scaled);
    478, v_div_fixup_f32(a: f32, b: f32, c: f32) -> f32 = single::fixup(a, b, c);

    640, v_add_f64(a: f64, b: f64) -> f64 = a + b;
    641, v_mul_f64(a: f64, b: f64) -> f64 = a * b;
    460, v_fma_f64(a: f64, b: f64, c: f64) -> f64 = a.mul_add(b, c);
    VOP2 + 4, v_fmac_f64(a: f64, b: f64, c: f64) -> f64 = a.mul_add(b, c), form(Accumulate);
    642, v_min_f64(a: f64, b: f64) -> f64 = min64(a, b);
    643, v_max_f64(a: f64, b: f64) -> f64 = max64(a, b);
    VOP1 + 23, v_trunc_f64(a: f64) -> f64 = a.trunc();
    VOP1 + 24, v_ceil_f64(a: f64) -> f64 = a.ceil();
    VOP1 + 25, v_rndne_f64(a: f64) -> f64 = a.round_ties_even();
    VOP1 + 26, v_floor_f64(a: f64) -> f64 = a.floor();
    VOP1 + 50, v_fract_f64(a: f64) -> f64 = fract(a, 1f64.next_down());
    VOP1 + 37, v_rcp_f64(a: f64) -> f64 = 1.0 / a;
    VOP1 + 38, v_rsq_f64(a: f64) -> f64 = 1.0 / a.sqrt();
    VOP1 + 40, v_sqrt_f64(a: f64) -> f64 = a.sqrt();
    VOP1 + 48, v_frexp_exp_i32_f64(a: f64) -> i32 = frexp(a).1;
    VOP1 + 49, v_frexp_mant_f64(a: f64) -> f64 = frexp(a).0;
    644, v_ldexp_f64(a: f64, b: i32) -> f64 = ldexp64(a, b);
    481, v_div_scale_f64(a: f64, b: f64, c: f64) -> (f64, bool) = double::scale(a, b, c);
    483, v_div_fmas_f64(a: f64, b: f64, c: f64, scaled: bool) -> f64 = double::fmas(a, b, c, scaled);
    479, v_div_fixup_f64(a: f64, b: f64, c: f64) -> f64 = double::fixup(a, b, c);

    VOP2 + 31, v_add_f16(a: half, b: half) -> half = a + b;
    VOP2 + 32, v_sub_f16(a: half, b: half) -> half = a - b;
    VOP2 + 33, v_subrev_f16(a: half, b: half) -> half = b - a;
    VOP2 + 34, v_mul_f16(a: half, b: half) -> half = a * b;
    518, v_fma_f16(a: half, b: half, c: half) -> half = half_fma(a, b, c), form(Halves);
    494, v_fma_legacy_f16(a: half, b: half, c: half) -> half = half_fma(a, b, c);
    515, v_mad_f16(a: half, b: half, c: half) -> half = half_mad(a, b, c), form(Halves);
    490, v_mad_legacy_f16(a: half, b: half, c: half) -> half = half_mad(a, b, c);
    VOP2 + 35, v_mac_f16(a: half, b: half, c: half) -> half = half_mad(a, b, c), form(Accumulate);
    VOP2 + 36, v_madmk_f16(a: half, b: half, c: half) -> half = half_mad(a, b, c), form(Literal(1));
    VOP2 + 37, v_madak_f16(a: half, b: half, c: half) -> half = half_mad(a, b, c), form(Literal(2));
    VOP2 + 45, v_max_f16(a: half, b: half) -> half = max(a, b);
    VOP2 + 46, v_min_f16(a: half, b: half) -> half = min(a, b);
    500, v_min3_f16(a: half, b: half, c: half) -> half = min(min(a, b), c), form(Halves);
    503, v_max3_f16(a: half, b: half, c: half) -> half = max(max(a, b), c), form(Halves);
    506, v_med3_f16(a: half, b: half, c: half) -> half = median(a, b, c), form(Halves);
    VOP1 + 68, v_floor_f16(a: half) -> half = a.floor();
    VOP1 + 69, v_ceil_f16(a: half) -> half = a.ceil();
    VOP1 + 70, v_trunc_f16(a: half) -> half = a.trunc();
    VOP1 + 71, v_rndne_f16(a: half) -> half = a.round_ties_even();
    VOP1 + 72, v_fract_f16(a: half) -> half = fract(a.into(), 1.0 - power_of_two(-11)) as f32;
    VOP1 + 61, v_rcp_f16(a: half) -> half = 1.0 / a;
    VOP1 + 62, v_sqrt_f16(a: half) -> half = a.sqrt();
    VOP1 + 63, v_rsq_f16(a: half) -> half = 1.0 / a.sqrt();
    VOP1 + 64, v_log_f16(a: half) -> half = a.log2();
    VOP1 + 65, v_exp_f16(a: half) -> half = a.exp2();
    VOP1 + 73, v_sin_f16(a: half) -> half = of_turns(f64::sin, a);
    VOP1 + 74, v_cos_f16(a: half) -> half = of_turns(f64::cos, a);
    VOP1 + 66, v_frexp_mant_f16(a: half) -> half = frexp(a.into()).0 as f32;
    VOP1 + 67, v_frexp_exp_i16_f16(a: half) -> i16 = frexp(a.into()).1 as i16;
    VOP2 + 51, v_ldexp_f16(a: half, b: i16) -> half = ldexp(a, b.into());
    519, v_div_fixup_f16(a: half, b: half, c: half) -> half = single::fixup(a, b, c), form(Halves);
    495, v_div_fixup_legacy_f16(a: half, b: half, c: half) -> half = single::fixup(a, b, c);
};

fn unpack_bytes(format: Format, bits: u32) -> u64 {
    join(format.value(bits).to_bits(), format.value(bits >> 8).to_bits())
}

fn pack_bytes(format: Format, low: f32, high: f32) -> u16 {
    (format.nearest(low) | format.nearest(high) << 8) as u16
}

// As on the GPU, Rust's `as` truncates, saturates, and makes NaN zero.
pub static CONVERSIONS: &[VectorOp] = vector_table! {
    VOP1 + 3, v_cvt_i32_f64(a: f64) -> i32 = a as i32;
    VOP1 + 4, v_cvt_f64_i32(a: i32) -> f64 = a.into();
    VOP1 + 5, v_cvt_f32_i32(a: i32) -> f32 = a as f32;
    VOP1 + 6, v_cvt_f32_u32(a: u32) -> f32 = a as f32;
    VOP1 + 7, v_cvt_u32_f32(a: f32) -> u32 = a as u32;
    VOP1 + 8, v_cvt_i32_f32(a: f32) -> i32 = a as i32;
    VOP1 + 10, v_cvt_f16_f32(a: f32) -> half = a;
    VOP1 + 11, v_cvt_f32_f16(a: half) -> f32 = a;
    VOP1 + 12, v_cvt_rpi_i32_f32(a: f32) -> i32 = (a + 0.5).floor() as i32;
    VOP1 + 13, v_cvt_flr_i32_f32(a: f32) -> i32 = a.floor() as i32;
    VOP1 + 15, v_cvt_f32_f64(a: f64) -> f32 = a as f32;
    VOP1 + 16, v_cvt_f64_f32(a: f32) -> f64 = a.into();
    VOP1 + 17, v_cvt_f32_ubyte0(a: u32) -> f32 = (a as u8).into();
    VOP1 + 18, v_cvt_f32_ubyte1(a: u32) -> f32 = ((a >> 8) as u8).into();
    VOP1 + 19, v_cvt_f32_ubyte2(a: u32) -> f32 = ((a >> 16) as u8).into();
    VOP1 + 20, v_cvt_f32_ubyte3(a: u32) -> f32 = ((a >> 24) as u8).into();
    VOP1 + 21, v_cvt_u32_f64(a: f64) -> u32 = a as u32;
    VOP1 + 22, v_cvt_f64_u32(a: u32) -> f64 = a.into();
    VOP1 + 57, v_cvt_f16_u16(a: u16) -> half = a.into();
    VOP1 + 58, v_cvt_f16_i16(a: i16) -> half = a.into();
    VOP1 + 59, v_cvt_u16_f16(a: half) -> u16 = a as u16;
    VOP1 + 60, v_cvt_i16_f16(a: half) -> i16 = a as i16;
    662, v_cvt_pkrtz_f16_f32(a: f32, b: f32) -> u32 = F16.toward_zero(a) | F16.toward_zero(b) << 16;
    672, v_pack_b32_f16(a: half, b: half) -> u32 = pack(nearest_half(a), nearest_half(b)), form(Halves);
    615, v_cvt_pk_f16_f32(a: f32, b: f32) -> u32 = pack(nearest_half(a), nearest_half(b)), since(Gfx950);
    616, v_cvt_pk_bf16_f32(a: f32, b: f32) -> u32 = nearest_bf16(a) | nearest_bf16(b) << 16, since(Gfx950);
    VOP1 + 91, v_cvt_f32_bf16(a: u16) -> f32 = bf16_value(a.into()), since(Gfx950);

    VOP1 + 84, v_cvt_f32_fp8(a: u32) -> f32 = FP8_FNUZ.value(a), only(Gfx942);
    VOP1 + 85, v_cvt_f32_bf8(a: u32) -> f32 = BF8_FNUZ.value(a), only(Gfx942);
    VOP1 + 86, v_cvt_pk_f32_fp8(a: u32) -> u64 = unpack_bytes(FP8_FNUZ, a), only(Gfx942);
    VOP1 + 87, v_cvt_pk_f32_bf8(a: u32) -> u64 = unpack_bytes(BF8_FNUZ, a), only(Gfx942);
    674, v_cvt_pk_fp8_f32(a: f32, b: f32) -> u16 = pack_bytes(FP8_FNUZ, a, b), form(Halves), only(Gfx942);
    675, v_cvt_pk_bf8_f32(a: f32, b: f32) -> u16 = pack_bytes(BF8_FNUZ, a, b), form(Halves), only(Gfx942);
    VOP1 + 84, v_cvt_f32_fp8(a: u32) -> f32 = FP8_OCP.value(a), only(Gfx950);
    VOP1 + 85, v_cvt_f32_bf8(a: u32) -> f32 = BF8_OCP.value(a), only(Gfx950);
    VOP1 + 86, v_cvt_pk_f32_fp8(a: u32) -> u64 = unpack_bytes(FP8_OCP, a), only(Gfx950);
    VOP1 + 87, v_cvt_pk_f32_bf8(a: u32) -> u64 = unpack_bytes(BF8_OCP, a), only(Gfx950);
    674, v_cvt_pk_fp8_f32(a: f32, b: f32) -> u16 = pack_bytes(FP8_OCP, a, b), form(Halves), only(Gfx950);
    675, v_cvt_pk_bf8_f32(a: f32, b: f32) -> u16 = pack_bytes(BF8_OCP, a, b), form(Halves), only(Gfx950);
};
