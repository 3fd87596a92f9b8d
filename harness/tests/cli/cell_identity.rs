//! Tests what identifies a cell: its swapped libraries, its input files and its secrets.

use std::fs;

use crate::support::{CommandOutput, Sandbox};

fn assert_not_written(sandbox: &Sandbox, ran: &CommandOutput, secret: &str) {
    assert!(!format!("{}{}", ran.stdout, ran.stderr).contains(secret), "{}", ran.stderr);
    for file in walkdir::WalkDir::new(sandbox.path("out")).into_iter().flatten() {
        let contents = fs::read(file.path()).unwrap_or_default();
        let text = format!("{}{}", file.path().display(), String::from_utf8_lossy(&contents));
        assert!(!text.contains(secret), "{file:?}");
    }
}

#[test]
fn a_discovered_tree_is_in_the_repro_line_of_a_command_and_in_its_replay() {
    let sandbox = Sandbox::with_perf_program();
    let ran =
        sandbox.run_exactly("sweep --discover=libs/sim-7 --rccl ref:safe --out out -- ./perf");
    let cell = &ran.expect(0, &[]).cells()[0];
    assert!(cell["repro"].as_str().unwrap().contains(" --rocm libs/sim-7 "), "{cell}");
    let id = cell["id"].as_str().unwrap();
    sandbox.run_exactly(&format!("replay out {id} --out again")).expect(0, &["libs/sim-7"]);
    assert!(sandbox.path("again").join(id).is_dir());
}

#[test]
fn a_discovered_tree_is_preloaded_into_a_program_under_every_tool() {
    let sandbox = Sandbox::with_perf_program();
    for tool in ["sanitize", "guard", "profile"] {
        let ran =
            sandbox.run_exactly(&format!("{tool} --discover=libs/sim-6 -- printenv LD_PRELOAD"));
        assert!(ran.stdout.contains("libs/sim-6/lib/libamdhip64.so.6"), "{tool}: {}", ran.stdout);
    }
}

#[test]
fn a_pass_is_not_resumed_once_its_suppressions_have_changed() {
    let sandbox = Sandbox::new();
    let line = "run dangling --rccl ref:record-on-switch --sanitize --suppressions s.toml \
        --target sim --out out --resume";
    sandbox.write("s.toml", "schema = 1\n[[suppress]]\nkind = 'use-after-destroy'\n");
    sandbox.run_exactly(line).expect(0, &[]);
    sandbox.run_exactly(line).expect(0, &["1 of 1 cell had finished"]);
    sandbox.write("s.toml", "schema = 1\n");
    sandbox.run_exactly(line).expect(2, &["s.toml has changed"]);
}

#[test]
fn a_commands_pass_is_not_resumed_once_its_script_or_its_secret_has_changed() {
    let sandbox = Sandbox::with_perf_program();
    let resume = |token: &str| {
        let flags = format!("--env MY_TOKEN={token} --target sim --out out --resume");
        sandbox.run_exactly(&format!("run {flags} -- sh job.sh log"))
    };
    sandbox.write("job.sh", "./perf >>$1");
    resume("a").expect(0, &[]);
    sandbox.write("log", "a file that the command writes is not one of its inputs");
    resume("a").expect(0, &["1 of 1 cell had finished"]);
    resume("b").expect(2, &["options or library files differ"]);
    sandbox.write("job.sh", "./perf; false");
    resume("a").expect(2, &["job.sh has changed"]);
}

#[test]
fn two_values_of_a_secret_are_two_stacks_with_a_control_each() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run("sweep stream-switch --env MY_TOKEN=first-one --env MY_TOKEN=second-one");
    ran.expect(0, &["MY_TOKEN=REDACTED ", "MY_TOKEN=REDACTED-2", "2 of 2 controls caught"]);
    let controls: Vec<_> = ran.subjects().map(|cell| &cell["control_id"]).collect();
    assert!(controls.len() == 2 && controls[0] != controls[1], "{controls:?}");
    assert!(!ran.stdout.contains("pass, 2 of 2"), "{}", ran.stdout);
    ["first-one", "second-one"]
        .iter()
        .for_each(|secret| assert_not_written(&sandbox, &ran, secret));
}

