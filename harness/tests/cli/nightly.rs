//! Tests `--shard`, `merge` and `compare` from the command line. The rules of the comparison have
//! their tests in the reports crate.

use std::fs;

use serde_json::{Value, json};

use crate::support::{CommandOutput, FIXTURES, Sandbox};

/// Runs `line` on the simulator, with its results in `folder`.
fn run(sandbox: &Sandbox, line: &str, folder: &str) -> CommandOutput {
    sandbox.run_exactly(&format!("{line} --target sim --out {folder}"))
}

fn merge(sandbox: &Sandbox, folders: &str) -> CommandOutput {
    let _ = fs::remove_dir_all(sandbox.path("out"));
    sandbox.run_exactly(&format!("merge {folders} --out out"))
}

/// Makes `build/librccl.so.1` a copy of a reference variant.
fn install(sandbox: &Sandbox, variant: &str) {
    let library = sandbox.unpacked(&format!("ref-{variant}")).join("librccl.so.1");
    let _ = fs::remove_dir_all(sandbox.path("build"));
    fs::create_dir(sandbox.path("build")).unwrap();
    fs::copy(library, sandbox.path("build/librccl.so.1")).unwrap();
}

/// All of a run's results that does not depend on the clock or on addresses.
fn stable_part(results: &Value) -> Value {
    let fields = ["id", "stack_name", "outcome", "signature", "excused", "control_id", "spec"];
    let cells = results["cells"].as_array().unwrap().iter();
    let cells: Vec<_> = cells.map(|cell| fields.map(|field| &cell[field])).collect();
    json!([cells, (["plan", "unfinished", "rulings", "gate", "shard"].map(|key| &results[key]))])
}

/// Runs `line` whole and in `count` shards, `s1` and so on, and asserts that merging gives the same.
#[track_caller]
fn assert_shards_equal_the_whole(sandbox: &Sandbox, line: &str, count: usize, code: i32) {
    let whole = sandbox.run(line);
    whole.expect(code, &[]);
    let folders: Vec<_> = (1..=count).rev().map(|index| format!("s{index}")).collect();
    for folder in &folders {
        let shard = run(sandbox, &format!("{line} --shard {}/{count}", &folder[1..]), folder);
        assert!(shard.stdout.contains("This is shard"), "{}", shard.stderr);
    }
    let merged = merge(sandbox, &folders.join(" "));
    assert_eq!(stable_part(&merged.expect(code, &[]).results), stable_part(&whole.results));
    assert_eq!(merged.stdout.lines().last(), whole.stdout.lines().last());
}

const KNOWN: &str = r#"
    [[known-failure]]
    case = "null-to-named"
    signature = "lost-edge"
    expires = 2999-01-01
"#;

