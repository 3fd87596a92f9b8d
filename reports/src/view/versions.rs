//! Where in a row of versions each case first fails.

use super::{Table, Text, distinct};
use crate::{Cell, Outcome, Results};

/// The numbers in a version such as `HIP 7.2.53211`, for putting versions in order.
pub fn version_key(version: &str) -> Vec<u64> {
    version
        .split(|letter: char| !letter.is_ascii_digit())
        .filter_map(|number| number.parse().ok())
        .collect()
}

fn version<'a>(cell: &'a Cell, role: &str) -> Option<&'a str> {
    cell.libraries.iter().find(|library| library.role == role)?.version.as_deref()
}

fn versions(cell: &Cell) -> [Option<&str>; 2] {
    [version(cell, "runtime"), version(cell, "collectives")]
}

fn describe(cell: &Cell) -> Text {
    let words = format!(
        "{} ({})",
        cell.stack(),
        versions(cell).into_iter().flatten().collect::<Vec<_>>().join(", ")
    );
    Text { words, ..cell.status() }
}

/// For each case that fails on some versions and passes on others: the oldest that fails, and its
/// neighbours that pass. A library with no version is compared with itself alone.
pub fn first_bad(results: &Results) -> Option<Table> {
    let judged =
        || results.subjects().filter(|cell| matches!(cell.outcome, Outcome::Pass | Outcome::Fail));
    let series = |cell: &Cell| {
        (
            cell.case.clone(),
            cell.env.clone(),
            version(cell, "collectives").is_none().then(|| cell.rccl.clone()),
        )
    };
    let row = |key| {
        let mut cells: Vec<&Cell> = judged().filter(|cell| series(cell) == key).collect();
        cells.sort_by_key(|cell| versions(cell).map(|version| version.map(version_key)));
        let first = cells.iter().position(|cell| cell.outcome == Outcome::Fail)?;
        let (before, after) = (
            cells[..first].last(),
            cells[first..].iter().find(|cell| cell.outcome == Outcome::Pass),
        );
        let shown = |cell: Option<&&Cell>| cell.map_or("-".into(), |cell| describe(cell));
        before.or(after).map(|_| {
            vec![
                cells[first].case.as_str().into(),
                shown(before),
                describe(cells[first]),
                shown(after),
            ]
        })
    };
    let rows: Vec<_> = distinct(judged().map(series)).into_iter().filter_map(row).collect();
    let header = ["case", "last good", "first bad", "good again"].map(Into::into).into();
    (!rows.is_empty()).then(|| Table {
        title: "First bad version".into(),
        header,
        rows,
        footnote: None,
    })
}
