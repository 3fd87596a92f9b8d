//! Tests compatibility with the files of the release at commit 9487887. `fixtures/released` has
//! result folders that it made, with the policy and the scenario that they ran.

use std::{fs, process::Command};

use serde_json::Value;

use crate::support::{FIXTURES, Sandbox};

/// Each folder, and the exit code that its run had.
const FOLDERS: [(&str, i32); 6] =
    [("sweep", 1), ("gate", 0), ("command", 125), ("bench", 1), ("explore", 0), ("stopped", 125)];

fn with_released_files() -> Sandbox {
    let sandbox = Sandbox::new();
    let mut copy = Command::new("cp");
    copy.arg("-r").arg(format!("{FIXTURES}/released/.")).arg(sandbox.path(""));
    assert!(copy.status().unwrap().success());
    sandbox
}

fn results(sandbox: &Sandbox, folder: &str) -> Value {
    serde_json::from_slice(&fs::read(sandbox.path(folder).join("results.json")).unwrap()).unwrap()
}

/// The fields that identify a cell and give its result.
fn identity_and_result(cell: &Value) -> [&Value; 9] {
    ["id", "case", "runtime", "rccl", "env", "outcome", "signature", "control_id", "excused"]
        .map(|field| &cell[field])
}

fn cells(results: &Value) -> &[Value] {
    results["cells"].as_array().unwrap()
}

#[test]
fn a_released_folder_opens_with_its_exit_code_and_is_left_unchanged() {
    let sandbox = with_released_files();
    for (folder, code) in FOLDERS {
        let before = results(&sandbox, folder);
        sandbox.run_exactly(&format!("report {folder}")).expect(code, &[]);
        assert!(sandbox.path(folder).join("report.html").is_file());
        assert_eq!(results(&sandbox, folder), before);
    }
}

#[test]
fn a_released_command_gives_the_same_cells_today() {
    let sandbox = with_released_files();
    for (folder, code) in &FOLDERS[..5] {
        let then = results(&sandbox, folder);
        let line =
            then["command"].as_str().unwrap().replace(&format!("--out {folder}"), "--out out");
        let _ = fs::remove_dir_all(sandbox.path("out"));
        let now = sandbox.finished(sandbox.shell("", &line).output().unwrap());
        let [then, now] = [cells(&then), now.expect(*code, &[]).cells()]
            .map(|cells| cells.iter().map(identity_and_result).collect::<Vec<_>>());
        assert_eq!(now, then, "{line}");
    }
}

#[test]
fn a_released_cell_is_replayed_with_its_outcome() {
    let sandbox = with_released_files();
    fs::remove_file(sandbox.path("mine.toml")).unwrap();
    for (folder, _) in FOLDERS {
        let then = results(&sandbox, folder);
        let cell = cells(&then).iter().rfind(|cell| cell["control"] == false).unwrap();
        let _ = fs::remove_dir_all(sandbox.path("out"));
        let mut replay =
            sandbox.command(&format!("replay {folder} {} --out out", cell["id"].as_str().unwrap()));
        let now = sandbox.finished(replay.env("HF_TOKEN", "x").output().unwrap());
        let again = now.subjects().next().unwrap();
        for field in ["case", "rccl", "env", "outcome", "signature"] {
            assert_eq!(again[field], cell[field], "{folder}: {field}");
        }
    }
}

#[test]
fn a_released_run_is_refused_for_resuming_with_the_true_reason_and_is_left_unchanged() {
    let sandbox = with_released_files();
    let before = results(&sandbox, "stopped");
    let line = format!("{} --resume", before["command"].as_str().unwrap());
    sandbox.finished(sandbox.shell("", &line).output().unwrap()).expect(2, &["an earlier release"]);
    assert_eq!(results(&sandbox, "stopped"), before);
}
