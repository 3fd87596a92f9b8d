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

/// One stack's verdict over its `cells`, and the cases that explain it.
fn verdict(results: &Results, stack: &str, cells: &[&Cell]) -> [Text; 2] {
    let having = |test: fn(&Cell) -> bool| Vec::from_iter(cells.iter().filter(|cell| test(cell)));
    let mut failed = having(|cell| cell.outcome == Outcome::Fail);
    failed.sort_by_key(|cell| cell.excused.is_some());
    let unproven = having(|cell| {
        cell.outcome == Outcome::NoVerdict || cell.outcome == Outcome::Skip && cell.required
    });
    let subject = format!("The library of {stack} ran no collective");
    let (words, tone, reasons) = if !failed.is_empty() {
        match failed.iter().map(|cell| cell.excused.as_deref()).collect::<Option<Vec<_>>>() {
            Some(excuses) => {
                (format!("FAIL ({})", distinct(excuses).join(", ")), Tone::Quiet, failed)
            }
            None => ("FAIL".into(), Tone::Bad, failed),
        }
    } else if !unproven.is_empty()
        || cells.iter().all(|cell| cell.outcome == Outcome::Skip)
        || results.all_rulings().any(|ruling| ruling.message.starts_with(&subject))
    {
        ("NO VERDICT".into(), Tone::Unsure, unproven)
    } else if results.unfinished > 0 {
        ("no failure so far".into(), Tone::Unsure, Vec::new())
    } else {
        let data =
            if cells.iter().any(|cell| cell.data_unchecked) { ", data not checked" } else { "" };
        (format!("PASS{}{data}", guard_remark(cells.iter().copied())), Tone::Good, Vec::new())
    };
    let mut cases = distinct(reasons.iter().map(|cell| match &cell.signature {
        Some(signature) => format!("{} ({signature})", cell.case),
        None => cell.case.clone(),
    }));
    if cases.len() > MOST_CASES_NAMED {
        let more = cases.split_off(MOST_CASES_NAMED).len();
        cases.push(format!("and {more} more"));
    }
    let cell = reasons.first().map(|cell| cell.id.clone());
    [
        Text { words, tone, cell },
        if cases.is_empty() { "-".into() } else { cases.join(", ").into() },
    ]
}

/// Has a row for each stack that shares a case with another, the newest first.
pub fn verdicts(results: &Results) -> Option<Table> {
    // A benchmark has no level, and a table of its own.
    let cells: Vec<(String, &Cell)> = (results.subjects())
        .filter(|cell| cell.case != "bench" || cell.level.is_some())
        .map(|cell| (cell.stack(), cell))
        .collect();
    let cases = distinct(cells.iter().map(|(_, cell)| &cell.case));
    let mut compared = Vec::new();
    for &case in &cases {
        let stacks =
            distinct(cells.iter().filter(|(_, cell)| cell.case == *case).map(|(stack, _)| stack));
        compared.extend(stacks.iter().filter(|_| stacks.len() > 1).copied());
    }
    let mut stacks = Vec::new();
    for (stack, heading) in
        stack_names(results).0.into_iter().filter(|(stack, _)| compared.contains(&stack))
    {
        let own: Vec<&Cell> =
            cells.iter().filter(|(on, _)| *on == stack).map(|&(_, cell)| cell).collect();
        // A rank that crashed early has reported no version.
        let versions = ["collectives", "runtime"]
            .map(|role| distinct(own.iter().filter_map(|cell| cell.version(role))).join(", "));
        let is_reference = |cell: &&Cell| {
            cell.libraries.iter().any(|library| library.role == "collectives" && library.stand_in)
        };
        stacks.push((
            heading,
            versions,
            own.iter().any(is_reference),
            verdict(results, &stack, &own),
        ));
    }
    stacks.sort_by_key(|(_, versions, ..)| {
        Reverse(versions.each_ref().map(|version| version_key(version)))
    });
    let runtimes =
        stacks.iter().map(|(_, [_, runtime], ..)| runtime).filter(|version| !version.is_empty());
    let runtimes: Vec<String> = distinct(runtimes.cloned());
    let is_cuda = cells.iter().all(|(_, cell)| cell.target == "cuda");
    let row = |(heading, [library, runtime], is_reference, verdict): (
        String,
        [String; 2],
        bool,
        [Text; 2],
    )| {
        let known = |version: String| if version.is_empty() { "unknown".into() } else { version };
        let library = if is_reference { "stand-in".into() } else { known(library) };
        let texts = [Some(heading), (runtimes.len() > 1).then(|| known(runtime)), Some(library)];
        texts.into_iter().flatten().map(Text::from).chain(verdict).collect()
    };
    let header = [
        Some("tree"),
        (runtimes.len() > 1).then_some("runtime"),
        Some(if is_cuda { "NCCL" } else { "RCCL" }),
        Some("verdict"),
        Some("because of"),
    ];
    (!stacks.is_empty()).then(|| Table {
        title: match cases[..] {
            [only] => format!("Verdicts on {only}"),
            _ => format!("Verdicts on {} cases", cases.len()),
        },
        header: header.into_iter().flatten().map(Into::into).collect(),
        rows: stacks.into_iter().map(row).collect(),
        footnote: (runtimes.len() == 1).then(|| format!("The runtime is {}.", runtimes[0])),
    })
}
