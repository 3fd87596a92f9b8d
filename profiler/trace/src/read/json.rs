//! A JSON scanner that holds a small window of the file, and builds no values.
//!
//! No JSON crate both streams at this speed and accepts the bare `inf` and `nan` that profilers
//! write. Values that the scanner skips are still checked for syntax.

use std::{borrow::Cow, io::Read, ops::Range};

use super::{
    error::{ReadError, Result, limit, malformed},
    input::Input,
    numbers,
};

const READ_BYTES: usize = 128 << 10;
/// Keys that are longer than this are of no interest to any reader, and are passed on as empty.
const LONGEST_KEY: usize = 24;

pub struct Scanner {
    input: Input,
    window: Vec<u8>,
    at: usize,
    /// The offset of the window in the file.
    base: u64,
    depth: u32,
}

/// A string, number or literal, copied out of the window and parsed only on demand.
#[derive(Default)]
pub struct Scalar {
    bytes: Vec<u8>,
    pub is_string: bool,
    /// The value's byte range in the file, with its quotes. The range is empty if there was no such
    /// value.
    pub range: Range<u64>,
}

impl Scalar {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.range = 0..0;
    }

    pub fn is_present(&self) -> bool {
        !self.range.is_empty() && (self.is_string || self.bytes != b"null")
    }

    /// The value as the file has it, without quotes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn text(&self) -> Cow<'_, str> {
        let raw = String::from_utf8_lossy(&self.bytes);
        if !raw.contains('\\') {
            return raw;
        }
        // Half a surrogate pair or a raw line break is no reason to refuse a name.
        serde_json::from_str::<String>(&format!("\"{raw}\"")).map_or(raw, Cow::Owned)
    }

    pub fn integer<T: TryFrom<i128>>(&self) -> Option<T> {
        numbers::integer(&self.bytes)?.try_into().ok()
    }
}

impl Scanner {
    pub fn new(input: Input) -> Self {
        Self { input, window: Vec::new(), at: 0, base: 0, depth: 0 }
    }

    pub fn offset(&self) -> u64 {
        self.base + self.at as u64
    }

    /// Drops what lies before `at` and reads more. Returns false at the end of the file.
    #[cold]
    fn refill(&mut self) -> Result<bool> {
        self.window.drain(..self.at);
        (self.base, self.at) = (self.offset(), 0);
        let kept = self.window.len();
        if kept > limit::TOKEN_BYTES {
            return Err(malformed(
                self.base,
                format!("a value is longer than the limit of {} MiB", limit::TOKEN_BYTES >> 20),
            ));
        }
        self.window.resize(kept + READ_BYTES, 0);
        let length = self.input.read(&mut self.window[kept..]);
        let length =
            length.map_err(|error| malformed(self.base + kept as u64, error.to_string()))?;
        self.window.truncate(kept + length);
        Ok(length > 0)
    }

    #[cold]
    fn require_more(&mut self) -> Result<()> {
        if self.refill()? { Ok(()) } else { Err(self.cut_off()) }
    }

    #[cold]
    fn cut_off(&self) -> Box<ReadError> {
        malformed(self.base + self.window.len() as u64, "the file is cut off: its JSON never ends")
    }

    #[cold]
    fn unexpected(&self, wanted: &str) -> Box<ReadError> {
        let found = &self.window[self.at..self.window.len().min(self.at + 20)];
        let found = found.escape_ascii().to_string().replace("\\\"", "\"");
        malformed(self.offset(), format!("expected {wanted}, but found `{found}`"))
    }

    /// Skips white space, and returns the next byte without consuming it.
    #[inline(always)]
    fn next(&mut self) -> Result<Option<u8>> {
        loop {
            match self.window.get(self.at).copied() {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                Some(byte) => return Ok(Some(byte)),
                None if self.refill()? => {}
                None => return Ok(None),
            }
        }
    }

    #[inline(always)]
    pub fn peek(&mut self) -> Result<u8> {
        self.next()?.ok_or_else(|| self.cut_off())
    }

    pub fn end(&mut self) -> Result<()> {
        self.next()?.map_or(Ok(()), |_| Err(self.unexpected("the end of the file")))
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8, wanted: &str) -> Result<()> {
        if self.peek()? != byte {
            return Err(self.unexpected(wanted));
        }
        self.at += 1;
        Ok(())
    }

