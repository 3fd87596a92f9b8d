//! Reads and writes the top-level files of a result folder: `results.json` and the reports made
//! from it.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::Deserialize;

use crate::{
    Changes, Results, html, junit, markdown, spreadsheet, text::decode, view::ChangesView,
    write_atomically,
};

const RESULTS: &str = "results.json";

/// Everything that a report can be made from.
struct Sources<'a> {
    results: &'a Results,
    folder: &'a Path,
    /// The results of earlier runs, in any order.
    history: &'a [Results],
    /// What changed since the last of those.
    changes: Option<&'a ChangesView>,
}

/// Renders one report. An empty report is not written.
type Render = fn(&Sources<'_>) -> io::Result<String>;

/// Each report's file name and renderer. A new format needs one line here.
const FORMATS: [(&str, Render); 5] = [
    ("junit.xml", |sources| junit::render(sources.results)),
    ("summary.md", |sources| markdown::render(sources.results, sources.changes)),
    ("report.html", |sources| {
        html::render(sources.results, sources.folder, sources.history, sources.changes)
    }),
    ("cells.csv", |sources| spreadsheet::cells(sources.results)),
    ("samples.csv", |sources| spreadsheet::samples(sources.results)),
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

/// Writes one file atomically, unless `contents` is empty. With `durable`, the data is synced to
/// the disk first.
fn replace(
    folder: &Path,
    name: &str,
    contents: io::Result<String>,
    durable: bool,
) -> Result<(), Error> {
    let path = folder.join(name);
    let write = |contents: String| {
        if contents.is_empty() {
            return Ok(());
        }
        write_atomically(&path, |file| {
            file.write_all(contents.as_bytes())?;
            if durable { file.sync_data() } else { Ok(()) }
        })
    };
    contents.and_then(write).map_err(|cause| Error::Io { action: "write", path, cause })
}

/// Writes `results.json`, from which every report can be made again.
pub fn save_results(results: &Results, folder: &Path) -> Result<(), Error> {
    replace(
        folder,
        RESULTS,
        serde_json::to_string_pretty(results).map(|json| json + "\n").map_err(Into::into),
        true,
    )
}

/// Writes every report except `results.json`. With earlier runs in `history`, `report.html` shows a
/// trend, and both it and `summary.md` list what changed since the last.
pub fn save_reports(results: &Results, folder: &Path, history: &[Results]) -> Result<(), Error> {
    let changes = Changes::since(results, history).map(|changes| changes.view());
    let sources = Sources { results, folder, history, changes: changes.as_ref() };
    FORMATS.iter().try_for_each(|(name, render)| replace(folder, name, render(&sources), false))
}

/// Writes `results.json` and all the reports.
pub fn save(results: &Results, folder: &Path) -> Result<(), Error> {
    save_results(results, folder).and_then(|()| save_reports(results, folder, &[]))
}

/// Reads the results in `folder`.
pub fn load(folder: &Path) -> Result<Results, Error> {
    #[derive(Deserialize)]
    struct Versioned {
        schema: u32,
    }
    let path = folder.join(RESULTS);
    let text = &File::open(&path).and_then(decode).map_err(|cause| Error::Io {
        action: "read",
        path: path.clone(),
        cause,
    })?;
    let malformed = |cause| Error::Malformed { path: path.clone(), cause };
    match serde_json::from_str::<Versioned>(text).map_err(malformed)?.schema {
        Results::SCHEMA => serde_json::from_str(text).map_err(malformed),
        found => Err(Error::Schema { path, found }),
    }
}

/// Whether a run has saved anything in `folder`.
pub fn has_results(folder: &Path) -> bool {
    folder.join(RESULTS).exists()
}
