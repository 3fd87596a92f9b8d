//! Reads any trace file. Its format and compression are detected from its content, never from its
//! name.

mod error;
mod input;
mod json;
mod keep;
mod kineto;
mod numbers;
mod rocpd;
mod rocprof;
mod rocprof_csv;
mod rocprof_json;

use std::{io::Read, path::Path};

pub use error::ReadError;
pub(crate) use input::Input;
pub use keep::Keep;
pub(crate) use kineto::ValueRanges;

use self::{error::Result, json::Scanner};
use crate::{Trace, spool};

impl Trace {
    /// Reads the file at `path`.
    pub fn open(path: &Path, keep: &Keep) -> std::result::Result<Self, ReadError> {
        read(Input::open(path)?, Some(path), keep, None)
    }

    /// Reads a trace from a stream of bytes.
    pub fn read(
        file: impl Read + Send + 'static,
        keep: &Keep,
    ) -> std::result::Result<Self, ReadError> {
        read(Input::new(file)?, None, keep, None)
    }
}

/// Decodes `input`, detects its format from the first bytes, and runs that format's reader.
pub(crate) fn read(
    input: Input,
    path: Option<&Path>,
    keep: &Keep,
    ranges: Option<&mut ValueRanges>,
) -> std::result::Result<Trace, ReadError> {
    let input = input.decoded();
    let (is_decoded, text) = (input.is_decoded, input.head().trim_ascii_start());
    let after_bracket = text.get(1..).unwrap_or_default().trim_ascii_start();
    let result = match (text.first(), after_bracket.first()) {
        (Some(b'{'), _) | (Some(b'['), Some(b'{' | b']' | b'[') | None) => {
            read_json(Scanner::new(input), keep, ranges)
        }
        _ if text.starts_with(&spool::MAGIC[..7]) => Err(ReadError::Spool.into()),
        _ if text.starts_with(rocpd::MAGIC) => {
            // SQLite needs a file that it can seek in.
            let plain = path.filter(|path| !is_decoded && path.is_file());
            rocpd::read(input, plain, keep)
        }
        (None, _) if input.is_whole() => Err(ReadError::Unknown("the file is empty").into()),
        (None, _) => read_json(Scanner::new(input), keep, ranges),
        _ => rocprof_csv::read(input, keep),
    };
    result.map_err(|error| match *error {
        ReadError::Malformed { offset, cause, .. } => {
            ReadError::Malformed { offset, decoded: is_decoded, cause }
        }
        error => error,
    })
}

fn read_json(mut json: Scanner, keep: &Keep, ranges: Option<&mut ValueRanges>) -> Result<Trace> {
    let (mut kineto, mut rocprof) = (kineto::Reader::new(keep, ranges), None);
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
