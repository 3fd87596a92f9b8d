//! Tests `profile` on an unmodified C program.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::Stdio,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;

use crate::support::{CommandOutput, FIXTURES, Sandbox};

/// The `row:events` counts that a trace of the fixture must have.
pub const ROWS: &str = "0:1 1:2 2:1 3:1 4:1";

/// Builds `./hip` against the given HIP library.
pub fn build(sandbox: &Sandbox, library: &Path) {
    sandbox.cc(
        &Path::new(FIXTURES).join("hip_program.c"),
        "-pthread -Wl,--allow-shlib-undefined",
        Some(library),
        "hip",
    );
}

pub fn with_program() -> Sandbox {
    let sandbox = Sandbox::new();
    build(&sandbox, &sandbox.unpacked("sim-7").join("libamdhip64.so.7"));
    sandbox
}

fn profile(sandbox: &Sandbox, line: &str) -> CommandOutput {
    let _ = fs::remove_dir_all(sandbox.path("out"));
    sandbox.run_exactly(&format!("profile --target sim --out out {line}"))
}

/// The `row:events` counts of each trace in `out`.
pub fn rows(sandbox: &Sandbox) -> Vec<String> {
    let checked: Value =
        serde_json::from_str(&sandbox.run_exactly("trace check out --json").stdout).unwrap();
    let of_trace = |trace: &Value| {
        let rows = trace["rows"].as_array().unwrap().iter();
        rows.map(|row| format!("{}:{}", row["row"].as_str().unwrap(), row["events"]))
            .collect::<Vec<_>>()
            .join(" ")
    };
    checked["traces"].as_array().unwrap().iter().map(of_trace).collect()
}

#[test]
fn every_source_gives_the_same_rows_and_the_programs_status() {
    let sandbox = with_program();
    for (options, source) in [
        ("", "rocprofiler-sdk 1.1.0"),
        ("--rocm sim:6", "rocprofiler-sdk 0.5.0"),
        ("--source hook", "tracer hook"),
        ("--env ROCPROFILER_REGISTER_ENABLED=0", "tracer hook"),
    ] {
        profile(&sandbox, &format!("{options} --env RANK=3 -- ./hip status 7"))
            .expect(7, &[source, "simulated"]);
        assert_eq!(rows(&sandbox), [ROWS]);
        let text = fs::read_to_string(sandbox.path("out/rank3.trace.json")).unwrap();
        assert_eq!(
            [r#""cat": "ac2g""#, r#""cat": "stream_wait""#]
                .map(|arrow| text.matches(arrow).count()),
            [12, 2]
        );
        assert_eq!(fs::read_dir(sandbox.path("out")).unwrap().count(), 1);
    }
}

#[test]
fn attribution_by_queue_is_a_finding() {
    profile(&with_program(), "--attribution by-queue -- ./hip status 0")
        .expect(1, &["error misplaced-copy"]);
}

#[test]
fn each_process_has_its_own_trace_across_fork_and_exec() {
    let sandbox = with_program();
    sandbox.write("job.sh", "./hip fork; true");
    profile(&sandbox, "-- sh job.sh").expect(0, &[]);
    assert_eq!(rows(&sandbox), [ROWS; 2]);
    assert!(!sandbox.run_exactly("trace check out").stdout.contains("warning"));
}

#[test]
fn a_crash_keeps_what_was_flushed() {
    let sandbox = with_program();
    profile(&sandbox, "-- ./hip crash")
        .expect(137, &["died of SIGKILL", "ended without closing its recording"]);
    assert_eq!(rows(&sandbox), [ROWS]);
}

#[test]
fn a_signal_reaches_the_program_and_a_spool_that_is_left_can_be_made_a_trace() {
    let sandbox = with_program();
    let mut command = sandbox.command("profile --target sim --out out -- ./hip wait");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    fs::copy(
        fs::read_dir(sandbox.path("out")).unwrap().next().unwrap().unwrap().path(),
        sandbox.path("left"),
    )
    .unwrap();
    kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(143));
    sandbox.run_exactly("trace check left").expect(2, &["trace repair"]);
    sandbox.run_exactly("trace repair left -o made.json").expect(0, &["Made a trace"]);
}

#[test]
fn a_long_run_loses_nothing_unless_the_disk_is_full_and_then_fails() {
    let sandbox = with_program();
    profile(&sandbox, "-- ./hip loop 30000").expect(0, &["row 0: 30001 events"]);
    profile(&sandbox, "-- ./hip small-disk 5000").expect(1, &["error dropped-records"]);
}

#[test]
fn no_gpu_call_and_no_source_are_no_verdict_and_no_program_is_bad_usage() {
    let sandbox = with_program();
    profile(&sandbox, "-- true").expect(125, &["no GPU call was seen"]);
    profile(&sandbox, "--source sdk --env ROCPROFILER_REGISTER_ENABLED=0 -- ./hip status 0")
        .expect(125, &["never loaded rocprofiler-sdk"]);
    profile(&sandbox, "-- ./absent").expect(2, &["./absent", "no such executable"]);
}

#[test]
fn rocprofiler_register_is_passed_on_to_an_sdk_and_is_declined_without_one() {
    let (sandbox, source) = (Sandbox::new(), Path::new(FIXTURES).join("sdk_register.c"));
    sandbox.cc(&source, "", None, "register");
    sandbox.cc(&source, "-DSDK -shared", None, "sdk.so");
    let named = "--env ROCPROFILER_REGISTER_LIBRARY=./sdk.so";
    assert_eq!(
        profile(&sandbox, &format!("{named} -- ./register")).stdout,
        "the SDK got hip 7 1 (nil) 3\nstatus 0\n"
    );
    assert_eq!(
        profile(&sandbox, &format!("{named} --source hook -- ./register")).stdout,
        "status 1\n"
    );
}
