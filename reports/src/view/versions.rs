//! Finds the oldest library version on which each case fails.

use super::{
    cell::guard_remark,
    table::{Table, Text, distinct},
};
use crate::{Cell, Outcome, Results};

/// The numbers in a version such as `HIP 7.2.53211`, for putting versions in order.
pub fn version_key(version: &str) -> Vec<u64> {
    version
        .split(|letter: char| !letter.is_ascii_digit())
        .filter_map(|number| number.parse().ok())
        .collect()
}

fn versions(cell: &Cell) -> [Option<&str>; 2] {
    ["runtime", "collectives"].map(|role| cell.version(role))
}

fn version_order(cell: &Cell) -> [Option<Vec<u64>>; 2] {
    versions(cell).map(|version| version.map(version_key))
}

fn describe(cell: &Cell) -> Text {
    let words = format!(
        "{} ({}){}",
        cell.stack(),
        versions(cell).into_iter().flatten().collect::<Vec<_>>().join(", "),
        guard_remark([cell])
    );
    Text { words, ..cell.status() }
}

/// A table of the cases that fail on some versions and pass on others: the oldest failing version,
/// and the passing versions before and after it. A version passes only if no build or repeat of it
/// fails. A library with no version is compared only with itself.
pub fn first_bad(results: &Results) -> Option<Table> {
    let judged =
        || results.subjects().filter(|cell| matches!(cell.outcome, Outcome::Pass | Outcome::Fail));
    let series = |cell: &Cell| {
        (
            cell.case.clone(),
            cell.env.clone(),
            cell.version("collectives").is_none().then(|| cell.rccl.clone()),
        )
    };
    let row = |key| {
        let mut cells: Vec<&Cell> = judged().filter(|cell| series(cell) == key).collect();
        cells.sort_by_key(|cell| version_order(cell));
        let failed = |cell: &&&Cell| cell.outcome == Outcome::Fail;
        let bad_versions = distinct(cells.iter().filter(failed).map(|cell| version_order(cell)));
        // A repeat that crashed early may have reported no version, so stacks are compared too.
        let bad_stacks = distinct(cells.iter().filter(failed).map(|cell| cell.stack()));
        cells.retain(|cell| {
            failed(&cell)
                || !bad_versions.contains(&version_order(cell))
                    && !bad_stacks.contains(&cell.stack())
        });
        let first = cells.iter().position(|cell| failed(&cell))?;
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
