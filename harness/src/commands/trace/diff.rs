//! `streamgate trace diff`.

use std::{io::Write, path::Path, process::ExitCode};

use serde_json::{Value, json};
use streamgate_reports::{
    Verdict, counted,
    trace_diff::{Event, Report, Timelines},
};
use streamgate_trace::{
    Change, Options, Row, Trace, check,
    diff::{Comparison, Work, compare},
};

use super::{
    outcome,
    pairs::{self, Pair, Side},
};
use crate::{
    cli::trace_diff::Diffing,
    error::{Context, Error, Result, exit_code},
    judge::row_work,
    progress, secrets,
};

/// The page draws at most this many pairs of traces.
const MOST_DRAWN: usize = 8;
/// All its timelines together have about this many bars, which keeps it to a few megabytes.
const MOST_BARS: usize = 24_000;

type Compared = (Pair, Comparison);

pub fn diff(arguments: &Diffing) -> Result<ExitCode> {
    if let Some(page) = arguments.out.as_ref().filter(|page| page.symlink_metadata().is_ok()) {
        let page = page.display();
        return Err(Error::Usage(format!("{page} exists; give --out the name of a new HTML file")));
    }
    let sides = [Side::read(&arguments.a)?, Side::read(&arguments.b)?];
    let problem_file = sides.iter().find_map(|side| side.problem_file.clone());
    let compare = |pair: Pair| {
        let comparison = compare(&pair.traces[0], &pair.traces[1]);
        (pair, comparison)
    };
    let compared: Vec<Compared> = pairs::pair(sides)?.into_iter().map(compare).collect();
    let (verdict, summary) = verdict(&compared, arguments.row_numbers, problem_file.as_deref());
    let rows_of = |side: usize| {
        let count = |(pair, _): &Compared| {
            let trace = &pair.traces[side];
            row_work::count(pair.name.clone(), trace, &check(trace, Options::default()), None)
        };
        compared.iter().map(count).collect()
    };
    let report = Report {
        paths: [&arguments.a, &arguments.b].map(|path| path.to_string_lossy().into()),
        sides: [0, 1].map(rows_of),
        findings: compared.iter().flat_map(findings).collect(),
        verdict,
        summary,
    };

    if arguments.json {
        progress::print(&format!("{:#}\n", as_json(&report, &compared)));
    } else if arguments.markdown {
        progress::print(&report.markdown());
    } else {
        let line =
            |(kind, message): &(String, String)| (kind.clone(), format!("{kind:<10} {message}"));
        let lines = outcome::abridged(report.findings.iter().map(line), "");
        progress::print(&format!("{}{lines}{}\n", report.terminal_tables(), report.summary));
    }
    if let Some(page) = &arguments.out {
        let paths = report.paths.each_ref().map(|path| secrets::redact_text(path).to_string());
        let html = Report { paths, ..report }.html(&timelines(&compared), compared.len());
        let subject = format!("cannot write {}", page.display());
        streamgate_reports::create_atomically(page, |file| file.write_all(html?.as_bytes()))
            .or_usage_error(subject)?;
        progress::say(&format!("Wrote {}", page.display()));
    }
    Ok(exit_code(verdict))
}

/// The kind and the message of each of a pair's renumberings and differences.
fn findings((pair, comparison): &Compared) -> Vec<(String, String)> {
    let prefix = pair.title().map_or(String::new(), |title| title + ": ");
    let renumbered = comparison.renumbered.iter().map(|row| ("renumbered".into(), &row.message));
    let differences =
        comparison.differences.iter().map(|found| (found.change.to_string(), &found.message));
    renumbered
        .chain(differences)
        .map(|(kind, message)| (kind, format!("{prefix}{message}")))
        .collect()
}

