//! A result folder's top-level files.

use std::{
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use crate::{Results, html, junit, markdown};

const RESULTS: &str = "results.json";

type Render = fn(&Results) -> io::Result<String>;

/// To add a format, add its line here. The results come first, since the rest can be made from them.
const FORMATS: [(&str, Render); 4] = [
    (RESULTS, |results| Ok(serde_json::to_string_pretty(results)? + "\n")),
    ("junit.xml", junit::render),
    ("summary.md", markdown::render),
    ("report.html", html::render),
];

/// Why a result folder cannot be read or written.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("cannot {action} {path}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{path} is not a results file: {cause}")]
    Malformed { path: PathBuf, cause: serde_json::Error },
    #[error("{path} has schema {found}, and this release reads schema {}", Results::SCHEMA)]
    Schema { path: PathBuf, found: u32 },
}

/// Writes every report into `folder`. Each file is replaced whole or not at all.
///
/// A `results.json` that is already there is kept if `keep_results` is set: it may hold fields from
/// a later release.
pub fn save(results: &Results, folder: &Path, keep_results: bool) -> Result<(), Error> {
    FORMATS.iter().filter(|(name, _)| !keep_results || *name != RESULTS).try_for_each(
        |(name, render)| {
            let path = folder.join(name);
            let write = || {
                let mut draft = tempfile::Builder::new()
                    .permissions(Permissions::from_mode(0o666))
                    .tempfile_in(folder)?;
                draft.write_all(render(results)?.as_bytes())?;
                draft.persist(&path).map(drop).map_err(io::Error::from)
            };
            write().map_err(|cause| Error::Io { action: "write", path, cause })
        },
    )
}

/// Reads the results in `folder`.
pub fn load(folder: &Path) -> Result<Results, Error> {
    #[derive(Deserialize)]
    struct Versioned {
        schema: u32,
    }
    let path = folder.join(RESULTS);
    let text = fs::read_to_string(&path).map_err(|cause| Error::Io {
        action: "read",
        path: path.clone(),
        cause,
    })?;
    let text = text.trim_start_matches('\u{feff}');
    let malformed = |cause| Error::Malformed { path: path.clone(), cause };
    match serde_json::from_str::<Versioned>(text).map_err(malformed)?.schema {
        Results::SCHEMA => serde_json::from_str(text).map_err(malformed),
        found => Err(Error::Schema { path, found }),
    }
}
