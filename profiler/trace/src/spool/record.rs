//! The records of a spool, and their encoding as eight little-endian words each.

use std::array;

use crate::{GpuKind, Span};

/// The first bytes of a spool. The digit is the format's version.
pub const MAGIC: [u8; 8] = *b"SGSPOOL1";
/// The size of the header and of every record.
pub const RECORD_BYTES: usize = 64;
const TEXT_BYTES: usize = RECORD_BYTES - 8;

type Bytes = [u8; RECORD_BYTES];

/// The first record of a spool. The collector rewrites it in place, which works on a full disk too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// The process's id.
    pub process: u32,
    /// The id of the name of the tracing interface, such as `rocprofiler-sdk 1.1.0`.
    pub source: u32,
    /// The process's rank, if it has one.
    pub rank: Option<u32>,
    /// The number of ranks, if it is known.
    pub world_size: Option<u32>,
    /// Records that the source lost, or that could not be written.
    pub dropped: u64,
    /// Whether the recording was closed properly.
    pub ended: bool,
}

/// Which way a copy goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Direction {
    #[default]
    Unknown,
    HtoD,
    DtoH,
    DtoD,
    HtoH,
    PtoP,
}

impl Direction {
    const ALL: [Self; 6] =
        [Self::Unknown, Self::HtoD, Self::DtoH, Self::DtoD, Self::HtoH, Self::PtoP];

    /// The direction that a call's name states, as `cuMemcpyHtoD` does.
    pub fn named_in(call: &str) -> Self {
        Self::ALL.into_iter().find(|way| call.contains(&format!("{way:?}"))).unwrap_or_default()
    }

    /// Kineto's name for such a copy.
    pub fn copy_name(self) -> String {
        format!("Memcpy {self:?}")
    }
}

/// One thing that happened. A `name` is the id of a text that [`Record::naming`] wrote earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Record {
    /// A call into the runtime, with the arguments that it had when it was entered.
    Call {
        name: u32,
        thread: u32,
        context: u32,
        correlation: u64,
        span: Span,
        stream: Option<u64>,
        /// The event handle. Zero means none, as it does for `bytes` and `queue`.
        event: u64,
        direction: Direction,
        bytes: u64,
    },
    /// Work that a GPU has finished.
    Work {
        kind: GpuKind,
        name: u32,
        device: u32,
        queue: u64,
        correlation: u64,
        span: Span,
        direction: Direction,
        bytes: u64,
    },
    /// An annotation.
    Range { name: u32, thread: u32, span: Span },
    /// A piece of a name, padded with NULs.
    Text { name: u32, piece: [u8; TEXT_BYTES] },
}

#[inline]
fn to_bytes(words: [u64; 8]) -> Bytes {
    let mut bytes = [0; RECORD_BYTES];
    for (place, word) in bytes.as_chunks_mut().0.iter_mut().zip(words) {
        *place = word.to_le_bytes();
    }
    bytes
}

fn to_words(bytes: &Bytes) -> [u64; 8] {
    array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index]))
}

#[inline]
fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

impl Header {
    /// The header's bytes.
    pub fn encode(&self) -> Bytes {
        let [rank, size] =
            [self.rank, self.world_size].map(|value| value.map_or(u64::MAX, u64::from));
        let (magic, ids) = (u64::from_le_bytes(MAGIC), pair(self.process, self.source));
        to_bytes([magic, ids, rank, size, self.dropped, self.ended.into(), 0, 0])
    }

    pub(super) fn decode(bytes: &Bytes) -> Option<Self> {
        let [_, ids, rank, size, dropped, ended, ..] = to_words(bytes);
        bytes.starts_with(&MAGIC).then(|| Self {
            process: ids as u32,
            source: (ids >> 32) as u32,
            rank: rank.try_into().ok(),
            world_size: size.try_into().ok(),
            dropped,
            ended: ended != 0,
        })
    }
}

impl Record {
    /// The records that give `text` the id `name`.
    pub fn naming(name: u32, text: &[u8]) -> impl Iterator<Item = Self> {
        text.chunks(TEXT_BYTES).map(move |chunk| {
            let mut piece = [0; TEXT_BYTES];
            piece[..chunk.len()].copy_from_slice(chunk);
            Self::Text { name, piece }
        })
    }

    /// The record's bytes. The first word holds its tag, two small fields and the name.
    #[inline]
    pub fn encode(&self) -> Bytes {
        let head = |tag: u8, small: [u8; 2], name| {
            pair(u32::from_le_bytes([tag, small[0], small[1], 0]), name)
        };
        match *self {
            Self::Call {
                name,
                thread,
                context,
                correlation,
                span,
                stream,
                event,
                direction,
                bytes,
            } => {
                let head = head(1, [direction as u8, stream.is_some().into()], name);
                let (start, end, stream) =
                    (span.start as u64, span.end as u64, stream.unwrap_or(0));
                to_bytes([
                    head,
                    correlation,
                    start,
                    end,
                    pair(thread, context),
                    bytes,
                    stream,
                    event,
                ])
            }
            Self::Work { kind, name, device, queue, correlation, span, direction, bytes } => {
                let head = head(2, [direction as u8, kind as u8], name);
                to_bytes([
                    head,
                    correlation,
                    span.start as u64,
                    span.end as u64,
                    device.into(),
                    bytes,
                    queue,
                    0,
                ])
            }
            Self::Range { name, thread, span } => to_bytes([
                head(3, [0; 2], name),
                0,
                span.start as u64,
                span.end as u64,
                thread.into(),
                0,
                0,
                0,
            ]),
            Self::Text { name, piece } => {
                let mut bytes = to_bytes([head(4, [0; 2], name), 0, 0, 0, 0, 0, 0, 0]);
                bytes[8..].copy_from_slice(&piece);
                bytes
            }
        }
    }

    pub(super) fn decode(record: &Bytes) -> Option<Self> {
        let [head, correlation, start, end, place, bytes, handle, event] = to_words(record);
        let (name, span) = ((head >> 32) as u32, Span { start: start as i64, end: end as i64 });
        let (direction, thread) = (*Direction::ALL.get(usize::from(record[1]))?, place as u32);
        Some(match record[0] {
            1 => {
                let (context, stream) = ((place >> 32) as u32, (record[2] != 0).then_some(handle));
                Self::Call {
                    name,
                    thread,
                    context,
                    correlation,
                    span,
                    stream,
                    event,
                    direction,
                    bytes,
                }
            }
            2 => {
                let kind = *[GpuKind::Kernel, GpuKind::Copy, GpuKind::Memset]
                    .get(usize::from(record[2]))?;
                Self::Work {
                    kind,
                    name,
                    device: place as u32,
                    queue: handle,
                    correlation,
                    span,
                    direction,
                    bytes,
                }
            }
            3 => Self::Range { name, thread, span },
            4 => Self::Text { name, piece: array::from_fn(|index| record[8 + index]) },
            _ => return None,
        })
    }

    /// The record's correlation id, or zero if it has none.
    pub(super) fn correlation(&self) -> u64 {
        match *self {
            Self::Call { correlation, .. } | Self::Work { correlation, .. } => correlation,
            Self::Range { .. } | Self::Text { .. } => 0,
        }
    }
}
