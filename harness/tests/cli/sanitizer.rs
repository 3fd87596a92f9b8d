//! Tests `sanitize`, `guard` and `explore`.

use std::fs;

use serde_json::Value;

use crate::{
    support::{CommandOutput, Sandbox},
    variants::{ALL_VARIANTS, ORDERING_CASES},
};

fn with_program() -> Sandbox {
    Sandbox::with_client("misuse.c", "misuse")
}

/// Runs the fixture under the sanitizer. Returns the exit code, and each finding as `severity kind
/// call library`.
fn findings(sandbox: &Sandbox, options: &str, mode: &str) -> (i32, Vec<String>) {
    let ran =
        sandbox.run_exactly(&format!("sanitize --target sim --json {options} -- ./misuse {mode}"));
    let json: Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
    let line = |finding: &Value| {
        ["severity", "kind", "call", "library"]
            .map(|key| finding[key].as_str().unwrap().rsplit('/').next().unwrap())
            .join(" ")
    };
    (ran.code, json["findings"].as_array().unwrap().iter().map(line).collect())
}

fn one(finding: &str) -> (i32, Vec<String>) {
    (1, vec![format!("error {finding}")])
}

#[test]
fn a_programs_own_misuse_is_found_and_its_right_uses_are_not() {
    let sandbox = with_program();
    for (mode, expected) in [
        ("status", (7, vec![])),
        ("pipelined-wait", (0, vec![])),
        ("empty-wait", one("empty-wait hipStreamWaitEvent misuse")),
        ("recycled", one("use-after-destroy hipMemsetAsync misuse")),
        ("twice", one("double-destroy hipStreamDestroy misuse")),
        ("event", one("use-after-destroy hipEventRecord misuse")),
        ("looked-up", one("use-after-destroy hipStreamQuery misuse")),
    ] {
        assert_eq!(findings(&sandbox, "", mode), expected, "{mode}");
    }
    assert_eq!(
        findings(&sandbox, "--quarantine 0", "recycled"),
        (0, vec![]),
        "without it the handle is valid again"
    );
    sandbox.run_exactly("sanitize --target sim -- true").expect(125, &["no GPU call was seen"]);
    sandbox.run_exactly("guard --target sim -- true").expect(125, &[]);
}

#[test]
fn a_librarys_use_of_a_destroyed_stream_is_reported_with_all_three_stacks() {
    let sandbox = with_program();
    let ran = sandbox.run_exactly("sanitize --target sim --rccl ref:record-on-switch --out report -- ./misuse ranks-destroyed");
    ran.expect(
        1,
        &[
            "use-after-destroy: hipEventRecord in ref:record-on-switch",
            "resembles record-on-switch",
            "exited with status 0",
            "FAIL: 1 error",
        ],
    );
    let json: Value =
        serde_json::from_slice(&fs::read(sandbox.path("report/sanitizer.json")).unwrap()).unwrap();
    let in_program = |stack: &Value| {
        let frame = stack["frames"]
            .as_array()
            .unwrap()
            .iter()
            .find(|frame| frame["library"].as_str().unwrap().ends_with("/misuse"))
            .unwrap();
        assert!(frame["source"].as_str().unwrap().contains("misuse.c:"));
        format!("{} {}", stack["role"].as_str().unwrap(), frame["function"].as_str().unwrap())
    };
    let finding = &json["findings"][0];
    assert_eq!(
        finding["stacks"].as_array().unwrap().iter().map(in_program).collect::<Vec<_>>(),
        ["use reduce", "destroy end_stream", "create make_stream"]
    );
    let library = json["libraries"]
        .as_array()
        .unwrap()
        .iter()
        .find(|caller| caller["library"] == "ref:record-on-switch")
        .unwrap();
    assert_eq!(
        [&finding["processes"], &library["launches"], &library["records"], &library["waits"]],
        [2, 4, 2, 2]
    );

    let crashed =
        findings(&sandbox, "--rccl ref:record-on-switch --quarantine 0", "ranks-destroyed");
    assert_eq!(
        crashed,
        one("use-after-destroy hipEventRecord ref:record-on-switch"),
        "it is reported before the crash"
    );
}

