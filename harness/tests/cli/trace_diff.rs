//! Tests the output of `trace diff`, on small traces in Kineto's format.

use std::fs;

use serde_json::{Value, json};

use crate::support::Sandbox;

const HOSTILE: &str = "<script>alert(1)</script> | [a](b)";

/// Writes a trace with two compute kernels, an RCCL kernel and a copy, on these rows.
fn write_trace(sandbox: &Sandbox, path: &str, [compute, rccl, copy]: [u32; 3]) {
    let work = [
        ("kernel", "gemm", compute),
        ("kernel", "gemm", compute),
        ("kernel", &format!("ncclDevKernel{HOSTILE}"), rccl),
        ("gpu_memcpy", "Memcpy HtoD (Host -> Device)", copy),
    ];
    let event = |(id, (kind, name, row)): (u32, (&str, &str, u32))| {
        json!({
            "ph": "X", "cat": kind, "name": name, "pid": 0, "tid": row, "ts": 10 * id, "dur": 5,
            "args": { "device": 0, "stream": row, "correlation": id },
        })
    };
    let events: Vec<_> = (1..).zip(work).map(event).collect();
    fs::create_dir_all(sandbox.path(path).parent().unwrap()).unwrap();
    sandbox.write(path, json!({ "traceEvents": events }).to_string());
}

#[test]
fn a_renumbering_is_always_told_and_fails_only_on_request() {
    let sandbox = Sandbox::new();
    write_trace(&sandbox, "a.json", [1, 4, 1]);
    write_trace(&sandbox, "b.json", [0, 1, 0]);
    let told = ["row 1 is now row 0: 2 compute kernels, 1 HtoD copy", "2 rows have other numbers"];
    sandbox.run_exactly("trace diff a.json b.json").expect(0, &told);
    sandbox.run_exactly("trace diff a.json b.json --row-numbers").expect(1, &told);
    sandbox.run_exactly("trace diff a.json a.json --row-numbers").expect(0, &["SAME: 4 GPU"]);
    let table = "| Trace | Row | Compute kernels | RCCL kernels | Copies |\n\
        | --- | --- | --- | --- | --- |\n\
        | before | 1 | 2 | 0 | 1 |\n| before | 4 | 0 | 1 | 0 |\n\
        | after | 0 | 2 | 0 | 1 |\n| after | 1 | 0 | 1 | 0 |\n";
    let parity = "| Matches roctracer's numbering | no | yes |";
    sandbox.run_exactly("trace diff a.json b.json --markdown").expect(0, &[table, parity, told[0]]);
    write_trace(&sandbox, "gap.json", [0, 4, 0]);
    sandbox
        .run_exactly("trace diff b.json gap.json --markdown")
        .expect(0, &["| yes | yes, with gaps |"]);
    let ran = sandbox.run_exactly("trace diff a.json b.json --json");
    let found: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(
        (&found["differences"], &found["renumbered"][1]["after"]),
        (&json!([]), &json!("1"))
    );
    assert_eq!(found["after"][0]["rows"][1]["rccl_kernels"], 1);
}

#[test]
fn folders_are_compared_rank_by_rank() {
    let sandbox = Sandbox::new();
    for rank in 0..3 {
        write_trace(&sandbox, &format!("a/rank{rank}.json"), [0, 1, 0]);
        write_trace(&sandbox, &format!("b/run-rank-{rank}.json"), [0, 1, u32::from(rank == 2)]);
    }
    sandbox.write("a/notes.txt", "not a trace");
    sandbox.run_exactly("trace diff a a").expect(0, &["SAME: 12 GPU events"]);
    let moved = "rank 2: 1 event moved from row 0 to row 1: 1 HtoD copy";
    let lines = ["| before | 0-2 | 0 | 2 | 0 | 1 |", "| after | 2 | 1 | 0 | 1 | 1 |"];
    let ran = sandbox.run_exactly("trace diff a b --markdown");
    ran.expect(1, &[moved, "DIFFERENT in 1 way:"]).expect(1, &lines);
    assert!(sandbox.shell("", "tar cf b.tar b").status().unwrap().success());
    sandbox.run_exactly("trace diff a b.tar").expect(1, &[moved, "DIFFERENT in 1 way:"]);

    fs::remove_file(sandbox.path("b/run-rank-2.json")).unwrap();
    sandbox.run_exactly("trace diff a b").expect(1, &["rank 2: 1 event of A's row 1 is not in B"]);
    for folder in ["a", "b"] {
        sandbox.write(&format!("{folder}/rank2.json"), r#"{"traceEvents": []}"#);
    }
    sandbox.run_exactly("trace diff a b").expect(125, &["neither trace of rank 2 has GPU events"]);
    sandbox.write("b/77.problem", "");
    sandbox.run_exactly("trace diff a b").expect(125, &["a process was not traced"]);
    write_trace(&sandbox, "b/process77.json", [0, 1, 0]);
    sandbox.run_exactly("trace diff a b").expect(2, &["cannot pair the traces of a and b"]);
    sandbox.run_exactly("trace diff a tmp").expect(2, &["tmp holds no trace"]);
}

#[test]
fn folders_as_jax_writes_them_count_each_trace_once_and_are_paired_by_host() {
    let sandbox = Sandbox::new();
    for file in ["one.trace.json.gz", "two.trace.json.gz", "perfetto_trace.json.gz"] {
        write_trace(&sandbox, &format!("a/10_00/{file}"), [0, 1, 0]);
        write_trace(&sandbox, &format!("b/11_30/{file}"), [0, 1, 0]);
    }
    sandbox.run_exactly("trace check a").expect(0, &["no errors in 2 traces"]);
    sandbox.run_exactly("trace check a/10_00/perfetto_trace.json.gz").expect(0, &["in 1 trace"]);
    sandbox.run_exactly("trace diff a b").expect(0, &["SAME: 8 GPU events"]);
}

#[test]
fn the_page_draws_both_traces_keeps_names_as_text_and_overwrites_nothing() {
    let sandbox = Sandbox::new();
    write_trace(&sandbox, "a.json", [0, 1, 0]);
    write_trace(&sandbox, "<b>.json", [0, 0, 0]);
    let ran = sandbox.run_exactly("trace diff a.json <b>.json --markdown --out page.html");
    ran.expect(1, &[r"\<script\>alert(1)\</script\> \| \[a\](b)", r"\<b\>.json"]);
    let page = fs::read_to_string(sandbox.path("page.html")).unwrap();
    // Each trace has four events, and a mark under the one that moved.
    assert_eq!([page.matches("<svg").count(), page.matches("<rect").count()], [3, 10]);
    assert!(page.contains("alert(1)") && !page.contains("<script") && !page.contains("<b>.json"));
    sandbox.run_exactly("trace diff a.json a.json --out page.html").expect(2, &["exists"]);
    assert_eq!(fs::read_to_string(sandbox.path("page.html")).unwrap(), page);
}
