//! Why a trace file is refused, and the limits on its size.

use std::io;

use super::foreign;
use crate::PackedTrace;

/// The limits on a file. A file is refused as soon as it exceeds one.
pub mod limit {
    /// The most bytes in a file, after decompression.
    pub const BYTES: u64 = 256 << 30;
    /// The most bytes in one string, number or line of CSV.
    pub const TOKEN_BYTES: usize = 16 << 20;
    pub const NESTING: u32 = 100;
    /// The most events that are kept in memory.
    pub const EVENTS: usize = 200_000_000;
    /// How deep archives may lie in archives.
    pub const ARCHIVES: usize = 3;
    /// The highest compression ratio. Deflate reaches 1032 to 1 on one repeated byte, and traces
    /// stay below 100.
    pub const EXPANSION: u64 = 900;
    pub const EXPANSION_JUDGED_AFTER: u64 = 128 << 20;
}

const FORMATS: &str = ", at byte 0; traces are the JSON of Kineto, JAX, rocprofv3, rocprof or RPD, \
    rocprofv3's CSV, or a database of rocprofv3 or RPD";

/// Why a file could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The file could not be opened.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is cut off, malformed or past a limit.
    #[error("{cause}, at byte {offset}{}", if *.decoded { " of the decoded data" } else { "" })]
    Malformed {
        /// The byte at which the problem was found, counted from 0.
        offset: u64,
        /// Whether `offset` counts bytes after decompression or decoding, and not those of the file.
        decoded: bool,
        /// The problem, in words.
        cause: String,
    },
    /// The file is valid JSON, CSV or SQLite, but holds no trace.
    #[error("it is not a trace: {0}")]
    Other(String),
    /// The file is in no known format.
    #[error("{}{}", .0, if foreign::is_advice(.0) { "" } else { FORMATS })]
    Unknown(&'static str),
    /// The file is the collector's raw recording (a spool), which must be converted first.
    #[error(
        "it is a recording that was never made into a trace; `streamgate trace repair` does that"
    )]
    Spool,
}

/// The error is boxed, so that the scanner's results stay in registers.
pub type Result<T> = std::result::Result<T, Box<ReadError>>;

pub fn malformed(offset: u64, cause: impl Into<String>) -> Box<ReadError> {
    Box::new(ReadError::Malformed { offset, decoded: false, cause: cause.into() })
}

impl ReadError {
    /// Whether the file is a profile or an archive of a format that is recognised, but not read.
    #[doc(hidden)]
    pub fn is_foreign_format(&self) -> bool {
        matches!(self, Self::Unknown(cause) if foreign::is_advice(cause))
    }
}

impl PackedTrace {
    /// Fails once the trace holds as many events as [`limit::EVENTS`] allows.
    pub(super) fn require_room(&self, offset: u64) -> Result<()> {
        if self.gpu.len() + self.calls.len() + self.header.annotations.len() + self.arrows.len()
            < limit::EVENTS
        {
            return Ok(());
        }
        Err(malformed(
            offset,
            format!("there are more than {} GPU, launch and arrow events", limit::EVENTS),
        ))
    }
}
