//! Tests `streamgate gate`, which runs the cases that a policy requires and applies its rules.

use std::fs;

use crate::support::{CommandOutput, FIXTURES, Sandbox};

const ON_SIM: &str = "target = 'sim'\nevidence = 'simulated'\nrequire = ['null-to-named']\n";

fn gate(policy: &str) -> CommandOutput {
    let sandbox = Sandbox::new();
    sandbox.write("gate.toml", policy);
    sandbox.run("gate gate.toml")
}

fn rulings(ran: &CommandOutput) -> (i32, Vec<&str>) {
    let all = ran.results["gate"]["rulings"].as_array().unwrap_or_else(|| panic!("{}", ran.stderr));
    (ran.code, all.iter().map(|ruling| ruling["kind"].as_str().unwrap()).collect())
}

#[test]
fn a_simulated_run_passes_only_a_policy_that_accepts_it() {
    let example =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../ci/gate.example.toml"))
            .unwrap();
    for policy in ["", "target = 'sim'", "evidence = 'simulated'", &example] {
        assert_eq!(rulings(&gate(policy)), (125, vec!["weak-evidence"]), "{policy}");
    }
    assert_eq!(rulings(&gate(ON_SIM)), (0, vec![]));
}

#[test]
fn a_known_failure_holds_for_its_signature_until_it_expires() {
    for (variant, signature, expires, expected) in [
        ("null-exempt", "lost-edge", "2999-01-01", (0, vec!["known-failure"])),
        ("null-exempt", "lost-edge", "2020-01-01", (1, vec!["expired"])),
        ("null-exempt", "hang", "2999-01-01", (1, vec!["other-signature"])),
        ("safe", "lost-edge", "2999-01-01", (0, vec!["unexpected-pass"])),
    ] {
        let stacks =
            format!("[[stack]]\nname = 'good'\n[[stack]]\nname = 'new'\nrccl = 'ref:{variant}'\n");
        let known = format!(
            "[[known-failure]]\ncase = 'null-to-named'\nstack = 'new'\nsignature = '{signature}'\nexpires = {expires}\n"
        );
        assert_eq!(rulings(&gate(&format!("{ON_SIM}{stacks}{known}"))), expected);
    }
}

#[test]
fn the_baseline_is_compared_with_but_not_gated() {
    let policy = |old, new, more| {
        format!(
            "{ON_SIM}baseline = 'old'\n[[stack]]\nname = 'old'\nrccl = 'ref:{old}'\n[[stack]]\nname = 'new'\nrccl = 'ref:{new}'\n{more}"
        )
    };
    assert_eq!(rulings(&gate(&policy("null-exempt", "safe", ""))), (0, vec![]));
    assert_eq!(rulings(&gate(&policy("safe", "null-exempt", ""))), (1, vec!["new-failure"]));
    assert_eq!(
        gate(&policy("safe", "tag", "[latency]\nmaxbytes = 8\nrounds = 1"))
            .expect(1, &[])
            .not_passed(),
        ["bench ref:tag regression"]
    );
}

#[test]
fn a_required_case_that_is_skipped_leaves_no_verdict() {
    gate(&ON_SIM.replace("']", "', 'torch']")).expect(125, &["PyTorch needs a real GPU"]);
}

#[test]
fn a_policy_of_schema_1_passes_and_its_secret_is_not_saved() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run(&format!("gate {FIXTURES}/policy-1.toml"));
    let copy = fs::read_to_string(sandbox.path("out/policy.toml")).unwrap();
    assert_eq!(rulings(&ran), (0, vec!["known-failure"]));
    assert!(copy.contains("MIRROR_TOKEN") && !format!("{copy}{}", ran.results).contains("hunter2"));
}

#[test]
fn a_typo_is_an_error_that_shows_its_line() {
    let known = "[[known-failure]]\nexpires = 2999-01-01\n";
    for policy in [
        "\nrequier = ['ddp']",
        "\ntarget = 'rcom'",
        "\nevidence = 'hardwear'",
        "require = ['ddp',\n'dpp']",
        "\nrequire = []",
        "\nbaseline = 'old'",
        "[latency]\nbudgte = 5",
        "[options]\nranks = 1",
        "[[stack]]\nname = 'a'\n[[stack]]\nname = 'a'",
        &format!("{known}signature = 'hang'\ncase = 'dpp'"),
        &format!("{known}case = 'ddp'\nsignature = 'hnag'"),
    ] {
        gate(policy).expect(
            2,
            &[&format!("line {}", policy.lines().count()), policy.lines().last().unwrap()],
        );
    }
    gate("schema = 2").expect(2, &["has schema 2"]);
}

