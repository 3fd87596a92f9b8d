//! Tests `trace check`, `trace diff` and `trace repair` on the traces of a run and of its control.

use std::fs;

use serde_json::Value;

use crate::support::{NARROW_DDP, Sandbox};

/// Makes a sandbox in which `good` and `bad` are the folders of a two-rank `ddp` and of its
/// control.
fn with_traces() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("run ddp --ranks 2 {NARROW_DDP}")).expect(0, &[]);
    fs::rename(sandbox.path("out/ddp_sim-7_ref-safe"), sandbox.path("good")).unwrap();
    fs::rename(sandbox.path("out/ddp_sim-7_ref-safe_control"), sandbox.path("bad")).unwrap();
    sandbox
}

#[test]
fn check_prints_the_documented_summary_and_json() {
    let sandbox = with_traces();
    sandbox
        .run_exactly("trace check good --launches good --ranks 2 --require shared-row,missing-work")
        .expect(0, &["PASS: no errors in 2 traces."]);
    sandbox
        .run_exactly("trace check good/rank1.trace.json --launches good/rank1.launches.json")
        .expect(0, &[]);
    let json: Value =
        serde_json::from_str(&sandbox.run_exactly("trace check bad --json").expect(1, &[]).stdout)
            .unwrap();
    let trace = &json["traces"][1];
    assert_eq!(
        (&json["schema"], &trace["path"], &trace["gpu_events"]),
        (&1.into(), &"bad/rank1.trace.json".into(), &117.into())
    );
    assert_eq!(
        ["device", "row", "events"].map(|key| trace["rows"][0][key].to_string()),
        ["\"1\"", "\"0\"", "3"]
    );
    let finding = &trace["findings"][0];
    assert_eq!(
        [&finding["check"], &finding["severity"], &finding["events"][0]["name"]],
        ["misplaced-copy", "error", "Memcpy HtoD"]
    );
}

