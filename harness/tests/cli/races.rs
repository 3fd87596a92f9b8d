//! Tests the sanitizer's findings on memory, communicators, stale events, failed calls and leaks.

use std::process::Command;

use serde_json::Value;

use crate::{
    real_kernels::compile_for_gpu,
    real_rocm::{hip_in, is_whole_run, trees},
    support::{CommandOutput, FIXTURES, Sandbox},
};

const RACE: &str = "error memory-race";
const POSSIBLE: &str = "warning possible-race";

/// Each mode of `races.c` that the simulator can run, and its finding.
const ON_ANY_RUNTIME: [(&str, &str); 18] = [
    ("free-null", RACE),
    ("last-byte", RACE),
    ("repeated", RACE),
    ("null-stream", RACE),
    ("pageable", RACE),
    ("plain-memset", POSSIBLE),
    ("pinned", RACE),
    ("staged", RACE),
    ("joined-thread", RACE),
    ("told-by-thread", RACE),
    ("stale-event", "error stale-event"),
    ("failed-wait", "warning failed-call"),
    ("leaked-events", "warning leak"),
    ("unseen-creator", "error use-after-destroy"),
    ("ranks-bucket", RACE),
    ("ranks-shard", RACE),
    ("ranks-record-in-group", RACE),
    ("ranks-swapped", "error communicator-order"),
];

pub fn sanitize(sandbox: &Sandbox, options: &str, program: &str) -> (CommandOutput, Vec<Value>) {
    let ran = sandbox.run_exactly(&format!("sanitize --json {options} -- {program}"));
    let json: Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
    let findings = json["findings"].as_array().unwrap().clone();
    (ran, findings)
}

/// The program must give exactly this severity and kind of finding, or none for the empty string.
#[track_caller]
fn assert_finds(sandbox: &Sandbox, options: &str, program: &str, expected: &str) {
    let (ran, findings) = sanitize(sandbox, options, program);
    let found =
        findings.iter().map(|one| format!("{} {}", one["severity"], one["kind"]).replace('"', ""));
    let mut found = Vec::from_iter(found);
    found.dedup();
    let code = expected.starts_with("error").into();
    assert_eq!((ran.code, &*found.join(", ")), (code, expected), "{program}: {}", ran.stderr);
}

fn assert_faults_and_twins(sandbox: &Sandbox, options: &str, modes: &[(&str, &str)]) {
    for (mode, finding) in modes {
        assert_finds(sandbox, options, &format!("./races {mode}"), finding);
        assert_finds(sandbox, options, &format!("./races {mode} fixed"), "");
    }
}

#[test]
fn each_fault_has_its_finding_and_its_fixed_twin_has_none() {
    let sandbox = Sandbox::with_client("races.c", "races");
    assert_faults_and_twins(&sandbox, "--target sim", &ON_ANY_RUNTIME);
    assert_faults_and_twins(
        &sandbox,
        "--target sim",
        &[("leaked-streams", "warning leak"), ("two-devices", RACE)],
    );
}

#[test]
#[ignore = "needs real HIP"]
fn real_hip_gives_the_same_findings_and_those_of_pools_rectangles_and_host_functions() {
    for tree in trees() {
        let (sandbox, options) = (
            Sandbox::new(),
            format!("--target virtual --virtual-gpus 1 --rocm {tree} --rccl ref:safe"),
        );
        sandbox.build_client("races.c", &hip_in(&tree), "races");
        let own = [
            "behind-function",
            "told-by-function",
            "columns",
            "early-free",
            "early-use",
            "graph-wait",
            "trimmed-pool",
        ];
        assert_faults_and_twins(&sandbox, &options, &own.map(|mode| (mode, RACE)));
        // `.ci/run` takes the modes in which HIP could differ from the simulator.
        let part = ["pageable", "joined-thread", "stale-event", "unseen-creator", "ranks-swapped"];
        let modes =
            ON_ANY_RUNTIME.into_iter().filter(|(mode, _)| is_whole_run() || part.contains(mode));
        assert_faults_and_twins(&sandbox, &options, &Vec::from_iter(modes));
    }
}

