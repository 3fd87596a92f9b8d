//! Tests that a misbehaving collective library gets the right outcome and signature.

use std::path::Path;

use crate::support::{FIXTURES, NARROW_DDP, Sandbox};

#[test]
fn the_faulty_library_passes_while_it_behaves() {
    Sandbox::with_faulty_library()
        .run(&format!("run ddp dangling launch-cost --rccl faulty.so {NARROW_DDP}"))
        .expect(0, &[]);
}

#[test]
fn every_case_notices_wrong_sums() {
    let ran = Sandbox::with_faulty_library()
        .run(&format!("sweep ddp launch-cost {} --rccl faulty.so --env FAULT=drop-last-element --env FAULT=maximum", crate::variants::ORDERING_CASES));
    ran.expect(1, &["1 of 1024 elements of `z` is wrong: element 1023 is 0"]);
    assert_eq!([ran.not_passed().len(), ran.subjects().count()], [30; 2]);
    assert!(ran.not_passed().iter().all(|line| line.ends_with("wrong-data")), "{}", ran.stdout);
}

#[test]
fn a_collective_on_the_wrong_stream_fails_the_row_check() {
    let ran = Sandbox::with_faulty_library()
        .run(&format!("run ddp --rccl faulty.so --env FAULT=own-stream {NARROW_DDP}"));
    assert_eq!(
        ran.expect(1, &["streams `compute` and `comm` share row 0"]).not_passed(),
        ["ddp faulty.so shared-row"]
    );
}

#[test]
fn each_way_to_die_is_told_apart() {
    let sandbox = Sandbox::with_faulty_library();
    for (fault, code, outcome, words) in [
        ("crash", 1, "crash", "rank 1: died of SIGABRT while taking step 5 (collective a)"),
        ("error", 1, "crash", "rank 1: ncclAllReduce returned 3"),
        ("exit-quietly", 1, "crash", "exited with status 0"),
        ("crash-at-the-end", 1, "crash", "while destroying the communicators"),
        ("killed", 125, "no-verdict", "rank 1: died of SIGKILL"),
        ("refuse-then-peer-crashes", 125, "no-verdict", "rank 1: ncclCommInitRank returned 2"),
        ("refuse", 125, "no-verdict", "ncclCommInitRank returned 5"),
    ] {
        let ran = sandbox.run(&format!("run dangling --rccl faulty.so --env FAULT={fault}"));
        assert_eq!(
            ran.expect(code, &[words]).not_passed(),
            [format!("destroyed-stream/dangling faulty.so {outcome}")]
        );
    }
}

#[test]
fn a_library_that_will_not_share_a_gpu_is_skipped() {
    let ran = Sandbox::with_faulty_library().run(
        "run dangling --rccl faulty.so --env FAULT=refuse-sharing --env STREAMGATE_SIM_DEVICES=1",
    );
    assert_eq!(
        ran.expect(125, &["does not let ranks share a GPU"]).not_passed(),
        ["destroyed-stream/dangling faulty.so skip"]
    );
}

#[test]
fn a_second_runtime_gives_no_verdict() {
    let line = "run dangling --rccl faulty.so --env FAULT=second-runtime --env FAULT_LIBRARY=libs/sim-6/lib/libamdhip64.so.6";
    Sandbox::with_faulty_library().run(line).expect(125, &["two runtimes are loaded"]);
}

#[test]
fn order_that_a_shared_queue_could_have_given_is_no_pass() {
    let ran = Sandbox::with_faulty_library()
        .run("run stream-switch --rccl faulty.so --env FAULT=side-streams");
    ran.expect(125, &["a stream of the library's own shares the held queue"]);
}

#[test]
fn waiting_for_the_decoy_on_the_host_is_a_false_edge_too() {
    let ran = Sandbox::with_faulty_library()
        .run("run decoy --rccl faulty.so --env FAULT=wait-on-the-host");
    assert_eq!(
        ran.expect(1, &[]).not_passed(),
        ["destroyed-stream/recycled-to-decoy faulty.so false-edge"]
    );
}

#[test]
fn the_fused_gap_shows_whichever_of_a_groups_streams_gets_the_kernel() {
    let sandbox = Sandbox::new();
    for (variant, code) in [("ref-fused", 1), ("ref-safe", 0)] {
        let library = sandbox.unpacked(variant).join("librccl.so.1");
        sandbox.cc(
            &Path::new(FIXTURES).join("faulty_rccl.c"),
            "-shared",
            Some(&library),
            "rccl.so",
        );
        let ran = sandbox.run("run stale-event-stream --rccl rccl.so --env FAULT=reverse-groups");
        assert_eq!(ran.expect(code, &[]).not_passed().concat().ends_with("lost-edge"), code == 1);
    }
}

#[test]
fn wrong_sums_are_no_finding_where_the_librarys_kernel_did_not_run() {
    let ran = Sandbox::with_faulty_library()
        .run(&format!("run ddp dangling --rccl faulty.so --env FAULT=kernel-not-run {NARROW_DDP}"));
    assert!(ran.expect(0, &[]).subjects().all(|cell| cell["data_unchecked"] == true));
    assert!(ran.subjects().all(|cell| cell["kernels"] == "skipped"));
}

#[test]
fn a_capture_that_waits_for_the_hold_is_no_verdict() {
    Sandbox::with_faulty_library()
        .run("run graph-capture --rccl faulty.so --env FAULT=wait-in-capture")
        .expect(125, &["capturing a collective waited"]);
}
