//! The three instructions from which a compiler builds a correctly rounded division.
//!
//! `v_div_scale` moves the operands into a range where Newton's iteration is exact enough,
//! `v_div_fmas` does the last step and undoes the scaling, and `v_div_fixup` handles special values.

macro_rules! division {
    ($module:ident, $type:ident, scale: $scale:literal, large_quotient: $large:literal, tiny_numerator: $tiny:literal) => {
        pub mod $module {
            const BIAS: i32 = $type::MAX_EXP - 1;
            const FRACTION_BITS: i32 = $type::MANTISSA_DIGITS as i32 - 1;
            const UP: $type = $type::from_bits((((BIAS + $scale) as u64) << FRACTION_BITS) as _);
            const DOWN: $type = 1.0 / UP;

            #[inline(always)]
            fn exponent(value: $type) -> i32 {
                (value.abs().to_bits() >> FRACTION_BITS) as i32
            }

            /// Scales `value`, which is one of the other two. The flag says that the quotient is scaled.
            #[inline(always)]
            pub fn scale(value: $type, denominator: $type, numerator: $type) -> ($type, bool) {
                let only =
                    |operand: $type, factor| if value == operand { value * factor } else { value };
                // The reciprocal or the quotient would be subnormal.
                let is_huge = denominator.abs() > 1.0 / $type::MIN_POSITIVE;
                let underflows = (numerator / denominator).abs() <= $type::MIN_POSITIVE;
                if numerator == 0.0 || denominator == 0.0 {
                    ($type::NAN, false)
                } else if exponent(numerator) - exponent(denominator) >= $large {
                    (only(denominator, UP), true)
                } else if exponent(denominator) == 0 {
                    (value * UP, false)
                } else if is_huge {
                    (if underflows { only(denominator, DOWN) } else { value * DOWN }, underflows)
                } else if underflows {
                    (only(numerator, UP), true)
                } else {
                    (if exponent(numerator) <= $tiny { value * UP } else { value }, false)
                }
            }

            /// `a * b + quotient`, rounded once after any scaling is undone.
            #[inline(always)]
            pub fn fmas(a: $type, b: $type, quotient: $type, is_scaled: bool) -> $type {
                let sum = a.mul_add(b, quotient);
                if !is_scaled {
                    return sum;
                }
                if exponent(quotient) > BIAS {
                    return sum * UP;
                }
                // The sum's own rounding error decides a tie between two subnormal numbers.
                let (rounded, least) = (sum * DOWN, $type::from_bits(1));
                let (dropped, error) = (sum - rounded * UP, a.mul_add(b, quotient - sum));
                let is_past_tie =
                    dropped.abs() == least * UP / 2.0 && error * dropped.signum() > 0.0;
                if is_past_tie { rounded + least.copysign(dropped) } else { rounded }
            }

            #[inline(always)]
            pub fn fixup(quotient: $type, denominator: $type, numerator: $type) -> $type {
                let is_special = |value: $type| value == 0.0 || !value.is_finite();
                if is_special(denominator) || is_special(numerator) {
                    return numerator / denominator;
                }
                let size = if exponent(numerator) - exponent(denominator) < -(BIAS + FRACTION_BITS)
                {
                    0.0
                } else if quotient.is_finite() {
                    quotient.abs()
                } else {
                    $type::INFINITY
                };
                if numerator.is_sign_negative() == denominator.is_sign_negative() {
                    size
                } else {
                    -size
                }
            }
        }
    };
}

division!(single, f32, scale: 64, large_quotient: 96, tiny_numerator: 23);
division!(double, f64, scale: 128, large_quotient: 768, tiny_numerator: 53);
