//! Tests of the two tables that go into a pull request: verdicts by version, and latency.

use streamgate_reports::{
    Cell, Library,
    Outcome::{self, *},
    Results, Verdict,
    gate::Ruling,
    latency::{Latency, Samples, Size},
    terminal,
};

/// The lines of the terminal's table whose title starts with `title`, with `|` between columns.
fn table(results: &Results, title: &str) -> Vec<String> {
    let columns = |line: &str| {
        let columns = line.split("  ").map(str::trim).filter(|column| !column.is_empty());
        columns.collect::<Vec<_>>().join("|")
    };
    let text = terminal(results, false);
    let lines = text.lines().skip_while(|line| !line.starts_with(title)).skip(1);
    lines.take_while(|line| !line.is_empty()).map(columns).collect()
}

fn cell(tree: &str, version: &str, outcome: Outcome) -> Cell {
    let library = Library {
        role: "collectives".into(),
        path: tree.into(),
        sha256: tree.into(),
        version: Some(version.into()),
        stand_in: false,
    };
    Cell {
        case: "dangling".into(),
        runtime: "/opt/rocm".into(),
        rccl: format!("/opt/{tree}/lib/librccl.so.1"),
        libraries: vec![library],
        signature: (outcome == Fail).then(|| "stale-stream".into()),
        outcome,
        ..Cell::default()
    }
}

fn run(cells: impl Into<Vec<Cell>>) -> Results {
    Results { cells: cells.into(), ..Results::default() }
}

#[test]
fn a_sweep_lists_every_tree_with_its_version_and_verdict_newest_first() {
    let crashed_early = Cell { libraries: Vec::new(), repeat: 1, ..cell("rocm-7.14.0", "", Fail) };
    let results = run([
        cell("rocm-7.12.0", "2.28.3", Pass),
        cell("rocm-7.14.0", "2.28.9", Pass),
        crashed_early,
        cell("rocm-7.13.0", "2.28.10", NoVerdict),
        Cell { excused: Some("known failure".into()), ..cell("therock", "2.30.4", Fail) },
    ]);
    assert_eq!(
        table(&results, "Verdicts on dangling"),
        [
            "tree|RCCL|verdict|cases",
            "therock|2.30.4|FAIL (known failure)|dangling (stale-stream)",
            "rocm-7.13.0|2.28.10|NO VERDICT|dangling",
            "rocm-7.14.0|2.28.9|FAIL|dangling (stale-stream)",
            "rocm-7.12.0|2.28.3|PASS|1 passed",
        ]
    );
    assert!(table(&run([cell("one", "2.28.3", Pass)]), "Verdicts").is_empty());
}

#[test]
fn a_tree_that_was_not_wholly_tested_does_not_pass() {
    let passing = run([cell("a", "2", Pass), cell("b", "1", Pass)]);
    let message = format!("The library of {} ran no collective; why.", passing.cells[0].stack());
    let ruling = Ruling { kind: "no-collective".into(), verdict: Verdict::Unproven, message };
    for (results, verdict) in [
        (passing.clone(), "PASS|1 passed"),
        (Results { unfinished: 1, ..passing.clone() }, "no failure so far|1 passed"),
        (Results { rulings: vec![ruling], ..passing }, "NO VERDICT|1 passed"),
        (run([cell("a", "2", Skip), cell("b", "1", Pass)]), "NO VERDICT|0 passed, 1 skipped"),
    ] {
        assert_eq!(table(&results, "Verdicts")[1], format!("/opt/a/lib/librccl.so.1|2|{verdict}"));
    }
}

fn bench(gpus: u32, a: &[f64], b: &[f64]) -> Cell {
    let samples = Samples { a: a.into(), b: b.into(), a_again: a.into(), ..Samples::default() };
    let sizes = vec![Size { size_bytes: 8, samples, ..Size::default() }];
    let (a, b) = ("stock".into(), "this branch".into());
    let latency = Latency { a, b, gpus, sizes, gpu_times: true, ..Latency::default() }.judged();
    Cell { case: "bench".into(), latency: Some(latency), ..cell("b", "1", Pass) }
}

#[test]
fn the_latency_table_has_every_gpu_count_and_its_change_follows_from_its_times() {
    // In the second, the ratios within rounds are near 1, and the ratio of the medians is not.
    let results =
        run([bench(8, &[38.36; 3], &[57.07; 3]), bench(2, &[9.0, 9.9, 40.0], &[9.0, 36.58, 40.0])]);
    let lines = table(&results, "Latency");
    for (line, start) in lines.iter().zip([
        "gpus|size|stock us|this branch us|delta us|delta/G us|change|",
        "8|8|38.36|57.07|18.71|2.34|+48.8%|",
        "2|8|9.90|36.58|26.68|13.34|+269.5%|",
    ]) {
        assert!(line.starts_with(start), "{line}");
    }
    assert!(lines.last().unwrap().starts_with("Verdict for -g 2: inconclusive"), "{lines:?}");
}

#[test]
fn a_change_outside_its_interval_is_explained() {
    let is_explained = |middle: f64| {
        let times = |middle| [vec![10.0; 10], vec![middle], vec![40.0; 10]].concat();
        let lines = table(&run([bench(2, &times(10.0), &times(middle))]), "Latency");
        lines.iter().any(|line| line.contains("outside its interval"))
    };
    assert_eq!([10.0, 40.0].map(is_explained), [false, true]);
}
