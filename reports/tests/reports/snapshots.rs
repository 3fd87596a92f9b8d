//! Snapshots of every report format, for each run in `sample_runs.rs`.
//!
//! After an intended change, run the tests with `INSTA_UPDATE=always` and review the diff of `snapshots/`.

use std::{fs, path::Path};

use insta::assert_snapshot;
use streamgate_reports::{Results, Timeline, cell_line, load, save, save_reports, terminal};

use crate::sample_runs;

/// Every run has the same style sheet, which therefore has one snapshot of its own.
fn split_style(page: &str) -> (String, &str) {
    let (before, rest) = page.split_once("<style>").unwrap();
    let (style, after) = rest.split_once("</style>").unwrap();
    // One shape to a line keeps the diff of a chart readable.
    let shapes = ["<rect", "<line", "<circle", "<text"];
    let after =
        shapes.iter().fold(after.to_owned(), |text, tag| text.replace(tag, &format!("\n{tag}")));
    (format!("{before}<style/>{after}"), style)
}

/// Saves `results` in `folder`, and compares the terminal's text and each of `files` with its snapshot.
/// The run must write no other file.
fn assert_reports(name: &str, results: &Results, folder: &Path, files: &[&str]) {
    save(results, folder).unwrap();
    assert_eq!(&load(folder).unwrap(), results);
    assert_snapshot!(format!("{name}.terminal"), terminal(results, false));
    for file in files {
        let text = fs::read_to_string(folder.join(file)).unwrap();
        let text = if file.ends_with(".html") { split_style(&text).0 } else { text };
        assert_snapshot!(format!("{name}.{file}"), text, file);
    }
    let written = fs::read_dir(folder).unwrap().flatten().filter(|entry| entry.path().is_file());
    assert_eq!(written.count(), files.len());
}

const FILES: [&str; 5] = ["cells.csv", "junit.xml", "report.html", "results.json", "summary.md"];

#[test]
fn a_run_with_every_outcome() {
    let folder = tempfile::tempdir().unwrap();
    assert_reports("outcomes", &sample_runs::outcomes(), folder.path(), &FILES);
}

#[test]
fn a_gate_with_repeats_versions_and_an_excused_failure() {
    let folder = tempfile::tempdir().unwrap();
    assert_reports("gate", &sample_runs::gate(), folder.path(), &FILES);
}

#[test]
fn a_run_with_rows_latency_and_sanitizer_findings() {
    let (folder, results) = (tempfile::tempdir().unwrap(), sample_runs::measurements());
    for (id, copy_row) in [("ddp_control", 0), ("ddp", 1)] {
        let own = folder.path().join(id);
        fs::create_dir(&own).unwrap();
        fs::write(own.join("rank0.log"), "step 1 of 1\n").unwrap();
        let events = vec![(copy_row, 1, 0, 2_000), (0, 0, 2_000, 9_000)];
        Timeline { streams: vec!["compute".into(), "input".into()], events }.save(&own).unwrap();
    }
    let files = [&FILES[..], &["samples.csv"]].concat();
    assert_reports("measurements", &results, folder.path(), &files);
}

#[test]
fn a_terminal_with_colour() {
    let results = sample_runs::outcomes();
    let progress: Vec<_> = results.cells.iter().map(|cell| cell_line(cell, true)).collect();
    let text = format!("{}\n\n{}", progress.join("\n"), terminal(&results, true));
    assert_snapshot!("colour.terminal", text.replace('\x1b', "^["));
}

#[test]
fn a_page_with_a_trend() {
    let (folder, mut now) = (tempfile::tempdir().unwrap(), sample_runs::outcomes());
    let earlier = Results { started: "2025-12-31T03:04:05Z".into(), ..now.clone() };
    now.cells.truncate(2);
    save_reports(&now, folder.path(), &[earlier]).unwrap();
    let page = fs::read_to_string(folder.path().join("report.html")).unwrap();
    let (body, style) = split_style(&page);
    assert_snapshot!("trend.report.html", body);
    assert_snapshot!("style.css", style);
}
