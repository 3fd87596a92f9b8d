//! The launch paths that were probed on each stack: as a list, as a grid, and those that failed.

use std::collections::BTreeMap;

use super::table::{Table, Text, Tone, distinct};
use crate::{
    Cell, Outcome, Results,
    paths::{Paths, Row},
};

/// All launch-path cells of one stack, added up.
struct Coverage<'a> {
    stack: String,
    cells: Vec<&'a Cell>,
    collectives: &'a [String],
    rows: Vec<Row>,
}

fn add(sums: &mut Vec<u32>, terms: &[u32]) {
    sums.resize(sums.len().max(terms.len()), 0);
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum = sum.saturating_add(*term));
}

fn coverages(results: &Results) -> Vec<Coverage<'_>> {
    let is_of_paths = |cell: &&Cell| {
        cell.repeat == 0 && (cell.paths.is_some() || cell.case.starts_with(Paths::PREFIX))
    };
    let all: Vec<&Cell> = results.subjects().filter(is_of_paths).collect();
    let coverage = |stack: String| {
        let cells: Vec<&Cell> = all.iter().copied().filter(|cell| cell.stack() == stack).collect();
        let paths = || cells.iter().filter_map(|cell| cell.paths.as_ref());
        let mut rows: BTreeMap<_, Row> = BTreeMap::new();
        for row in paths().flat_map(|paths| &paths.grid) {
            let empty = || Row { passed: Vec::new(), failed: Vec::new(), ..row.clone() };
            let sum = rows.entry((row.order, &row.dimension, &row.value)).or_insert_with(empty);
            add(&mut sum.passed, &row.passed);
            add(&mut sum.failed, &row.failed);
        }
        let collectives = &paths().next()?.collectives;
        Some(Coverage { stack, collectives, rows: rows.into_values().collect(), cells })
    };
    distinct(all.iter().map(|cell| cell.stack())).into_iter().filter_map(coverage).collect()
}

fn was_probed(row: &Row) -> bool {
    !row.passed.is_empty() || !row.failed.is_empty()
}

impl Coverage<'_> {
    /// The counts of probes, and each value or case that was out of reach, with the reason.
    fn footnote(&self) -> String {
        let sum = |count: fn(&Paths) -> u32| {
            self.cells
                .iter()
                .filter_map(|cell| cell.paths.as_ref())
                .map(|paths| u64::from(count(paths)))
                .sum::<u64>()
        };
        let (probes, passed, failed) =
            (sum(|paths| paths.probes), sum(|paths| paths.passed), sum(|paths| paths.failed));
        let values = self.rows.iter().filter(|row| !was_probed(row));
        let values = values.filter_map(|row| {
            Some((format!("{} {}", row.dimension, row.value), row.out_of_reach.as_ref()?))
        });
        let skipped = self.cells.iter().filter(|cell| cell.outcome == Outcome::Skip);
        let lines = values.chain(skipped.map(|cell| (cell.case.clone(), &cell.detail)));
        let lines: String =
            lines.map(|(what, why)| format!("\nOut of reach: {what}, since {why}.")).collect();
        format!("Of {probes} probes, {passed} passed and {failed} failed.{lines}")
    }

    fn list(&self) -> Table {
        let probed = |&column: &usize| {
            self.rows.iter().any(|row| {
                [&row.passed, &row.failed]
                    .iter()
                    .any(|counts| counts.get(column).is_some_and(|&count| count > 0))
            })
        };
        let collectives = (0..self.collectives.len())
            .filter(probed)
            .map(|column| ("collective", &self.collectives[column]));
        let values = self
            .rows
            .iter()
            .filter(|row| was_probed(row))
            .map(|row| (row.dimension.as_str(), &row.value));
        let all: Vec<_> = collectives.chain(values).collect();
        let line = |of_one: &[(&str, &String)]| {
            vec![
                of_one[0].0.into(),
                Vec::from_iter(of_one.iter().map(|(_, value)| value.as_str())).join(", ").into(),
            ]
        };
        Table {
            title: format!("Launch paths on {}", self.stack),
            header: ["dimension", "probed"].map(Into::into).into(),
            rows: all.chunk_by(|one, next| one.0 == next.0).map(line).collect(),
            footnote: Some(self.footnote()),
        }
    }

    fn grid(&self) -> Table {
        let line = |row: &Row| {
            let place = |column: usize| {
                let (words, tone) = match [&row.passed, &row.failed]
                    .map(|counts| counts.get(column).copied().unwrap_or(0))
                {
                    [0, 0] if row.out_of_reach.is_some() && !was_probed(row) => {
                        ("out of reach".into(), Tone::Unsure)
                    }
                    [0, 0] => ("-".into(), Tone::Quiet),
                    [passed, 0] => (passed.to_string(), Tone::Good),
                    [passed, failed] => {
                        (format!("FAIL {failed} of {}", passed.saturating_add(failed)), Tone::Bad)
                    }
                };
                Text { words, tone, cell: None }
            };
            [&row.dimension, &row.value]
                .map(Text::from)
                .into_iter()
                .chain((0..self.collectives.len()).map(place))
                .collect()
        };
        let legend = "A number counts the calls in probes that passed, on either side of the switch. A failure is marked where it \
            depends on the row or on the column. A dash means that there is no such call, or that none was probed.";
        Table {
            title: format!("Launch paths on {}", self.stack),
            header: ["dimension", "value"]
                .map(Into::into)
                .into_iter()
                .chain(self.collectives.iter().cloned())
                .collect(),
            rows: self.rows.iter().map(line).collect(),
            footnote: Some(format!("{legend}\n{}", self.footnote())),
        }
    }
}

/// For each stack, the values that were probed in each dimension.
pub fn path_lists(results: &Results) -> Vec<Table> {
    coverages(results).iter().map(Coverage::list).collect()
}

/// For each stack, the grid of values and collectives.
pub fn path_grids(results: &Results) -> Vec<Table> {
    coverages(results).iter().map(Coverage::grid).collect()
}

/// Each condition that any launch-path case found, once for each stack, with the first scenario for it.
pub fn failing_paths(results: &Results) -> Option<Table> {
    let (mut seen, mut rows) = (Vec::new(), Vec::new());
    for cell in results.subjects() {
        for found in cell.paths.iter().flat_map(|paths| &paths.conditions) {
            let key = (cell.stack(), &found.signature, &found.condition);
            if !seen.contains(&key) {
                let tone = if cell.excused.is_some() { Tone::Quiet } else { Tone::Bad };
                let signature =
                    Text { words: found.signature.clone(), tone, cell: Some(cell.id.clone()) };
                let scenario = found
                    .scenario
                    .as_ref()
                    .map_or_else(String::new, |file| format!("{}/{file}", cell.id));
                rows.push(vec![
                    cell.stack().into(),
                    signature,
                    found.condition.as_str().into(),
                    scenario.into(),
                ]);
                seen.push(key);
            }
        }
    }
    (!rows.is_empty()).then(|| Table {
        title: "Launch paths that fail".into(),
        header: ["stack", "failure", "where", "scenario"].map(Into::into).into(),
        rows,
        footnote: Some("Each scenario is in the result folder. `streamgate run FILE` runs it, with the stack's options.".into()),
    })
}
