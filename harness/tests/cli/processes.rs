//! Tests that, however a cell ends, nothing is left running or in shared memory, and finished cells
//! are kept.

use std::{
    fs,
    io::Read,
    path::Path,
    process::{Child, Stdio},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{profile, support::Sandbox};

/// How many resources `hang-with-resources` logs. Each of two ranks logs itself, a child, a daemon
/// and a shared memory segment.
const RESOURCES: usize = 8;

#[track_caller]
pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "never: {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// The processes and segments that the faulty library has reported.
fn resources(sandbox: &Sandbox) -> Vec<String> {
    fs::read_to_string(sandbox.path("resources"))
        .unwrap_or_default()
        .lines()
        .map(Into::into)
        .collect()
}

#[track_caller]
fn assert_cleaned(sandbox: &Sandbox, count: usize) {
    assert_eq!(resources(sandbox).len(), count);
    for path in resources(sandbox) {
        // An orphan stays as a zombie until init reaps it, which in a container may be never.
        let is_zombie =
            || fs::read_to_string(format!("{path}/stat")).is_ok_and(|stat| stat.contains(") Z "));
        eventually(&format!("{path} is gone"), || !Path::new(&path).exists() || is_zombie());
    }
}

/// Starts a sweep, and returns once its first cell has passed and its second is hanging.
pub fn hanging_sweep(sandbox: &Sandbox) -> Child {
    let mut command = sandbox.on_sim(
        "sweep dangling --rccl ref:safe --rccl faulty.so --rccl ref:tag --env FAULT=hang-with-resources",
    );
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("the ranks hang", || resources(sandbox).len() == RESOURCES);
    child
}

#[test]
fn a_hang_fails_at_the_deadline_and_the_sweep_goes_on() {
    let sandbox = Sandbox::with_faulty_library();
    let ran = sandbox.run(
        "sweep dangling --rccl faulty.so --rccl ref:safe --env FAULT=hang-with-resources --timeout 4s",
    );
    ran.expect(1, &["still running after 4s", "rank 1: taking step 5 (collective a)", "1 passed"]);
    ran.expect(1, &["outlived SIGTERM, and got SIGKILL: 2"]);
    assert_eq!(ran.not_passed(), ["destroyed-stream/dangling faulty.so hang"]);
    assert_cleaned(&sandbox, RESOURCES);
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
        let child = hanging_sweep(&sandbox);
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        let ran = sandbox.finished(child.wait_with_output().unwrap());
        ran.expect(125, &["1 passed, 0 failed, 2 not run", "The run was interrupted"]);
        assert_cleaned(&sandbox, RESOURCES);
    }
}

#[test]
fn killing_the_harness_ends_its_ranks_and_what_it_saved_is_no_pass() {
    let sandbox = Sandbox::with_faulty_library();
    let mut child = hanging_sweep(&sandbox);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_cleaned(&sandbox, RESOURCES);
    eventually("the libraries are gone", || sandbox.leftovers() == 0);
    let report = sandbox.command("report out").output().unwrap();
    assert_eq!(report.status.code(), Some(125));
    assert!(String::from_utf8_lossy(&report.stdout).contains("1 passed, 0 failed, 2 not run"));
}

#[test]
fn a_crash_leaves_no_segment_of_a_real_librarys_kind() {
    let sandbox = Sandbox::with_faulty_library();
    sandbox
        .run("run dangling --rccl faulty.so --env FAULT=crash-with-resources")
        .expect(1, &["SIGABRT"]);
    assert_cleaned(&sandbox, resources(&sandbox).len().max(1));
}

#[test]
fn a_deadline_that_passes_in_a_probes_own_wait_is_no_hang() {
    // With one queue, the probe waits half a second for each of nine streams.
    let ran = Sandbox::new().run("run stream-switch --env GPU_MAX_HW_QUEUES=1 --timeout 1s");
    // On a busy machine, the ranks can be abandoned for lack of CPU time before the deadline
    // expires.
    if !ran.expect(125, &[]).stdout.contains("starved") {
        ran.expect(125, &["still running after 1s", "(prove-independent"]);
    }
}

