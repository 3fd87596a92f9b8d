//! Tests that each case fails on the variants that have its defect, and on no others.

use crate::support::Sandbox;

pub const ALL_VARIANTS: &str = "--rccl ref:null-exempt --rccl ref:never-recorded --rccl ref:record-on-switch \
                                --rccl ref:tag --rccl ref:fused --rccl ref:safe";
pub const ORDERING_CASES: &str = "destroyed-stream/ stream-switch event-stream thread-stream null-to group threads remade graph-capture concurrent";
const ALL_BUT_SAFE: &str = "null-exempt never-recorded record-on-switch tag fused";

/// Each ordering case that any variant fails, in order, with the signature and those variants.
const DEFECTS: [(&str, &str, &str); 14] = [
    ("destroyed-stream/dangling", "stale-stream", "record-on-switch"),
    ("destroyed-stream/recycled-to-decoy", "false-edge", "record-on-switch"),
    ("stream-switch", "lost-edge", "never-recorded"),
    ("null-to-named", "lost-edge", "null-exempt never-recorded"),
    ("stale-event-stream", "lost-edge", "never-recorded"),
    ("stale-event-stream", "stale-stream", "record-on-switch"),
    ("stale-event-stream", "lost-edge", "fused"),
    ("group-after-single", "lost-edge", ALL_BUT_SAFE),
    ("per-thread-stream", "lost-edge", ALL_BUT_SAFE),
    ("several-threads", "lost-edge", "never-recorded"),
    ("communicator-remade", "lost-edge", "never-recorded"),
    ("graph-capture", "lost-edge", "never-recorded record-on-switch tag fused"),
    ("switch-after-group", "lost-edge", "null-exempt never-recorded"),
    ("concurrent-collectives", "stale-stream", "record-on-switch"),
];

pub fn defects() -> Vec<String> {
    let lines = DEFECTS.iter().flat_map(|(case, signature, variants)| {
        variants.split(' ').map(move |variant| format!("{case} ref:{variant} {signature}"))
    });
    lines.collect()
}

fn sweep(options: &str, stale_detail: &str) {
    let ran = Sandbox::new().run(&format!("sweep {ORDERING_CASES} {ALL_VARIANTS} {options}"));
    ran.expect(
        1,
        &[
            stale_detail,
            "dangles: the runtime rejects it",
            "took handle",
            "judged without a control",
        ],
    );
    assert_eq!(ran.not_passed(), defects(), "{}", ran.stdout);
    assert!(
        ran.cells()
            .iter()
            .filter(|cell| cell["control"] == true)
            .all(|cell| cell["as_expected"] == true)
    );
}

#[test]
fn on_hip_6_a_stale_handle_is_an_error() {
    sweep("--rocm sim:6", "hipEventRecord returned 709");
}

#[test]
fn on_hip_7_a_stale_handle_is_a_crash() {
    sweep("--rocm sim:7", "died of SIGSEGV");
}

#[test]
fn each_variant_shows_its_defects_with_two_gpus_in_each_of_two_processes() {
    sweep("--ranks 4 --gpus-per-process 2", "died of SIGSEGV");
}

#[test]
fn only_tag_adds_a_runtime_call_to_each_launch() {
    let ran = Sandbox::new().run(&format!("sweep launch-cost {ALL_VARIANTS} --gpus-per-process 2"));
    let count = |cell: &serde_json::Value| {
        cell["cost"]["calls"]
            .as_object()
            .unwrap()
            .values()
            .map(|n| n.as_f64().unwrap())
            .sum::<f64>()
    };
    let counts: Vec<f64> = ran.expect(0, &["are not GPU times"]).subjects().map(count).collect();
    assert_eq!(
        counts.iter().map(|count| count - counts[0]).collect::<Vec<_>>(),
        [0.0, 0.0, 0.0, 1.0, 0.0, 0.0]
    );
}

#[test]
fn a_stream_that_shares_the_holds_queue_is_replaced() {
    // With two queues, a stream made between `a` and `b` puts those two on the same one.
    let create_b = r#"{ op = "create", stream = "b" },"#;
    let scenario = include_str!("../../../workloads/scenarios/04-stream-switch.toml");
    let sandbox = Sandbox::new();
    sandbox.write(
        "mine.toml",
        scenario.replace(create_b, &format!(r#"{{ op = "create", stream = "c" }}, {create_b}"#)),
    );
    let ran = sandbox.run("run mine.toml --rccl ref:never-recorded --env GPU_MAX_HW_QUEUES=2");
    ran.expect(1, &["lost-edge", "that shared its queue"]);
}

#[test]
fn one_queue_hides_a_lost_edge_and_fakes_a_false_one_so_neither_gets_a_verdict() {
    for (case, library) in
        [("stream-switch", "never-recorded"), ("destroyed-stream/recycled-to-decoy", "safe")]
    {
        let ran = Sandbox::new()
            .run(&format!("run {case} --rccl ref:{library} --env GPU_MAX_HW_QUEUES=1"));
        assert_eq!(
            ran.expect(125, &["share a hardware queue"]).not_passed(),
            [format!("{case} ref:{library} no-verdict")]
        );
    }
}