#[test]
fn three_shards_merged_equal_one_whole_run_and_a_missing_one_gives_no_verdict() {
    let sandbox = Sandbox::new();
    sandbox.write("known.toml", format!("schema = 1\n{KNOWN}"));
    let line = "sweep null-to-named runtime/destroy --rccl ref:safe --rccl ref:null-exempt \
                --repeat 2 --known-failures known.toml";
    assert_shards_equal_the_whole(&sandbox, line, 3, 0);
    let id = "null-to-named_sim-7_ref-null-exempt";
    assert!(sandbox.path("out").join(id).join("scenario.toml").is_file());
    assert!(sandbox.path("out/known-failures.toml").is_file());
    sandbox.run_exactly("report out").expect(0, &["Merged from 3 shards"]);
    sandbox.run_exactly(&format!("replay out {id} --out again")).expect(1, &["lost-edge"]);
    fs::rename(sandbox.path("out"), sandbox.path("whole")).unwrap();

    let path = sandbox.path("s3/results.json");
    let mut elsewhere: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    elsewhere["hosts"][0]["name"] = "runner-3".into();
    elsewhere["environment"]["NCCL_ALGO"] = "Ring".into();
    fs::write(path, elsewhere.to_string()).unwrap();
    let merged = merge(&sandbox, "s1 s2 s3");
    merged.expect(0, &["runner-3", "Ring or unset"]);
    assert_eq!(merged.results["hosts"].as_array().unwrap().len(), 2);

    merge(&sandbox, "s1 s3").expect(125, &["Shard 2 of 3 is missing", "2 not run"]);
    sandbox.run_exactly("report out").expect(125, &[]);
    sandbox.run_exactly("compare whole out").expect(125, &["1 lost"]);
    merge(&sandbox, "s1 gone s3").expect(125, &["gone has no results"]);

    run(&sandbox, "run runtime/destroy --shard 2/3", "other").expect(125, &[]);
    run(&sandbox, &format!("{line} --level promised --shard 2/3"), "lax").expect(0, &[]);
    for (folders, problem) in [
        ("s1 s2 s3 s2/", "are both shard 2 of 3"),
        ("s1 other s3", "library files differ; every runner needs the same command"),
        ("s1 lax s3", "levels or known failures differ"),
        ("s1 whole", "whole is a whole run"),
        ("s1 s2 s3 gone", "gone has no results"),
        ("whole gone", "cannot read gone/results.json"),
        ("whole whole", "both ran"),
    ] {
        merge(&sandbox, folders).expect(2, &[problem]);
        assert!(!sandbox.path("out").exists());
    }
    sandbox.run_exactly("merge s1 s2 s3 --out s1").expect(2, &["not empty"]);
}

#[test]
fn only_the_whole_run_decides_whether_a_library_ran_a_collective() {
    let sandbox = Sandbox::new();
    assert_shards_equal_the_whole(&sandbox, "run runtime/destroy --rccl ref:tag", 2, 125);
    let sandbox = Sandbox::new();
    let line = "run runtime/destroy stream-switch --rccl ref:tag";
    assert_shards_equal_the_whole(&sandbox, line, 3, 0);
    for (shard, code) in [("s1", 0), ("s2", 0), ("s3", 125)] {
        sandbox.run_exactly(&format!("report {shard}")).expect(code, &[]);
    }
    merge(&sandbox, "s1 s2").expect(125, &["Shard 3 of 3 is missing"]);
}

#[test]
fn a_gates_shards_keep_each_case_with_its_baseline() {
    let sandbox = Sandbox::new();
    let policy = r#"
        schema = 1
        target = "sim"
        evidence = "simulated"
        require = ["null-to-named", "runtime/destroy"]
        baseline = "old"
        stack = [{ name = "old", rccl = "ref:safe" }, { name = "new", rccl = "ref:null-exempt" }]
    "#;
    sandbox.write("gate.toml", policy);
    assert_shards_equal_the_whole(&sandbox, "gate gate.toml", 2, 1);
    assert_eq!(sandbox.results()["gate"]["rulings"][0]["kind"], "new-failure");

    sandbox.write("gate.toml", policy.replace('\n', "\r\n"));
    run(&sandbox, "gate gate.toml --shard 2/2", "crlf");
    merge(&sandbox, "s1 crlf").expect(1, &["Merged from 2 shards"]);
}