#[test]
fn killing_the_harness_ends_the_program_that_it_wraps() {
    let sandbox = profile::with_program();
    for command in ["profile --out out", "sanitize"] {
        let mut line = sandbox.command(&format!("{command} --target sim -- ./hip wait"));
        let mut child = line.stdout(Stdio::piped()).stdin(Stdio::piped()).spawn().unwrap();
        let mut output = child.stdout.take().unwrap();
        output.read_exact(&mut [0; "ready".len()]).unwrap();
        child.kill().unwrap();
        // The pipe stays open for as long as the program lives.
        let reader = thread::spawn(move || output.read_to_end(&mut Vec::new()));
        eventually("the program is gone", || reader.is_finished());
        child.wait().unwrap();
    }
    sandbox.run("run dangling").expect(0, &[]);
}

#[test]
fn a_daemon_that_a_passing_rank_started_is_killed_and_noted() {
    let sandbox = Sandbox::with_faulty_library();
    let note = "processes that the ranks left running, and that were killed";
    sandbox
        .run("run dangling --rccl faulty.so --env FAULT=daemon")
        .expect(0, &[&format!("{note}: 2")]);
    assert_cleaned(&sandbox, 2);
    let quiet = sandbox.run("run dangling --rccl faulty.so").results.to_string();
    assert!(![note, "SIGKILL", "too many for the logs"].iter().any(|word| quiet.contains(word)));
}

#[test]
fn a_flood_of_output_keeps_its_start_and_its_end() {
    let sandbox = Sandbox::with_faulty_library();
    let ran = sandbox.run("run dangling --rccl faulty.so --env FAULT=flood");
    ran.expect(0, &["bytes of output that were too many for the logs"]);
    let id = ran.subjects().next().unwrap()["id"].as_str().unwrap();
    let log = fs::read_to_string(sandbox.path(&format!("out/{id}/rank1.log"))).unwrap();
    assert!((32 << 20..34 << 20).contains(&log.len()), "{}", log.len());
    assert!(log.contains("[streamgate left out ") && log.ends_with("the last line\n"));
}

#[test]
fn a_flood_that_never_ends_does_not_delay_the_deadline() {
    let ran = Sandbox::with_faulty_library()
        .run("run dangling --rccl faulty.so --env FAULT=flood-for-ever --timeout 4s");
    ran.expect(1, &["still running after 4s", "too many for the logs"]);
    assert!(ran.stdout.len() + ran.results.to_string().len() < 100_000);
}

#[test]
fn a_signal_with_no_name_is_a_crash() {
    let sandbox = profile::with_program();
    sandbox.write("job.sh", "./hip status 0; kill -35 $$");
    sandbox
        .run_exactly("run --target sim --out out -- sh job.sh")
        .expect(1, &["FAIL crash", "died of signal 35"]);
}

#[test]
fn a_parent_that_ignores_sigchld_changes_nothing() {
    let sandbox = Sandbox::new();
    let script = "timeout -s KILL 60 env --ignore-signal=CHLD streamgate run dangling --target sim";
    sandbox.finished(sandbox.shell("", script).output().unwrap()).expect(0, &["1 of 1 control"]);
}

#[test]
fn a_cell_whose_supervisor_is_signalled_stays_unfinished_and_says_why() {
    let sandbox = profile::with_program();
    for (signal, words) in [("TERM", "was signalled from outside"), ("KILL", "died of SIGKILL")] {
        sandbox.write("job.sh", format!("./hip status 0; kill -{signal} $PPID; exec sleep 60"));
        let ran = sandbox.run_exactly(&format!("run --target sim --out {signal} -- sh job.sh"));
        ran.expect(125, &[words, "1 not run"]);
    }
}

#[test]
fn a_run_outlasts_the_replacement_of_its_binary() {
    let sandbox = profile::with_program();
    let script = r#"cp "$(command -v streamgate)" installed
        ./installed run --target sim --repeat 2 -- sh -c './hip status 0; echo >new; mv new installed'"#;
    sandbox.finished(sandbox.shell("", script).output().unwrap()).expect(0, &["2 passed"]);
}
