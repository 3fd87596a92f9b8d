//! `report.html`: one file that needs no network and no script. The template escapes every value.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use askama::Template;

use crate::{
    Cell, Outcome, Results,
    charts::{self, Figure, Shape},
    page_table::{has_long_word, is_sentence, least_width},
    text::{counted, one_line},
    view::{self, ChangesView, Table, Text},
};

/// The page shows this many bytes from the end of each log.
const LOG_BYTES: i64 = 4 << 10;
/// The page shows at most this many logs of each cell.
const MOST_LOGS: usize = 4;
/// If more cells than this need attention, each shows its details only on request.
const MOST_OPEN_CELLS: usize = 8;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    results: &'a Results,
    headline: Text,
    changes: Option<&'a ChangesView>,
    caveats: Vec<String>,
    parts: Vec<Part>,
    groups: Vec<Group<'a>>,
}

/// Cells of one kind, such as the failures.
struct Group<'a> {
    title: &'static str,
    /// Whether the list of the cells is shown at first, and whether their details are.
    is_open: bool,
    are_cells_open: bool,
    /// Each cell, with the file name and the last lines of each of its logs.
    cells: Vec<(&'a Cell, Vec<(String, String)>)>,
}

/// One section of the page.
enum Part {
    Table(Table),
    /// A table that is shown only on request.
    FoldedTable(Table),
    Figure(Figure),
    /// A heading, and text to be shown as it is.
    Listing(String, String),
}

/// Reads the name and the last lines of each of a cell's first few logs.
fn logs(cell: &Cell, folder: &Path) -> Vec<(String, String)> {
    let entries = cell
        .folder_in(folder)
        .and_then(|folder| fs::read_dir(folder).ok())
        .into_iter()
        .flatten()
        .flatten();
    let is_log = |entry: &fs::DirEntry| {
        entry.path().extension().is_some_and(|ending| ending == "log")
            && entry.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
    };
    let mut paths: Vec<_> = entries.filter(is_log).map(|entry| entry.path()).collect();
    paths.sort();
    let end = |path: PathBuf| {
        let (mut file, mut bytes) = (File::open(&path).ok()?, Vec::new());
        // The seek fails on a file that is shorter than this, and then the whole file is read.
        let _ = file.seek(SeekFrom::End(-LOG_BYTES));
        file.take(LOG_BYTES as u64).read_to_end(&mut bytes).ok()?;
        let text =
            String::from_utf8_lossy(&bytes).lines().map(one_line).collect::<Vec<_>>().join("\n");
        Some((path.file_name()?.to_string_lossy().into(), text))
    };
    paths.into_iter().take(MOST_LOGS).filter_map(end).collect()
}

/// Sorts the cells into groups. Those that decide the verdict come first.
fn groups<'a>(results: &'a Results, folder: &Path) -> Vec<Group<'a>> {
    const TITLES: [&str; 4] = [
        "Failed or without a verdict",
        "Excused or skipped",
        "Passed",
        "Controls that were caught",
    ];
    let index_of = |cell: &Cell| match cell.needs_attention() {
        true if cell.excused.is_some()
            || cell.outcome == Outcome::Skip && !cell.required && !cell.control =>
        {
            1
        }
        true => 0,
        false => 2 + usize::from(cell.control),
    };
    let group = |(index, title)| {
        let own = results.cells.iter().filter(|cell| index_of(cell) == index);
        let mut cells: Vec<_> = own.map(|cell| (cell, logs(cell, folder))).collect();
        cells.sort_by_key(|(cell, _)| {
            (cell.outcome != Outcome::Fail, cell.outcome == Outcome::Skip)
        });
        let are_cells_open = index == 0 && cells.len() <= MOST_OPEN_CELLS;
        Group { title, is_open: index == 0, are_cells_open, cells }
    };
    TITLES.into_iter().enumerate().map(group).filter(|group| !group.cells.is_empty()).collect()
}

/// A table of the start time and the verdict of each run.
fn history(runs: &[&Results]) -> Table {
    let row = |run: &&Results| vec![run.started.as_str().into(), view::headline(run)];
    Table {
        title: "Runs".into(),
        header: ["started", "verdict"].map(Into::into).into(),
        rows: runs.iter().map(row).collect(),
        footnote: None,
    }
}

pub fn render(
    results: &Results,
    folder: &Path,
    earlier: &[Results],
    changes: Option<&ChangesView>,
) -> io::Result<String> {
    let mut parts: Vec<_> = view::verdict_tables(results).into_iter().map(Part::Table).collect();
    if !earlier.is_empty() {
        let mut runs = view::distinct(earlier.iter().chain([results]));
        runs.sort_by_key(|run| &run.started);
        parts.extend(
            charts::trend(&runs).into_iter().map(Part::Figure).chain([Part::Table(history(&runs))]),
        );
    }
    let grids = view::path_grids(results);
    let part = if grids.len() > 1 { Part::FoldedTable } else { Part::Table };
    parts.extend(grids.into_iter().map(part));
    parts.extend(charts::timelines(results, folder).into_iter().map(Part::Figure));
    for (table, latencies) in view::comparisons(results) {
        parts.push(Part::Table(table));
        parts.extend(latencies.into_iter().map(|latency| Part::Figure(charts::latency(latency))));
    }
    for cell in results.subjects() {
        let findings = cell.sanitizer.iter().flat_map(|sanitized| &sanitized.findings);
        parts.extend(findings.map(|finding| {
            Part::Listing(format!("Sanitizer: {}", cell.title()), finding.to_string())
        }));
    }
    parts.extend(
        view::detail_tables(results).into_iter().chain(view::libraries(results)).map(Part::Table),
    );
    Page {
        results,
        headline: view::headline(results),
        changes,
        caveats: view::caveats(results),
        parts,
        groups: groups(results, folder),
    }
    .render()
    .map_err(io::Error::other)
}
