//! The buffer that every source writes to, and the spool that it is drained into.
//!
//! Memory is bounded: if the disk falls behind, the thread that finds the buffer full writes it out
//! itself. The locks are the standard library's, which a forked child can release.

use std::{
    cell::RefCell,
    collections::hash_map::Entry,
    fs::File,
    io, mem,
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    thread::Thread,
};

use foldhash::HashMap;
use streamgate_trace::{
    GpuKind, Span,
    spool::{Direction, Header, RECORD_BYTES, Record},
};

/// When the buffer holds this many records, the writing thread is woken.
const WAKE_AT: usize = 4 << 10;
/// When the buffer holds this many records, the calling thread writes them itself.
const FULL_AT: usize = 64 << 10;
/// The most bytes of names that are remembered. Further names are written to the spool each time
/// that they are used.
const MOST_NAME_BYTES: usize = 32 << 20;
/// How many of the latest launches are checked for having a GPU record.
const RECENT_LAUNCHES: usize = 1024;

type Records = Vec<[u8; RECORD_BYTES]>;

/// What a call does to the number of captures under way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Capture {
    Begins,
    Ends,
}

#[derive(Default)]
struct Buffer {
    is_open: bool,
    records: Records,
    writer: Option<Thread>,
    dropped: u64,
    names: HashMap<Box<[u8]>, u32>,
    name_bytes: usize,
    names_made: u32,
    /// Indexed by correlation id modulo the length: the id of the latest launch, and the id of the
    /// latest GPU record.
    launches: Vec<[u64; 2]>,
    /// How many records the source has announced and not yet delivered, by correlation id.
    expected: HashMap<u64, u64>,
    /// How many graph captures are under way. A captured launch makes no GPU record.
    captures: u32,
}

struct Spool {
    /// The file is opened again for each write, since a program may close or reuse any descriptor.
    path: PathBuf,
    header: Header,
    length: u64,
    spare: Records,
}

/// The open spool. A thread that needs both locks takes this one before `BUFFER`.
static SPOOL: Mutex<Option<Spool>> = Mutex::new(None);
static BUFFER: LazyLock<Mutex<Buffer>> = LazyLock::new(Mutex::default);

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Buffer {
    #[inline]
    fn note_record(&mut self, correlation: u64) {
        let recorded = &mut self.launches[correlation as usize % RECENT_LAUNCHES][1];
        *recorded = correlation.max(*recorded);
        if let Entry::Occupied(mut expected) = self.expected.entry(correlation) {
            *expected.get_mut() -= 1;
            if *expected.get() == 0 {
                expected.remove();
            }
        }
    }

    #[inline]
    fn name(&mut self, text: &[u8], is_permanent: bool) -> u32 {
        self.names.get(text).copied().unwrap_or_else(|| {
            self.names_made = self.names_made.wrapping_add(1);
            if is_permanent || self.name_bytes < MOST_NAME_BYTES {
                self.name_bytes += text.len() + RECORD_BYTES;
                self.names.insert(text.into(), self.names_made);
            }
            if self.is_open {
                self.records
                    .extend(Record::naming(self.names_made, text).map(|record| record.encode()));
            }
            self.names_made
        })
    }
}

#[inline]
fn add(make: impl FnOnce(&mut Buffer) -> Record) {
    let mut buffer = lock(&BUFFER);
    if !buffer.is_open {
        return;
    }
    let record = make(&mut buffer);
    buffer.records.push(record.encode());
    match buffer.records.len() {
        WAKE_AT => buffer.writer.iter().for_each(Thread::unpark),
        FULL_AT.. => {
            drop(buffer);
            drain(false);
        }
        _ => {}
    }
}

/// Returns an id for `text` that is valid in every recording of this process.
pub fn permanent_name(text: &str) -> u32 {
    lock(&BUFFER).name(text.as_bytes(), true)
}

#[inline]
pub fn add_call(record: &Record, capture: Option<Capture>, makes_work: bool, correlation: u64) {
    add(|buffer| {
        match capture {
            Some(Capture::Begins) => buffer.captures += 1,
            Some(Capture::Ends) => buffer.captures = buffer.captures.saturating_sub(1),
            None if makes_work && buffer.captures == 0 => {
                buffer.launches[correlation as usize % RECENT_LAUNCHES][0] = correlation;
            }
            None => {}
        }
        *record
    });
}

#[inline]
pub fn add_named(name: &[u8], record: impl FnOnce(u32) -> Record) {
    add(|buffer| record(buffer.name(name, false)));
}

