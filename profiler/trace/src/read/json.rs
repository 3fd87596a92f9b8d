//! A JSON scanner that holds a small window of the file, and builds no values.
//!
//! No JSON crate both streams at this speed and accepts the bare `inf` and `nan` that profilers
//! write. Values that the scanner skips are still checked for syntax, and those that the standard
//! forbids are counted.

use std::{borrow::Cow, io::Read, ops::Range};

use super::{
    error::{ReadError, Result, limit, malformed},
    input::Input,
    numbers, skim,
};
use crate::{check::shortened, events::LenientJson};

const READ_BYTES: usize = 128 << 10;
/// Keys that are longer than this are of no interest to any reader, and are passed on as empty.
const LONGEST_KEY: usize = 24;
const SHORT_VALUE: usize = 32;

pub struct Scanner {
    input: Input,
    window: Vec<u8>,
    at: usize,
    /// The offset of the window in the file.
    base: u64,
    depth: u32,
    pub lenient: Option<LenientJson>,
}

/// A string, number or literal, copied out of the window and parsed only on demand.
#[derive(Default)]
pub struct Scalar {
    /// A short value is the first `length` bytes of `short`, and any other is in `long`.
    short: [u8; SHORT_VALUE],
    length: usize,
    long: Vec<u8>,
    pub is_string: bool,
    /// The value's byte range in the file, with its quotes. The range is empty if there was no such
    /// value.
    pub range: Range<u64>,
}

impl Scalar {
    /// Takes the value that is the first `length` bytes of `text`, and is at `offset` in the file.
    #[inline(always)]
    pub fn set(&mut self, text: &[u8], length: usize, offset: u64) {
        (self.is_string, self.range) = (text[0] == b'"', offset..offset + length as u64);
        let quotes = usize::from(self.is_string);
        let content = &text[quotes..];
        self.length = length - 2 * quotes;
        // A copy of fixed size avoids a call to memcpy.
        match content.first_chunk() {
            Some(chunk) if self.length <= SHORT_VALUE => self.short = *chunk,
            _ if self.length == 1 => self.short[0] = content[0],
            _ if self.length <= SHORT_VALUE => {
                self.short[..self.length].copy_from_slice(&content[..self.length])
            }
            _ => content[..self.length].clone_into(&mut self.long),
        }
    }

    pub fn is_present(&self) -> bool {
        !self.range.is_empty() && (self.is_string || self.bytes() != b"null")
    }

    /// The value as the file has it, without quotes.
    pub fn bytes(&self) -> &[u8] {
        self.short.get(..self.length).unwrap_or(&self.long)
    }

    pub fn text(&self) -> Cow<'_, str> {
        // The strict conversion is much the faster.
        let raw = str::from_utf8(self.bytes())
            .map_or_else(|_| String::from_utf8_lossy(self.bytes()), Cow::from);
        if !raw.contains('\\') {
            return raw;
        }
        // Half a surrogate pair or a raw line break is no reason to refuse a name.
        serde_json::from_str::<String>(&format!("\"{raw}\"")).map_or(raw, Cow::Owned)
    }

    pub fn integer<T: TryFrom<i128>>(&self) -> Option<T> {
        numbers::integer(self.bytes())?.try_into().ok()
    }
}