#[test]
fn a_lost_edge_is_found_unless_the_host_orders_the_two() {
    let sandbox = with_program();
    for (variant, mode, expected) in [
        ("null-exempt", "null", one("unordered-collectives ncclAllReduce ref:null-exempt")),
        ("never-recorded", "switch", one("empty-wait hipStreamWaitEvent ref:never-recorded")),
        ("never-recorded", "null-synchronised", (0, vec![])),
        ("never-recorded", "destroyed", (0, vec![])),
        ("safe", "null", (0, vec![])),
        ("safe", "destroyed", (0, vec![])),
    ] {
        assert_eq!(
            findings(&sandbox, &format!("--rccl ref:{variant}"), &format!("ranks-{mode}")),
            expected,
            "{variant} {mode}"
        );
    }
}

#[test]
fn suppressions_match_by_kind_library_and_function_and_a_typo_shows_its_line() {
    let sandbox = with_program();
    for (rule, code) in [
        ("kind = 'double-destroy'\nlibrary = 'mis*se'\nfunction = 'main'", 0),
        ("kind = 'use-after-destroy'", 1),
        ("kind = 'double-destroy'\nlibrary = 'librccl'", 1),
        ("kind = 'double-destroy'\nfunction = 'other'", 1),
    ] {
        sandbox.write("accept.toml", format!("schema = 1\n[[suppress]]\n{rule}\n"));
        assert_eq!(findings(&sandbox, "--suppressions accept.toml", "twice").0, code, "{rule}");
    }
    sandbox.write("accept.toml", "schema = 1\n[[suppress]]\nkind = 'double-destory'\n");
    sandbox
        .run_exactly("sanitize --suppressions accept.toml -- ./misuse twice")
        .expect(2, &["line 3", "double-destroy"]);
}

#[test]
fn the_guard_saves_an_affected_library_and_leaks_nothing() {
    let sandbox = with_program();
    let guarded = |variant: &str, mode: &str| {
        sandbox.run_exactly(&format!(
            "guard --target sim --rccl ref:{variant} -- ./misuse ranks-{mode}"
        ))
    };
    guarded("record-on-switch", "destroyed")
        .expect(0, &["kept 2 destroyed streams alive, and has destroyed 2"]);
    for variant in ["record-on-switch", "safe"] {
        guarded(variant, "churn")
            .expect(0, &["kept 100 destroyed streams alive, and has destroyed 100"]);
    }
    guarded("record-on-switch", "switch").expect(0, &["kept 0"]);
}

pub fn assert_guarded(ran: &CommandOutput) {
    ran.expect(0, &["kept-alive", "4 passed", "3 of 3 controls caught"]);
    assert!(ran.stdout.contains("pass, under the guard"), "{}", ran.stdout);
    assert!(
        ran.cells().iter().all(|cell| cell["sanitizer"].is_null() == (cell["control"] == true))
    );
}

#[test]
fn under_the_guard_record_on_switch_passes_while_its_control_still_fails() {
    for options in ["--rocm sim:6", "--rocm sim:7", "--sanitize"] {
        assert_guarded(&Sandbox::new().run(&format!(
            "run destroyed-stream concurrent --rccl ref:record-on-switch --guard {options}"
        )));
    }
}

#[test]
fn every_report_says_that_a_pass_was_under_the_guard_if_it_kept_a_stream() {
    let sandbox = Sandbox::new();
    for (case, is_guarded) in [("destroyed-stream/dangling", true), ("launch-cost", false)] {
        let policy = "target = 'sim'\nevidence = 'simulated'\nrepeat = 2";
        sandbox
            .write("gate.toml", format!("{policy}\nrequire = ['{case}']\n[options]\nguard = true"));
        let ran = sandbox.run("gate gate.toml --rccl ref:record-on-switch");
        assert_eq!(ran.expect(0, &[]).stdout.contains("0 of 2, under the guard"), is_guarded);
        for name in ["summary.md", "cells.csv", "junit.xml", "report.html"] {
            let text = std::fs::read_to_string(sandbox.path("out").join(name)).unwrap();
            assert_eq!(text.contains("under the guard"), is_guarded, "{case}: {name}");
        }
    }
}

