//! Passes over strictly valid JSON that lies whole in one slice, which is most of a trace's bytes.
//!
//! Each function takes the position at which something starts, and returns the one after its end.
//! It returns `None` for anything unusual, and the scanner then reads that part with care.

const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH_BITS: u64 = ONES << 7;

/// Whether a byte ends the plain part of a string: a quote, a backslash, a control character or
/// part of a character beyond ASCII.
#[inline(always)]
fn is_special(byte: u8) -> bool {
    (byte == b'"') | (byte == b'\\') | ((byte as i8) < 0x20)
}

/// The position of the first special byte from `at` on, or else the end of `bytes`.
#[inline(always)]
pub fn plain_text(bytes: &[u8], mut at: usize) -> usize {
    while let Some(&word) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(word);
        // Flipping bit 1 turns a quote into 0x20, so that one subtraction finds it and the control
        // characters. A borrow spoils only the bytes after the first that is found.
        let low = (word ^ (ONES * 2)).wrapping_sub(ONES * 0x21);
        let backslash = (word ^ (ONES * u64::from(b'\\'))).wrapping_sub(ONES);
        let found = (low | backslash | word) & HIGH_BITS;
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes[at..].iter().take_while(|&&byte| !is_special(byte)).count()
}

/// `at` follows the opening quote.
#[inline(always)]
fn string(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = plain_text(bytes, at);
        match (*bytes.get(at)?, bytes.get(at + 1)) {
            (b'"', _) => return Some(at + 1),
            (b'\\', Some(b'"' | b'\\' | b'/' | b'n' | b't')) => at += 2,
            _ => return None,
        }
    }
}

/// One digit or more.
#[inline(always)]
fn digits(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = start;
    loop {
        let word = u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?) ^ (ONES * u64::from(b'0'));
        let others = (word.wrapping_add(ONES * 0x76) | word) & HIGH_BITS;
        if others != 0 {
            at += others.trailing_zeros() as usize / 8;
            return (at > start).then_some(at);
        }
        at += 8;
    }
}

/// A literal, or a number with no exponent. The caller must check what follows.
#[inline(always)]
pub fn word(bytes: &[u8], at: usize) -> Option<usize> {
    let literal = |text: &[u8]| bytes[at..].starts_with(text).then_some(at + text.len());
    let end = match *bytes.get(at)? {
        b'1'..=b'9' => digits(bytes, at)?,
        b'0' => at + 1,
        b'-' if bytes.get(at + 1) == Some(&b'0') => at + 2,
        b'-' => digits(bytes, at + 1)?,
        _ => return literal(b"true").or_else(|| literal(b"false")).or_else(|| literal(b"null")),
    };
    if *bytes.get(end)? == b'.' { digits(bytes, end + 1) } else { Some(end) }
}

/// The next byte that is not white space, and its position.
#[inline(always)]
pub fn token(bytes: &[u8], mut at: usize) -> Option<(u8, usize)> {
    loop {
        let byte = *bytes.get(at)?;
        if byte > b' ' {
            return Some((byte, at));
        } else if !matches!(byte, b' ' | b'\n' | b'\r' | b'\t') {
            return None;
        }
        at += 1;
    }
}

/// A value of any kind, with at most `depth` levels of nesting.
#[inline(always)]
pub fn value(bytes: &[u8], at: usize, depth: u32) -> Option<usize> {
    match *bytes.get(at)? {
        b'"' => string(bytes, at + 1),
        b'{' => match token(bytes, at + 1).filter(|_| depth > 0)? {
            (b'}', at) => Some(at + 1),
            (_, at) => members(bytes, at, depth - 1),
        },
        b'[' => match token(bytes, at + 1).filter(|_| depth > 0)? {
            (b']', at) => Some(at + 1),
            (_, at) => elements(bytes, at, depth - 1),
        },
        _ => word(bytes, at),
    }
}

/// One member or more, and the brace that closes their object. `each` gets a key and the position
/// of its value, and returns the value's end.
#[inline(always)]
pub fn each_member(
    bytes: &[u8],
    at: usize,
    mut each: impl FnMut(&[u8], usize) -> Option<usize>,
) -> Option<usize> {
    let (b'"', mut quote) = token(bytes, at)? else { return None };
    loop {
        let end = plain_text(bytes, quote + 1);
        // The usual spacing is tried first, here and below.
        let value = match *bytes.get(end..)?.first_chunk()? {
            [b'"', b':', b' ', b'!'..=b'~'] => end + 3,
            [b'"', b':', ..] => token(bytes, end + 2)?.1,
            _ => return None,
        };
        let end = each(&bytes[quote + 1..end], value)?;
        quote = match *bytes.get(end..)?.first_chunk()? {
            [b',', b' ', b'"'] => end + 2,
            _ => match token(bytes, end)? {
                (b',', comma) => token(bytes, comma + 1).filter(|&(byte, _)| byte == b'"')?.1,
                (b'}', brace) => return Some(brace + 1),
                _ => return None,
            },
        };
    }
}

#[inline(never)]
pub fn members(bytes: &[u8], at: usize, depth: u32) -> Option<usize> {
    each_member(
        bytes,
        at,
        #[inline(always)]
        |_, at| value(bytes, at, depth),
    )
}

#[inline(never)]
fn elements(bytes: &[u8], mut at: usize, depth: u32) -> Option<usize> {
    loop {
        let end = value(bytes, at, depth)?;
        at = match *bytes.get(end..)?.first_chunk()? {
            [b',', b' ', b'!'..=b'~'] => end + 2,
            _ => match token(bytes, end)? {
                (b',', comma) => token(bytes, comma + 1)?.1,
                (b']', bracket) => return Some(bracket + 1),
                _ => return None,
            },
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_passed_over_that_a_strict_parser_refuses() {
        let good = br#"{"key": "some \"text\"", "b": [-0.5, 1234567890.25, {}, [], null, true]}"#;
        for (at, byte) in (0..good.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut text = [good, &b"        "[..]].concat();
            text[at] = byte;
            match value(&text, 0, 9) {
                Some(end) => _ = serde_json::from_slice::<serde_json::Value>(&text[..end]).unwrap(),
                None => assert_ne!(byte, good[at]),
            }
        }
    }
}