#[test]
fn two_required_scenarios_cannot_share_a_name() {
    let scenario = format!("'{FIXTURES}/schema-1.toml'");
    gate(&format!("require = [{scenario}, {scenario}]"))
        .expect(2, &["another required case is also called"]);
}

#[test]
fn an_uncaught_control_of_an_excused_cell_leaves_junit_green_like_the_exit_code() {
    let sandbox = Sandbox::new();
    let scenario = include_str!("../../../workloads/scenarios/05-null-to-named.toml");
    sandbox.write(
        "mine.toml",
        scenario.replace("never-recorded", "safe").replace("null-to-named", "mine"),
    );
    let known =
        "known-failure = [{ case = 'mine', signature = 'lost-edge', expires = 2999-01-01 }]";
    sandbox.write(
        "gate.toml",
        ON_SIM.replace("'null-to-named'", "'mine.toml', 'many-streams'") + known,
    );
    sandbox.run("gate gate.toml --rccl ref:never-recorded").expect(0, &["NOT CAUGHT"]);
    let junit = fs::read_to_string(sandbox.path("out/junit.xml")).unwrap();
    assert!(!junit.contains("<error") && !junit.contains("<failure"), "{junit}");
}

#[test]
fn a_teams_command_needs_the_stacks_library_and_its_control() {
    let sandbox = Sandbox::with_perf_program();
    fs::create_dir(sandbox.path("ci")).unwrap();
    let gate = |command: &str, arguments: &str| {
        let start = ON_SIM.replace("'null-to-named'", "");
        sandbox.write("ci/gate.toml", format!("{start}[[command]]\nname = 'ours'\n{command}"));
        sandbox.run(&format!("gate ci/gate.toml {arguments}"))
    };
    let perf = "run = '../perf -b 8 -e 8 -f 8 -g 2 -n 1 -w 0'";
    gate(perf, "--rccl fix=ref:tag").expect(0, &["ours on fix: pass"]);
    gate("run = ['true']", "--rccl ref:tag").expect(125, &["made no use of"]);
    gate(&format!("{perf}\ncontrol = 'ref:fused'"), "--rccl ref:tag").expect(125, &["NOT CAUGHT"]);
    let picky = "run = ['sh', '-c', './perf -b 8 -e 8 -f 8 -g 2 -n 1 -w 0 && case $LD_PRELOAD in *fused*) exit 3; esac']";
    let picky = format!("{picky}\ncontrol = 'ref:fused'");
    gate(&picky, "--rccl ref:tag").expect(0, &["1 of 1 control caught"]);
    gate(&picky, "--rccl ref:fused").expect(1, &["exited with status 3"]);
    gate("run = './missing'", "--dry-run").expect(2, &["case ours: cannot run ci/missing"]);
    gate(&format!("{perf}\n[[command]]\nname = 'ddp'\n{perf}"), "")
        .expect(2, &["line 8: another case"]);

    // Without `rccl`, the program keeps the library that it is linked to.
    let library = sandbox.unpacked("ref-tag").join("librccl.so.1");
    sandbox.cc(
        &std::path::Path::new(FIXTURES).join("all_reduce_perf.c"),
        &format!(
            "-Wl,--allow-shlib-undefined,--disable-new-dtags {}",
            sandbox.unpacked("sim-7").join("libamdhip64.so.7").display()
        ),
        Some(&library),
        "perf",
    );
    gate(perf, "").expect(125, &["which is not the stack's library"]);
}

#[test]
fn a_dry_run_shows_the_stacks_and_what_would_be_refused_and_writes_nothing() {
    let sandbox = Sandbox::new();
    let stacks = "stack = [{ name = 'old' }, { name = 'new', rccl = 'ref:tag' }]";
    let policy =
        format!("{ON_SIM}baseline = 'old'\nrepeat = 2\n{stacks}\n[latency]\nngpus = [2, 8]");
    for (policy, code, words) in [
        (
            policy.clone(),
            0,
            &["Stack old, the baseline:", "ref:tag: ", "bench runs -g 8", "6 cells"][..],
        ),
        (policy.replace("simulated", "hardware"), 125, &["its evidence is simulated", "0 cells"]),
        (policy.replace("'sim'", "'rocm'"), 125, &["the policy accepts the target rocm"]),
    ] {
        sandbox.write("gate.toml", policy);
        sandbox.run("gate gate.toml --dry-run").expect(code, words);
        assert!(!sandbox.path("out").exists());
    }
}
