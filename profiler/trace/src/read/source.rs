//! Finds the traces in a file, in standard input or in an archive.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::{
    archive::Archive,
    error::{ReadError, limit},
    foreign,
    input::Input,
    keep::Keep,
};
use crate::{Format, PackedTrace, Trace};

type Outcome = Result<PackedTrace, ReadError>;

/// The endings of the names of the CSV tables that one rocprofv3 run writes.
pub const ROCPROF_TABLES: [&str; 3] =
    ["kernel_trace.csv", "memory_copy_trace.csv", "hip_api_trace.csv"];
const ARCHIVE_ENDINGS: [&str; 4] = [".zip", ".tar", ".tgz", ".tzst"];

/// Whether a file's name has one of these endings, before that of its compression.
fn ends_with(path: &Path, endings: &[&str]) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
    endings.iter().any(|ending| name.ends_with(ending))
}

impl PackedTrace {
    /// Reads the file at `path`, or standard input for `-`, and calls `each` with its trace and an
    /// empty path. For an archive, it calls `each` with every file's trace and path in the archive.
    ///
    /// With `is_unasked`, as for a file found in a folder, an archive is opened only if it is named
    /// like one. A PyTorch checkpoint is a zip archive too.
    pub fn for_each_in(
        path: &Path,
        is_unasked: bool,
        keep: &Keep,
        each: &mut dyn FnMut(&Path, Outcome),
    ) {
        let is_stdin = path == Path::new("-");
        let input = if is_stdin { Input::new(io::stdin()) } else { Input::open(path) };
        let plain = Some(path).filter(|path| !is_stdin && path.is_file());
        let place = Place { name: path, member: PathBuf::new(), plain, is_unasked, depth: 0 };
        place.read(input, keep, each);
    }

    /// Whether the name says that the file is a trace, so that its content must be one.
    pub fn is_named_like_one(path: &Path) -> bool {
        ends_with(path, &[".json", ".db", ".rpd"]) || ends_with(path, &ROCPROF_TABLES)
    }
}

/// Where a stream of bytes comes from.
struct Place<'a> {
    name: &'a Path,
    /// Its path through the archives around it, and how many those are.
    member: PathBuf,
    depth: usize,
    plain: Option<&'a Path>,
    is_unasked: bool,
}

impl Place<'_> {
    fn read(
        self,
        input: Result<Input, ReadError>,
        keep: &Keep,
        each: &mut dyn FnMut(&Path, Outcome),
    ) {
        let input = match input {
            Ok(input) => input,
            Err(error) => return each(&self.member, Err(error)),
        };
        let plain = self.plain.filter(|_| !input.is_decoded);
        let may_open = !self.is_unasked || ends_with(self.name, &ARCHIVE_ENDINGS);
        let Some(archive) = Archive::of(input.head()).filter(|_| may_open) else {
            let outcome = super::read(input, plain, keep, None).map_err(|error| {
                match (foreign::by_name(self.name), error) {
                    (Some(advice), ReadError::Unknown(_) | ReadError::Malformed { .. }) => {
                        ReadError::Unknown(advice)
                    }
                    // Among the many files of an archive, some start like JSON by chance.
                    (_, ReadError::Malformed { cause, .. })
                        if self.depth > 0 && !PackedTrace::is_named_like_one(self.name) =>
                    {
                        ReadError::Other(cause)
                    }
                    (_, error) => error,
                }
            });
            return each(&self.member, outcome);
        };
        let outcome = if self.depth == limit::ARCHIVES {
            Err(io::Error::other(format!(
                "archives are nested deeper than the limit of {}",
                limit::ARCHIVES
            )))
        } else {
            archive.for_each_file(input, plain, |name, content| {
                let (member, depth) = (self.member.join(&name), self.depth + 1);
                let place = Place { name: &name, member, depth, plain: None, is_unasked: true };
                place.read(Input::new(content), keep, each);
            })
        };
        outcome.unwrap_or_else(|error| each(&self.member, Err(error.into())));
    }
}

/// The only trace that `read` finds. The tables of one rocprofv3 run count as one.
fn only_trace(read: impl FnOnce(&mut dyn FnMut(&Path, Outcome))) -> Result<Trace, ReadError> {
    let mut found: Result<Option<(PathBuf, PackedTrace)>, ReadError> = Ok(None);
    let run = |path: &Path| {
        let path = path.to_string_lossy();
        ROCPROF_TABLES.into_iter().find_map(|table| Some(path.rsplit_once(table)?.0.to_owned()))
    };
    read(&mut |member, outcome| match (&mut found, outcome) {
        (Err(_), _) => {}
        (_, Err(error)) if member == Path::new("") => found = Err(error),
        (_, Err(ReadError::Other(_))) => {}
        (_, Err(ReadError::Unknown(_))) if !PackedTrace::is_named_like_one(member) => {}
        (_, Err(error)) => {
            found = Err(io::Error::other(format!("{}: {error}", member.display())).into())
        }
        (Ok(None), Ok(trace)) => found = Ok(Some((member.into(), trace))),
        (Ok(Some((first, merged))), Ok(table))
            if table.header.format == Format::Rocprofv3Csv
                && run(member).is_some()
                && run(member) == run(first) =>
        {
            merged.append(table)
        }
        (Ok(Some((first, _))), Ok(_)) => {
            found = Err(ReadError::Io(io::Error::other(format!(
                "the archive holds several traces, such as {} and {}; extract it first",
                first.display(),
                member.display()
            ))))
        }
    });
    let (_, trace) = found?.ok_or_else(|| ReadError::Other("the archive holds none".into()))?;
    Ok(trace.unpack())
}

impl Trace {
    /// Reads the file at `path`, or standard input for `-`. An archive must hold one trace.
    pub fn open(path: &Path, keep: &Keep) -> Result<Self, ReadError> {
        only_trace(|each| PackedTrace::for_each_in(path, false, keep, each))
    }

    /// Reads a trace from a stream of bytes.
    pub fn read(file: impl Read + Send + 'static, keep: &Keep) -> Result<Self, ReadError> {
        let (name, member) = (Path::new(""), PathBuf::new());
        let place = Place { name, member, depth: 0, plain: None, is_unasked: false };
        only_trace(|each| place.read(Input::new(file), keep, each))
    }
}
