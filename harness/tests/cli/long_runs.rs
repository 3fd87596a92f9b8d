//! Tests repeats, a user's command as a case, resuming, the health check and replay.

use std::{fs, process::Stdio, thread, time::Duration};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;

use crate::support::{FIXTURES, Sandbox};

#[test]
fn repeats_alternate_and_are_counted_with_exact_bounds() {
    let ran =
        Sandbox::new().run("sweep null-to-named --rccl ref:safe --rccl ref:null-exempt --repeat 4");
    ran.expect(1, &["0 of 4", "0.0% to 60.2%", "4 of 4", "0.029"]);
    let order: Vec<_> = ran
        .subjects()
        .map(|cell| (cell["repeat"].as_u64().unwrap(), cell["rccl"] == "ref:safe"))
        .collect();
    assert_eq!(
        order,
        (0..4).flat_map(|repeat| [(repeat, true), (repeat, false)]).collect::<Vec<_>>()
    );
}

#[test]
fn a_command_is_a_case_if_it_uses_the_library() {
    let sandbox = Sandbox::with_perf_program();
    let run = |flags: &str, command: &str| {
        let _ = fs::remove_dir_all(sandbox.path("out"));
        sandbox
            .run_exactly(&format!("run --target sim --out out --rccl ref:tag {flags} -- {command}"))
    };
    run("", "./perf").expect(0, &["exited with status 0"]);
    run("--env STATUS=3", "./perf").expect(1, &["exited with status 3"]);
    run("--env STATUS=125", "./perf").expect(125, &[]);
    run("", "true").expect(125, &["made no use of"]);
    run("", "./absent").expect(2, &["no such executable"]);
    run("--timeout 1", "sh -c ./perf;sleep+60").expect(1, &["hang"]);
    let flaky = run("--repeat 3", "sh -c ./perf;test+-e+again||{+touch+again;false;}");
    assert_eq!(
        flaky.expect(1, &["1 of 3"]).not_passed().len(),
        1,
        "later passes do not outweigh it"
    );
    assert!(!flaky.stdout.contains("First bad version"), "{}", flaky.stdout);
}

#[test]
fn a_sweep_that_is_killed_again_and_again_ends_with_the_same_cells() {
    const SWEEP: &str = "sweep many-streams null-to-named dangling --rccl ref:safe --rccl ref:null-exempt --repeat 2";
    let summary = |cells: &[Value]| {
        cells.iter().map(|cell| [cell["id"].clone(), cell["outcome"].clone()]).collect::<Vec<_>>()
    };
    let whole = Sandbox::new().run(SWEEP);
    let (sandbox, mut saved) = (Sandbox::new(), Vec::new());
    let resume = || sandbox.command(&format!("{SWEEP} --target sim --out out --resume"));
    for (turn, signal) in (0..).zip([Signal::SIGKILL, Signal::SIGTERM].into_iter().cycle()) {
        let mut run = resume().stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        thread::sleep(Duration::from_millis(90 * turn));
        kill(Pid::from_raw(run.id() as i32), signal).unwrap();
        run.wait().unwrap();
        let results = sandbox.results();
        let cells = results["cells"].as_array().cloned().unwrap_or_default();
        assert!(cells.starts_with(&saved), "a finished cell was lost or run again");
        saved = cells;
        if results["unfinished"] == 0 {
            break;
        }
    }
    assert_eq!(summary(&saved), summary(whole.cells()));
    assert_eq!(resume().output().unwrap().status.code(), Some(1));
    assert_eq!(sandbox.results()["cells"], Value::from(saved));
}

#[test]
fn another_run_is_not_resumed() {
    let sandbox = Sandbox::new();
    let before = sandbox.run("run launch-cost").results;
    let ran = sandbox.run_exactly("run launch-cost --rccl ref:tag --target sim --out out --resume");
    assert_eq!(ran.expect(2, &["it was begun by"]).results, before);
    let again = "run launch-cost --target sim --out out --resume";
    sandbox
        .finished(sandbox.command(again).env("NCCL_PROTO", "LL").output().unwrap())
        .expect(2, &["NCCL_PROTO was"]);
    sandbox
        .finished(sandbox.command(again).env("ROCR_VISIBLE_DEVICES", "1").output().unwrap())
        .expect(0, &[]);
    sandbox.run_exactly(&again.replace("launch-cost", "launch-c")).expect(2, &["it was begun by"]);
    let lock = fs::File::open(sandbox.path("out")).unwrap();
    lock.lock().unwrap();
    sandbox
        .run_exactly("run launch-cost --target sim --out out --resume")
        .expect(2, &["another run is using it"]);
}

#[test]
fn a_failure_on_a_broken_node_is_not_blamed_on_the_stack() {
    let sandbox = Sandbox::with_faulty_library();
    let line = "run launch-cost --rccl faulty.so --env FAULT=break-the-node --env LD_PRELOAD=./faulty.so --target sim --out out --resume";
    assert!(
        sandbox.run_exactly(line).expect(125, &["failed their health check"]).cells().is_empty()
    );
    fs::rename(sandbox.path("broken"), sandbox.path("repaired")).unwrap();
    sandbox.run_exactly(line).expect(0, &[]);
}

#[test]
fn a_cell_is_replayed_from_what_was_saved_and_no_secret_is() {
    let sandbox = Sandbox::new();
    fs::copy(format!("{FIXTURES}/schema-1.toml"), sandbox.path("mine.toml")).unwrap();
    let mut first =
        sandbox.on_sim("run mine.toml null-to-named --rccl ref:null-exempt --env HF_TOKEN=hunter2");
    let ran = sandbox
        .finished(first.env("NCCL_API_KEY", "hunter2").env("NCCL_ALGO", "Ring").output().unwrap());
    assert_eq!(ran.expect(1, &[]).results["environment"]["NCCL_ALGO"], "Ring");
    for file in walkdir::WalkDir::new(sandbox.path("out")).into_iter().map(Result::unwrap) {
        let contents =
            String::from_utf8_lossy(&fs::read(file.path()).unwrap_or_default()).into_owned();
        assert!(!format!("{}{contents}", file.path().display()).contains("hunter2"), "{file:?}");
    }
    fs::remove_file(sandbox.path("mine.toml")).unwrap();
    for cell in ran.subjects() {
        let id = cell["id"].as_str().unwrap();
        sandbox.run_exactly(&format!("replay out {id}")).expect(2, &["HF_TOKEN"]);
        let again = sandbox
            .command(&format!("replay out {id} --out {id}"))
            .env("HF_TOKEN", "x")
            .output()
            .unwrap();
        sandbox.finished(again).expect((cell["outcome"] == "fail").into(), &["NCCL_ALGO was Ring"]);
    }
    sandbox.run_exactly("replay out nothing").expect(2, &["has no cell `nothing`"]);
}