#[test]
fn launch_records_and_results_are_read_as_windows_saves_them() {
    let sandbox = with_traces();
    let files = ["good/rank0.launches.json", "out/results.json"];
    let texts = files.map(|name| fs::read_to_string(sandbox.path(name)).unwrap());
    let encodings: [fn(&str) -> Vec<u8>; 3] = [
        |text| text.into(),
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for encode in encodings {
        for (name, text) in files.iter().zip(&texts) {
            sandbox.write(name, encode(&format!("\u{feff}{}", text.replace('\n', "\r\n"))));
        }
        for line in ["trace check good --launches good --require missing-work", "report out"] {
            assert!(sandbox.command(line).output().unwrap().status.success(), "{line}");
        }
    }
}

#[test]
fn ranks_and_counts_are_errors_only_against_what_states_them() {
    let sandbox = with_traces();
    let text = fs::read_to_string(sandbox.path("good/rank0.trace.json")).unwrap();
    sandbox.write(
        "good/rank0.trace.json",
        text.replacen(r#""cat": "kernel""#, r#""cat": "other""#, 1),
    );
    fs::remove_file(sandbox.path("good/rank1.trace.json")).unwrap();
    sandbox.run_exactly("trace check good").expect(0, &[]);
    sandbox
        .run_exactly("trace check good --require missing-work")
        .expect(125, &["missing-work is required"]);
    sandbox.run_exactly("trace check good --ranks 2").expect(1, &["error missing-rank", "rank 1"]);
    sandbox
        .run_exactly("trace check good --launches good/rank0.launches.json")
        .expect(1, &["error missing-rank", "error missing-work"]);
}

#[test]
fn empty_is_no_verdict_and_unreadable_outranks_a_defect() {
    let sandbox = with_traces();
    sandbox.write("good/cpu.json", r#"{"traceEvents": []}"#);
    sandbox.run_exactly("trace check good").expect(0, &["cpu.json (kineto): 0 GPU events"]);
    sandbox
        .run_exactly("trace check good/cpu.json good/rank0.trace.json")
        .expect(125, &["cpu.json holds no GPU events"]);
    sandbox.run_exactly("trace check tmp").expect(125, &[]);
    sandbox.run_exactly("trace diff good/cpu.json good/cpu.json").expect(125, &[]);
    sandbox.write("bad/cut.json", r#"{"traceEv"#);
    sandbox.write("future.json", r#"{"schema": 2}"#);
    for (line, words) in [
        ("bad", "bad/cut.json: the file is cut off: its JSON never ends, at byte 9"),
        ("absent.json", "absent.json: No such file"),
        ("good/rank0.launches.json", "not a trace"),
        ("good --launches future.json", "it has schema 2"),
        ("good --require typo", "the checks are dropped-records"),
    ] {
        sandbox.run_exactly(&format!("trace check {line}")).expect(2, &[words]);
    }
}

#[test]
fn a_repaired_control_equals_the_right_trace_and_nothing_is_overwritten() {
    let sandbox = with_traces();
    let input = fs::read(sandbox.path("bad/rank0.trace.json")).unwrap();
    sandbox
        .run_exactly("trace diff good/rank0.trace.json bad/rank0.trace.json")
        .expect(1, &["3 events moved"]);
    sandbox
        .run_exactly("trace repair bad/rank0.trace.json -o fixed.gz")
        .expect(0, &["attributed and not observed"]);
    sandbox.run_exactly("trace diff good/rank0.trace.json fixed.gz").expect(0, &["SAME"]);
    sandbox.run_exactly("trace check fixed.gz --launches good/rank0.launches.json").expect(0, &[]);
    sandbox
        .run_exactly("trace repair bad/rank0.trace.json -o bad/../bad/rank0.trace.json")
        .expect(2, &["overwrites nothing"]);
    assert_eq!(fs::read(sandbox.path("bad/rank0.trace.json")).unwrap(), input);
}

#[test]
fn the_row_cases_pass_under_both_layouts_and_both_sources() {
    let line = "sweep many-streams htod-copies graph-replay shared-queue --rocm sim:6 --rocm sim:7 --env STREAMGATE_TRACE_SOURCE=sdk --env STREAMGATE_TRACE_SOURCE=hook";
    let ran = Sandbox::new().run(line);
    ran.expect(0, &["16 of 16 controls caught", "took a destroyed one's handle"]);
    let on_hook_only =
        Sandbox::new().run("run backend-parity --env ROCPROFILER_REGISTER_ENABLED=0");
    on_hook_only.expect(125, &["it needs both sources"]);
}

#[test]
fn archives_and_standard_input_are_read_and_deny_makes_a_warning_an_error() {
    let sandbox = Sandbox::new();
    let trace = |id: u32| {
        format!(
            r#"[{{"ph":"X","cat":"kernel","name":"k","pid":0,"tid":1,"ts":1,"dur":1,"args":{{"correlation":{id}}}}}]"#
        )
    };
    let mut archive = tar::Builder::new(Vec::new());
    for (name, text) in [("rank0.json", trace(1)), ("rank1.json", trace(0)), ("log", "ok".into())] {
        sandbox.write(name, text);
        archive.append_path_with_name(sandbox.path(name), format!("./run/{name}")).unwrap();
    }
    sandbox.write("job.tar", archive.into_inner().unwrap());
    for (flags, code, words) in [
        ("--ranks 2", 0, "job.tar/run/rank1.json (kineto): 1 GPU event on 1 row\n"),
        ("--deny lost-work", 0, "There is 1 warning."),
        ("--deny row-id,bad-correlation", 1, "error bad-correlation"),
        ("--deny warnings", 1, "FAIL: 1 error."),
        ("--deny typo", 2, "lost-work"),
        ("--ranks 3", 1, "rank 2"),
    ] {
        sandbox.run_exactly(&format!("trace check job.tar {flags}")).expect(code, &[words]);
    }
    let input = fs::File::open(sandbox.path("job.tar")).unwrap();
    let output = sandbox.command("trace check - --ranks 2").stdin(input).output().unwrap();
    sandbox.finished(output).expect(0, &["in 2 traces"]);

    fs::create_dir(sandbox.path("jax")).unwrap();
    sandbox.write("jax/host.xplane.pb", b"\n\x02\x08\x01");
    sandbox.write("jax/1_hsa_api_trace.csv", "");
    sandbox.run_exactly("trace check jax").expect(125, &["create_perfetto_trace"]);
    sandbox.run_exactly("trace check jax/host.xplane.pb").expect(2, &["create_perfetto_trace"]);
}

#[test]
fn the_torch_cases_say_why_they_are_skipped() {
    let sandbox = Sandbox::new();
    sandbox.run("run torch-ddp").expect(125, &["PyTorch needs a real GPU"]);
    sandbox
        .run("run torch --python absent")
        .expect(2, &["neither a program nor a virtual environment"]);
}

#[test]
fn a_file_counts_once_however_it_is_named_and_an_untraced_process_is_no_pass() {
    let sandbox = with_traces();
    sandbox.run_exactly("trace check good ./good/rank0.trace.json").expect(0, &["in 2 traces."]);
    sandbox.write("good/77.problem", "no source attached");
    sandbox.run_exactly("trace check good").expect(125, &["was not traced", "77.problem"]);
}
