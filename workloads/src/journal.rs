//! What a process tells the harness. Each entry is written at once, so a crash loses none.

use std::{
    fmt,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::identity::Loaded;

/// The kinds of defect that a workload can show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Signature {
    /// An error or a crash in a communicator's first collective after a stream was destroyed.
    StaleStream,
    /// Work overtook what it had to follow.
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
    /// A defect, and the evidence.
    Failure(Signature, String),
    /// A defect whose only evidence is wrong data, which means nothing if a kernel did not really run.
    Mismatch(Signature, String),
    /// What the runtime did, for a conformance question.
    Answer(String),
    /// Something that a pass depends on was not proved.
    Doubt(String),
    /// Failures with this signature prove nothing in this run, and why.
    Void(Signature, String),
    /// The job cannot run on this stack, and why.
    Unavailable(String),
    /// The collector cannot trace here, and why.
    Untraced(String),
    /// Something that was proved, for the reader.
    Note(String),
    /// Destroying a stream was seen to wait for its work.
    DestroyBlocks,
    /// Median nanoseconds to enqueue one launch, and for one collective from end to end.
    Timing {
        /// On the host, inside the library's calls.
        enqueue_ns: u64,
        /// In a batch that is then waited for.
        collective_ns: u64,
    },
    /// Mean microseconds at one size.
    Latency {
        /// The size.
        bytes: u64,
        /// For one operation of all the process's ranks.
        time_us: f64,
        /// On the host, for one launch.
        enqueue_us: f64,
    },
    /// The workload ran to its end.
    Done,
}

/// Where a process is, for the case that it never says more.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    /// In words.
    pub place: String,
    /// Whether set-up is over, so that an error is the stack's defect.
    pub running: bool,
    /// What an error, a crash or a stall here would mean.
    pub stage: Stage,
}

/// What a process is busy with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// Calls into the stack.
    #[default]
    Stack,
    /// The first use of a communicator, or of a stale handle, since a stream was destroyed.
    AfterDestroy,
    /// A probe's own bounded wait, or work on the host. A deadline that passes here is no hang.
    OwnTime,
}

impl Position {
    /// The signature of an error or a crash here.
    pub fn signature(&self) -> Signature {
        if self.stage == Stage::AfterDestroy { Signature::StaleStream } else { Signature::Crash }
    }
}

fn paths(scratch: &Path, process: u32) -> [PathBuf; 2] {
    ["journal", "position"].map(|kind| scratch.join(format!("{process}.{kind}")))
}

/// All that a process has reported so far. A last line that was cut short is left out.
pub fn read(scratch: &Path, process: u32) -> (Vec<Entry>, Option<Position>) {
    let [entries, position] =
        paths(scratch, process).map(|path| fs::read_to_string(path).unwrap_or_default());
    let entries = entries.lines().map_while(|line| serde_json::from_str(line).ok()).collect();
    (entries, position.lines().next().and_then(|line| serde_json::from_str(line).ok()))
}

pub(crate) struct Journal {
    entries: File,
    position_file: File,
    pub position: Position,
}

impl Journal {
    pub fn create(scratch: &Path, process: u32) -> io::Result<Self> {
        let [entries, position] = paths(scratch, process).map(File::create);
        Ok(Self { entries: entries?, position_file: position?, position: Position::default() })
    }

    pub fn write(&mut self, entry: Entry) -> io::Result<()> {
        self.entries.write_all(&line(&entry)?)
    }

    /// Overwrites the position. Whatever a longer one leaves behind lies after the first newline.
    pub fn at(&mut self, place: &str, stage: Stage) -> io::Result<()> {
        place.clone_into(&mut self.position.place);
        self.position.stage = stage;
        self.position_file.write_all_at(&line(&self.position)?, 0)
    }
}

fn line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}
