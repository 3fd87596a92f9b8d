//! Opens a trace file as a stream of bytes, decompressed and decoded to UTF-8.

use std::{
    fs::File,
    io::{self, Cursor, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{
    compression::Compression,
    error::{ReadError, limit},
};

/// The size of the head. It is enough to detect the format, even past a title that a spreadsheet
/// has put on top.
const HEAD_BYTES: u64 = 64 << 10;

type Source = Box<dyn Read + Send>;

/// A stream of bytes whose first part, the head, can be inspected before it is read.
pub struct Input {
    head: Cursor<Vec<u8>>,
    /// The error that cut the head short. It is returned when a reader reaches that point.
    head_error: Option<io::Error>,
    rest: Source,
    bytes_read: u64,
    /// Whether offsets in the content differ from those in the file.
    pub is_decoded: bool,
}

impl Input {
    /// Opens and decompresses the file at `path`. Text must then go through [`Self::decoded`].
    pub fn open(path: &Path) -> Result<Self, ReadError> {
        let file = File::open(path)?;
        if file.metadata()?.len() > limit::BYTES {
            return Err(too_large().into());
        }
        Self::new(file)
    }

    /// Decompresses `file`, if it is gzip or zstd data.
    pub fn new(file: impl Read + Send + 'static) -> Result<Self, ReadError> {
        let mut input = Self::peek(Box::new(file), false);
        if let Some(error) = input.head_error.take() {
            return Err(error.into());
        }
        if let Some(compression) = Compression::of(input.head()) {
            input = Self::peek(Box::new(compression.start(input)?), true);
        }
        Ok(input)
    }

    /// Decodes the content as its byte-order mark says. UTF-8 and binary data pass through unchanged.
    pub fn decoded(self) -> Self {
        let (stored, was_decoded) = (self.head().to_vec(), self.is_decoded);
        let text = DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(self);
        let mut input = Self::peek(Box::new(text), was_decoded);
        input.is_decoded |= input.head() != stored;
        input
    }

    fn peek(mut rest: Source, is_decoded: bool) -> Self {
        let mut head = Vec::new();
        let head_error = rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head).err();
        Self { head: Cursor::new(head), head_error, rest, bytes_read: 0, is_decoded }
    }

    pub fn head(&self) -> &[u8] {
        self.head.get_ref()
    }

    /// Whether the head holds the whole content.
    pub fn is_whole(&self) -> bool {
        self.head_error.is_none() && (self.head().len() as u64) < HEAD_BYTES
    }

    /// The error that cut the head short, if the file is damaged that early.
    pub fn head_error(&self) -> Option<&io::Error> {
        self.head_error.as_ref()
    }
}

fn too_large() -> io::Error {
    io::Error::other(format!("the data is larger than the limit of {} GiB", limit::BYTES >> 30))
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = match self.head.read(buffer)? {
            0 => self.head_error.take().map_or_else(|| self.rest.read(buffer), Err)?,
            length => length,
        };
        self.bytes_read += length as u64;
        if self.bytes_read > limit::BYTES { Err(too_large()) } else { Ok(length) }
    }
}
