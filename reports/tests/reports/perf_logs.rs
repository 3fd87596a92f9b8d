//! Tests rccl-tests logs as launchers, libraries and terminals leave them, and that the samples of
//! different collectives stay apart.

use streamgate_reports::{
    latency::Standing,
    perf::{Import, Row, compare},
};

const TOP: &str = "# nThread 1 nGpus 8 minBytes 8 maxBytes 64\n\
    #  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong\n";
const FOOTER: &str = "# Out of bounds values : 0 OK\n";
/// Two table lines. A `|` marks each place where the benchmark flushes its output.
const LINES: &str = "     8   2  float  sum  -1|  11.50  0.10  0.20   0|  12.50  0.10  0.20   0|\n    \
    64  16  float  sum  -1|  13.50  0.10  0.20   0|  14500  0.10  0.20   0|\n";

fn parse(text: &str) -> Import {
    Import::parse(text.as_bytes()).unwrap()
}

/// A log with `between` at each flush.
fn log(between: &str) -> String {
    format!("{TOP}{}{FOOTER}", LINES.replace('|', between))
}

fn prefixed(prefix: &str, text: &str) -> String {
    text.lines().map(|line| format!("{prefix}{line}\n")).collect()
}

#[track_caller]
fn assert_read(text: &str) {
    let import = parse(text);
    let rows: Vec<_> = import.rows.iter().map(|row| (row.size_bytes, row.time_us)).collect();
    assert_eq!(rows, [(8, 11.5), (8, 12.5), (64, 13.5), (64, 14500.0)], "{text}");
    assert!(import.rows.iter().all(|row| row.valid), "{:?} in {text}", import.failures);
}

#[test]
fn colour_codes_and_a_launchers_prefixes_change_nothing() {
    assert_read(&log("\x1b[0m").replace('\n', "\x1b[K\r\n\x1b[1;32m"));
    for label in [
        "[1,0]<stdout>:",
        "[prterun-node1-77@1,0]<stdout>: ",
        "[Mon Jan  5 12:00:00 2026][1,0][node1:77]<stdout>: ",
        "0: ",
        "[0] ",
    ] {
        assert_read(&prefixed(label, &log("")));
        assert_read(&prefixed(label, &log(label)));
    }
    for prefix in [" 0: ", "node1: ", "2026-01-05T12:00:00.1234567Z ", "[rank0]:"] {
        assert_read(&prefixed(prefix, &log("")));
        assert_read(&prefixed(prefix, &log("node1:7:7 [0] NCCL INFO Connected all rings\n")));
    }
}

#[test]
fn messages_inside_a_line_are_passed_over() {
    for message in [
        "node1:7:7 [0] NCCL INFO Channel 00/02 :    0   1   2   3   4   5   6   7\n",
        "51f3a0:7:7 [0] NCCL INFO Launch mode Parallel\n51f3a0:7:8 [1] NCCL INFO comm 0x1 rank 1\n",
        "\nnode1:7:7 [0] init.cc:12 NCCL WARN Missing iommu=pt\n",
        "\n3 more processes have sent help message\n",
        "[1700000000.123] [node1:7 :0] ucp_context.c:12 UCX WARN 2 unused variables\n",
        " node1:7:7 [0] NCCL INFO no newline follows",
    ] {
        assert_read(&log(message));
    }
    let other_rank = "[1,3]<stdout>:node1:9:9 [3] NCCL INFO Trees 1 2\n";
    assert_read(&prefixed("[1,0]<stdout>:", &log(other_rank)));
}

#[test]
fn a_message_leaves_the_type_and_operation_of_a_table_without_a_root_column() {
    for message in ["node1:7:7 [0] NCCL INFO Launch mode Parallel\n", "RCCL version : 2.7\n"] {
        let reduced = log(message).replace("  root", "").replace("  -1", "");
        let gathered = reduced.replace("  redop", "").replace("  sum", "");
        for (text, redop) in [(reduced, "sum"), (gathered, "")] {
            assert_read(&text);
            let is_named = |row: &Row| row.dtype == "float" && row.redop == redop;
            assert!(parse(&text).rows.iter().all(is_named), "{text}");
        }
    }
}

