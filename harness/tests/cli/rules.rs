//! Tests known failures, levels, and the rule that a library must have run a collective.

use std::{fs, path::Path};

use crate::support::{CommandOutput, FIXTURES, Sandbox};

const FAILING: &str = "run null-to-named --rccl ref:null-exempt";
const ON_SIM: &str = "target = 'sim'\nevidence = 'simulated'\n";

fn entry(more: &str) -> String {
    format!("[[known-failure]]\ncase = 'null-to-named'\n{more}\n")
}

fn with_known(sandbox: &Sandbox, line: &str, entries: &str) -> CommandOutput {
    sandbox.write("known.toml", format!("schema = 1\n{entries}"));
    sandbox.run(&format!("{line} --known-failures known.toml"))
}

fn rulings(ran: &CommandOutput) -> (i32, Vec<&str>) {
    let all = ran.results["rulings"].as_array().into_iter().flatten();
    (ran.code, all.map(|ruling| ruling["kind"].as_str().unwrap()).collect())
}

fn report(sandbox: &Sandbox, name: &str) -> String {
    fs::read_to_string(sandbox.path("out").join(name)).unwrap()
}

/// The `[[known-failure]]` tables that a run has printed for its failures.
fn printed_entries(ran: &CommandOutput) -> String {
    let lines = ran.stdout.lines().filter(|line| line.starts_with("    "));
    lines.map(|line| format!("{line}\n")).collect()
}

#[test]
fn a_known_failure_holds_for_its_signature_until_it_expires() {
    let sandbox = Sandbox::new();
    for (line, signature, expires, expected) in [
        (FAILING, "lost-edge", "2020-01-01", (1, vec!["expired"])),
        (FAILING, "hang", "2999-01-01", (1, vec!["other-signature"])),
        ("run null-to-named", "lost-edge", "2999-01-01", (0, vec!["unexpected-pass"])),
        ("run stream-switch --rccl ref:never-recorded", "lost-edge", "2999-01-01", (1, vec![])),
        (FAILING, "lost-edge", "2999-01-01", (0, vec!["known-failure"])),
    ] {
        let known = entry(&format!("signature = '{signature}'\nexpires = {expires}"));
        assert_eq!(rulings(&with_known(&sandbox, line, &known)), expected, "{line}");
    }
    let cell = &sandbox.results()["cells"][1];
    assert_eq!([&cell["outcome"], &cell["excused"]], ["fail", "known failure"]);
    assert!(!report(&sandbox, "junit.xml").contains("<failure"));
    assert!(report(&sandbox, "known-failures.toml").contains("2999-01-01"));
    sandbox.run_exactly("report out").expect(0, &["accepted until 2999-01-01"]);
}

#[test]
fn the_printed_entry_accepts_that_failure_and_no_other_stacks() {
    let sandbox = Sandbox::new();
    let odd = "--env A=\"quoted\\";
    let sweep =
        |last| format!("sweep null-to-named {odd} --rccl ref:null-exempt --rccl ref:{last}");
    let entries = printed_entries(sandbox.run(&sweep("safe")).expect(1, &["--known-failures"]));
    for name in ["summary.md", "report.html", "junit.xml"] {
        assert!(report(&sandbox, name).contains("[[known-failure]]"), "{name}");
    }
    let accepted = with_known(&sandbox, &sweep("safe"), &entries);
    assert_eq!(printed_entries(accepted.expect(0, &[])), "");
    with_known(&sandbox, &sweep("never-recorded"), &entries)
        .expect(1, &["2 failed, 1 of the failures excused"]);

    let policy = format!(
        "{ON_SIM}require = ['null-to-named']\n[[stack]]\nname = 'new'\nrccl = 'ref:null-exempt'\n"
    );
    sandbox.write("gate.toml", &policy);
    let entries = printed_entries(sandbox.run("gate gate.toml").expect(1, &["to the policy"]));
    sandbox.write("gate.toml", policy + &entries);
    sandbox.run("gate gate.toml").expect(0, &["known failure"]);
}

