//! Tests AMD's real libraries on the virtual device. These tests need trees from `ci/fetch-rocm`,
//! so they are ignored by default. `.ci/run` and `ci/check-real-rocm` run them.

use std::env;

use serde_json::Value;

use crate::{
    doctor::{SELF_TESTS, topics},
    profile,
    support::{CommandOutput, Sandbox},
    variants::{ALL_VARIANTS, defects},
};

pub fn trees() -> Vec<String> {
    env::var("STREAMGATE_TEST_TREES")
        .expect("STREAMGATE_TEST_TREES lists ROCm trees")
        .split(':')
        .map(Into::into)
        .collect()
}

/// Whether to run all cases, as `ci/check-real-rocm` asks. `.ci/run` has time only for a part.
pub fn is_whole_run() -> bool {
    env::var_os("STREAMGATE_TEST_WHOLE_RUN").is_some()
}

fn run_on_virtual_device(sandbox: &Sandbox, line: &str, tree: &str) -> CommandOutput {
    let _ = std::fs::remove_dir_all(sandbox.path("out"));
    sandbox.finished(
        sandbox
            .command(&format!("{line} --target virtual --out out"))
            .args(["--rocm", tree])
            .output()
            .unwrap(),
    )
}

pub fn hip_in(tree: &str) -> std::path::PathBuf {
    glob::glob(&format!("{tree}/**/libamdhip64.so.?")).unwrap().next().unwrap().unwrap()
}

fn is_hip_6(cell: &Value) -> bool {
    cell["libraries"][0]["version"].as_str().unwrap().starts_with("HIP 6.")
}

#[test]
#[ignore = "needs real HIP"]
fn real_hip_passes_the_whole_suite_with_safe_and_the_simulator_agrees_with_it() {
    let sandbox = Sandbox::new();
    let defined = |ran: &CommandOutput| -> Vec<Value> {
        let all = ran.subjects().filter_map(|cell| cell["observations"].as_array()).flatten();
        all.filter(|seen| seen["defined"] == true).cloned().collect()
    };
    for tree in trees() {
        let part =
            "many-streams htod graph-replay shared-queue runtime/ paths/graphs paths/after-destroy";
        let line = format!("run {} --rccl ref:safe", if is_whole_run() { "" } else { part });
        let real = run_on_virtual_device(&sandbox, &line, &tree);
        real.expect(0, &["traced with HIP's tracer hook"]);
        assert!(
            real.cells()
                .iter()
                .all(|cell| cell["evidence"] == "host-only" && cell["data_unchecked"].is_null())
        );
        let simulated = sandbox.run(&format!(
            "run runtime/ --rocm sim:{}",
            if is_hip_6(&real.cells()[0]) { 6 } else { 7 }
        ));
        assert!(defined(&real).len() >= 9);
        assert_eq!(defined(&real), defined(&simulated), "{tree}");
    }
}

#[test]
#[ignore = "needs real HIP"]
fn real_hip_shows_each_variants_defects_and_no_others() {
    for tree in trees() {
        let ran = run_on_virtual_device(
            &Sandbox::new(),
            &format!("sweep {} {ALL_VARIANTS}", crate::variants::ORDERING_CASES),
            &tree,
        );
        assert_eq!(ran.expect(1, &[]).not_passed(), defects(), "{}", ran.stdout);
        let stale = ran.subjects().find(|cell| cell["signature"] == "stale-stream").unwrap();
        assert!(
            !is_hip_6(stale) || stale["detail"].as_str().unwrap().contains("returned 709"),
            "{stale}"
        );
    }
}

#[test]
#[ignore = "needs real HIP"]
fn real_hip_queues_no_more_packets_for_safe_than_for_fused_and_twice_as_many_for_tag() {
    for tree in trees() {
        let ran = run_on_virtual_device(
            &Sandbox::new(),
            "sweep launch-cost --rccl ref:fused --rccl ref:safe --rccl ref:tag",
            &tree,
        );
        let packets: Vec<f64> = ran
            .expect(0, &[])
            .subjects()
            .map(|cell| cell["cost"]["packets_per_100"].as_f64().unwrap())
            .collect();
        assert!(
            packets[0] >= 100.0
                && packets[1] <= packets[0]
                && (90.0..=110.0).contains(&(packets[2] - packets[0])),
            "{packets:?}"
        );
    }
}