impl Scanner {
    pub fn new(input: Input) -> Self {
        Self { input, window: Vec::new(), at: 0, base: 0, depth: 0, lenient: None }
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

    /// Counts a value at `at` that the standard forbids.
    #[cold]
    fn note_lenient(&mut self, what: String) {
        let offset = self.offset();
        self.lenient.get_or_insert(LenientJson { count: 0, first: what, offset }).count += 1;
    }

    /// Reads the string whose opening quote is at `at`, and returns where its content is in the window.
    #[inline(always)]
    fn string(&mut self) -> Result<Range<usize>> {
        let (start, end) = (self.at + 1, skim::plain_text(&self.window, self.at + 1));
        if self.window.get(end) != Some(&b'"') {
            return self.unusual_string();
        }
        self.at = end + 1;
        Ok(start..end)
    }

    /// Reads a string that has special bytes, or that the window does not hold whole.
    #[inline(never)]
    fn unusual_string(&mut self) -> Result<Range<usize>> {
        let mut length = 1;
        loop {
            length = skim::plain_text(&self.window, self.at + length) - self.at;
            match self.window[self.at + length..] {
                [b'"', ..] => break,
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' | b'u', ..] => {
                    length += 2
                }
                [b'\\', _, ..] => {
                    self.at += length;
                    return Err(self.unexpected("a valid escape"));
                }
                [] | [b'\\'] => self.require_more()?,
                _ => length += 1,
            }
        }
        let quoted = &self.window[self.at..=self.at + length];
        if str::from_utf8(quoted).is_err() {
            self.note_lenient("a string that is not UTF-8".into());
        } else if !is_strict(quoted) {
            self.note_lenient(
                "a string with a raw control character or a broken `\\u` escape".into(),
            );
        }
        self.at += length + 1;
        Ok(self.at - length..self.at - 1)
    }

    /// Reads a number or a literal.
    #[inline(always)]
    fn word(&mut self) -> Result<Range<usize>> {
        match skim::word(&self.window, self.at) {
            Some(end) if self.window.get(end).is_some_and(|byte| !is_in_word(byte)) => {
                Ok(std::mem::replace(&mut self.at, end)..end)
            }
            _ => self.unusual_word(),
        }
    }

    #[inline(never)]
    fn unusual_word(&mut self) -> Result<Range<usize>> {
        // No trace is a bare number, so the file cannot end inside one.
        while self.window[self.at..].iter().all(is_in_word) {
            self.require_more()?;
        }
        let rest = &self.window[self.at..];
        let length = rest.iter().take_while(|byte| is_in_word(byte)).count();
        let word = String::from_utf8_lossy(&rest[..length]);
        if !is_strict(word.as_bytes()) {
            // Rust parses the same spellings of infinity and NaN that C++ and Python write.
            if word.parse::<f64>().is_err() {
                return Err(self.unexpected("a value"));
            }
            self.note_lenient(format!("`{}`", shortened(&word)));
        }
        self.at += length;
        Ok(self.at - length..self.at)
    }

    /// The rest of the window, and how many more levels of nesting are allowed.
    pub fn ahead(&self) -> (&[u8], u32) {
        (&self.window[self.at..], limit::NESTING - self.depth)
    }

    /// Passes over bytes of [`Self::ahead`] that the caller has read.
    pub fn advance(&mut self, length: usize) {
        self.at += length;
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
        if let Some(end) = skim::value(&self.window, self.at, limit::NESTING - self.depth) {
            self.at = end;
            return Ok(());
        }
        if self.peek()? == b'[' {
            return self.array(Self::skip);
        }
        self.members(|json, _| json.expect(b':', "`:`").and_then(|()| json.skip()))
    }

    /// Reads the next value into `out`. An array or an object leaves it empty.
    pub fn scalar(&mut self, out: &mut Scalar) -> Result<()> {
        let (first, start) = (self.peek()?, self.offset());
        match first {
            b'"' => self.string()?,
            b'{' | b'[' => {
                *out = Scalar::default();
                return self.skip_container();
            }
            _ => self.word()?,
        };
        let length = (self.offset() - start) as usize;
        out.set(&self.window[self.at - length..], length, start);
        Ok(())
    }

    /// Reads the next value into a new buffer, for values that are read only seldom.
    pub fn value(&mut self) -> Result<Scalar> {
        let mut value = Scalar::default();
        self.scalar(&mut value).map(|()| value)
    }
}

#[inline(always)]
fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.')
}

fn is_strict(value: &[u8]) -> bool {
    serde_json::from_slice::<serde::de::IgnoredAny>(value).is_ok()
}