#[test]
fn a_secret_that_a_program_prints_is_in_no_log_and_no_message() {
    let sandbox = Sandbox::with_perf_program();
    sandbox.write("job.sh", "./perf; echo $A_TOKEN $INHERITED_TOKEN; false");
    let line =
        "run --target sim --out out --env A_TOKEN=hunter2-a --env HUB=hunter2-b -- sh job.sh";
    let ran = sandbox
        .finished(sandbox.command(line).env("INHERITED_TOKEN", "hunter2-b").output().unwrap());
    assert_not_written(&sandbox, ran.expect(1, &["its log ends: REDACTED REDACTED"]), "hunter2");

    let ran = sandbox.run_exactly("run ddp --target sim --dry-run --env A_TOKEN=abc");
    assert!(!ran.expect(0, &["A_TOKEN=REDACTED"]).stdout.contains("=abc"));
    sandbox.write("p.toml", "[[stack]]\nenv = { A_TOKEN = 'hunter2-c' nonsense }");
    assert_not_written(
        &sandbox,
        sandbox.run_exactly("gate p.toml").expect(2, &["line 2"]),
        "hunter2",
    );
}

#[test]
fn a_policys_launcher_gets_each_argument_of_a_list_and_their_secrets_are_not_saved() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "p.toml",
        "target = 'sim'\nevidence = 'simulated'\nrequire = ['launch-cost']\n\
         options = { launcher = 'mpirun', launcher-arg = ['-N', '2', '--export=HF_TOKEN=hunter2-d'] }",
    );
    sandbox.write("mpirun", "#!/bin/sh\nprintf '[%s]' \"$@\" | tee arguments");
    let script = "chmod +x mpirun; PATH=$PWD:$PATH streamgate gate p.toml --out out";
    let ran = sandbox.finished(sandbox.shell("", script).output().unwrap());
    let arguments = fs::read_to_string(sandbox.path("arguments")).unwrap();
    assert!(arguments.contains("[-N][2][--export=HF_TOKEN=hunter2-d]"), "{arguments}");
    assert_not_written(&sandbox, ran.expect(125, &["HF_TOKEN=REDACTED"]), "hunter2");

    sandbox.write(
        "p.toml",
        "options = { launcher = 'mpirun', launcher-arg = '--export=HF_TOKEN=abc' }",
    );
    let script = "PATH=$PWD:$PATH streamgate gate p.toml --target sim --out refused";
    sandbox.finished(sandbox.shell("", script).output().unwrap()).expect(125, &["Nothing was run"]);
    let saved = fs::read_to_string(sandbox.path("refused/policy.toml")).unwrap();
    assert!(saved.contains("--export=HF_TOKEN=REDACTED"), "{saved}");
}

#[test]
fn a_damaged_sanitizer_log_gives_no_verdict_and_blames_no_library() {
    let sandbox = Sandbox::with_perf_program();
    for (damage, code) in [("echo {", 125), ("printf {", 125), ("true", 0)] {
        sandbox.write(
            "job.sh",
            format!("./perf; cd $STREAMGATE_SANITIZER_LOG; touch 1.counts; {damage} >1.log"),
        );
        let _ = fs::remove_dir_all(sandbox.path("out"));
        let ran = sandbox.run_exactly("run --target sim --sanitize --out out -- sh job.sh");
        assert!(ran.expect(code, &[]).cells()[0]["signature"].is_null());
        sandbox.run_exactly("sanitize --target sim -- sh job.sh").expect(code, &[]);
    }
}

#[test]
fn the_variables_of_a_ci_system_change_no_text_and_do_not_keep_a_run_from_resuming() {
    let sandbox = Sandbox::new();
    let run = |token| {
        let mut command = sandbox.command("run launch-cost --target sim --out out --resume");
        command.env("SONAR_PROJECT_KEY", "streamgate").env("ROCM_CI_TOKEN", token);
        sandbox.finished(command.output().unwrap())
    };
    run("first-token-1").expect(0, &["streamgate run launch-cost"]);
    run("second-token-2").expect(0, &["1 of 1 cell had finished"]);
}

#[test]
fn a_secret_in_the_reason_of_a_known_failure_is_not_saved() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "known.toml",
        "[[known-failure]]\ncase = 'null-to-named'\nsignature = 'lost-edge'\n\
         expires = 2999-01-01\nreason = 'see https://me:hunter@host/1'",
    );
    let ran = sandbox.run("run null-to-named --rccl ref:null-exempt --known-failures known.toml");
    assert_not_written(&sandbox, ran.expect(0, &["https://REDACTED@host/1"]), "hunter");
}
