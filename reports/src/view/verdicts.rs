//! The table of a sweep for a pull request: each tree or build, its RCCL's version, and its verdict.

use std::cmp::Reverse;

use super::{
    cell::guard_remark,
    headings::stack_names,
    table::{Table, Text, Tone, distinct},
    versions::version_key,
};
use crate::{Cell, Outcome, Results};

/// A row names this many of its cases that did not pass.
const MOST_CASES_NAMED: usize = 4;

/// One stack's row.
struct Row<'a> {
    stack: String,
    heading: String,
    cells: Vec<&'a Cell>,
}

/// Names the cases of `cells`, each with its kind of failure.
fn name_cases(cells: &[&Cell]) -> String {
    let mut cases = distinct(cells.iter().map(|cell| match &cell.signature {
        Some(signature) => format!("{} ({signature})", cell.case),
        None => cell.case.clone(),
    }));
    if cases.len() > MOST_CASES_NAMED {
        let more = cases.split_off(MOST_CASES_NAMED).len();
        cases.push(format!("and {more} more"));
    }
    cases.join(", ")
}

impl Row<'_> {
    /// The version that any of the cells reported, since a rank that crashed early reported none.
    fn version(&self, role: &str) -> Option<String> {
        let versions = distinct(self.cells.iter().filter_map(|cell| cell.version(role)));
        (!versions.is_empty()).then(|| versions.join(", "))
    }

    fn library_version(&self) -> String {
        let mut files = self.cells.iter().flat_map(|cell| &cell.libraries);
        match files.any(|file| file.role == "collectives" && file.stand_in) {
            true => "stand-in".into(),
            false => self.version("collectives").unwrap_or("unknown".into()),
        }
    }

    fn cells_that(&self, test: impl Fn(&Cell) -> bool) -> Vec<&Cell> {
        self.cells.iter().copied().filter(|cell| test(cell)).collect()
    }

    /// How many cases passed, and how many were skipped.
    fn coverage(&self) -> String {
        let [passed, skipped] = [Outcome::Pass, Outcome::Skip].map(|outcome| {
            let cells = self.cells.iter().filter(|cell| cell.outcome == outcome);
            distinct(cells.map(|cell| &cell.case)).len()
        });
        let skipped = if skipped > 0 { format!(", {skipped} skipped") } else { String::new() };
        format!("{passed} passed{skipped}")
    }

    /// The verdict, and the cases that explain it.
    fn verdict(&self, results: &Results) -> [Text; 2] {
        let mut failed = self.cells_that(|cell| cell.outcome == Outcome::Fail);
        failed.sort_by_key(|cell| cell.excused.is_some());
        let unproven = self.cells_that(|cell| {
            cell.outcome == Outcome::NoVerdict || cell.outcome == Outcome::Skip && cell.required
        });
        let is_ruled_unproven = results.all_rulings().any(|ruling| {
            let is_about = |cell: &&Cell| {
                ruling.message.starts_with(&format!("{} on {} passed with", cell.case, self.stack))
            };
            ruling.message.starts_with(&format!("The library of {} ran no", self.stack))
                || self.cells.iter().any(is_about)
        });
        let (words, tone, reasons) = if !failed.is_empty() {
            match failed.iter().map(|cell| cell.excused.as_deref()).collect::<Option<Vec<_>>>() {
                Some(why) => (format!("FAIL ({})", distinct(why).join(", ")), Tone::Quiet, failed),
                None => ("FAIL".into(), Tone::Bad, failed),
            }
        } else if !unproven.is_empty()
            || is_ruled_unproven
            || self.cells.iter().all(|cell| cell.outcome == Outcome::Skip)
        {
            ("NO VERDICT".into(), Tone::Unsure, unproven)
        } else if results.unfinished > 0 || results.shard.is_some() {
            ("no failure so far".into(), Tone::Unsure, Vec::new())
        } else {
            let is_unchecked = self.cells.iter().any(|cell| cell.data_unchecked);
            let data = if is_unchecked { ", data not checked" } else { "" };
            let guard = guard_remark(self.cells.iter().copied());
            (format!("PASS{guard}{data}"), Tone::Good, Vec::new())
        };
        let cases = if reasons.is_empty() { self.coverage() } else { name_cases(&reasons) };
        [Text { words, tone, cell: reasons.first().map(|cell| cell.id.clone()) }, cases.into()]
    }
}

/// A row for each stack that shares a case with another, the newest first. Benchmarks are left
/// out, since they have a table of their own.
fn rows(results: &Results) -> Vec<Row<'_>> {
    let is_benchmark = |cell: &Cell| cell.case == "bench" && cell.level.is_none();
    let cells = results.subjects().filter(|cell| !is_benchmark(cell));
    let cells: Vec<(String, &Cell)> = cells.map(|cell| (cell.stack(), cell)).collect();
    let mut compared = Vec::new();
    for case in distinct(cells.iter().map(|(_, cell)| &cell.case)) {
        let own = cells.iter().filter(|(_, cell)| cell.case == *case);
        let stacks = distinct(own.map(|(stack, _)| stack));
        compared.extend(stacks.iter().filter(|_| stacks.len() > 1).copied());
    }
    let row = |(stack, heading): (String, String)| {
        let cells = cells.iter().filter(|(on, _)| *on == stack).map(|&(_, cell)| cell).collect();
        Row { stack, heading, cells }
    };
    let stacks = stack_names(results).0.into_iter().filter(|(stack, _)| compared.contains(&stack));
    let mut rows: Vec<_> = stacks.map(row).collect();
    rows.sort_by_cached_key(|row| {
        Reverse(["collectives", "runtime"].map(|role| row.version(role).map(|v| version_key(&v))))
    });
    rows
}

pub fn verdicts(results: &Results) -> Option<Table> {
    let rows = rows(results);
    let cells = || rows.iter().flat_map(|row| &row.cells);
    let runtimes = distinct(rows.iter().filter_map(|row| row.version("runtime")));
    let texts = |row: &Row<'_>| {
        let runtime =
            (runtimes.len() > 1).then(|| row.version("runtime").unwrap_or("unknown".into()));
        let texts = [Some(row.heading.clone()), runtime, Some(row.library_version())];
        texts.into_iter().flatten().map(Text::from).chain(row.verdict(results)).collect()
    };
    let header = [
        Some("tree"),
        (runtimes.len() > 1).then_some("runtime"),
        Some(if cells().all(|cell| cell.target == "cuda") { "NCCL" } else { "RCCL" }),
        Some("verdict"),
        Some("cases"),
    ];
    // The table is pasted by itself, so it says what it ran on.
    let evidence = distinct(cells().filter_map(|cell| Some(cell.evidence?.to_string())));
    let footnote = match &runtimes[..] {
        [only] => format!("Evidence: {}, on {only}.", evidence.join(" and ")),
        _ => format!("Evidence: {}.", evidence.join(" and ")),
    };
    (!rows.is_empty()).then(|| Table {
        title: match distinct(cells().map(|cell| &cell.case))[..] {
            [only] => format!("Verdicts on {only}"),
            _ => "Verdicts".into(),
        },
        header: header.into_iter().flatten().map(Into::into).collect(),
        rows: rows.iter().map(texts).collect(),
        footnote: (!evidence.is_empty()).then_some(footnote),
    })
}
