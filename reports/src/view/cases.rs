//! The tables about the cases: outcomes by stack, stream rows, runtime behaviour, launch cost and
//! libraries.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    headings::stack_names,
    table::{Table, Text, Tone, distinct},
};
use crate::{Cell, Cost, Evidence, Library, Outcome, Results, RowCount};

fn header<const N: usize>(names: [&str; N]) -> Vec<String> {
    names.map(Into::into).into()
}

/// The main table, with a row for each case, a column for each stack, and a last column for the
/// case's control.
pub fn matrix(results: &Results) -> Option<Table> {
    let (stacks, footnote) = stack_names(results);
    let row = |case: &String| {
        let cells = || results.cells.iter().filter(move |cell| cell.case == *case);
        let status = |stack: &String| {
            super::repeats::status(
                &cells().filter(|cell| !cell.control && cell.stack() == *stack).collect::<Vec<_>>(),
            )
            .unwrap_or("-".into())
        };
        // Of several controls, one that misbehaved is the one to show.
        let control = cells()
            .filter(|cell| cell.control)
            .min_by_key(|cell| !cell.needs_attention())
            .map(|cell| {
                let name = cell.attribution.as_deref().unwrap_or(&cell.rccl);
                Text { words: format!("{name} {}", cell.status().words), ..cell.status() }
            });
        let none = Text { tone: Tone::Quiet, .."none".into() };
        [case.into()]
            .into_iter()
            .chain(stacks.iter().map(|(stack, _)| status(stack)))
            .chain([control.unwrap_or(none)])
            .collect()
    };
    let runtimes = distinct(results.subjects().map(|cell| cell.runtime.as_str()));
    (!runtimes.is_empty()).then(|| Table {
        title: format!("Cases by stack, on {}", runtimes.join(" and ")),
        header: ["case".into()]
            .into_iter()
            .chain(stacks.iter().map(|(_, name)| name.clone()))
            .chain(["control".into()])
            .collect(),
        rows: distinct(results.subjects().map(|cell| &cell.case)).into_iter().map(row).collect(),
        footnote,
    })
}

/// Tables of the trace rows that each stream's work is on, in a cell and in its control. Cells that
/// agree share a table.
pub fn rows(results: &Results) -> Vec<Table> {
    let mut tables: Vec<Table> = Vec::new();
    for cell in results.subjects().filter(|cell| !cell.rows.is_empty()) {
        let control =
            results.cells.iter().find(|other| Some(&other.id) == cell.control_id.as_ref());
        let table = row_table(cell, control);
        match tables.iter_mut().find(|known| {
            (&known.header, &known.rows, &known.footnote)
                == (&table.header, &table.rows, &table.footnote)
        }) {
            Some(_) if cell.repeat > 0 => {}
            Some(known) => known.title += &format!(", {}", cell.stack()),
            None => tables.push(table),
        }
    }
    tables
}

fn row_table(cell: &Cell, control: Option<&Cell>) -> Table {
    let rule =
        |cell: Option<&Cell>| cell.and_then(|cell| cell.attribution.clone()).unwrap_or_default();
    let row = |(stream, kind): (&String, &String)| {
        let issued: u64 = counts(cell, stream, kind).map(|count| count.issued).sum();
        let before =
            control.map_or("-".into(), |control| describe_placement(control, stream, kind));
        vec![
            stream.into(),
            kind.into(),
            issued.to_string().into(),
            before.into(),
            describe_placement(cell, stream, kind).into(),
        ]
    };
    let (before, after) =
        (format!("before: {}", rule(control)), format!("after: {}", rule(Some(cell))));
    Table {
        title: format!("Stream rows: {}", cell.title()),
        header: header(["stream", "work", "issued", &before, &after]),
        rows: distinct(cell.rows.iter().map(|count| (&count.stream, &count.kind)))
            .into_iter()
            .map(row)
            .collect(),
        footnote: cell.trace_source.as_ref().map(|source| {
            format!(
                "Events of {} rank{}, traced with {source}.",
                cell.ranks,
                if cell.ranks == 1 { "" } else { "s" }
            )
        }),
    }
}

fn counts<'a>(
    cell: &'a Cell,
    stream: &'a str,
    kind: &'a str,
) -> impl Iterator<Item = &'a RowCount> {
    cell.rows.iter().filter(move |count| count.stream == stream && count.kind == kind)
}

/// Says in words which trace rows hold one stream's work of one kind.
fn describe_placement(cell: &Cell, stream: &str, kind: &str) -> String {
    let mut rows: BTreeMap<u64, u64> = BTreeMap::new();
    for share in counts(cell, stream, kind).flat_map(|count| &count.found) {
        *rows.entry(share.row).or_default() += share.events;
    }
    let parts: Vec<_> = rows.iter().map(|(row, events)| format!("{events} on row {row}")).collect();
    if parts.is_empty() { "not in the trace".into() } else { parts.join(", ") }
}

