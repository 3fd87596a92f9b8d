//! Tests `record` on an unmodified C program, and `trace check` with its launch records.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::{
    profile::{self, with_program},
    real_kernels::compile_for_gpu,
    real_rocm::{hip_in, trees},
    support::{CommandOutput, FIXTURES, Sandbox},
};

fn record(sandbox: &Sandbox, line: &str) -> CommandOutput {
    let _ = fs::remove_dir_all(sandbox.path("launches"));
    sandbox.run_exactly(&format!("record --target sim --out launches {line}"))
}

fn json_in(sandbox: &Sandbox, file: &str) -> Value {
    serde_json::from_slice(&fs::read(sandbox.path(file)).unwrap()).unwrap()
}

/// Runs `program` under both `record` and our own profiler, which then plays that of another maker.
fn record_and_trace(sandbox: &Sandbox, stack: &str, program: &str) {
    let binary = env!("CARGO_BIN_EXE_streamgate");
    let line = format!(
        "record {stack} --env RANK=0 --out launches -- {binary} profile {stack} --out traces -- {program}"
    );
    sandbox.run_exactly(&line).expect(0, &["RECORDED: "]);
}

/// Checks the trace after `change` has seen each event, with no launch naming its stream.
fn check_changed(sandbox: &Sandbox, mut change: impl FnMut(&mut Value)) -> CommandOutput {
    let mut trace = json_in(sandbox, "traces/rank0.trace.json");
    let events = trace["traceEvents"].as_array_mut().unwrap();
    events.retain(|event| event["ph"] == "X");
    for event in events.iter_mut() {
        if let Some(args) = event["args"].as_object_mut() {
            args.retain(|key, _| !key.to_lowercase().contains("stream"));
        }
        change(event);
    }
    events.retain(|event| !event.is_null());
    sandbox.write("changed.json", json!({ "traceEvents": events }).to_string());
    sandbox.run_exactly("trace check changed.json --launches launches")
}

/// Checks that the trace is proved, and that it fails with rows 1 and 2 folded or the first work of row 1 gone.
fn assert_proved_and_faults_found(sandbox: &Sandbox) {
    sandbox.run_exactly("trace check traces --launches launches").expect(0, &["matched by time"]);
    check_changed(sandbox, |_| ()).expect(0, &["PASS: no errors in 1 trace."]);
    sandbox.run_exactly("trace check changed.json").expect(0, &["but the rows were not proved"]);
    check_changed(sandbox, |event| {
        if event["tid"] == 2 {
            event["tid"] = json!(1);
        }
    })
    .expect(1, &["error shared-row", "share row 1"]);
    let mut is_gone = false;
    check_changed(sandbox, |event| {
        if event["tid"] == 1 && !std::mem::replace(&mut is_gone, true) {
            *event = Value::Null;
        }
    })
    .expect(1, &["error missing-work: the trace lacks 1 launch of"]);
}

#[test]
fn a_record_proves_the_rows_and_counts_of_a_trace_that_names_no_streams() {
    let sandbox = with_program();
    record_and_trace(&sandbox, "--target sim", "./hip plain");
    assert_proved_and_faults_found(&sandbox);

    sandbox.write("traces/rank0.emptied.json", r#"{"traceEvents": []}"#);
    let emptied = sandbox.run_exactly("trace check traces --launches launches");
    emptied.expect(125, &["rank0.emptied.json holds no GPU events, although"]);
    fs::remove_file(sandbox.path("traces/rank0.emptied.json")).unwrap();

    record(&sandbox, "--env RANK=0 -- ./hip plain")
        .expect(0, &["6 kernels, copies and memsets on 5 streams"]);
    check_changed(&sandbox, |_| ()).expect(0, &["by order", "PASS"]);
    check_changed(&sandbox, |event| {
        if event["cat"] == "cuda_runtime" {
            event["name"] = json!("hipGraphLaunch");
        }
    })
    .expect(125, &["fits no part of the launch record", "not proved, as its warning explains"]);
    record(&sandbox, "--env RANK=1 -- ./hip plain");
    let other_rank = sandbox.run_exactly("trace check traces --launches launches");
    other_rank.expect(125, &["no single launch record has the rank or the process id of traces"]);
}

#[test]
fn each_process_has_a_record_that_outlives_a_crash_and_the_status_is_the_programs() {
    let sandbox = with_program();
    record(&sandbox, "-- ./hip fork")
        .expect(0, &["of 2 processes", "launches/process", "simulated"]);
    record(&sandbox, "--env RANK=3 -- ./hip status 7").expect(7, &["launches/rank3.launches.json"]);
    record(&sandbox, "-- ./hip crash").expect(137, &["6 kernels, copies and memsets"]);
    record(&sandbox, "--env RANK=0 -- ./hip plain 20000")
        .expect(0, &["20006 kernels, copies and memsets"]);
    let streams = &json_in(&sandbox, "launches/rank0.launches.json")["streams"];
    let work = json!([{ "kind": "memset", "name": "", "count": 20001 }]);
    assert_eq!(streams[1], json!({ "name": "the default stream", "default": true, "work": work }));
}

#[test]
fn no_work_and_a_record_that_cannot_be_written_have_no_verdict() {
    let sandbox = with_program();
    record(&sandbox, "-- true").expect(125, &["no kernel, copy or memset was seen"]);
    record(&sandbox, "-- ./hip small-disk")
        .expect(125, &["not every process was recorded to its end"]);
}

#[test]
fn a_damaged_record_is_refused_with_the_cause() {
    let sandbox = with_program();
    record(&sandbox, "--env RANK=0 -- ./hip plain");
    let whole = json_in(&sandbox, "launches/rank0.launches.json");
    for (place, value, cause) in [
        ("/schema", json!(9), "it has schema 9"),
        ("/sequence/calls/2/0", json!(99), "call 2 has an operation"),
        ("/sequence/threads", json!(null), "invalid type: null"),
    ] {
        let mut damaged = whole.clone();
        *damaged.pointer_mut(place).unwrap() = value;
        sandbox.write("bad.json", damaged.to_string());
        sandbox
            .run_exactly("trace check none.json --launches bad.json")
            .expect(2, &["bad.json", cause]);
    }
}

#[test]
#[ignore = "needs real HIP and clang"]
fn real_hip_is_recorded_with_the_names_of_its_kernels() {
    for tree in trees() {
        let stack = format!("--target virtual --virtual-gpus 1 --rocm {tree}");
        let sandbox = Sandbox::new();
        profile::build(&sandbox, &hip_in(&tree));
        record_and_trace(&sandbox, &stack, "./hip plain");
        assert_proved_and_faults_found(&sandbox);

        let (sandbox, source) = (Sandbox::new(), Path::new(FIXTURES).join("user_kernels.c"));
        sandbox.cc(&source, "-Wl,--allow-shlib-undefined", Some(&hip_in(&tree)), "program");
        compile_for_gpu(&sandbox, "user_kernels.c");
        record_and_trace(&sandbox, &stack, "./program square square raise_flag");
        assert_proved_and_faults_found(&sandbox);
        let streams = &json_in(&sandbox, "launches/rank0.launches.json")["streams"];
        assert_eq!(
            streams[3]["work"],
            json!([{ "kind": "kernel", "name": "raise_flag", "count": 1 }])
        );
    }
}
