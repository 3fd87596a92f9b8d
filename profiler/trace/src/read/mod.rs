//! Reads any trace file. Its format and compression are detected from its content, never from its
//! name.

mod archive;
mod chrome;
mod compression;
mod error;
mod fields;
mod foreign;
mod input;
mod json;
mod keep;
mod kineto;
mod layout;
mod numbers;
mod pipe;
mod rocpd;
mod rocprof;
mod rocprof_csv;
mod rocprof_json;
mod rpd;
mod skim;
mod source;
mod vocabulary;

pub use error::ReadError;
pub(crate) use input::Input;
pub use keep::Keep;
pub(crate) use kineto::ValueRanges;
pub use source::ROCPROF_TABLES;

use self::{archive::Archive, error::Result, json::Scanner};
use crate::{PackedTrace, spool};

/// Decodes `input`, detects its format from the first bytes, and runs that format's reader. `plain`
/// is the file's path, if it is an ordinary file with just this content.
pub(crate) fn read(
    input: Input,
    plain: Option<&std::path::Path>,
    keep: &Keep,
    ranges: Option<&mut ValueRanges>,
) -> std::result::Result<PackedTrace, ReadError> {
    let input = input.decoded();
    let (is_decoded, text) = (input.is_decoded, input.head().trim_ascii_start());
    if let Some(advice) = foreign::by_content(input.head()) {
        return Err(ReadError::Unknown(advice));
    } else if Archive::of(input.head()).is_some() {
        return Err(ReadError::Other(
            "it is an archive, whose files must be extracted first".into(),
        ));
    }
    let after_bracket = text.get(1..).unwrap_or_default().trim_ascii_start();
    let result = match (text.first(), after_bracket.first()) {
        (Some(b'{'), _) | (Some(b'['), Some(b'{' | b']' | b'[') | None) => {
            read_json(Scanner::new(input), keep, ranges)
        }
        _ if text.starts_with(&spool::MAGIC[..7]) => Err(ReadError::Spool.into()),
        _ if text.starts_with(rocpd::MAGIC) => rocpd::read(input, plain, keep),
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

fn read_json(
    mut json: Scanner,
    keep: &Keep,
    ranges: Option<&mut ValueRanges>,
) -> Result<PackedTrace> {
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
    let mut trace = rocprof.or_else(|| kineto.finish()).ok_or_else(absent)?;
    trace.facts.lenient_json = json.lenient;
    Ok(trace)
}
