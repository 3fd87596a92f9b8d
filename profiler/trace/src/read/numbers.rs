//! Converts decimal text to integers exactly. An `f64` cannot hold the nanoseconds of a timestamp.

/// Parses a number and multiplies it by ten to the power `scale`. Returns the rounded result, and
/// whether it is exact.
fn scaled(text: &[u8], scale: i32) -> Option<(i128, bool)> {
    let (negative, text) = match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    };
    let (mantissa, exponent) = match text.iter().position(|byte| matches!(byte, b'e' | b'E')) {
        Some(at) => (&text[..at], str::from_utf8(&text[at + 1..]).ok()?.parse::<i16>().ok()?),
        None => (text, 0),
    };
    let (mut value, mut shift, mut digits, mut past_point) =
        (0i128, scale + i32::from(exponent), 0, false);
    for &byte in mantissa {
        match byte {
            b'.' if !past_point => past_point = true,
            // Decimals beyond the thirtieth digit change nothing.
            b'0'..=b'9' if past_point && digits > 30 => {}
            b'0'..=b'9' => {
                value = value.checked_mul(10)?.checked_add((byte - b'0').into())?;
                (shift, digits) = (shift - i32::from(past_point), digits + 1);
            }
            _ => return None,
        }
    }
    let (size, exact) = match (digits, 10i128.checked_pow(shift.unsigned_abs())) {
        (0, _) => return None,
        (_, power) if shift >= 0 => (value.checked_mul(power?)?, true),
        (_, Some(power)) => (value.checked_add(power / 2)? / power, value % power == 0),
        (_, None) => (0, value == 0),
    };
    Some((if negative { -size } else { size }, exact))
}

/// Parses at most 18 plain digits, which is how nearly every number in a trace is written.
#[inline]
fn plain(text: &[u8]) -> Option<i64> {
    let (mut sum, mut is_digits) = (0i64, (1..=18).contains(&text.len()));
    for byte in text {
        let digit = byte.wrapping_sub(b'0');
        is_digits &= digit < 10;
        sum = sum.wrapping_mul(10).wrapping_add(digit.into());
    }
    is_digits.then_some(sum)
}

/// A time that does not fit has wrapped, and becomes `i64::MAX` or `i64::MIN`.
pub fn saturated(nanoseconds: i128) -> i64 {
    nanoseconds.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// Parses a whole number, which may be written as `7.0`, `1e3` or `0x1f`.
#[inline]
pub fn integer(text: &[u8]) -> Option<i128> {
    match text {
        [] => None,
        [b'0', b'x' | b'X', digits @ ..] => {
            u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok().map(Into::into)
        }
        _ => (plain(text).map(Into::into))
            .or_else(|| scaled(text, 0).and_then(|(value, exact)| exact.then_some(value))),
    }
}

pub fn microseconds_as_nanoseconds(text: &[u8]) -> Option<i64> {
    let quickly = || {
        let decimals = text.iter().rev().take(4).position(|&byte| byte == b'.');
        let Some(decimals) = decimals else { return plain(text)?.checked_mul(1000) };
        let (whole, fraction) = text.split_at(text.len() - decimals - 1);
        let fraction = plain(&fraction[1..])? * [1000, 100, 10, 1][decimals];
        plain(whole)?.checked_mul(1000)?.checked_add(fraction)
    };
    quickly().or_else(|| Some(saturated(scaled(text, 3)?.0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_keep_their_last_nanosecond() {
        let time = |text: &str| microseconds_as_nanoseconds(text.as_bytes());
        assert_eq!(time("1712867402348289.123"), Some(1_712_867_402_348_289_123));
        assert_eq!(
            ["4", "-0.5", "1.6e+07", "0.0004999", "0.0015", "1e-300"].map(time),
            [4000, -500, 16_000_000_000, 0, 2, 0].map(Some)
        );
        assert_eq!(["", "nan", "inf", "1.2.3", "-", "1e999"].map(time), [None; 6]);
        assert_eq!(["1e16", "-18446744073709551.615"].map(time), [i64::MAX, i64::MIN].map(Some));
    }

    #[test]
    fn integers_are_whole() {
        assert_eq!(
            ["7", "7.00", "0x1f", "-1", "7.5", "0x", "x"].map(|text| integer(text.as_bytes())),
            [Some(7), Some(7), Some(31), Some(-1), None, None, None]
        );
    }
}