#[test]
#[ignore = "needs real HIP and clang"]
fn real_hip_has_kernels_checked_by_their_accesses_or_else_by_their_arguments() {
    for tree in trees() {
        let sandbox = Sandbox::new();
        sandbox.build_client("kernel_races.c", &hip_in(&tree), "races");
        compile_for_gpu(&sandbox, "kernel_races.c");
        let options = format!("--target virtual --virtual-gpus 1 --rocm {tree}");
        // A skipped kernel is checked as on a real GPU.
        let inferring = format!("{options} --virtual-kernels skip");
        for (mode, executed, inferred, inferred_when_fixed) in [
            ("two-writers", RACE, POSSIBLE, POSSIBLE),
            ("two-readers", RACE, POSSIBLE, POSSIBLE),
            ("atomics", RACE, RACE, POSSIBLE),
            ("chunks", RACE, RACE, POSSIBLE),
            ("small-struct", RACE, RACE, ""),
            ("large-struct", RACE, POSSIBLE, POSSIBLE),
            ("flag", POSSIBLE, POSSIBLE, ""),
        ] {
            assert_faults_and_twins(&sandbox, &options, &[(mode, executed)]);
            assert_finds(&sandbox, &inferring, &format!("./races {mode}"), inferred);
            assert_finds(
                &sandbox,
                &inferring,
                &format!("./races {mode} fixed"),
                inferred_when_fixed,
            );
        }
        let words = [
            "the kernel `store` on stream",
            "writes 4 bytes",
            "offset 508 in",
            "2 kernels by every access",
        ];
        sanitize(&sandbox, &options, "./races two-writers").0.expect(1, &words);
        sanitize(&sandbox, &inferring, "./races two-writers")
            .0
            .expect(0, &["2 kernels by arguments only"]);
    }
}

#[test]
fn a_race_names_both_accesses_the_allocation_and_the_wait_and_its_repeats_are_counted() {
    let sandbox = Sandbox::with_client("races.c", "races");
    let (ran, findings) = sanitize(&sandbox, "--target sim", "./races last-byte");
    ran.expect(
        1,
        &[
            "reads the byte at",
            "(offset 32767 in an allocation of 65536 bytes), which hipMemsetAsync on stream",
            "record an event on stream",
        ],
    );
    let first_frame = |stack: &Value| {
        format!("{} {}", stack["role"], stack["frames"][0]["function"]).replace('"', "")
    };
    let stacks = Vec::from_iter(findings[0]["stacks"].as_array().unwrap().iter().map(first_frame));
    assert_eq!(stacks, ["use copy", "earlier fill", "allocate set_up"]);

    let (ran, findings) = sanitize(&sandbox, "--target sim", "./races repeated");
    assert!(findings.len() == 1 && findings[0]["count"] == 7);
    assert_eq!(ran.expect(1, &["came 7 times"]).stderr.matches("nothing orders").count(), 1);
    let (ran, _) = sanitize(&sandbox, "--target sim", "./races ranks-bucket fixed");
    let last = ran.stderr.lines().last().unwrap();
    assert!(
        last.ends_with(
            "Checked for races on memory: 2 copies, memsets or pool calls, 2 collectives."
        ),
        "{last}"
    );
}

