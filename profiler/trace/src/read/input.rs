//! Opens a trace file as a stream of bytes, decompressed and decoded to UTF-8.

use std::{
    fs::File,
    io::{self, Cursor, Read},
    path::Path,
    sync::mpsc::{self, Receiver},
    thread,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::error::{ReadError, limit};

/// The size of the head. It is enough to detect the format, even past a title that a spreadsheet
/// has put on top.
const HEAD_BYTES: u64 = 64 << 10;
const CHUNK_BYTES: u64 = 256 << 10;
const CHUNKS_AHEAD: usize = 4;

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

    /// Decompresses `file`, if it is gzip data.
    pub fn new(file: impl Read + Send + 'static) -> Result<Self, ReadError> {
        let mut input = Self::peek(Box::new(file), false);
        if let Some(error) = input.head_error.take() {
            return Err(error.into());
        }
        if input.head().starts_with(&[0x1f, 0x8b]) {
            input = Self::peek(Box::new(Inflated::start(input)?), true);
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

/// Decompresses gzip data on a thread of its own, while the caller parses.
struct Inflated {
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
}

impl Inflated {
    fn start(compressed: Input) -> io::Result<Self> {
        let (sender, chunks) = mpsc::sync_channel(CHUNKS_AHEAD);
        let inflate = move || {
            let (mut decoder, mut produced) = (MultiGzDecoder::new(compressed), 0);
            loop {
                let mut chunk = Vec::with_capacity(CHUNK_BYTES as usize);
                let outcome = decoder.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk);
                produced += chunk.len() as u64;
                let consumed = decoder.get_ref().bytes_read;
                let problem = match outcome {
                    Ok(0) => return,
                    Ok(_)
                        if produced > limit::EXPANSION_JUDGED_AFTER
                            && produced / consumed > limit::EXPANSION =>
                    {
                        Some(format!(
                            "the gzip data expands more than the limit of {} times",
                            limit::EXPANSION
                        ))
                    }
                    Ok(_) => None,
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                        Some(format!("the gzip data is cut off after {consumed} bytes"))
                    }
                    Err(error) => Some(format!("the gzip data is damaged ({error})")),
                };
                let delivered = sender.send(Ok(chunk)).is_ok();
                if let Some(problem) = &problem {
                    let _ = sender.send(Err(io::Error::other(problem.clone())));
                }
                if !delivered || problem.is_some() {
                    return;
                }
            }
        };
        thread::Builder::new().name("inflate".into()).spawn(inflate)?;
        Ok(Self { chunks, current: Cursor::default() })
    }
}

impl Read for Inflated {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.position() == self.current.get_ref().len() as u64 {
            let Ok(chunk) = self.chunks.recv() else { return Ok(0) };
            self.current = Cursor::new(chunk?);
        }
        self.current.read(buffer)
    }
}