#[test]
fn the_guard_adds_no_call_to_a_launch() {
    let calls = |options: &str| {
        let ran =
            Sandbox::new().run(&format!("run launch-cost --rccl ref:record-on-switch {options}"));
        ran.expect(0, &["hipModuleLaunchKernel"]).cells()[0]["cost"]["calls"].clone()
    };
    assert_eq!(calls("--guard"), calls(""));
}

#[test]
fn under_the_sanitizer_safe_is_clean_and_each_variant_is_known_by_its_calls() {
    let ran = Sandbox::new().run(&format!("sweep {ORDERING_CASES} {ALL_VARIANTS} --sanitize"));
    ran.expect(1, &["skipped-wait: hipStreamWaitEvent in ref:fused"]);
    for variant in ["null-exempt", "never-recorded", "record-on-switch", "tag", "fused", "safe"] {
        let is_its_line =
            |line: &&str| line.contains(&format!("+ ref:{variant} ")) && line.contains("resembles");
        assert!(
            ran.stdout
                .lines()
                .find(is_its_line)
                .unwrap()
                .contains(&format!("resembles {variant}:")),
            "{}",
            ran.stdout
        );
    }
    // The sanitizer keeps a destroyed stream's handle from being reused, so a false edge shows as a
    // use after destroy.
    let expected: Vec<_> = crate::variants::defects()
        .iter()
        .map(|line| line.replace("false-edge", "stale-stream"))
        .collect();
    let found: Vec<_> = ran
        .not_passed()
        .into_iter()
        .filter(|line| !line.contains("recycled-to-next ref:record-on-switch"))
        .collect();
    assert_eq!(found, expected);
}

#[test]
fn explore_finds_and_shrinks_a_failure_that_replays() {
    let sandbox = Sandbox::new();
    for variant in ["record-on-switch", "fused"] {
        sandbox.run(&format!("explore --rccl ref:{variant}")).expect(1, &["was shrunk"]);
        let scenario = fs::read_to_string(sandbox.path("out/failure.toml")).unwrap();
        assert!(scenario.matches("op = ").count() <= 10, "{scenario}");
        sandbox.write("failure.toml", scenario);
        sandbox
            .run(&format!("run failure.toml --sanitize --rccl ref:{variant}"))
            .expect(1, &["the sanitizer found"]);
        sandbox.run("run failure.toml --sanitize").expect(0, &[]);
    }
    sandbox
        .run("explore --programs 150 --seed 9")
        .expect(0, &["150 programs of seed 9", "1 of 1 control caught"]);
    sandbox
        .run("explore --time 0.5s")
        .expect(0, &["of seed 0 computed the right values", "--time 0.5"]);
    sandbox
        .run("explore --programs 60 --time 1h --env STREAMGATE_SIM_DEVICES=1")
        .expect(0, &["60 programs of seed 0", "left out, since making another device current"]);
    Sandbox::with_faulty_library()
        .run("explore --rccl faulty.so --env FAULT=maximum")
        .expect(1, &["wrong-data", "was shrunk"]);
}

#[test]
fn an_empty_wait_outside_a_collective_is_a_finding_unless_the_collective_library_makes_it() {
    let sandbox = Sandbox::with_faulty_library();
    std::fs::copy(sandbox.path("faulty.so"), sandbox.path("librccl-faulty.so")).unwrap();
    let run = |library| {
        sandbox.run(&format!("run launch-cost --sanitize --env FAULT=drain --rccl {library}"))
    };
    run("faulty.so").expect(1, &["empty-wait"]);
    run("librccl-faulty.so").expect(0, &[]);
}

#[test]
fn explore_names_a_failure_that_does_not_come_again() {
    Sandbox::with_faulty_library()
        .run("explore --rccl faulty.so --programs 20 --env FAULT=crash-once")
        .expect(1, &["No program fails again by itself", "SIGABRT"]);
}