#[test]
fn a_suppression_covers_each_new_kind_and_either_access_of_a_race() {
    let sandbox = Sandbox::with_client("races.c", "races");
    for (mode, kind, function, severity) in [
        ("last-byte", "memory-race", "copy", "suppressed"),
        ("last-byte", "memory-race", "fill", "suppressed"),
        ("last-byte", "memory-race", "new_stream", "error"),
        ("plain-memset", "possible-race", "main", "suppressed"),
        ("stale-event", "stale-event", "main", "suppressed"),
        ("failed-wait", "failed-call", "main", "suppressed"),
        ("leaked-events", "leak", "main", "suppressed"),
        ("ranks-swapped", "communicator-order", "sum", "suppressed"),
    ] {
        sandbox.write(
            "accept.toml",
            format!("schema = 1\n[[suppress]]\nkind = '{kind}'\nfunction = '{function}'"),
        );
        assert_finds(
            &sandbox,
            "--target sim --suppressions accept.toml",
            &format!("./races {mode}"),
            &format!("{severity} {kind}"),
        );
    }
}

#[test]
#[ignore = "needs Python"]
fn with_python_a_race_has_the_python_lines_of_both_accesses() {
    let found = Command::new("python3")
        .args(["-c", "import sys; print(sys.executable, end='')"])
        .output()
        .unwrap();
    let pythons = std::env::var("STREAMGATE_TEST_PYTHONS")
        .unwrap_or(String::from_utf8(found.stdout).unwrap());
    for python in pythons.split(':') {
        let (ran, findings) =
            sanitize(&Sandbox::new(), "--target sim", &format!("{python} {FIXTURES}/race.py"));
        let lines = |stack: &Value| {
            let frames = stack["frames"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|frame| frame["library"] == "(Python)");
            let line = |frame: &Value| {
                format!(
                    "{} {}",
                    frame["function"],
                    frame["source"].as_str().unwrap().rsplit('/').next().unwrap()
                )
            };
            frames.map(line).collect::<Vec<_>>().join(", ").replace('"', "")
        };
        ran.expect(1, &["The earlier call is at"]);
        assert_eq!(
            lines(&findings[0]["stacks"][0]),
            "füllen race.py:13, <module> race.py:18",
            "{python}"
        );
        assert_eq!(
            lines(&findings[0]["stacks"][1]),
            "füllen race.py:13, <module> race.py:17",
            "{python}"
        );
    }
}

#[test]
fn a_library_with_a_stream_call_that_the_sanitizer_does_not_know_fails_the_check() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "new.h",
        "int hipFence(int flags,\n hipStream_t stream); int hipDeviceGetName(char *);",
    );
    for (export, is_known) in [
        ("hipStreamSynchronize", true),
        ("hipDeviceGetName", true),
        ("hipStreamFork", false),
        ("hipFence", false),
    ] {
        sandbox.write("new.c", format!("int {export}(void) {{ return 0; }}"));
        sandbox.cc(&sandbox.path("new.c"), "-shared", None, "new.so");
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../ci/check-stream-calls new.so new.h");
        let ran = sandbox.finished(sandbox.shell("", script).output().unwrap());
        ran.expect((!is_known).into(), &[if is_known { "knows every" } else { export }]);
    }
}

#[test]
fn a_constructor_may_wait_for_a_thread_that_makes_the_first_call_of_an_interposed_function() {
    let sandbox = Sandbox::new();
    let plugin = "#include <pthread.h>\n#include <semaphore.h>\n#include <unistd.h>\nstatic sem_t ready;
        static void *post(void *unused) { return sem_post(&ready), unused; }
        __attribute__((constructor)) static void start(void) {
          pthread_t thread; alarm(60), sem_init(&ready, 0, 0), pthread_create(&thread, 0, post, 0), sem_wait(&ready); }";
    sandbox.write("plugin.c", plugin);
    sandbox.write(
        "main.c",
        "#include <dlfcn.h>\nint main(void) { return !dlopen(\"./plugin.so\", RTLD_NOW); }",
    );
    sandbox.cc(&sandbox.path("plugin.c"), "-shared -pthread", None, "plugin.so");
    sandbox.cc(&sandbox.path("main.c"), "", None, "main");
    sandbox.run_exactly("sanitize --target sim -- ./main").expect(125, &["exited with status 0"]);
}
