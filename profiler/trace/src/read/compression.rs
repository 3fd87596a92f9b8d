//! Decompresses gzip and zstd data, and words what goes wrong with compressed data.

use std::{
    cell::Cell,
    io::{self, BufRead, BufReader, Read},
    thread,
};

use flate2::bufread::MultiGzDecoder;
use ruzstd::decoding::{
    BlockDecodingStrategy, FrameDecoder,
    errors::{FrameDecoderError, ReadFrameHeaderError},
};

use super::{
    error::limit,
    pipe::{Outlet, pipe},
};

const READ_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // `pzstd` starts with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Decompresses on a thread of its own, while the caller parses.
    pub fn start(self, compressed: impl Read + Send + 'static) -> io::Result<Outlet> {
        let (inlet, outlet) = pipe();
        thread::Builder::new().name("decompress".into()).spawn(move || {
            let progress = Progress::default();
            let source = BufReader::with_capacity(READ_BYTES, Counted(compressed, &progress));
            match self {
                Self::Gzip => {
                    inlet.send_all(Guarded::new("gzip", MultiGzDecoder::new(source), &progress))
                }
                Self::Zstd => {
                    let frames = ZstdFrames { source, frame: FrameDecoder::new() };
                    inlet.send_all(Guarded::new("zstd", frames, &progress))
                }
            }
        })?;
        Ok(outlet)
    }
}

/// How much of the compressed data has been read.
#[derive(Default)]
pub struct Progress {
    pub bytes: Cell<u64>,
    is_at_end: Cell<bool>,
}

struct Counted<'a, R>(R, &'a Progress);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.bytes.update(|bytes| bytes + length as u64);
        self.1.is_at_end.set(length == 0);
        Ok(length)
    }
}

/// A decoder that is held to [`limit::EXPANSION`], and whose errors name its format.
pub struct Guarded<'a, R> {
    format: &'static str,
    decoder: R,
    consumed: &'a Progress,
    produced: u64,
}

impl<'a, R> Guarded<'a, R> {
    pub fn new(format: &'static str, decoder: R, consumed: &'a Progress) -> Self {
        Self { format, decoder, consumed, produced: 0 }
    }
}

impl<R: Read> Read for Guarded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let outcome = self.decoder.read(buffer).inspect(|&length| self.produced += length as u64);
        let consumed = self.consumed.bytes.get();
        let is_bomb = self.produced > limit::EXPANSION_JUDGED_AFTER
            && self.produced / consumed.max(1) > limit::EXPANSION;
        let problem = match outcome {
            Ok(_) if is_bomb => {
                format!("expands more than the limit of {} times", limit::EXPANSION)
            }
            Ok(length) => return Ok(length),
            Err(_) if self.consumed.is_at_end.get() => format!("is cut off after {consumed} bytes"),
            Err(error) => format!("is damaged ({error})"),
        };
        Err(io::Error::other(format!("the {} data {problem}", self.format)))
    }
}

/// Reads every frame of a zstd file. The library's own reader stops after the first.
struct ZstdFrames<R> {
    source: R,
    frame: FrameDecoder,
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self { source, frame } = self;
        while frame.can_collect() == 0 {
            if !frame.is_finished() {
                let block = BlockDecodingStrategy::UptoBlocks(1);
                frame.decode_blocks(&mut *source, block).map_err(io::Error::other)?;
                continue;
            }
            let stated = frame.get_checksum_from_data();
            if stated.is_some() && stated != frame.get_calculated_checksum() {
                return Err(io::Error::other("its checksum does not match"));
            }
            if source.fill_buf()?.is_empty() {
                return Ok(0);
            }
            match frame.reset(&mut *source) {
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                    length,
                    ..
                })) => _ = io::copy(&mut source.take(length.into()), &mut io::sink())?,
                outcome => outcome.map_err(io::Error::other)?,
            }
        }
        frame.read(buffer)
    }
}
