//! The journal, through which a process reports to the harness. Entries are unbuffered, so a crash
//! loses none.

use std::{
    fmt,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::identity::Loaded;

/// The kinds of defect that a workload can show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Signature {
    /// An error or a crash in a communicator's first collective after a stream was destroyed.
    StaleStream,
    /// Work ran before earlier work that it had to follow.
    LostEdge,
    /// Work waited for something unrelated.
    FalseEdge,
    /// A result differs from the host's.
    WrongData,
    /// The cell passed its deadline.
    Hang,
    /// A rank died, or a call returned an error, anywhere else.
    Crash,
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One thing that a process reports.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Entry {
    /// The libraries in use. Written before the workload, and again after it.
    Loaded(Loaded),
    /// A defect, with a description of the evidence.
    Failure(Signature, String),
    /// A defect whose only evidence is wrong data, which means nothing if a kernel did not really run.
    Mismatch(Signature, String),
    /// The answer to a conformance question, or what a passing self-test saw.
    Answer(String),
    /// A condition for a pass was not proved, so the run is inconclusive. The text says which.
    Doubt(String),
    /// Failures with this signature prove nothing in this run, for the reason given.
    Void(Signature, String),
    /// The job cannot run on this stack, for the reason given.
    Unavailable(String),
    /// The collector cannot trace on this stack, for the reason given.
    Untraced(String),
    /// A fact that the run established, to be shown in reports.
    Note(String),
    /// Destroying a stream was seen to wait for its work.
    DestroyBlocks,
    /// Median nanoseconds to enqueue one launch, and for one collective from end to end.
    Timing {
        /// The host time inside the library's calls.
        enqueue_ns: u64,
        /// The time of a whole batch, including the final wait, divided by its length.
        collective_ns: u64,
    },
    /// Mean microseconds at one size.
    Latency {
        /// The message size.
        bytes: u64,
        /// The time of one operation across all the process's ranks.
        time_us: f64,
        /// The host time to enqueue one launch.
        enqueue_us: f64,
    },
    /// The process has begun the probe or the random program with this number.
    Began(u64),
    /// The sanitizer found something during the random program with this number.
    Suspect(u64),
    /// The stack lacks what the probe or the random program with this number needs.
    LeftOut(u64, String),
    /// What a launch-path probe showed, as the JSON that [`crate::paths`] reads back.
    Probed(serde_json::Value),
    /// The workload ran to its end.
    Done,
}

/// A process's current step, which the harness reads if the process crashes or hangs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    /// A description of the step.
    pub place: String,
    /// Whether set-up is over, so that an error is the stack's defect.
    pub running: bool,
    /// What an error, a crash or a stall here would mean.
    pub stage: Stage,
}

/// The kind of step that a process is in, which decides what a failure there means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// The process is making ordinary calls into the stack.
    #[default]
    Stack,
    /// The process is using a communicator or a stale handle for the first time since a stream was
    /// destroyed.
    AfterDestroy,
    /// The process is in a probe's bounded wait, or is computing on the host. A deadline that
    /// passes here is not a hang.
    OwnTime,
}

impl Position {
    /// The signature of an error or a crash here.
    pub fn signature(&self) -> Signature {
        if self.stage == Stage::AfterDestroy { Signature::StaleStream } else { Signature::Crash }
    }
}

fn path(scratch: &Path, process: u32, kind: &str) -> PathBuf {
    scratch.join(format!("{process}.{kind}"))
}

fn thread_path(scratch: &Path, process: u32, thread: usize) -> PathBuf {
    path(scratch, process, &format!("thread{thread}"))
}

/// The value on the first line of a file that is overwritten in place.
fn first_line<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_str(fs::read_to_string(path).ok()?.lines().next()?).ok()
}

/// Reads all that a process has reported so far. A truncated last line is left out. If the process
/// has several threads at work, the position says where each one stands.
pub fn read(scratch: &Path, process: u32) -> (Vec<Entry>, Option<Position>) {
    let entries = fs::read_to_string(path(scratch, process, "journal")).unwrap_or_default();
    let entries = entries.lines().map_while(|line| serde_json::from_str(line).ok()).collect();
    let thread = |number| {
        Some(format!(
            "thread {number}: {}",
            first_line::<String>(&thread_path(scratch, process, number))?
        ))
    };
    let threads: Vec<String> = (1..).map_while(thread).collect();
    let mut position: Option<Position> = first_line(&path(scratch, process, "position"));
    if let Some(position) = position.as_mut().filter(|_| !threads.is_empty()) {
        position.place += &format!(" [{}]", threads.join("; "));
    }
    (entries, position)
}

pub(crate) struct Journal {
    scratch: PathBuf,
    process: u32,
    entries: File,
    position_file: File,
    pub position: Position,
}

impl Journal {
    pub fn create(scratch: &Path, process: u32) -> io::Result<Self> {
        let [entries, position] =
            ["journal", "position"].map(|kind| File::create(path(scratch, process, kind)));
        Ok(Self {
            scratch: scratch.into(),
            process,
            entries: entries?,
            position_file: position?,
            position: Position::default(),
        })
    }

    pub fn write(&mut self, entry: Entry) -> io::Result<()> {
        self.append(&entry)
    }

    /// Writes an entry from any thread.
    pub fn append(&self, entry: &Entry) -> io::Result<()> {
        (&self.entries).write_all(&line(entry)?)
    }

    /// Overwrites the position file. A longer earlier position leaves bytes after the first
    /// newline, which the reader ignores.
    pub fn at(&mut self, place: &str, stage: Stage) -> io::Result<()> {
        place.clone_into(&mut self.position.place);
        self.position.stage = stage;
        self.position_file.write_all_at(&line(&self.position)?, 0)
    }

    /// Removes the positions of this many threads, which have all ended.
    pub fn forget_threads(&self, count: usize) -> io::Result<()> {
        (1..=count).try_for_each(|thread| {
            fs::remove_file(thread_path(&self.scratch, self.process, thread))
        })
    }
}

/// The current step of one of several threads that work at the same time. They count from 1.
pub(crate) struct ThreadPosition(File);

impl ThreadPosition {
    pub fn new(journal: &Journal, thread: usize) -> io::Result<Self> {
        File::create(thread_path(&journal.scratch, journal.process, thread)).map(Self)
    }

    pub fn at(&self, place: &str) -> io::Result<()> {
        self.0.write_all_at(&line(&place)?, 0)
    }
}

fn line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}