fn verdict(
    compared: &[Compared],
    row_numbers: bool,
    problem_file: Option<&Path>,
) -> (Verdict, String) {
    let total = |count: &dyn Fn(&Compared) -> usize| compared.iter().map(count).sum::<usize>();
    let [before, after] = [0, 1].map(|side| total(&|(pair, _)| pair.traces[side].gpu.len()));
    let (events, rows) =
        (counted(before, "GPU event"), total(&|(pair, _)| pair.traces[0].rows().len()));
    let same = format!("{events}, grouped alike on {}", counted(rows, "row"));
    let ways = total(&|(_, comparison)| comparison.differences.len());
    let renumbered = total(&|(_, comparison)| comparison.renumbered.len());
    let renumbering = match renumbered {
        0 => String::new(),
        1 => " 1 row has another number.".into(),
        rows => format!(" {rows} rows have other numbers."),
    };
    let empty =
        compared.iter().find(|(pair, _)| pair.traces.iter().all(|trace| trace.gpu.is_empty()));
    // An untraced process explains work that is absent, but not work that moved.
    let mut differences = compared.iter().flat_map(|(_, comparison)| &comparison.differences);
    let has_moved_work = differences.any(|found| found.change == Change::Moved);
    if let Some(path) = problem_file.filter(|_| !has_moved_work) {
        let path = path.display();
        (Verdict::Unproven, format!("NO VERDICT: a process was not traced, as {path} tells."))
    } else if ways > 0 {
        let ways = counted(ways, "way");
        (
            Verdict::Defect,
            format!("DIFFERENT in {ways}: A has {events}, and B {after}.{renumbering}"),
        )
    } else if renumbered > 0 && row_numbers {
        (Verdict::Defect, format!("DIFFERENT only in numbering: {same}.{renumbering}"))
    } else if let Some((pair, _)) = empty {
        let of_pair = pair.title().map_or(String::new(), |title| format!(" of {title}"));
        (Verdict::Unproven, format!("NO VERDICT: neither trace{of_pair} has GPU events."))
    } else if renumbered > 0 {
        (Verdict::Pass, format!("SAME WORK, RENUMBERED: {same}.{renumbering}"))
    } else {
        (Verdict::Pass, format!("SAME: {same}."))
    }
}

fn as_json(report: &Report, compared: &[Compared]) -> Value {
    let (mut differences, mut renumbered) = (Vec::new(), Vec::new());
    for (pair, comparison) in compared {
        let named = |mut entry: Value| {
            entry["trace"] = json!(pair.name);
            entry
        };
        differences.extend(comparison.differences.iter().map(|found| named(json!(found))));
        renumbered.extend(comparison.renumbered.iter().map(|row| named(json!(row))));
    }
    json!({
        "schema": 1,
        "a": report.paths[0],
        "b": report.paths[1],
        "differences": differences,
        "renumbered": renumbered,
        "before": report.sides[0],
        "after": report.sides[1],
    })
}

/// Lays out the pairs that the page draws, those with changes first.
fn timelines(compared: &[Compared]) -> Vec<Timelines> {
    let mut drawn: Vec<_> = compared.iter().collect();
    drawn.sort_by_key(|(_, found)| (found.differences.is_empty(), found.renumbered.is_empty()));
    drawn.truncate(MOST_DRAWN);
    let draw = |(pair, comparison): &&Compared| {
        let title =
            pair.title().map_or("Timelines".into(), |title| format!("Timelines of {title}"));
        let traces = [0, 1].map(|side| drawable(&pair.traces[side], &comparison.is_changed[side]));
        Timelines::new(title, traces, MOST_BARS / drawn.len())
    };
    drawn.iter().map(draw).collect()
}

/// The names of a trace's rows, and its events.
fn drawable<'a>(trace: &'a Trace, is_changed: &[bool]) -> (Vec<String>, Vec<Event<'a>>) {
    let rows: Vec<Row> = trace.rows().into_keys().collect();
    let has_devices = rows.iter().any(|row| row.device != rows[0].device);
    let name =
        |row: &Row| if has_devices { row.to_string() } else { format!("row {}", row.number) };
    let events = trace.gpu.iter().zip(is_changed).map(|(event, &is_changed)| Event {
        row: rows.partition_point(|row| *row < event.row),
        class: Work::of(event) as usize,
        name: &event.name,
        span: [event.span.start, event.span.end],
        is_changed,
    });
    (rows.iter().map(name).collect(), events.collect())
}