#[test]
#[ignore = "needs real HIP"]
fn real_hip_runs_on_eight_devices_of_another_chip_with_several_in_a_process() {
    for tree in trees() {
        let line = "run stream-switch --rccl ref:safe --virtual-chip gfx90a --virtual-gpus 8 --ranks 8 --gpus-per-process 4";
        let ran = run_on_virtual_device(&Sandbox::new(), line, &tree);
        assert_eq!(ran.expect(0, &[]).cells()[0]["devices"].as_array().unwrap().len(), 8);
    }
}

#[test]
#[ignore = "needs real HIP"]
fn real_hip_gives_no_verdict_on_an_unknown_ioctl_and_still_notices_wrong_sums() {
    let (sandbox, tree) = (Sandbox::with_faulty_library(), &trees()[0]);
    run_on_virtual_device(
        &sandbox,
        "run dangling --rccl faulty.so --env FAULT=unknown-ioctl",
        tree,
    )
    .expect(125, &["does not support the KFD ioctl 0x7e"]);
    run_on_virtual_device(&sandbox, "run dangling --rccl faulty.so --env FAULT=maximum", tree)
        .expect(1, &["wrong-data"]);
}

#[test]
#[ignore = "needs real HIP"]
fn real_hip_loads_the_profiler_into_an_unmodified_program() {
    for tree in trees() {
        let sandbox = Sandbox::new();
        profile::build(&sandbox, &hip_in(&tree));
        let mut command = sandbox.command("profile --target virtual --out out --rocm");
        let ran =
            sandbox.finished(command.args([&tree, "--", "./hip", "status", "7"]).output().unwrap());
        ran.expect(7, &["tracer hook", "host-only"]);
        assert_eq!(profile::rows(&sandbox), [profile::ROWS]);
    }
}

#[test]
#[ignore = "needs real HIP"]
fn real_hip_is_clean_with_safe_under_the_sanitizer_and_record_on_switch_passes_under_the_guard() {
    for tree in trees() {
        let line =
            format!("run ddp {} --rccl ref:safe --sanitize", crate::variants::ORDERING_CASES);
        run_on_virtual_device(&Sandbox::new(), &line, &tree).expect(0, &["resembles safe:"]);
        let line = "run destroyed-stream concurrent --rccl ref:record-on-switch --guard";
        crate::sanitizer::assert_guarded(&run_on_virtual_device(&Sandbox::new(), line, &tree));
    }
}

#[test]
#[ignore = "needs real HIP"]
fn real_hip_passes_doctors_self_tests_until_a_variable_breaks_one() {
    let sandbox = Sandbox::new();
    for tree in trees() {
        let doctor = |options| {
            run_on_virtual_device(&sandbox, &format!("doctor --rccl ref:safe {options}"), &tree)
        };
        let healthy = doctor("");
        assert!(
            SELF_TESTS
                .iter()
                .all(|self_test| topics(healthy.expect(0, &[]), "ok").contains(self_test))
        );
        doctor("--env AMD_SERIALIZE_KERNEL=3").expect(125, &["a launch waits for its kernel"]);
        doctor("--env ROCR_VISIBLE_DEVICES=2,3 --env HIP_VISIBLE_DEVICES=2,3")
            .expect(125, &["set only one of the two"]);
        // The GPU count that doctor derives from the device lists must equal the runtime's.
        for (variable, gpus) in [("HIP_VISIBLE_DEVICES", 2), ("ROCR_VISIBLE_DEVICES", 1)] {
            let words = [format!("leaves {gpus} of"), format!(" {gpus} x ")];
            let ran = run_on_virtual_device(
                &sandbox,
                &format!("doctor --rccl ref:safe --env {variable}=3,3,1"),
                &tree,
            );
            ran.expect(0, &[&words[0], &words[1]]);
        }
    }
}

#[test]
#[ignore = "needs real HIP"]
fn real_hip_captures_and_resets_unharmed_under_the_guard() {
    for tree in trees() {
        let sandbox = Sandbox::new();
        sandbox.build_client("edge_cases.c", &hip_in(&tree), "edge_cases");
        for mode in ["capture", "reset"] {
            let mut command = sandbox.command("guard --target virtual --rccl ref:safe --rocm");
            let output =
                command.args([&tree, "--", "./edge_cases", &format!("ranks,{mode}")]).output();
            let ran = sandbox.finished(output.unwrap());
            ran.expect(0, &["The guard kept"]);
            assert!(!ran.stderr.contains("kept 0"));
        }
    }
}
