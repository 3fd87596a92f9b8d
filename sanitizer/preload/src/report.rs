//! Counts calls by the file that made them, and writes findings to the log.

use std::{
    collections::{HashMap, HashSet},
    env,
    fs::File,
    io::{self, Write},
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    process, ptr,
    sync::atomic::{AtomicU64, Ordering},
};

use streamgate_hazards::{
    Hazard, Kind, Origin,
    log::{COUNTS, Count, Entry, FOLDER_VARIABLE, MODULES, Stack, TALLIES, UNLOGGED},
};

use crate::{
    modules,
    process::{Thread, state},
};

const MOST_FINDINGS: usize = 1000;

type Row = [AtomicU64; COUNTS];
/// A fault that repeats is reported once. All frames count, since a suppression may name any of them.
type Place = (Kind, Vec<usize>);

#[repr(C)]
struct Table {
    rows: [Row; MODULES],
    tallies: [AtomicU64; TALLIES],
}

#[derive(Default)]
pub struct Log {
    /// It is opened for each line, since a program may close or reuse any descriptor.
    path: Option<PathBuf>,
    table: Option<&'static Table>,
    /// The path of each row, and each segment that has called, with its row.
    files: Vec<PathBuf>,
    callers: Vec<Caller>,
    reported: HashSet<Place>,
    suspected: HashMap<Place, &'static AtomicU64>,
}

/// A stretch of code, and the counters of its file.
#[derive(Clone, Copy)]
pub struct Caller {
    start: usize,
    end: usize,
    row: &'static Row,
}

impl Caller {
    #[inline]
    pub fn count(self, count: Count) {
        self.row[count as usize].fetch_add(1, Ordering::Relaxed);
    }

    pub fn has(self, count: Count) -> bool {
        self.row[count as usize].load(Ordering::Relaxed) != 0
    }

    pub fn add_habits(self, bits: u64) {
        self.row[Count::Habits as usize].fetch_or(bits, Ordering::Relaxed);
    }

    #[inline]
    fn holds(&self, address: usize) -> bool {
        (self.start..self.end).contains(&address)
    }
}

/// A process keeps its id across an exec, and hosts share ids.
fn create(folder: &Path) -> io::Result<(PathBuf, &'static Table)> {
    let stems = (1..).map(|copy| folder.join(format!("{}-{copy}", process::id())));
    let mut attempts =
        stems.map(|stem| File::create_new(stem.with_extension("counts")).map(|file| (stem, file)));
    let is_taken = |attempt: &io::Result<_>| {
        attempt.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists)
    };
    let (stem, mut file) =
        attempts.find(|attempt| !is_taken(attempt)).expect("some number is free")?;
    // Written, and not only sized: on a full disk a hole would be a SIGBUS.
    file.write_all(&[0; size_of::<Table>()])?;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the file is that long and holds zeros, and the mapping is never undone.
    unsafe {
        let table = libc::mmap(
            ptr::null_mut(),
            size_of::<Table>(),
            access,
            libc::MAP_SHARED,
            file.as_raw_fd(),
            0,
        );
        if table == libc::MAP_FAILED {
            Err(io::Error::last_os_error())
        } else {
            Ok((stem.with_extension("log"), &*table.cast()))
        }
    }
}

impl Log {
    fn table(&mut self) -> &'static Table {
        static UNREAD: Table = Table {
            rows: [const { [const { AtomicU64::new(0) }; _] }; _],
            tallies: [const { AtomicU64::new(0) }; _],
        };
        self.table.get_or_insert_with(|| {
            match env::var_os(FOLDER_VARIABLE).map(|folder| create(folder.as_ref())) {
                Some(Ok((path, table))) => {
                    self.path = Some(path);
                    table
                }
                Some(Err(error)) => {
                    eprintln!("streamgate: process {} cannot keep a log: {error}", process::id());
                    &UNREAD
                }
                None => &UNREAD,
            }
        })
    }

    fn tally(&mut self, index: usize) -> &'static AtomicU64 {
        &self.table().tallies[index]
    }

    /// Returns whether it was logged. A finding that cannot be goes to standard error.
    fn write(&mut self, entry: &Entry) -> bool {
        self.table();
        let line = serde_json::to_string(entry).unwrap_or_default() + "\n";
        let append =
            |path| File::options().create(true).append(true).open(path)?.write_all(line.as_bytes());
        let is_logged = self.path.as_ref().is_some_and(|path| append(path).is_ok());
        if !is_logged && matches!(entry, Entry::Finding { tally: None, .. }) {
            self.tally(UNLOGGED).fetch_add(1, Ordering::Relaxed);
            eprint!("streamgate: {line}");
        }
        is_logged
    }
}

