//! Tests the tables of the work on each row, and the page of two timelines.

use std::fs;

use streamgate_reports::{
    Cell, Outcome, Results, Verdict, save, terminal,
    trace_diff::{Event, Report, Timelines},
    trace_rows::{Parity, RowWork, TraceRows},
};

/// A build's cell, whose two ranks have compute and RCCL on these rows.
fn build(name: &str, [compute, rccl]: [u32; 2], roctracer_numbering: Parity) -> Cell {
    let rank = |rank: u32| {
        let row = |row: u32| RowWork {
            device: rank.to_string(),
            row: row.to_string(),
            ..RowWork::default()
        };
        let rows = vec![
            RowWork { compute_kernels: 75, copies: 3, ..row(compute) },
            RowWork { rccl_kernels: 10, ..row(rccl) },
        ];
        TraceRows { name: rank.to_string(), roctracer_numbering, rows }
    };
    Cell {
        id: name.into(),
        case: "torch-ddp".into(),
        outcome: Outcome::Pass,
        stack_name: Some(name.into()),
        trace_rows: vec![rank(0), rank(1)],
        ..Cell::default()
    }
}

#[test]
fn every_report_compares_the_rows_of_two_builds() {
    let fixed = build("fixed", [0, 1], Parity::Matches);
    let cells = vec![
        build("stock", [1, 4], Parity::Differs),
        fixed.clone(),
        Cell { id: "again".into(), repeat: 1, ..fixed },
    ];
    let results = Results { schema: Results::SCHEMA, cells, ..Results::default() };
    let folder = tempfile::tempdir().unwrap();
    save(&results, folder.path()).unwrap();
    let read = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap();
    let markdown = read("summary.md");
    for lines in [
        "| stock | 0-1 | 1 | 75 | 0 | 3 |\n| stock | 0-1 | 4 | 0 | 10 | 0 |\n\
         | fixed | 0-1 | 0 | 75 | 0 | 3 |\n| fixed | 0-1 | 1 | 0 | 10 | 0 |\n\n",
        "| Rows with RCCL kernels | 4 | 1 |\n",
        "| Matches roctracer's numbering | no | yes |\n",
    ] {
        assert!(markdown.contains(lines), "{markdown}");
    }
    for text in [terminal(&results, false), read("report.html")] {
        assert!(text.contains("Work on each row: torch-ddp"), "{text}");
        assert!(text.contains("Row numbering: torch-ddp"), "{text}");
    }
}

#[test]
fn a_page_of_many_events_and_rows_stays_small_and_shows_the_one_change() {
    let trace = || {
        let event = |index: usize| Event {
            row: index % 100,
            class: 0,
            name: "k",
            span: [index as i64 * 10, index as i64 * 10 + 5],
            is_changed: index == 1099,
        };
        ((0..100).map(|row| format!("row {row}")).collect(), (0..20_000).map(event).collect())
    };
    let report = Report {
        paths: Default::default(),
        sides: Default::default(),
        findings: Vec::new(),
        verdict: Verdict::Defect,
        summary: String::new(),
    };
    let page = report.html(&[Timelines::new(String::new(), [trace(), trace()], 2000)], 1).unwrap();
    assert!((500..=2000).contains(&page.matches("<rect").count()));
    assert_eq!(page.matches(r#"class="changed"><title>"#).count(), 2);
    assert!(page.contains(">row 99<") && page.contains("48 of 100 rows are drawn"));
}
