//! Writes the files of [`streamgate_hazards::journal`].

use std::{
    env,
    fs::File,
    io::{self, Write},
    path::PathBuf,
    process,
    sync::atomic::{AtomicU64, Ordering},
};

use streamgate_hazards::journal::{CHUNK_CALLS, Definition, MOST_CHUNKS};

use crate::log;

type Chunk = [[AtomicU64; 3]; CHUNK_CALLS];

pub struct Journal {
    /// The path of the definitions. As with the log, the file is opened again for each line.
    path: PathBuf,
    /// The chunk that has the next free slot. After a failure there is none.
    chunk: Option<&'static Chunk>,
    calls: usize,
}

impl Journal {
    pub fn start(path: Option<PathBuf>) -> Self {
        let is_wanted = path.is_some();
        let mut journal = Self { path: path.unwrap_or_default(), chunk: None, calls: 0 };
        let number =
            |names: [&str; 4]| names.into_iter().find_map(|name| env::var(name).ok()?.parse().ok());
        is_wanted.then(|| journal.next_chunk());
        journal.define(&Definition::Process {
            id: process::id(),
            rank: number(["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"]),
            world_size: number(["WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_NTASKS"]),
        });
        journal
    }

    pub fn define(&mut self, definition: &Definition) {
        let line = serde_json::to_string(definition).unwrap_or_default() + "\n";
        let append = || {
            File::options().create(true).append(true).open(&self.path)?.write_all(line.as_bytes())
        };
        if let Some(Err(error)) = self.chunk.map(|_| append()) {
            self.add([0, 0], 1, u32::MAX);
            self.stop(&error);
        }
    }

    #[inline]
    pub fn add(&mut self, [start, end]: [u64; 2], thread: u32, operation: u32) {
        let Some(chunk) = self.chunk else { return };
        let words = [start, end, u64::from(thread) << 32 | u64::from(operation)];
        for (slot, word) in chunk[self.calls % CHUNK_CALLS].iter().zip(words) {
            slot.store(word, Ordering::Release);
        }
        self.calls += 1;
        if self.calls.is_multiple_of(CHUNK_CALLS) {
            self.next_chunk();
        }
    }

    #[cold]
    fn next_chunk(&mut self) {
        if let Some(full) = self.chunk.take() {
            // SAFETY: the mapping has this size, and this was the only reference to it.
            unsafe { libc::munmap(full.as_ptr().cast_mut().cast(), size_of::<Chunk>()) };
        }
        let made = match self.calls / CHUNK_CALLS {
            MOST_CHUNKS => Err(io::Error::other(format!("the limit is {} calls", self.calls))),
            number => File::create_new(self.path.with_extension(format!("{number}.calls")))
                // SAFETY: a chunk has only atomic integers.
                .and_then(|file| unsafe { log::map(file) }),
        };
        match made {
            Ok(chunk) => self.chunk = Some(chunk),
            Err(error) => self.stop(&error),
        }
    }

    fn stop(&mut self, error: &io::Error) {
        self.chunk = None;
        eprintln!("streamgate: process {} records no more calls: {error}", process::id());
    }
}
