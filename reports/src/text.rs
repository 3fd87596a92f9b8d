//! Decodes text from files, and makes it safe to print.

use std::{
    fmt::Display,
    io::{self, Read},
};

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Reads text in the encoding that its byte-order mark names, or in UTF-8 if it has none.
pub fn decode(bytes: impl Read) -> io::Result<String> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(Some(UTF_8)).bom_override(true).strip_bom(true);
    io::read_to_string(decoder.build(bytes))
}

/// A count and its noun, as in `1 cell` and `2 cells`. The noun must take a plain `s`.
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// Replaces control characters with spaces, so that text from a log or a trace stays on one line
/// and cannot send escape codes.
pub fn one_line(text: &str) -> String {
    text.chars().map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}
