//! However a cell ends, nothing is left running or in shared memory, and finished cells are kept.

use std::{
    fs,
    path::Path,
    process::{Child, Stdio},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::support::Sandbox;

#[track_caller]
fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "never: {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// The processes and segments that the faulty library has reported.
fn litter(sandbox: &Sandbox) -> Vec<String> {
    fs::read_to_string(sandbox.path("litter")).unwrap_or_default().lines().map(Into::into).collect()
}

#[track_caller]
fn assert_cleaned(sandbox: &Sandbox, count: usize) {
    assert_eq!(litter(sandbox).len(), count);
    for path in litter(sandbox) {
        // An orphan stays as a zombie until init reaps it, which in a container may be never.
        let is_zombie =
            || fs::read_to_string(format!("{path}/stat")).is_ok_and(|stat| stat.contains(") Z "));
        eventually(&format!("{path} is gone"), || !Path::new(&path).exists() || is_zombie());
    }
}

/// A sweep whose first cell has passed and whose second is hanging.
fn hanging_sweep(sandbox: &Sandbox, fault: &str, reports: usize) -> Child {
    let mut command = sandbox.on_sim(&format!(
        "sweep dangling --rccl ref:safe --rccl faulty.so --rccl ref:tag --env FAULT={fault}"
    ));
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("the ranks hang", || litter(sandbox).len() == reports);
    child
}

#[test]
fn a_hang_fails_at_the_deadline_and_the_sweep_goes_on() {
    let sandbox = Sandbox::with_faulty_library();
    let ran = sandbox.run(
        "sweep dangling --rccl faulty.so --rccl ref:safe --env FAULT=hang-with-litter --timeout 4s",
    );
    ran.expect(1, &["still running after 4s", "rank 1: taking step 5 (collective a)", "1 passed"]);
    assert_eq!(ran.trouble(), ["destroyed-stream/dangling faulty.so hang"]);
    assert_cleaned(&sandbox, 6);
}

#[test]
fn a_crash_before_all_ranks_have_joined_leaves_no_segment() {
    let sandbox = Sandbox::with_faulty_library();
    sandbox
        .run("run dangling --rccl faulty.so --env FAULT=crash-while-joining")
        .expect(1, &["creating a communicator"]);
    assert_cleaned(&sandbox, 1);
}

#[test]
fn an_interrupt_keeps_finished_cells_and_gives_no_verdict() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let sandbox = Sandbox::with_faulty_library();
        let child = hanging_sweep(&sandbox, "hang-with-litter", 6);
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        let ran = sandbox.finished(child.wait_with_output().unwrap());
        ran.expect(125, &["1 passed, 0 failed, 2 not run", "The run was interrupted"]);
        assert_cleaned(&sandbox, 6);
    }
}

#[test]
fn killing_the_harness_ends_its_ranks_and_what_it_saved_is_no_pass() {
    let sandbox = Sandbox::with_faulty_library();
    let mut child = hanging_sweep(&sandbox, "hang", 2);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_cleaned(&sandbox, 2);
    let report = sandbox.command("report out").output().unwrap();
    assert_eq!(report.status.code(), Some(125));
    assert!(String::from_utf8_lossy(&report.stdout).contains("1 passed, 0 failed, 2 not run"));
}

#[test]
fn a_crash_leaves_no_segment_of_a_real_librarys_kind() {
    let sandbox = Sandbox::with_faulty_library();
    sandbox
        .run("run dangling --rccl faulty.so --env FAULT=crash-with-litter")
        .expect(1, &["SIGABRT"]);
    assert_cleaned(&sandbox, litter(&sandbox).len().max(1));
}

#[test]
fn a_deadline_that_passes_in_a_probes_own_wait_is_no_hang() {
    // With one queue, the probe waits half a second for each of nine streams.
    let ran = Sandbox::new().run("run stream-switch --env GPU_MAX_HW_QUEUES=1 --timeout 3s");
    ran.expect(125, &["still running after 3s", "prove-independent"]);
}
