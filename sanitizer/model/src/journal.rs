//! The files in which a process under `streamgate record` lists its calls. Both sides are always of
//! the same release.
//!
//! `PID-N.journal` has one [`Definition`] on each line. `PID-N.K.calls`, with `K` counting from 0,
//! each hold [`CHUNK_CALLS`] calls of three 64-bit words: the start and the end in nanoseconds, and
//! then the thread's number in the upper half and the operation's in the lower. Both numbers count
//! from 1, so a slot of zeros is unused. The process keeps the chunk mapped, so that its calls
//! survive a crash.
//!
//! A process that cannot record a call leaves its last chunk full, or ends it with an operation
//! that has no definition.

use serde::{Deserialize, Serialize};

/// The environment variable that turns recording on. Its value is the path of the preloaded library.
/// The files go beside the sanitizer's log.
pub const RECORD_VARIABLE: &str = "STREAMGATE_RECORD";
/// The number of calls in one chunk.
pub const CHUNK_CALLS: usize = 1 << 14;
/// The most chunks of one process, which is about 16 million calls.
pub const MOST_CHUNKS: usize = 1 << 10;

/// Something that calls refer to. Each kind is numbered in the order of its lines.
#[derive(Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Definition {
    Process {
        id: u32,
        rank: Option<u32>,
        world_size: Option<u32>,
    },
    Thread {
        id: i64,
        pthread: u64,
    },
    /// A stream. Its `thread` is the number of the owner of a per-thread stream.
    Stream {
        handle: u64,
        thread: u32,
    },
    /// A function, with the index of its stream and the symbol of its kernel.
    Operation {
        call: String,
        stream: usize,
        kernel: Option<String>,
        may_be_empty: bool,
    },
}
