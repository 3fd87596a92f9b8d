//! Tests `perf import` and `perf compare`, which read the output of rccl-tests.

use std::fs;

use serde_json::Value;

use crate::support::Sandbox;

/// The footer that rccl-tests prints after a complete table.
const FOOTER: &str = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 0.1\n";

/// An rccl-tests table with one line and no footer. `wrong` is its count of wrong values.
fn table(time: f64, wrong: u64) -> String {
    format!(
        "# nThread 1 nGpus 2 minBytes 8 maxBytes 8 step: 2(factor) warmup iters: 5 iters: 20\n\
         #  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong\n\
         8 2 float sum -1 {time} 0.00 0.00 {wrong} 9.5 0.00 0.00 0\n"
    )
}

#[test]
fn only_a_whole_table_with_right_values_is_a_result() {
    let sandbox = Sandbox::new();
    let line = |wrong| {
        format!(
            r#"{{"name":"AllReduce","size":8,"type":"float","redop":"sum","inPlace":0,"time":12.5,"algBw":0,"busBw":0,"wrong":"{wrong}"}}"#
        )
    };
    for (contents, code) in [
        (table(12.5, 0) + FOOTER, 0),
        (format!("\u{feff}{}{FOOTER}", table(12.5, 0)).replace('\n', "\r\n"), 0),
        ((table(12.5, 0) + FOOTER).replace(' ', "\u{a0}"), 0),
        (table(12.5, 0), 1),
        (table(12.5, 3) + FOOTER, 1),
        (line("N/A"), 0),
        (format!("[{}]", line("0")), 0),
        (line("8589934592"), 1),
        ("name,size,type,redop,inplace,time,algbw,busbw,#wrong\nAllReduce,8,float,sum,0,12.5,0,0,0\n".into(), 0),
    ] {
        sandbox.write("log", &contents);
        let ran = sandbox.run_exactly("perf import log --json");
        let row = &serde_json::from_str::<Value>(&ran.expect(code, &[]).stdout).unwrap()["rows"][0];
        assert_eq!((row["time_us"].as_f64(), row["placement"].as_str(), row["valid"].as_bool()), (Some(12.5), Some("out-of-place"), Some(code == 0)), "{contents}");
    }
    sandbox.write("log", "hello\n");
    sandbox.run_exactly("perf import log").expect(2, &["no table"]);
}

#[test]
fn an_error_in_a_report_is_printed_as_it_was_written() {
    let sandbox = Sandbox::new();
    sandbox.write("e.json", r#"{"results":[],"errors":["NET: infiniband"]}"#);
    sandbox.run_exactly("perf import e.json").expect(1, &["unknown: NET: infiniband\n"]);
}

#[test]
fn a_comparison_needs_enough_samples_and_no_failure() {
    let sandbox = Sandbox::new();
    let runs = |time: f64, count| {
        (0..count).map(|run| table(time + f64::from(run) / 100.0, 0) + FOOTER).collect::<String>()
    };
    sandbox.write("a", runs(10.0, 8));
    for (b, code, word) in [
        (runs(10.1, 8), 0, "equivalent"),
        (runs(12.0, 8), 1, "regression"),
        (runs(12.0, 1), 125, "too few samples"),
        (runs(10.0, 8) + &table(10.0, 0), 1, "no result"),
    ] {
        sandbox.write("b", b);
        sandbox.run_exactly("perf compare a b").expect(code, &[word]);
    }
    sandbox.write("b", runs(10.0, 8).replace("9.5", "0.00"));
    sandbox
        .run_exactly("perf compare a b")
        .expect(125, &["1 of A's measurements has no time in B"]);
}

#[test]
fn a_dash_is_standard_input() {
    let sandbox = Sandbox::new();
    sandbox.write("log", table(12.5, 0) + FOOTER);
    let log = fs::File::open(sandbox.path("log")).unwrap();
    let output = sandbox.command("perf import -").stdin(log).output().unwrap();
    sandbox.finished(output).expect(0, &["12.50 us", "2 measurements, of which 2 are valid"]);
}

#[test]
fn the_names_of_a_folders_files_keep_two_collectives_apart() {
    let sandbox = Sandbox::new();
    for (folder, gather_time) in [("a", 10.0), ("b", 15.0)] {
        fs::create_dir(sandbox.path(folder)).unwrap();
        for (name, time) in [("all_gather", gather_time), ("alltoall", 60.0)] {
            for run in 0..8 {
                let log = table(time + f64::from(run) / 100.0, 0) + FOOTER;
                sandbox.write(&format!("{folder}/{name}.{run}.log"), log);
            }
        }
    }
    let ran = sandbox.run_exactly("perf compare a b");
    let slower = ran.expect(1, &[]).stdout.lines().find(|line| line.contains("+49."));
    assert!(slower.is_some_and(|line| line.contains("allgather")), "{}", ran.stdout);
}