#[test]
fn two_nights_name_the_planted_regression_and_the_changed_library_and_merge_side_by_side() {
    let sandbox = Sandbox::new();
    for (night, variant, code) in [("monday", "safe", 0), ("tuesday", "null-exempt", 1)] {
        install(&sandbox, variant);
        run(&sandbox, "run null-to-named stream-switch --rccl build/librccl.so.1", night)
            .expect(code, &[]);
    }
    let compared = sandbox.run_exactly("compare monday tuesday --json");
    let found: Value = serde_json::from_str(&compared.expect(1, &[]).stdout).unwrap();
    let lists = ["newly_failing", "libraries", "fixed", "still_failing", "lost", "variables"];
    assert_eq!(lists.map(|list| found[list].as_array().unwrap().len()), [1, 1, 0, 0, 0, 0]);
    let (failure, library) = (&found["newly_failing"][0], &found["libraries"][0]);
    assert_eq!([&failure["case"], &failure["signature"]], ["null-to-named", "lost-edge"]);
    assert_eq!([&library["role"], &library["new"]["name"]], ["collectives", "build/librccl.so.1"]);
    sandbox.run_exactly("compare tuesday monday --markdown").expect(0, &["## Fixed"]);

    let report = sandbox.run_exactly("report tuesday --history monday tuesday");
    report.expect(1, &["Newly failing"]);
    assert!(report.stdout.lines().last().unwrap().starts_with("FAIL: 1 passed"));

    // One path holds two libraries, as it does in two container images.
    let merged = merge(&sandbox, "monday tuesday/");
    for cell in merged.expect(1, &["3 passed, 1 failed"]).subjects() {
        let (id, control) = (cell["id"].as_str().unwrap(), cell["control_id"].as_str().unwrap());
        assert_eq!(cell["stack_name"], if id.ends_with("_2") { "tuesday" } else { "monday" });
        assert_eq!(id.ends_with("_2"), control.ends_with("_2"));
        assert!(sandbox.path("out").join(control).join("scenario.toml").is_file());
    }
    run(&sandbox, "run torch --rccl ref:safe", "skipped").expect(125, &[]);
    merge(&sandbox, "monday skipped").expect(125, &["The run in skipped has no verdict"]);
}

#[test]
fn runs_from_different_folders_keep_their_own_library_name_and_rulings() {
    let sandbox = Sandbox::new();
    let parts = [("a", "safe", "sim:7", "1/2"), ("b", "null-exempt", "sim:6", "2/2")];
    // The runners' folders must last until the replay.
    let _runners = parts.map(|(name, variant, runtime, shard)| {
        let runner = Sandbox::new();
        install(&runner, variant);
        for (folder, arguments) in [
            ("whole", "null-to-named".into()),
            ("idle", format!("runtime/destroy --rocm hip={runtime}")),
            ("shard", format!("null-to-named runtime/destroy --shard {shard}")),
        ] {
            let out = sandbox.path(&format!("{folder}-{name}"));
            run(&runner, &format!("run {arguments} --rccl new=build"), out.to_str().unwrap());
        }
        runner
    });
    let merged = merge(&sandbox, "whole-a whole-b");
    let failed = merged.expect(1, &["--rccl new=build"]).subjects().last().unwrap();
    let replay = format!("replay out {} --out again", failed["id"].as_str().unwrap());
    sandbox.run_exactly(&replay).expect(1, &["lost-edge: null-to-named on whole-b"]);

    let merged = merge(&sandbox, "idle-a idle-b");
    merged.expect(125, &["The library of idle-b ran no collective"]);
    assert!(!merged.stdout.contains("PASS"), "{}", merged.stdout);

    merge(&sandbox, "shard-a shard-b").expect(2, &["build has SHA-256"]);

    fs::create_dir(sandbox.path("unstarted")).unwrap();
    merge(&sandbox, "whole-a unstarted").expect(125, &["The run in unstarted left no results"]);
    merge(&sandbox, "unstarted").expect(2, &["cannot read unstarted/results.json"]);
}

#[test]
fn released_folders_are_compared_and_merged() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(format!("{FIXTURES}/released"), sandbox.path("old")).unwrap();
    for folder in ["sweep", "gate", "command", "bench", "explore", "stopped"] {
        let line = format!("compare old/{folder} old/{folder}");
        sandbox.run_exactly(&line).expect(0, &["0 newly failing", "0 lost"]);
    }
    sandbox.run_exactly("compare old/explore old/command").expect(125, &["1 lost"]);
    sandbox.run_exactly("compare old/explore old").expect(2, &["old/results.json"]);
    merge(&sandbox, "old/gate old/explore").expect(0, &["known-failure"]);
    merge(&sandbox, "old/gate old/stopped").expect(125, &["999 not run"]);
    merge(&sandbox, "old/sweep old/bench old/gate").expect(1, &["regression"]);
}