#[test]
fn the_shipped_known_failures_accept_rccl_2_27_7_alone() {
    let sandbox = Sandbox::new();
    sandbox.write_shipped_known_failures();
    // This variant orders its launches as RCCL 2.27.7 does.
    let variant = sandbox.unpacked("ref-null-exempt").join("librccl.so.1");
    for (version, code) in [(22707, 0), (22803, 1)] {
        let flags = format!("-shared -DVERSION={version}");
        sandbox.cc(&Path::new(FIXTURES).join("faulty_rccl.c"), &flags, Some(&variant), "rccl.so");
        let line = "run null-to group thread-stream --rccl rccl.so --known-failures known.toml";
        let ran = sandbox.run(line);
        ran.expect(code, &["0 passed, 4 failed"]);
        assert_eq!(printed_entries(&ran).contains(r#"version = "2.28.3""#), code == 1);
    }
}

#[test]
fn a_resumed_run_follows_the_known_failures_that_it_is_given_now() {
    let sandbox = Sandbox::new();
    with_known(&sandbox, FAILING, &entry("signature = 'lost-edge'\nexpires = 2999-01-01"))
        .expect(0, &[]);
    let resumed = sandbox.run_exactly(&format!("{FAILING} --target sim --out out --resume"));
    assert_eq!(rulings(resumed.expect(1, &["1 of 1 cell had finished"])), (1, vec![]));
}

#[test]
fn a_mistake_in_the_known_failures_is_refused_with_its_line_before_any_cell() {
    let sandbox = Sandbox::new();
    let whole = entry("signature = 'lost-edge'\nexpires = 2999-01-01");
    for text in [
        "[[known-failure]]\nsignature = 'hang'\nexpires = 2999-01-01\ncase = 'null-to'".into(),
        entry("expires = 2999-01-01\nsignature = 'hnag'"),
        entry("signature = 'hang'\nexpires = 'soon'"),
        format!("{whole}stack = 'ref:tag'"),
        format!("{whole}version = 'latest'"),
        format!("{whole}raeson = 'typo'"),
        "[[known-failures]]".into(),
    ] {
        let line = format!("line {}", text.lines().count() + 1);
        let ran = with_known(&sandbox, FAILING, &text);
        assert!(ran.expect(2, &[&line, text.lines().last().unwrap()]).results.is_null());
    }
    sandbox.write("known.toml", "schema = 2");
    sandbox.run("run --known-failures known.toml").expect(2, &["has schema 2"]);
    sandbox.run("run --known-failures absent.toml").expect(2, &["absent.toml"]);
}

#[test]
fn the_promised_level_excuses_only_what_differs_from_nccl() {
    let sandbox = Sandbox::with_faulty_library();
    let strict = "run group-after-single --rccl ref:tag";
    sandbox.run(strict).expect(1, &["Level strict: this differs from NCCL"]);
    let ran = sandbox.run(&format!("{strict} --level promised"));
    let cell = ran.expect(0, &[]).subjects().next().unwrap();
    assert_eq!(
        ["outcome", "level", "excused"].map(|key| &cell[key]),
        ["fail", "strict", "not promised"]
    );
    sandbox
        .run("run dangling --rccl ref:record-on-switch --level promised")
        .expect(1, &["Level promised: this breaks a promise"]);
    sandbox
        .run("run group-after-single --rccl faulty.so --env FAULT=crash --level promised")
        .expect(1, &["crash breaks a promise at any level"]);

    let options = "require = ['group-after-single']\n[options]\nlevel = 'promised'";
    sandbox.write("gate.toml", format!("{ON_SIM}{options}"));
    sandbox.run("gate gate.toml --rccl ref:tag").expect(0, &["not promised"]);
}

#[test]
fn the_list_gives_each_case_its_level() {
    let list = Sandbox::new().run_exactly("list").stdout;
    let level = |case: &str| list.split_once(&format!("  {case}\n")).unwrap().1.lines().nth(1);
    for (case, expected) in [
        ("ddp", "promised"),
        ("destroyed-stream/dangling", "promised"),
        ("group-after-single", "strict"),
        ("stream-switch", "strict"),
    ] {
        assert_eq!(level(case).unwrap().trim(), format!("Level: {expected}"), "{case}");
    }
}

#[test]
fn a_library_that_ran_no_collective_gets_no_verdict_from_run_or_gate() {
    let sandbox = Sandbox::with_faulty_library();
    let one_gpu = "--rccl faulty.so --env STREAMGATE_SIM_DEVICES=1";
    for (cases, options, cause) in [
        ("dangling", format!("{one_gpu} --env FAULT=refuse"), "ncclCommInitRank returned 5"),
        (
            "destroyed-stream/d",
            format!("{one_gpu} --env FAULT=refuse-sharing"),
            "ran no collective",
        ),
        ("many-streams", "--rccl faulty.so".into(), "no selected case issues one"),
    ] {
        sandbox.run(&format!("run runtime/destroy {cases} {options}")).expect(125, &[cause]);
        sandbox.write("gate.toml", format!("{ON_SIM}require = ['runtime/destroy', '{cases}']"));
        sandbox.run(&format!("gate gate.toml {options}")).expect(125, &[]);
        assert!(report(&sandbox, "junit.xml").contains("<error"));
    }
    let crash =
        "[[known-failure]]\ncase = 'launch-cost'\nsignature = 'crash'\nexpires = 2999-01-01";
    with_known(&sandbox, "run launch-cost --rccl faulty.so --env FAULT=crash", crash)
        .expect(125, &["ran no collective"]);
}

#[test]
fn a_case_without_collectives_passes_alone_in_its_repro_and_in_a_replay() {
    let sandbox = Sandbox::with_faulty_library();
    sandbox.run("run many-streams").expect(0, &[]);
    let ran = sandbox.run("run many-streams dangling --rccl faulty.so");
    let cell = ran.expect(0, &[]).subjects().find(|cell| cell["case"] == "many-streams").unwrap();
    let repro = sandbox.shell("", cell["repro"].as_str().unwrap()).output().unwrap();
    sandbox.finished(repro).expect(0, &[]);

    // An earlier release saved the library's name for such a cell.
    let mut stored = ran.results.clone();
    let saved = stored["cells"].as_array_mut().unwrap().iter_mut().find(|one| *one == cell);
    saved.unwrap()["arguments"].as_array_mut().unwrap().push("--rccl=faulty.so".into());
    sandbox.write("out/results.json", stored.to_string());
    sandbox.run_exactly(&format!("replay out {}", cell["id"].as_str().unwrap())).expect(0, &[]);
}
