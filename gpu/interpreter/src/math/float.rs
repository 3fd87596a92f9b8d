//! Floating-point operations whose special cases differ from Rust's. An f32 argument is widened to
//! f64 where that is exact.

macro_rules! extremes {
    ($type:ty, $min:ident, $max:ident) => {
        /// The lesser value. A NaN is ignored, and -0 is less than +0.
        #[inline(always)]
        pub fn $min(a: $type, b: $type) -> $type {
            let ordered = if a < b { a } else { b };
            let ordered =
                if a == b { <$type>::from_bits(a.to_bits() | b.to_bits()) } else { ordered };
            if !b.is_nan() {
                ordered
            } else if a.is_nan() {
                a + b
            } else {
                a
            }
        }

        #[inline(always)]
        pub fn $max(a: $type, b: $type) -> $type {
            -$min(-a, -b)
        }
    };
}

extremes!(f32, min, max);
extremes!(f64, min64, max64);

#[inline(always)]
pub fn median(a: f32, b: f32, c: f32) -> f32 {
    if a.is_nan() | b.is_nan() | c.is_nan() {
        min(min(a, b), c)
    } else {
        max(min(a, b), min(max(a, b), c))
    }
}

/// IEEE 754's `minimum`, which a NaN makes NaN.
#[inline(always)]
pub fn minimum(a: f32, b: f32) -> f32 {
    if a.is_nan() | b.is_nan() { a + b } else { min(a, b) }
}

#[inline(always)]
pub fn maximum(a: f32, b: f32) -> f32 {
    -minimum(-a, -b)
}

/// 2 to the power of an exponent from -1022 to 1023.
#[inline(always)]
pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits((exponent.wrapping_add(1023) as u64) << 52)
}

/// Splits a value into a mantissa from 0.5 up to 1 and an exponent. A value that is zero or not
/// finite is its own mantissa.
pub fn frexp(value: f64) -> (f64, i32) {
    if value == 0.0 || !value.is_finite() {
        return (value, 0);
    }
    let shift = if value.is_subnormal() { 64 } else { 0 };
    let bits = (value * power_of_two(shift)).to_bits();
    let mantissa = f64::from_bits(bits & !(0x7ff << 52) | 1022 << 52);
    (mantissa, (bits >> 52 & 0x7ff) as i32 - 1022 - shift)
}

#[inline(always)]
pub fn ldexp(value: f32, exponent: i32) -> f32 {
    (f64::from(value) * power_of_two(exponent.clamp(-400, 400))) as f32
}

pub fn ldexp64(value: f64, exponent: i32) -> f64 {
    let (mantissa, own) = frexp(value);
    let total = exponent.saturating_add(own).clamp(-1100, 1100);
    // The first product is exact, so the result is rounded once.
    mantissa * power_of_two(total / 2) * power_of_two(total - total / 2)
}

/// The fractional part, which is at most `below_one`.
#[inline(always)]
pub fn fract(value: f64, below_one: f64) -> f64 {
    let part = value - value.floor();
    if part > below_one { below_one } else { part }
}

/// Applies `function` to an angle that is given in turns.
pub fn of_turns(function: fn(f64) -> f64, turns: f32) -> f32 {
    function(f64::from(turns % 1.0) * std::f64::consts::TAU) as f32
}

/// `v_cmp_class`. The bits of `classes` are signalling NaN, quiet NaN, and then infinite, normal,
/// subnormal and zero from negative to positive.
#[inline(always)]
pub fn is_in_class(value: f64, is_quiet: bool, least_normal: f64, classes: u32) -> bool {
    let size = value.abs();
    let rank =
        u32::from(size > 0.0) + u32::from(size >= least_normal) + u32::from(size == f64::INFINITY);
    let class = if value.is_sign_negative() { 5 - rank } else { 6 + rank };
    classes >> if value.is_nan() { u32::from(is_quiet) } else { class } & 1 != 0
}

/// The bits of an f32, or of zero if it is subnormal.
#[inline(always)]
pub fn flush_subnormal(bits: u32) -> u32 {
    if bits & 0x7f80_0000 == 0 { bits & 1 << 31 } else { bits }
}

/// The `clamp` modifier, which makes NaN zero.
#[inline(always)]
pub fn clamp_to_unit(value: f64) -> f64 {
    if value > 0.0 { value.min(1.0) } else { 0.0 }
}
