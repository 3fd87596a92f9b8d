//! Tests `streamgate bench`, which compares the latency of two stacks.

use serde_json::json;

use crate::support::Sandbox;

const SHORT: &str = "-b 8 -e 64 -f 8 -n 3 -w 1 --rounds 2";

#[test]
fn off_hardware_counted_calls_decide_and_times_do_not() {
    let sandbox = Sandbox::new();
    for gpus in [2, 8] {
        let ran = sandbox.run(&format!("bench --rccl ref:record-on-switch --rccl ref:tag --rccl ref:fused --rccl ref:safe -g {gpus} {SHORT}"));
        ran.expect(1, &["delta/G us", "A/A noise", "B enqueue us", "not GPU times"]);
        assert_eq!(ran.not_passed(), ["bench ref:tag regression"]);
        let more = ran.subjects().map(|cell| {
            cell["latency"]["calls"][1].as_f64().unwrap()
                - cell["latency"]["calls"][0].as_f64().unwrap()
        });
        assert_eq!(more.collect::<Vec<_>>(), [1.0, 0.0, 0.0]);
        let samples = std::fs::read_to_string(sandbox.path("out/samples.csv")).unwrap();
        assert_eq!(
            samples.lines().count(),
            1 + 3 * 2 * 2 * 3,
            "candidates, sizes, rounds and arms"
        );
    }
    sandbox
        .run(&format!("bench --rccl ref:fused --rccl ref:tag --call-budget 1 {SHORT}"))
        .expect(0, &["equivalent"]);
}

#[test]
fn wrong_data_fails_the_candidate_and_leaves_no_verdict_if_it_is_the_baselines() {
    let sandbox = Sandbox::with_faulty_library();
    let run = |arms| sandbox.run(&format!("bench {arms} --env FAULT=maximum {SHORT}"));
    assert_eq!(
        run("--rccl ref:safe --rccl faulty.so").expect(1, &[]).not_passed(),
        ["bench faulty.so wrong-data"]
    );
    run("--rccl faulty.so --rccl ref:safe").expect(125, &["the baseline, faulty.so, gave no time"]);
}

#[test]
fn all_reduce_perf_gives_the_samples_unless_its_table_is_no_result() {
    let sandbox = Sandbox::with_perf_program();
    let line =
        format!("bench --rccl ref:fused --rccl ref:safe --all-reduce-perf ./perf -g 2 {SHORT}");
    let ran = sandbox.run(&line);
    assert_eq!(
        ran.expect(0, &[]).cells()[0]["latency"]["sizes"][1]["samples"]["b"],
        json!([3.5, 3.5])
    );
    sandbox.run(&format!("{line} --env WRONG=1")).expect(125, &["counted wrong values"]);
}

#[test]
fn what_cannot_be_compared_is_refused() {
    let sandbox = Sandbox::new();
    for (flags, words) in [
        ("", "compares stacks"),
        ("--rccl ref:tag -b 2", "holds no float"),
        ("--rccl ref:tag -b 1M", "is above"),
        ("--rccl ref:tag --budget nan", "0 or more"),
    ] {
        sandbox.run(&format!("bench --rccl ref:safe {flags}")).expect(2, &[words]);
    }
}

#[test]
fn each_arm_keeps_its_own_variables_in_the_repro() {
    let ran = Sandbox::with_faulty_library().run(&format!(
        "bench --rccl faulty.so --rccl faulty.so --env-a A=1 --env-b FAULT=maximum {SHORT}"
    ));
    ran.expect(1, &["wrong-data", "--env-a A=1 --env-b FAULT=maximum"]);
}

#[test]
fn several_gpu_counts_share_one_table_and_the_baselines_library_is_listed() {
    let sandbox = Sandbox::new();
    let ran = sandbox
        .run("bench --rccl stock=ref:fused --rccl fix=ref:safe -g 3 -g 2,3 -e 8 -n 3 --rounds 1");
    let ids: Vec<_> =
        ran.expect(0, &["bench on fix (-g 3)"]).subjects().map(|cell| &cell["id"]).collect();
    assert_eq!(ids, ["bench_sim-7_ref-safe_g3", "bench_sim-7_ref-safe_g2"]);
    let summary = std::fs::read_to_string(sandbox.path("out/summary.md")).unwrap();
    assert_eq!(
        summary.matches("| gpus | size | stock us | fix us | delta us |").count(),
        1,
        "{summary}"
    );
    for row in ["\n| 3 | 8 | ", "\n| 2 | 8 | ", "\n| ref:fused | streamgate's stand-in | "] {
        assert!(summary.contains(row), "{row}: {summary}");
    }
}