/// A table of what each runtime was seen to do in the conformance cases.
pub fn observations(results: &Results) -> Option<Table> {
    let all = || {
        results
            .subjects()
            .flat_map(|cell| cell.observations.iter().map(move |seen| (cell.platform(), seen)))
    };
    let platforms = distinct(all().map(|(platform, _)| platform));
    let row = |question: &String| {
        let answer = |platform: &String| {
            let answers = all().filter(|(on, seen)| on == platform && seen.question == *question);
            distinct(answers.map(|(_, seen)| {
                format!("{}{}", seen.answer, if seen.defined { "" } else { " (?)" })
            }))
            .join(" or ")
            .into()
        };
        [question.into()].into_iter().chain(platforms.iter().map(answer)).collect()
    };
    (!platforms.is_empty()).then(|| Table {
        title: "What the runtime does".into(),
        header: ["question".into()].into_iter().chain(platforms.iter().cloned()).collect(),
        rows: distinct(all().map(|(_, seen)| &seen.question)).into_iter().map(row).collect(),
        footnote: all()
            .any(|(_, seen)| !seen.defined)
            .then(|| "(?) marks a use after free, whose outcome may vary.".into()),
    })
}

/// A table of what one launch costs on each stack.
pub fn cost(results: &Results) -> Option<Table> {
    let (stacks, _) = stack_names(results);
    let measured: Vec<(&Cell, &Cost)> = results
        .subjects()
        .filter(|cell| cell.outcome == Outcome::Pass)
        .filter_map(|cell| Some((cell, cell.cost.as_ref()?)))
        .collect();
    let counts_packets = measured.iter().any(|(_, cost)| cost.packets_per_100.is_some());
    let microseconds = |nanoseconds: u64| format!("{:.1}", nanoseconds as f64 / 1e3).into();
    let row = |&(cell, cost): &(&Cell, &Cost)| {
        let name =
            stacks.iter().find(|(stack, _)| *stack == cell.stack()).map_or("", |(_, name)| name);
        let (total, which) =
            cost.calls.as_ref().map_or(("-".into(), "not counted".into()), |calls| {
                let each = calls.iter().map(|(call, &count)| {
                    if count == 1.0 { call.clone() } else { format!("{} x {call}", round(count)) }
                });
                (round(calls.values().sum()).to_string(), each.collect::<Vec<_>>().join(", "))
            });
        let packets = counts_packets.then(|| {
            cost.packets_per_100.map_or("-".into(), |count| round(count).to_string().into())
        });
        let times = [microseconds(cost.enqueue_ns), microseconds(cost.collective_ns), which.into()];
        [name.into(), total.into()].into_iter().chain(packets).chain(times).collect()
    };
    let off_gpu = measured.iter().any(|(cell, _)| cell.evidence != Some(Evidence::Hardware));
    (!measured.is_empty()).then(|| Table {
        title: "Cost of one launch: an 8-byte all-reduce on an unchanged stream".into(),
        header: (["stack", "runtime calls"]
            .into_iter()
            .chain(counts_packets.then_some("packets per 100")))
        .chain(["enqueue us", "collective us", "calls"])
        .map(Into::into)
        .collect(),
        rows: measured.iter().map(row).collect(),
        footnote: Some(format!(
            "Times are medians with tracing off{}.",
            if off_gpu { ", and are not GPU times" } else { "" }
        )),
    })
}

/// Rounds to two decimals. Adding zero turns a negative zero into zero.
fn round(count: f64) -> f64 {
    (count * 100.0).round() / 100.0 + 0.0
}

/// A table of every library file that a rank's calls were bound to.
pub fn libraries(results: &Results) -> Option<Table> {
    let used = results.cells.iter().flat_map(|cell| {
        cell.libraries.iter().map(move |library| {
            let role = library.role.strip_prefix("baseline-");
            let asked_for = match role {
                Some(role) => {
                    cell.setting(&format!("/baseline/{role}/label")).and_then(Value::as_str)
                }
                None => Some(if library.role == "runtime" { &*cell.runtime } else { &*cell.rccl }),
            };
            let role = role.unwrap_or(&library.role).into();
            (asked_for.unwrap_or("the baseline"), Library { role, ..library.clone() })
        })
    });
    let rows: Vec<Vec<Text>> = (distinct(used).into_iter())
        .map(|(name, library)| {
            let version = if library.stand_in {
                "streamgate's stand-in"
            } else {
                library.version.as_deref().unwrap_or("unknown")
            };
            let file = if library.stand_in {
                library.path.rsplit('/').next().unwrap_or_default()
            } else {
                &library.path
            };
            vec![
                name.into(),
                version.into(),
                library.sha256.chars().take(16).collect::<String>().into(),
                file.into(),
            ]
        })
        .collect();
    let header = header(["asked for", "version", "SHA-256 begins", "bound to"]);
    (!rows.is_empty()).then(|| Table { title: "Libraries".into(), header, rows, footnote: None })
}