/// What a source knows of finished work.
#[derive(Clone, Copy, Default)]
pub struct Work<'a> {
    pub kind: GpuKind,
    /// The kernel's name, which is empty for other work.
    pub name: &'a [u8],
    pub device: u32,
    /// The hardware queue. Zero means none, as it does for `bytes`.
    pub queue: u64,
    pub correlation: u64,
    pub times: [u64; 2],
    pub direction: Direction,
    pub bytes: u64,
}

#[inline]
pub fn add_work(work: Work<'_>) {
    let Work { kind, device, queue, correlation, times: [start, end], direction, bytes, .. } = work;
    let span = Span { start: start as i64, end: end as i64 };
    add(|buffer| {
        buffer.note_record(correlation);
        let name = buffer.name(work.name, false);
        Record::Work { kind, name, device, queue, correlation, span, direction, bytes }
    });
}

/// Notes that work has been queued. Its record counts as lost unless it comes before the recording
/// ends.
#[inline]
pub fn expect_work(correlation: u64) {
    let mut buffer = lock(&BUFFER);
    if buffer.is_open {
        *buffer.expected.entry(correlation).or_default() += 1;
    }
}

/// How many expected records have not come.
pub fn outstanding() -> u64 {
    lock(&BUFFER).expected.values().sum()
}

pub fn add_dropped(count: u64) {
    lock(&BUFFER).dropped += count;
}

/// Whether each of the latest launches has a GPU record.
pub fn is_complete() -> bool {
    lock(&BUFFER).launches.iter().all(|[launched, recorded]| launched <= recorded)
}

/// Starts a spool in a file that must not exist.
pub fn open(path: PathBuf, header: Header) -> io::Result<()> {
    File::create_new(&path)?.write_all_at(&header.encode(), 0)?;
    let (mut spool, mut buffer) = (lock(&SPOOL), lock(&BUFFER));
    *spool = Some(Spool { path, header, length: RECORD_BYTES as u64, spare: Vec::new() });
    let names = buffer.names.iter().flat_map(|(text, &id)| Record::naming(id, text));
    buffer.records = names.map(|record| record.encode()).collect();
    (buffer.is_open, buffer.dropped, buffer.captures, buffer.launches) =
        (true, 0, 0, vec![[0; 2]; RECENT_LAUNCHES]);
    buffer.expected.clear();
    Ok(())
}

pub fn set_writer(writer: Thread) {
    lock(&BUFFER).writer = Some(writer);
}

/// Writes out the buffer. What cannot be written is counted as dropped.
pub fn drain(is_last: bool) {
    let mut guard = lock(&SPOOL);
    let Some(spool) = guard.as_mut() else { return };
    let before = spool.header;
    {
        let mut buffer = lock(&BUFFER);
        mem::swap(&mut buffer.records, &mut spool.spare);
        spool.header.dropped += mem::take(&mut buffer.dropped);
        (buffer.is_open, spool.header.ended) = (!is_last, is_last);
    }
    if spool.spare.is_empty() && spool.header == before {
        return;
    }
    let (file, bytes) = (File::options().write(true).open(&spool.path), spool.spare.as_flattened());
    if file.as_ref().is_ok_and(|file| file.write_all_at(bytes, spool.length).is_ok()) {
        spool.length += bytes.len() as u64;
    } else {
        spool.header.dropped += spool.spare.len() as u64;
    }
    spool.spare.clear();
    if let (Ok(file), true) = (file, spool.header.dropped > 0 || is_last) {
        // If even this fails, the header does not say that the recording ended.
        let _ =
            file.set_len(spool.length).and_then(|()| file.write_all_at(&spool.header.encode(), 0));
    }
    guard.take_if(|_| is_last);
}

type ForkGuards = (MutexGuard<'static, Option<Spool>>, MutexGuard<'static, Buffer>);

thread_local! {
    static FORKING: RefCell<Option<ForkGuards>> =
        const { RefCell::new(None) };
}

/// Takes both locks before a fork, so that the child gets a consistent buffer.
pub fn before_fork() {
    let _ = FORKING.try_with(|held| held.replace(Some((lock(&SPOOL), lock(&BUFFER)))));
}

/// Releases the locks after a fork. The child closes its buffer, so that it does not write its
/// parent's records again.
pub fn after_fork(in_child: bool) {
    if let (Ok(Some((mut spool, mut buffer))), true) = (FORKING.try_with(RefCell::take), in_child) {
        (*spool, buffer.is_open, buffer.writer) = (None, false, None);
    }
}
