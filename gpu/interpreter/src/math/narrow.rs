//! Floating-point formats of 16 and 8 bits.

use std::arch::x86_64::{_MM_FROUND_TO_NEAREST_INT, _mm_cvtps_ph, _mm_cvtsi128_si32, _mm_set_ss};

use super::float::{frexp, power_of_two};

/// A format with a sign bit, subnormal numbers and at most 16 bits.
#[derive(Clone, Copy)]
pub struct Format {
    sign: u32,
    fraction_bits: i32,
    bias: i32,
    /// The code of the largest finite number.
    largest: u32,
    has_infinity: bool,
    /// The code of NaN. If it is the sign bit alone, there is no negative zero.
    nan: u32,
}

pub const F16: Format = Format {
    sign: 0x8000,
    fraction_bits: 10,
    bias: 15,
    largest: 0x7bff,
    has_infinity: true,
    nan: 0x7e00,
};
/// gfx942's formats of 8 bits, which are called FNUZ.
pub const FP8_FNUZ: Format =
    Format { sign: 0x80, fraction_bits: 3, bias: 8, largest: 0x7f, has_infinity: false, nan: 0x80 };
pub const BF8_FNUZ: Format = Format { fraction_bits: 2, bias: 16, ..FP8_FNUZ };
/// gfx950's formats of 8 bits, which are the Open Compute Project's.
pub const FP8_OCP: Format = Format { bias: 7, largest: 0x7e, nan: 0x7f, ..FP8_FNUZ };
pub const BF8_OCP: Format =
    Format { fraction_bits: 2, bias: 15, largest: 0x7b, has_infinity: true, ..FP8_OCP };

impl Format {
    /// The value of the code in the low bits of `bits`.
    #[inline(never)]
    pub fn value(self, bits: u32) -> f32 {
        let (code, is_negative) = (bits & (self.sign - 1), bits & self.sign != 0);
        let size = if bits & (2 * self.sign - 1) == self.nan {
            f64::NAN
        } else if code > self.largest {
            if self.has_infinity && code == self.largest + 1 { f64::INFINITY } else { f64::NAN }
        } else {
            let exponent = (code >> self.fraction_bits).max(1);
            let mantissa = code - ((exponent - 1) << self.fraction_bits);
            f64::from(mantissa) * power_of_two(exponent as i32 - self.bias - self.fraction_bits)
        };
        (if is_negative { -size } else { size }) as f32
    }

    pub fn nearest(self, value: f32) -> u32 {
        self.code(value.into(), false)
    }

    pub fn toward_zero(self, value: f32) -> u32 {
        self.code(value.into(), true)
    }

    #[inline(never)]
    fn code(self, value: f64, truncates: bool) -> u32 {
        let exponent = if value == 0.0 { 1 } else { (frexp(value).1 - 1 + self.bias).max(1) };
        let steps = value.abs() * power_of_two(self.bias + self.fraction_bits - exponent);
        let mantissa = if truncates { steps.trunc() } else { steps.round_ties_even() };
        let code = (mantissa as u32).saturating_add((exponent as u32 - 1) << self.fraction_bits);
        let sign = if value.is_sign_negative() { self.sign } else { 0 };
        match code {
            _ if value.is_nan() => self.nan,
            0 if self.nan == self.sign => 0,
            _ if code <= self.largest => sign | code,
            _ if truncates && value.is_finite() => sign | self.largest,
            _ if self.has_infinity => sign | (self.largest + 1),
            _ => sign | self.nan,
        }
    }
}

#[inline(always)]
pub fn bf16_value(bits: u32) -> f32 {
    f32::from_bits(bits << 16)
}

#[inline(always)]
pub fn nearest_bf16(value: f32) -> u32 {
    let bits = value.to_bits();
    if value.is_nan() {
        bits >> 16 | 0x40
    } else {
        bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16
    }
}

/// `a * b + c` for three f16 values, as an f32 that rounds to the f16 that the exact result rounds to.
#[inline(always)]
pub fn half_fma(a: f32, b: f32, c: f32) -> f32 {
    // Rounding to odd keeps the second rounding from meeting a false tie.
    const DROPPED: u64 = (1 << 29) - 1;
    let bits = (f64::from(a) * f64::from(b) + f64::from(c)).to_bits();
    f64::from_bits(bits & !DROPPED | u64::from(bits & DROPPED != 0) << 29) as f32
}

/// `a * b + c` for three f16 values, with the product rounded too.
pub fn half_mad(a: f32, b: f32, c: f32) -> f32 {
    F16.value(F16.nearest(a * b)) + c
}

/// The dot product of two pairs of f16 values, plus `addend`.
pub fn half_dot(a: u32, b: u32, addend: f32) -> f32 {
    let term = |shift: u32| f64::from(F16.value(a >> shift)) * f64::from(F16.value(b >> shift));
    (term(0) + term(16) + f64::from(addend)) as f32
}

/// The same as [`F16`]'s nearest code, and faster.
#[inline]
#[target_feature(enable = "f16c")]
pub fn nearest_half(value: f32) -> u16 {
    _mm_cvtsi128_si32(_mm_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm_set_ss(value))) as u16
}