#[test]
fn a_message_hides_neither_wrong_values_nor_a_missing_half() {
    let text = log("node1:7:7 [0] NCCL INFO 1 2 3 4\n");
    let wrong = parse(&text.replacen("0.20   0node1", "0.20   7node1", 1));
    assert!(wrong.failures[0].contains("wrong values, first at 8 bytes"), "{wrong:?}");
    let cut = parse(&text.replace("  12.50  0.10  0.20   0", ""));
    assert!(cut.failures[0].contains("cut short"), "{cut:?}");
    let failed =
        prefixed("0: ", &log("")).replace("0: # Out", "5: n2: Test NCCL failure\n0: # Out");
    assert!(parse(&failed).failures[0].contains("Test NCCL failure"));
}

#[test]
fn empty_columns_shift_no_value() {
    for (full, empty) in [("sum", ""), ("-1", ""), ("sum  -1", ""), ("0.20   0", "0.20")] {
        assert_read(&log("").replace(full, empty));
    }
    let wrong = parse(&log("").replacen("0.20   0", "0.20 20000", 1));
    assert_eq!((wrong.rows[0].wrong, wrong.rows[1].time_us), (Some(20000.0), 12.5));
    let row = &parse("name,size,redop,inplace,time,algbw,#wrong\nAllGather,8,,0,12.5,,\n").rows[0];
    assert_eq!((row.time_us, row.algbw_gbps, row.wrong, row.valid), (12.5, None, None, true));
}

#[test]
fn the_tables_of_ranks_that_each_print_one_are_read_apart() {
    let [first, second] = ["0: ", "1: "].map(|label| prefixed(label, &log("")));
    let lines = first.lines().zip(second.lines()).map(|(a, b)| format!("{a}\n{b}\n"));
    let import = parse(&lines.collect::<String>());
    assert_eq!((import.rows.len(), import.failures.len()), (8, 0));
}

/// Eight runs of two collectives. The first takes `time`, and the second is much slower.
fn two_collectives(stems: [&str; 2], headings: [&str; 2], time: f64) -> Import {
    let file = |(run, index): (u32, usize)| {
        let time = [time, 90.0][index] + f64::from(run) / 100.0;
        let line = format!("8 2 float none -1 {time:.2} 0.00 0.00 0 9.50 0.00 0.00 0");
        let text = format!("{}\n{TOP}{line}\n{FOOTER}", headings[index]);
        (format!("{}.{run}", stems[index]), parse(&text))
    };
    Import::join((0..8).flat_map(|run| [(run, 0), (run, 1)]).map(file))
}

#[test]
fn collectives_are_told_apart_by_their_files_or_by_the_scripts_lines() {
    for (stems, headings, first) in [
        (["all_gather_perf", "alltoall_perf"], ["", ""], "allgather"),
        (["8gpu-ReduceScatter", "8gpu-Reduce"], ["", ""], "reducescatter"),
        (["ag", "a2a"], ["", ""], "ag"),
        (["run", "run"], ["+ mpirun build/gather_perf -b 8", "== All-to-All =="], "gather"),
        (["run", "run"], ["reduce_perf_dir/gather_perf", "reduce_perf_dir/scatter_perf"], "gather"),
    ] {
        let [a, b] = [10.0, 15.0].map(|time| two_collectives(stems, headings, time));
        let (latency, unmatched) = compare([&a.rows, &b.rows], 5.0);
        let slower = latency.sizes.iter().filter(|size| size.verdict == Standing::Regression);
        let slower: Vec<_> = slower.map(|size| size.test.split(' ').next().unwrap()).collect();
        assert_eq!((slower, latency.sizes.len(), unmatched), (vec![first], 4, 0), "{stems:?}");
    }
}

#[test]
fn unnamed_runs_are_samples_of_one_collective_unless_their_bandwidths_disagree() {
    let join = |second: &str| {
        Import::join([("monday".into(), parse(&log(""))), ("tuesday".into(), parse(second))])
    };
    let alike = join(&log("").replace("0.10  0.20", "0.21  0.41"));
    assert_eq!(alike.require_comparable_samples(), Ok(()));
    assert_eq!(compare([&alike.rows, &alike.rows], 5.0).0.sizes[0].samples.a.len(), 2);
    let refusal = join(&log("").replace("0.20", "0.10")).require_comparable_samples().unwrap_err();
    assert!(refusal.contains("different collectives"), "{refusal}");
}

#[test]
fn a_test_after_one_that_crashed_has_its_own_name() {
    let crashed = log("").replace(FOOTER, "Segmentation fault\n");
    let import = parse(&format!("+ ./gather_perf\n{crashed}+ ./scatter_perf\n{}", log("")));
    let ends = [&import.rows[0], &import.rows[7]].map(|row| (&*row.test, row.valid));
    assert_eq!(ends, [("gather_perf", false), ("scatter_perf", true)]);
}
