//! The process's log and its memory-mapped counters, in the format of [`streamgate_hazards::log`].

use std::{
    collections::HashMap,
    env,
    fs::File,
    io::{self, Write},
    ops::Range,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    process, ptr,
    sync::atomic::{AtomicU64, Ordering},
};

use streamgate_hazards::{
    Kind,
    log::{COUNTS, Count, Coverage, Entry, FINDING_COUNTERS, FOLDER_VARIABLE, MODULES, UNLOGGED},
};

type Row = [AtomicU64; COUNTS];
/// Identifies a finding by its kind and call stack, so that a repeated one is reported once. All
/// frames count, because a suppression may name any of them.
pub type FindingKey = (Kind, Vec<usize>);

/// Marks the entries of a stack that are Python lines. No return address has this bit.
pub const PYTHON_FRAME: usize = 1 << 63;

/// The layout of the `.counts` file.
#[repr(C)]
struct Table {
    rows: [Row; MODULES],
    counters: [AtomicU64; FINDING_COUNTERS],
}

#[derive(Default)]
pub struct Log {
    /// The log's path. The file is opened again for each line, because a program may close or reuse
    /// any descriptor.
    path: Option<PathBuf>,
    table: Option<&'static Table>,
    /// The file that each row of the table counts.
    files: Vec<PathBuf>,
    /// Each code segment that has made a call.
    pub callers: Vec<Caller>,
    /// The counter of each finding's repeats.
    pub reported: HashMap<FindingKey, &'static AtomicU64>,
    /// How many of those findings are warnings.
    pub warnings: usize,
    /// How many counters belong to findings.
    used_counters: usize,
    /// The id of each Python function, file and line.
    python_lines: HashMap<(String, String, u32), usize>,
    /// The counter of each provisional finding.
    pub provisional: HashMap<FindingKey, &'static AtomicU64>,
}

/// A code segment that makes intercepted calls, and the counters of its file.
#[derive(Clone, Copy)]
pub struct Caller {
    start: usize,
    end: usize,
    row: &'static Row,
    pub traits: Traits,
}

/// What matters about the file that makes a call.
#[derive(Clone, Copy, Default)]
pub struct Traits {
    /// It is libcudart, which only passes on what its caller asks.
    pub is_cuda_runtime: bool,
    pub is_collective_library: bool,
    /// It can synchronise its threads by means that are not interposed, as Rust, Abseil and OpenMP do.
    pub has_own_locks: bool,
}

impl Caller {
    #[inline]
    pub fn count(self, count: Count) {
        self.row[count as usize].fetch_add(1, Ordering::Relaxed);
    }

    pub fn has(self, count: Count) -> bool {
        self.row[count as usize].load(Ordering::Relaxed) != 0
    }

    pub fn add_behaviours(self, bits: u64) {
        self.row[Count::Habits as usize].fetch_or(bits, Ordering::Relaxed);
    }

    #[inline]
    pub fn holds(&self, address: usize) -> bool {
        (self.start..self.end).contains(&address)
    }
}

/// Creates and maps this process's counters, and returns the log's path too. The names have a
/// sequence number, because a process keeps its id across an exec, and ids repeat across hosts.
fn create(folder: &Path) -> io::Result<(PathBuf, &'static Table)> {
    let stems = (1..).map(|copy| folder.join(format!("{}-{copy}", process::id())));
    let mut attempts =
        stems.map(|stem| File::create_new(stem.with_extension("counts")).map(|file| (stem, file)));
    let is_taken = |attempt: &io::Result<_>| {
        attempt.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists)
    };
    let (stem, file) = attempts.find(|attempt| !is_taken(attempt)).expect("some number is free")?;
    // SAFETY: the table has only counters.
    Ok((stem.with_extension("log"), unsafe { map(file) }?))
}

