//! Reads any trace file. Its format and compression are told by content, never by name.

mod input;
mod json;
mod kineto;
mod numbers;
mod rocpd;
mod rocprof;
mod rocprof_csv;
mod rocprof_json;

use std::{
    collections::BTreeSet,
    io::{self, Read},
    path::Path,
};

use foldhash::HashSet;
pub(crate) use input::Input;
pub(crate) use kineto::Places;

use self::json::Scanner;
use crate::{GpuKind, Name, Trace, spool};

/// The limits on a file. Past one it is refused at once.
mod limit {
    /// After decompression.
    pub const BYTES: u64 = 256 << 30;
    /// Of one string, number or line of CSV.
    pub const TOKEN_BYTES: usize = 16 << 20;
    pub const NESTING: u32 = 100;
    /// Of those that are kept in memory.
    pub const EVENTS: usize = 50_000_000;
    /// Deflate tops out at 1032 to 1, on one repeated byte. Traces stay below 100.
    pub const EXPANSION: u64 = 900;
    pub const EXPANSION_JUDGED_AFTER: u64 = 128 << 20;
}

/// Why a file could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The file could not be opened.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is cut off, malformed or past a limit.
    #[error("{cause}, at byte {offset}{}", if *.decoded { " of the decoded data" } else { "" })]
    Malformed {
        /// Counted from 0.
        offset: u64,
        /// Whether `offset` counts bytes after decompression or decoding, and not those of the file.
        decoded: bool,
        /// In words.
        cause: String,
    },
    /// It is whole JSON, CSV or SQLite, but of some other thing.
    #[error("it is not a trace: {0}")]
    Other(String),
    /// It is in no known format.
    #[error("{0}, at byte 0; traces are Kineto's JSON, or rocprofv3's JSON, CSV or rocpd")]
    Unknown(&'static str),
    /// It is the collector's spool.
    #[error(
        "it is a recording that was never made into a trace; `streamgate trace repair` does that"
    )]
    Spool,
}

/// Boxed, so that the scanner's results stay in registers.
type Result<T> = std::result::Result<T, Box<ReadError>>;

fn malformed(offset: u64, cause: impl Into<String>) -> Box<ReadError> {
    Box::new(ReadError::Malformed { offset, decoded: false, cause: cause.into() })
}

/// What to keep besides GPU events, launches and their arrows. Memory grows with what is kept.
#[derive(Clone, Debug)]
pub enum Keep {
    /// The annotations with these names.
    Annotations(BTreeSet<String>),
    /// Every call and annotation.
    Everything,
}

impl Default for Keep {
    fn default() -> Self {
        Self::Annotations(BTreeSet::new())
    }
}

impl Keep {
    fn annotation(&self, name: &str) -> bool {
        match self {
            Self::Annotations(names) => names.contains(name),
            Self::Everything => true,
        }
    }

    fn call(&self, name: &str) -> bool {
        matches!(self, Self::Everything)
            || GpuKind::issued_by(name).is_some()
            || ["Launch", "StreamDestroy"].iter().any(|part| name.contains(part))
    }
}

/// Keeps each distinct name once.
#[derive(Default)]
struct Names(HashSet<Name>);

impl Names {
    fn get(&mut self, text: &str) -> Name {
        self.0.get(text).cloned().unwrap_or_else(|| {
            let name = Name::from(text);
            self.0.insert(name.clone());
            name
        })
    }
}

impl Trace {
    /// Reads the file at `path`.
    pub fn open(path: &Path, keep: &Keep) -> std::result::Result<Self, ReadError> {
        read(Input::open(path)?, Some(path), keep, None)
    }

    /// Reads a file's bytes.
    pub fn read(
        file: impl Read + Send + 'static,
        keep: &Keep,
    ) -> std::result::Result<Self, ReadError> {
        read(Input::new(file)?, None, keep, None)
    }

    fn require_room(&self, offset: u64) -> Result<()> {
        if self.gpu.len() + self.calls.len() + self.annotations.len() + self.arrows.len()
            < limit::EVENTS
        {
            return Ok(());
        }
        Err(malformed(
            offset,
            format!("there are more than {} GPU, launch and arrow events", limit::EVENTS),
        ))
    }
}

pub(crate) fn read(
    input: Input,
    path: Option<&Path>,
    keep: &Keep,
    places: Option<&mut Places>,
) -> std::result::Result<Trace, ReadError> {
    let input = input.decoded();
    let (is_decoded, text) = (input.is_decoded, input.head().trim_ascii_start());
    let after_bracket = text.get(1..).unwrap_or_default().trim_ascii_start();
    let result = match (text.first(), after_bracket.first()) {
        (Some(b'{'), _) | (Some(b'['), Some(b'{' | b']' | b'[') | None) => {
            read_json(Scanner::new(input), keep, places)
        }
        _ if text.starts_with(&spool::MAGIC[..7]) => Err(ReadError::Spool.into()),
        _ if text.starts_with(rocpd::MAGIC) => {
            // SQLite needs a file that it can seek in.
            let plain = path.filter(|path| !is_decoded && path.is_file());
            rocpd::read(input, plain, keep)
        }
        (None, _) if input.is_whole() => Err(ReadError::Unknown("the file is empty").into()),
        (None, _) => read_json(Scanner::new(input), keep, places),
        _ => rocprof_csv::read(input, keep),
    };
    result.map_err(|error| match *error {
        ReadError::Malformed { offset, cause, .. } => {
            ReadError::Malformed { offset, decoded: is_decoded, cause }
        }
        error => error,
    })
}

fn read_json(mut json: Scanner, keep: &Keep, places: Option<&mut Places>) -> Result<Trace> {
    let (mut kineto, mut rocprof) = (kineto::Reader::new(keep, places), None);
    if json.peek()? == b'[' {
        kineto.events(&mut json)?;
    } else {
        json.object(|json, key| match key {
            b"rocprofiler-sdk-tool" => {
                rocprof_json::read(json, keep).map(|trace| rocprof = Some(trace))
            }
            _ => kineto.member(json, key),
        })?;
    }
    json.end()?;
    let absent = || {
        ReadError::Other(
            "this JSON has no trace events, in `traceEvents` or `rocprofiler-sdk-tool`".into(),
        )
    };
    Ok(rocprof.or_else(|| kineto.finish()).ok_or_else(absent)?)
}
