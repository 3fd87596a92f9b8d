//! The process's log and its memory-mapped counters, in the format of [`streamgate_hazards::log`].

use std::{
    collections::{HashMap, HashSet},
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
    log::{COUNTS, Count, Entry, FOLDER_VARIABLE, MODULES, TALLIES, UNLOGGED},
};

type Row = [AtomicU64; COUNTS];
/// A fault that repeats is reported once. All frames count, since a suppression may name any of them.
pub type Place = (Kind, Vec<usize>);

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
    pub callers: Vec<Caller>,
    pub reported: HashSet<Place>,
    pub suspected: HashMap<Place, &'static AtomicU64>,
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
    pub fn holds(&self, address: usize) -> bool {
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

    /// Gives the code in `segment`, which belongs to the file at `path`, that file's counters.
    pub fn add_caller(&mut self, path: PathBuf, segment: Range<usize>) -> Caller {
        let row = self.files.iter().position(|known| *known == path).unwrap_or_else(|| {
            self.files.push(path.clone());
            self.write(&Entry::Module { row: (self.files.len() - 1).min(MODULES - 1), path });
            self.files.len() - 1
        });
        let row = &self.table().rows[row.min(MODULES - 1)];
        let caller = Caller { start: segment.start, end: segment.end, row };
        self.callers.push(caller);
        caller
    }

    pub fn tally(&mut self, index: usize) -> &'static AtomicU64 {
        &self.table().tallies[index]
    }

    /// Returns whether it was logged. A finding that cannot be goes to standard error.
    pub fn write(&mut self, entry: &Entry) -> bool {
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