/// Fills a new file with zeros, and maps it.
///
/// # Safety
/// `T` must consist of atomic integers.
pub unsafe fn map<T>(mut file: File) -> io::Result<&'static T> {
    // Write the zeros instead of setting the length, because touching a hole on a full disk raises
    // SIGBUS.
    file.write_all(&vec![0; size_of::<T>()])?;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the file is that long and holds zeros, and the mapping stays until the caller undoes it.
    unsafe {
        let mapped = libc::mmap(
            ptr::null_mut(),
            size_of::<T>(),
            access,
            libc::MAP_SHARED,
            file.as_raw_fd(),
            0,
        );
        if mapped == libc::MAP_FAILED {
            Err(io::Error::last_os_error())
        } else {
            Ok(&*mapped.cast())
        }
    }
}

impl Log {
    fn table(&mut self) -> &'static Table {
        static FALLBACK: Table = Table {
            rows: [const { [const { AtomicU64::new(0) }; _] }; _],
            counters: [const { AtomicU64::new(0) }; _],
        };
        self.table.get_or_insert_with(|| {
            match env::var_os(FOLDER_VARIABLE).map(|folder| create(folder.as_ref())) {
                Some(Ok((path, table))) => {
                    self.path = Some(path);
                    table
                }
                Some(Err(error)) => {
                    eprintln!("streamgate: process {} cannot keep a log: {error}", process::id());
                    &FALLBACK
                }
                None => &FALLBACK,
            }
        })
    }

    /// Gives the code in `segment`, which belongs to the file at `path`, that file's counters.
    pub fn add_caller(&mut self, path: PathBuf, segment: Range<usize>, traits: Traits) -> Caller {
        let row = self.files.iter().position(|known| *known == path).unwrap_or_else(|| {
            self.files.push(path.clone());
            self.write(&Entry::Module { row: (self.files.len() - 1).min(MODULES - 1), path });
            self.files.len() - 1
        });
        let row = &self.table().rows[row.min(MODULES - 1)];
        let caller = Caller { start: segment.start, end: segment.end, row, traits };
        self.callers.push(caller);
        caller
    }

    #[inline]
    pub fn counter(&mut self, index: usize) -> &'static AtomicU64 {
        &self.table.unwrap_or_else(|| self.table()).counters[index]
    }

    /// The index of a counter that no finding has yet.
    pub fn new_counter(&mut self) -> Option<usize> {
        self.used_counters += 1;
        Some(Coverage::DroppedWarnings as usize + self.used_counters)
            .filter(|&index| index < FINDING_COUNTERS)
    }

    /// Counts one more. The state's lock makes an atomic addition needless.
    #[inline]
    pub fn cover(&mut self, what: Coverage) {
        let counter = self.counter(what as usize);
        counter.store(counter.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
    }

    /// The path of another file of this process, beside its log.
    pub fn path_with(&mut self, extension: &str) -> Option<PathBuf> {
        self.table();
        self.path.as_ref().map(|path| path.with_extension(extension))
    }

    /// The entry that stands for a Python function, file and line in a stack.
    pub fn python_frame(&mut self, key: (String, String, u32)) -> usize {
        let next = self.python_lines.len();
        let id = *self.python_lines.entry(key.clone()).or_insert(next);
        if id == next {
            let (function, file, line) = key;
            self.write(&Entry::PythonLine { id: id as u64, function, file, line });
        }
        PYTHON_FRAME | id
    }

    /// Appends an entry to the log, and returns whether that worked. A finding that cannot be
    /// logged goes to standard error.
    pub fn write(&mut self, entry: &Entry) -> bool {
        self.table();
        let line = serde_json::to_string(entry).unwrap_or_default() + "\n";
        let append =
            |path| File::options().create(true).append(true).open(path)?.write_all(line.as_bytes());
        let is_logged = self.path.as_ref().is_some_and(|path| append(path).is_ok());
        if !is_logged && matches!(entry, Entry::Counted { .. }) {
            self.counter(UNLOGGED).fetch_add(1, Ordering::Relaxed);
            eprint!("streamgate: {line}");
        }
        is_logged
    }
}