#[inline]
pub fn caller(thread: &Thread, address: usize) -> Caller {
    thread.caller.get().filter(|last| last.holds(address)).unwrap_or_else(|| {
        let known = state().log.callers.iter().copied().find(|caller| caller.holds(address));
        let caller = known.unwrap_or_else(|| new_caller(address));
        thread.caller.set(Some(caller));
        caller
    })
}

#[cold]
fn new_caller(address: usize) -> Caller {
    const PAGE: usize = 4096;
    let generated =
        || ("(generated code)".into(), address / PAGE * PAGE..(address / PAGE + 1) * PAGE);
    let (path, segment) =
        modules::at(address).map_or_else(generated, |module| (module.file(), module.segment));
    let log = &mut state().log;
    let row = log.files.iter().position(|known| *known == path).unwrap_or_else(|| {
        log.files.push(path.clone());
        log.write(&Entry::Module { row: (log.files.len() - 1).min(MODULES - 1), path });
        log.files.len() - 1
    });
    let caller = Caller {
        start: segment.start,
        end: segment.end,
        row: &log.table().rows[row.min(MODULES - 1)],
    };
    log.callers.push(caller);
    caller
}

pub fn origin(call: &'static str, caller: usize) -> Origin {
    Origin { call: crate::role::base_name(call), stack: modules::stack(caller) }
}

fn place(hazard: &Hazard) -> Place {
    (hazard.kind, hazard.used.iter().flat_map(|used| used.stack.iter().copied()).collect())
}

/// Its `used` must be set.
#[cold]
pub fn finding(hazard: Hazard, is_certain: bool) {
    {
        let (log, place) = (&mut state().log, place(&hazard));
        if log.reported.contains(&place) {
            return;
        }
        if log.reported.len() >= MOST_FINDINGS {
            log.tally(UNLOGGED).fetch_add(1, Ordering::Relaxed);
            return;
        }
        log.reported.insert(place);
    }
    let entry = entry(hazard, is_certain, None);
    state().log.write(&entry);
}

/// Logs a suspect the first time, and returns the counter of those from its place that are still open.
#[cold]
pub fn suspect(hazard: &Hazard) -> &'static AtomicU64 {
    let place = place(hazard);
    let index = {
        let log = &mut state().log;
        if let Some(known) = log.suspected.get(&place) {
            return known;
        }
        let index = UNLOGGED + 1 + log.suspected.len();
        if index >= TALLIES {
            return log.tally(UNLOGGED);
        }
        let tally = log.tally(index);
        log.suspected.insert(place.clone(), tally);
        index
    };
    let entry = entry(hazard.clone(), true, Some(index));
    let log = &mut state().log;
    let tally = if log.write(&entry) { log.tally(index) } else { log.tally(UNLOGGED) };
    log.suspected.insert(place, tally);
    tally
}

/// It asks the loader, so the lock must not be held.
fn entry(
    Hazard { kind, message, used, created, destroyed, earlier }: Hazard,
    is_certain: bool,
    tally: Option<usize>,
) -> Entry {
    let locate = |&address: &usize| {
        let module = modules::at(address).filter(|_| !modules::is_ours(address))?;
        Some((module.file(), (address - module.bias) as u64))
    };
    let stack = |(role, origin): (&str, Option<Origin>)| {
        origin.map(|origin| {
            (
                role.into(),
                Stack {
                    call: origin.call.into(),
                    frames: origin.stack.iter().filter_map(locate).collect(),
                },
            )
        })
    };
    let stacks = [("use", used), ("destroy", destroyed), ("create", created), ("earlier", earlier)]
        .into_iter()
        .filter_map(stack)
        .collect();
    Entry::Finding { kind, is_certain, tally, message, stacks }
}