    /// Reads the string whose opening quote is at `at`, and returns where its content is in the window.
    #[inline(always)]
    fn string(&mut self) -> Result<Range<usize>> {
        let mut length = 1;
        loop {
            let rest = &self.window[self.at + length..];
            let plain = plain_run(rest);
            length += plain;
            match rest[plain..] {
                [b'"', ..] => {
                    self.at += length + 1;
                    return Ok(self.at - length..self.at - 1);
                }
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' | b'u', ..] => {
                    length += 2
                }
                [b'\\', _, ..] => {
                    self.at += length;
                    return Err(self.unexpected("a valid escape"));
                }
                _ => self.require_more()?,
            }
        }
    }

    /// Reads a number or a literal.
    #[inline(always)]
    fn word(&mut self) -> Result<Range<usize>> {
        loop {
            let rest = &self.window[self.at..];
            let digits = |from: usize| {
                from + rest[from..].iter().take_while(|byte| byte.is_ascii_digit()).count()
            };
            let whole = digits(0);
            let plain =
                if whole > 0 && rest.get(whole) == Some(&b'.') { digits(whole + 1) } else { whole };
            let is_inside =
                |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.');
            let length = plain + rest[plain..].iter().take_while(is_inside).count();
            if length == rest.len() {
                // No trace is a bare number, so the file cannot end here.
                self.require_more()?;
                continue;
            }
            if (length == 0 || length > plain) && !is_word(&rest[..length]) {
                return Err(self.unexpected("a value"));
            }
            self.at += length;
            return Ok(self.at - length..self.at);
        }
    }

    /// Calls `each` between `open` and `close` for as long as commas follow.
    #[inline(always)]
    fn sequence(
        &mut self,
        [open, close]: [u8; 2],
        [name, between]: [&str; 2],
        mut each: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.expect(open, name)?;
        if self.depth == limit::NESTING {
            return Err(malformed(
                self.offset() - 1,
                format!("nesting is deeper than the limit of {}", limit::NESTING),
            ));
        }
        self.depth += 1;
        if self.peek()? != close {
            each(self)?;
            while self.peek()? != close {
                self.expect(b',', between)?;
                each(self)?;
            }
        }
        self.depth -= 1;
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    fn members(
        &mut self,
        mut each: impl FnMut(&mut Self, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        self.sequence(
            *b"{}",
            ["an object", "`,` or `}`, or a quote inside a string to be escaped"],
            |json| {
                if json.peek()? != b'"' {
                    return Err(json.unexpected("a key in quotes"));
                }
                let key = json.string()?;
                each(json, key)
            },
        )
    }

    /// Reads an object. `each` gets every key, and must read or skip its value.
    #[inline]
    pub fn object(&mut self, mut each: impl FnMut(&mut Self, &[u8]) -> Result<()>) -> Result<()> {
        self.members(|json, key| {
            // The key is copied, since the window may move while the value is read. A copy of fixed
            // size avoids a call to memcpy.
            let mut copy = [0; LONGEST_KEY];
            let length = if key.len() <= LONGEST_KEY { key.len() } else { 0 };
            match json.window[key.start..].first_chunk() {
                Some(chunk) => copy = *chunk,
                None => copy[..length].copy_from_slice(&json.window[key.start..][..length]),
            }
            json.expect(b':', "`:`")?;
            each(json, &copy[..length])
        })
    }

    /// Reads an array. `each` must read or skip one element.
    pub fn array(&mut self, each: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.sequence(*b"[]", ["an array", "`,` or `]`"], each)
    }

    #[inline(always)]
    pub fn skip(&mut self) -> Result<()> {
        match self.peek()? {
            b'"' => self.string().map(drop),
            b'{' | b'[' => self.skip_container(),
            _ => self.word().map(drop),
        }
    }

    fn skip_container(&mut self) -> Result<()> {
        if self.peek()? == b'[' {
            return self.array(Self::skip);
        }
        self.members(|json, _| json.expect(b':', "`:`").and_then(|()| json.skip()))
    }

    /// Reads the next value into `out`. An array or an object leaves it empty.
    pub fn scalar(&mut self, out: &mut Scalar) -> Result<()> {
        out.clear();
        let (first, start) = (self.peek()?, self.offset());
        let content = match first {
            b'"' => self.string()?,
            b'{' | b'[' => return self.skip_container(),
            _ => self.word()?,
        };
        out.bytes.extend_from_slice(&self.window[content]);
        (out.is_string, out.range) = (first == b'"', start..self.offset());
        Ok(())
    }

    /// Reads the next value into a new buffer, for values that are read only seldom.
    pub fn value(&mut self) -> Result<Scalar> {
        let mut value = Scalar::default();
        self.scalar(&mut value).map(|()| value)
    }
}

/// How many bytes come before the first quote or backslash, found eight at a time.
#[inline(always)]
fn plain_run(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let (words, tail) = bytes.as_chunks();
    for (index, &word) in words.iter().enumerate() {
        let matches = |byte: u8| {
            let zeroed = u64::from_le_bytes(word) ^ (ONES * u64::from(byte));
            zeroed.wrapping_sub(ONES) & !zeroed & (ONES << 7)
        };
        let found = matches(b'"') | matches(b'\\');
        if found != 0 {
            return index * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|byte| !matches!(byte, b'"' | b'\\')).count()
}

/// Whether `word` is a JSON literal or a number. Rust parses the same spellings of infinity and NaN
/// that C++ and Python write.
fn is_word(word: &[u8]) -> bool {
    matches!(word, b"true" | b"false" | b"null")
        || str::from_utf8(word).is_ok_and(|word| word.parse::<f64>().is_ok())
}
