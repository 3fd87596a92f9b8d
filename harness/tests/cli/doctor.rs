//! Tests `doctor` and `validate` on a healthy runtime, and on runtimes that each break one
//! guarantee of a GPU.

use std::{fs, path::Path};

use crate::support::{CommandOutput, FIXTURES, Sandbox};

pub const SELF_TESTS: [&str; 6] =
    ["arguments", "spinning", "host memory", "queues", "peer memory", "tracing"];

/// The topics of doctor's output lines at one level, such as `ok` or `PROBLEM`.
pub fn topics<'a>(ran: &'a CommandOutput, level: &str) -> Vec<&'a str> {
    ran.stdout
        .lines()
        .filter(|line| line.starts_with(level))
        .map(|line| line[9..23].trim())
        .collect()
}

/// Builds `tree`, whose HIP misbehaves as `--env FAULT=...` says.
fn with_faulty_runtime() -> Sandbox {
    let sandbox = Sandbox::new();
    fs::create_dir_all(sandbox.path("tree/lib")).unwrap();
    let simulator = sandbox.path("simulator.so");
    fs::copy(sandbox.unpacked("sim-7").join("libamdhip64.so.7"), &simulator).unwrap();
    sandbox.cc(
        &Path::new(FIXTURES).join("faulty_hip.c"),
        &format!(r#"-shared -DSIMULATOR="{}""#, simulator.display()),
        None,
        "tree/lib/libamdhip64.so.7",
    );
    sandbox
}

fn doctor(sandbox: &Sandbox, options: &str) -> CommandOutput {
    sandbox.run_exactly(&format!("doctor --target virtual --rocm tree {options}"))
}

#[test]
fn the_simulator_passes_every_self_test_and_the_findings_are_kept() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run("doctor");
    ran.expect(
        0,
        &["evidence will be simulated", "8 x simulated GPU", "attaches, through rocprofiler-sdk"],
    );
    assert!(SELF_TESTS.iter().all(|self_test| topics(&ran, "ok").contains(self_test)));
    assert_eq!(topics(&ran, "warning"), [""; 0]);
    assert_eq!(fs::read_to_string(sandbox.path("out/doctor.txt")).unwrap(), ran.stdout);
}

#[test]
fn each_broken_promise_is_named_by_its_own_self_test() {
    let sandbox = with_faulty_runtime();
    let healthy = doctor(&sandbox, "");
    assert!(
        SELF_TESTS[..5].iter().all(|self_test| topics(&healthy, "ok").contains(self_test)),
        "{}",
        healthy.stdout
    );
    for (variable, self_test, words) in [
        ("FAULT=swapped-arguments", "arguments", "as the host laid them out"),
        ("FAULT=blocking-launch", "spinning", "a launch waits for its kernel"),
        ("FAULT=slow-clock", "spinning", "times its limit"),
        ("FAULT=host-writes-unseen", "host memory", "does not see the host's writes"),
        ("FAULT=kernel-writes-unseen", "host memory", "does not see a running kernel's writes"),
        ("FAULT=create-waits", "queues", "making a stream waits"),
        ("GPU_MAX_HW_QUEUES=1", "queues", "none of 8 new streams overtakes"),
    ] {
        let ran = doctor(&sandbox, &format!("--env {variable}"));
        assert_eq!(topics(ran.expect(125, &[words]), "PROBLEM")[0], self_test, "{}", ran.stdout);
    }
}

#[test]
fn memory_that_peers_do_not_share_and_a_wrong_library_are_named() {
    let options = "--env FAULT=private-memory --env STREAMGATE_REF_TIMEOUT_MS=500";
    doctor(&with_faulty_runtime(), options).expect(125, &["PROBLEM  peer memory"]);
    let ran = Sandbox::with_faulty_library().run("doctor --rccl faulty.so --env FAULT=maximum");
    assert_eq!(topics(ran.expect(125, &[]), "PROBLEM"), ["collectives"]);
}

fn bundled(sandbox: &Sandbox) -> String {
    let listed = sandbox.shell("", "tar -tzf out/streamgate-evidence.tar.gz").output().unwrap();
    sandbox.finished(listed).expect(0, &["streamgate-evidence/machine.txt"]).stdout.clone()
}

#[test]
fn validate_runs_the_suite_bundles_it_and_says_that_no_gpu_was_used() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run("validate --env ROCPROFILER_REGISTER_ENABLED=0");
    ran.expect(0, &["\nVALID without a GPU", "tracer hook", "and so unproved: backend-parity."]);
    let names = bundled(&sandbox);
    assert!(["doctor.txt", "suite/results.json"].iter().all(|name| names.contains(name)));
}

#[test]
fn validate_bundles_what_it_saw_of_a_machine_that_is_not_valid() {
    let sandbox = with_faulty_runtime();
    // The faulty runtime is built on the simulator, so it reaches no hardware, whatever the machine
    // has.
    let ran = sandbox.run_exactly("validate --target rocm --rocm tree --out out");
    ran.expect(125, &["NOT VALID: no GPU ran a kernel"]);
    assert!(bundled(&sandbox).contains("doctor.txt"));
}

#[test]
fn doctor_warns_of_an_inherited_preload() {
    let sandbox = Sandbox::new();
    let output = sandbox.on_sim("doctor").env("LD_PRELOAD", "libm.so.6").output().unwrap();
    assert_eq!(topics(sandbox.finished(output).expect(0, &[]), "warning"), ["preload"]);
}
