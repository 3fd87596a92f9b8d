//! Carries bytes from the thread that decompresses them to the one that parses them.

use std::{
    io::{self, Read},
    sync::mpsc::{self, Receiver, Sender, SyncSender},
};

const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_AHEAD: usize = 4;

/// A buffer, and how many of its bytes are filled.
type Chunk = (Vec<u8>, usize);

pub struct Inlet {
    filled: SyncSender<io::Result<Chunk>>,
    /// Buffers come back to be used again, since fresh ones cost page faults.
    emptied: Receiver<Vec<u8>>,
}

pub struct Outlet {
    filled: Receiver<io::Result<Chunk>>,
    emptied: Sender<Vec<u8>>,
    current: Chunk,
    at: usize,
}

pub fn pipe() -> (Inlet, Outlet) {
    let (filled, emptied) = (mpsc::sync_channel(CHUNKS_AHEAD), mpsc::channel());
    let outlet = Outlet { filled: filled.1, emptied: emptied.0, current: Chunk::default(), at: 0 };
    (Inlet { filled: filled.0, emptied: emptied.1 }, outlet)
}

impl Inlet {
    /// Sends all of `source`, and its error if it has one. Stops early if the outlet is dropped.
    pub fn send_all(self, mut source: impl Read) {
        loop {
            let mut buffer = self.emptied.try_recv().unwrap_or_default();
            buffer.resize(CHUNK_BYTES, 0);
            let chunk = match source.read(&mut buffer) {
                Ok(0) => return,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                outcome => outcome.map(|length| (buffer, length)),
            };
            let has_failed = chunk.is_err();
            if self.filled.send(chunk).is_err() || has_failed {
                return;
            }
        }
    }
}

impl Read for Outlet {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.at == self.current.1 {
            let Ok(chunk) = self.filled.recv() else { return Ok(0) };
            let _ = self.emptied.send(std::mem::replace(&mut self.current, chunk?).0);
            self.at = 0;
        }
        (&self.current.0[self.at..self.current.1]).read(buffer).inspect(|length| self.at += length)
    }
}
