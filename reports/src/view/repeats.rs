//! Cases that ran several times: how often each stack failed, and whether the stacks differ.

use super::{
    cell::guard_remark,
    table::{Table, Text, Tone, distinct},
};
use crate::{
    Cell, Outcome, Results,
    statistics::{fisher, rate_interval},
};

/// Counts the runs that failed, and the runs that either passed or failed.
fn failure_count(cells: &[&Cell]) -> (u64, u64) {
    let count = |outcome| cells.iter().filter(|cell| cell.outcome == outcome).count() as u64;
    (count(Outcome::Fail), count(Outcome::Fail) + count(Outcome::Pass))
}

/// The worst of a case's repeats on one stack. A later pass never outweighs a failure.
pub fn worst<'a>(cells: &[&'a Cell]) -> Option<&'a Cell> {
    let order = [Outcome::Fail, Outcome::NoVerdict, Outcome::Skip, Outcome::Pass];
    cells.iter().copied().min_by_key(|cell| {
        let rank = order.iter().position(|&outcome| outcome == cell.outcome);
        (rank, cell.excused.is_some(), !cell.passed_under_guard(), !cell.data_unchecked)
    })
}

/// The status of a case's repeats on one stack, which is that of the worst run.
pub fn status(cells: &[&Cell]) -> Option<Text> {
    let worst = worst(cells)?;
    let (alike, status) =
        (cells.iter().filter(|cell| cell.outcome == worst.outcome).count(), worst.status());
    Some(if cells.len() > 1 {
        Text { words: format!("{}, {alike} of {}", status.words, cells.len()), ..status }
    } else {
        status
    })
}

/// A table of each stack's failure rate, for the cases that were repeated.
pub fn repeats(results: &Results) -> Option<Table> {
    let mut rows = Vec::new();
    for case in distinct(results.subjects().filter(|cell| cell.repeat > 0).map(|cell| &cell.case)) {
        let (cells, mut first) = (results.subjects().filter(|cell| cell.case == *case), None);
        for stack in distinct(cells.clone().map(Cell::stack)) {
            let runs: Vec<_> = cells.clone().filter(|cell| cell.stack() == stack).collect();
            let (k, n) = failure_count(&runs);
            if n > 0 {
                let [low, high] = rate_interval(k, n).map(|rate| rate * 100.0);
                let against =
                    first.map_or("-".into(), |first| format!("{:.3}", fisher(first, (k, n))));
                let failed = Text {
                    tone: status(&runs).map_or(Tone::Plain, |worst| worst.tone),
                    ..format!("{k} of {n}{}", guard_remark(runs.iter().copied())).into()
                };
                rows.push(vec![
                    case.into(),
                    failed,
                    format!("{low:.1}% to {high:.1}%").into(),
                    against.into(),
                    stack.into(),
                ]);
                first.get_or_insert((k, n));
            }
        }
    }
    (!rows.is_empty()).then(|| Table {
        title: "Failures over repeats".into(),
        header: ["case", "failed", "failure rate", "Fisher p", "stack"].map(Into::into).into(),
        rows,
        footnote: Some("The rate's interval is exact, at 95%. Fisher's two-sided test is against the case's first stack.".into()),
    })
}
