//! Counts calls by the file that made them, and writes findings to the log.

use std::{
    collections::HashSet,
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
    log::{COUNTS, Count, Entry, FOLDER_VARIABLE, MODULES, Stack},
};

use crate::{
    modules,
    process::{Thread, state},
};

/// A fault that repeats is reported once. Its place is this many frames.
const PLACE_FRAMES: usize = 4;
const MOST_FINDINGS: usize = 1000;

type Row = [AtomicU64; COUNTS];
type Table = [Row; MODULES];

#[derive(Default)]
pub struct Log {
    /// It is opened for each line, since a program may close or reuse any descriptor.
    path: Option<PathBuf>,
    table: Option<&'static Table>,
    /// The path of each row, and each segment that has called, with its row.
    files: Vec<PathBuf>,
    callers: Vec<Caller>,
    reported: HashSet<(Kind, Vec<usize>)>,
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
        static UNREAD: Table = [const { [const { AtomicU64::new(0) }; _] }; _];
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

    /// A finding that cannot be logged goes to standard error.
    fn write(&mut self, entry: &Entry) {
        self.table();
        let line = serde_json::to_string(entry).unwrap_or_default() + "\n";
        let append =
            |path| File::options().create(true).append(true).open(path)?.write_all(line.as_bytes());
        if self.path.as_ref().is_none_or(|path| append(path).is_err())
            && matches!(entry, Entry::Finding { .. })
        {
            eprint!("streamgate: {line}");
        }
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
    let caller =
        Caller { start: segment.start, end: segment.end, row: &log.table()[row.min(MODULES - 1)] };
    log.callers.push(caller);
    caller
}

pub fn origin(call: &'static str, caller: usize) -> Origin {
    Origin { call: crate::role::base_name(call), stack: modules::stack(caller) }
}

/// Its `used` must be set.
#[cold]
pub fn finding(
    Hazard { kind, message, used, created, destroyed, earlier }: Hazard,
    is_certain: bool,
) {
    let place =
        used.iter().flat_map(|used| used.stack.iter().copied().take(PLACE_FRAMES)).collect();
    {
        let reported = &mut state().log.reported;
        if reported.len() >= MOST_FINDINGS || !reported.insert((kind, place)) {
            return;
        }
    }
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
    state().log.write(&Entry::Finding { kind, is_certain, message, stacks });
}
