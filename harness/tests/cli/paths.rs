//! Tests the launch-path cases on libraries that each have a fault on one path.

use std::{fs, path::Path};

use serde_json::Value;

use crate::support::{CommandOutput, FIXTURES, Sandbox};

/// Builds `lossy.so`. Each pair in `renamed` changes a name in the reference that it wraps.
fn with_library(flags: &str, renamed: &[[&str; 2]]) -> Sandbox {
    let sandbox = Sandbox::new();
    let path = sandbox.unpacked("ref-safe").join("librccl.so.1");
    let mut reference = fs::read(&path).unwrap();
    for [old, new] in [["hipStreamWaitEvent", "lossy_stream_waits"]].iter().chain(renamed) {
        let name = positions(&reference, old);
        assert!(!name.is_empty(), "{old}");
        name.into_iter()
            .for_each(|at| reference[at..][..new.len()].copy_from_slice(new.as_bytes()));
    }
    fs::write(&path, reference).unwrap();
    sandbox.cc(
        &Path::new(FIXTURES).join("lossy_rccl.c"),
        &format!("-shared {flags}"),
        Some(&path),
        "lossy.so",
    );
    sandbox
}

fn positions(bytes: &[u8], word: &str) -> Vec<usize> {
    let starts = (0..bytes.len()).filter(|&at| bytes[at] == word.as_bytes()[0]);
    starts.filter(|&at| bytes[at..].starts_with(word.as_bytes())).collect()
}

fn run(sandbox: &Sandbox, case: &str, loss: &str) -> CommandOutput {
    sandbox.run(&format!("run {case} --rccl lossy.so --env LOSS={loss}"))
}

fn cell(ran: &CommandOutput) -> &Value {
    ran.subjects().next().unwrap()
}

fn conditions(ran: &CommandOutput) -> Vec<String> {
    let all =
        cell(ran)["paths"]["conditions"].as_array().unwrap_or_else(|| panic!("{}", ran.stdout));
    all.iter()
        .map(|one| format!("{} {}", one["signature"], one["condition"]).replace('"', ""))
        .collect()
}

/// Each mutant must fail its case under this condition. The saved scenario must fail on the
/// mutant too, and pass on the library that it was made from.
fn assert_narrowed(mutants: &[(&str, &str, &str)]) {
    let sandbox = with_library("", &[]);
    for &(case, loss, condition) in mutants {
        let ran = run(&sandbox, &format!("paths/{case}"), loss);
        let signature = condition.split(' ').next().unwrap();
        let found = conditions(ran.expect(1, &["1 of 1 control caught", "reproduces it"]));
        // A mutant that drops a call's waits also drops those that join that call's group.
        let is_expected =
            |one: &String| one == condition || one.contains("in a group on two streams");
        assert!(found.iter().all(is_expected), "{loss}: {found:#?}");
        let number = 1 + found
            .iter()
            .position(|one| one == condition)
            .unwrap_or_else(|| panic!("{loss}: {found:#?}"));
        assert_eq!(cell(&ran)["signature"], signature);
        let saved = sandbox
            .path(&format!("out/{}/failure-{number}.toml", cell(&ran)["id"].as_str().unwrap()));
        let scenario = fs::read_to_string(saved).unwrap();
        assert!(scenario.lines().count() < 45, "{scenario}");
        sandbox.write("saved.toml", scenario);
        assert_eq!(cell(run(&sandbox, "saved.toml", loss).expect(1, &[]))["signature"], signature);
        run(&sandbox, "saved.toml", "nowhere").expect(0, &[]);
    }
}

#[test]
fn a_lost_edge_is_narrowed_to_its_collective_grouping_size_type_or_placement() {
    assert_narrowed(&[
        ("collectives", "large-ungrouped-gather", "lost-edge only ungrouped all-gather from 1 MiB"),
        ("collectives", "e5m2-max", "lost-edge only e5m2 max calls"),
        ("collectives", "root-0", "lost-edge only broadcast with root 0"),
        ("collectives", "gather-window", "lost-edge only all-gather from 64 KiB up to 256 KiB"),
        ("one-process", "own-operator", "lost-edge only premul-sum calls"),
        ("one-process", "reduce", "lost-edge only reduce"),
        ("one-process", "all-to-all", "lost-edge only all-to-all"),
        ("one-process", "in-place", "lost-edge only in-place calls from 16 bytes"),
        // Only rank 1 receives before it sends, and the hold that judges a replay cannot show that.
        (
            "graphs",
            "receive",
            "lost-edge only ungrouped eager send-recv, after eager calls, on rank 1",
        ),
    ]);
}

#[test]
fn a_lost_edge_is_narrowed_to_its_streams_device_or_communicator() {
    assert_narrowed(&[
        ("streams", "from-null", "lost-edge only after calls on the null stream"),
        ("streams", "from-legacy", "lost-edge only after calls on the legacy stream handle"),
        ("streams", "to-per-thread", "lost-edge only calls on a per-thread stream"),
        ("streams", "high-priority", "lost-edge only calls on a high-priority stream"),
        ("one-process", "other-device", "lost-edge only calls with another device current"),
        ("communicators", "split", "lost-edge only calls on a split communicator"),
    ]);
    // This mutant also remembers the last probe's streams, so further conditions follow the first.
    let ran = run(&with_library("", &[]), "paths/streams", "back");
    let first = &conditions(ran.expect(1, &["reproduces it"]))[0];
    assert!(first.starts_with("lost-edge only calls back on the stream before last"), "{first}");
}

#[test]
fn a_lost_edge_is_narrowed_to_its_ranks() {
    assert_narrowed(&[
        ("three-ranks", "three-ranks", "lost-edge only with 3 ranks and not with 2"),
        ("collectives", "rank-1", "lost-edge only on rank 1"),
    ]);
    // A split of eight ranks has four.
    let ran = run(&with_library("", &[]), "paths/eight-ranks", "dda");
    assert_eq!(
        conditions(ran.expect(1, &[]))[..1],
        [
            "lost-edge only ungrouped f32 or f16 or bf16 sum all-reduce not on a split communicator, with 8 ranks and not with 2 or 3"
        ]
    );
}

#[test]
fn a_loss_that_needs_a_large_message_a_history_a_graph_an_abort_or_a_thread_is_found() {
    let sandbox = with_library("", &[]);
    for (case, loss, words) in [
        ("paths/sizes", "huge", "only calls from 128 MiB"),
        ("paths/histories", "long-history", "first at call 3001 of the communicator"),
        ("paths/graphs", "after-capture", "finished while the work that it must follow was held"),
        ("paths/communicators", "bf16-after-capture", "bf16"),
        ("paths/communicators", "large-split", "from 9 MiB on a split communicator"),
        ("paths/three-ranks", "middle-root", "reduce with a middle rank as root"),
        ("paths/eight-ranks", "dda-to-null", "ungrouped all-reduce on the null stream"),
        ("paths/communicators", "after-abort", "after an abort"),
        ("paths/communicators", "second-call", "on a new communicator"),
        ("paths/one-process", "nested", "in a group on two streams"),
        ("paths/sizes", "large-bf16", "only bf16 calls from 4 MiB"),
        ("paths/collectives", "late-bf16", "reproduces it with no sanitizer"),
        ("implicit-order", "second-communicator", "finished while"),
        ("simultaneous-calls", "other-thread", ", thread "),
        ("paused-rank", "everywhere", "elements of `total`"),
    ] {
        assert_eq!(
            cell(run(&sandbox, case, loss).expect(1, &[words]))["signature"],
            "lost-edge",
            "{loss}"
        );
    }
}

#[test]
fn wrong_data_and_a_crash_are_narrowed_and_the_other_probes_still_run() {
    assert_narrowed(&[
        (
            "one-process",
            "all-to-all --env EFFECT=wrong-data",
            "wrong-data only all-to-all from 16 bytes",
        ),
        ("graphs", "receive --env EFFECT=crash", "crash only ungrouped send-recv"),
    ]);
}

#[test]
fn a_call_that_succeeds_before_its_work_is_queued_fails_at_any_level() {
    let loss = "ungrouped-all-to-all --env EFFECT=early-success";
    let sandbox = with_library("", &[]);
    let ran = run(&sandbox, "paths/communicators --level promised", loss);
    ran.expect(1, &["reproduces it with no sanitizer", "ncclSuccess, and not ncclInProgress"]);
    assert_eq!(
        conditions(&ran)[0],
        "lost-edge only ungrouped all-to-all on a non-blocking communicator"
    );
    let captured = r#"schema = 1
        name = "captured"
        made-by = ["non-blocking"]
        steps = [
          { op = "buffers", names = ["x"] },
          { op = "create", stream = "a" },
          { op = "capture", stream = "a", graph = "g", from = "x", to = "x" },
          { op = "replay", stream = "a", graph = "g" },
          { op = "check", buffer = "x" },
        ]"#;
    sandbox.write("captured.toml", captured);
    run(&sandbox, "captured.toml", "capturing --env EFFECT=early-success")
        .expect(1, &["not ncclInProgress"]);
    run(&sandbox, "captured.toml", "nowhere").expect(0, &[]);
}

#[test]
fn a_queue_that_the_library_shares_with_the_later_stream_hides_no_condition() {
    for queues in 3..=5 {
        let line = format!("paths/streams --rccl ref:null-exempt --env GPU_MAX_HW_QUEUES={queues}");
        let found = conditions(Sandbox::new().run(&format!("run {line}")).expect(1, &[]));
        let wanted = "lost-edge only calls on one stream, after calls in a group on two streams";
        assert!(found.iter().any(|one| one == wanted), "{queues}: {found:#?}");
    }
}

#[test]
fn a_hang_names_its_probe_and_where_each_thread_stands() {
    let sandbox = with_library("", &[]);
    run(&sandbox, "simultaneous-calls --timeout 2", "other-thread --env EFFECT=hang").expect(
        1,
        &["FAIL hang", "[thread 1: taking step 14, thread 1, step 1.2 (collective b); thread 2: taking step 14, thread 2"],
    );
    let ran = run(&sandbox, "paths/collectives --timeout 2", "reduce --env EFFECT=hang");
    assert_eq!(
        conditions(ran.expect(1, &["was not run again"])),
        ["hang seen with reduce, after reduce"]
    );
}

#[test]
fn a_library_that_uses_a_destroyed_stream_fails_with_a_scenario_that_crashes() {
    let ran = Sandbox::new().run("run paths/after-destroy --rccl ref:record-on-switch");
    ran.expect(1, &["FAIL stale-stream", "reproduces it with no sanitizer", "died of SIGSEGV"]);
    assert_eq!(
        conditions(&ran)[0],
        "stale-stream only calls on one stream once the last stream is destroyed, after calls on one stream"
    );
}

#[test]
fn a_pass_lists_what_was_probed_and_what_the_library_or_the_gpus_lack() {
    let absent = [
        ["ncclAlltoAll", "ncclAbsent_1"],
        ["ncclAllToAll", "ncclAbsent_2"],
        ["ncclRedOpCreatePreMulSum", "ncclAbsent_3"],
    ];
    let sandbox = with_library("-DOLD_RELEASE", &absent);
    let ran = run(&sandbox, "one-process eight implicit --env STREAMGATE_SIM_DEVICES=2", "nowhere");
    ran.expect(
        0,
        &[
            "collective      all-reduce, all-gather, reduce-scatter, broadcast, reduce, send-recv\n",
            "Out of reach: collective all-to-all, since the library lacks ncclAlltoAll.",
            "Out of reach: operator premul-sum, since the library lacks ncclRedOpCreatePreMulSum.",
            "Out of reach: grouping ungrouped, since an ungrouped call needs a process for each rank.",
            "Out of reach: paths/eight-ranks, since eight ranks need eight GPUs, and this stack has 2.",
            "the library lacks NCCL_LAUNCH_ORDER_IMPLICIT",
        ],
    );
    let page = fs::read_to_string(sandbox.path("out/report.html")).unwrap();
    assert!(
        page.contains(r#"<th scope="col">reduce-scatter</th>"#)
            && page.contains(">out of reach</td>")
    );

    // RCCL's own name for the call is enough.
    let ran = run(&with_library("-DOLD_RELEASE", &absent[..1]), "paths/one-process", "nowhere");
    assert!(ran.expect(0, &[]).stdout.contains("reduce, all-to-all, send-recv\n"));
}

#[test]
fn a_known_failure_with_conditions_excuses_no_other_path() {
    let sandbox = with_library("", &[]);
    let ran = run(&sandbox, "paths/one-process", "reduce");
    let printed = ran.stdout.lines().skip_while(|line| !line.contains("[[known-failure]]"));
    let entry: Vec<_> = printed.take_while(|line| !line.is_empty()).collect();
    sandbox.write("known.toml", entry.join("\n"));
    let known = "paths/one-process --known-failures known.toml";
    run(&sandbox, known, "reduce").expect(0, &["known failure"]);
    run(&sandbox, known, "all-to-all").expect(1, &["only all-to-all"]);
    sandbox.write("known.toml", entry.join("\n").replace("paths/one-process", "ddp"));
    run(&sandbox, known, "reduce").expect(2, &["only a `paths/` case has any"]);
}

#[test]
fn a_lost_edge_hides_no_wrong_data_on_another_path() {
    let sandbox = with_library("", &[]);
    let ran = run(&sandbox, "paths/one-process", "all-to-all --env WRONG_DATA=reduce-scatter");
    let found = conditions(ran.expect(1, &["FAIL wrong-data"]));
    for wanted in ["wrong-data only reduce-scatter from 16 bytes", "lost-edge only all-to-all"] {
        assert!(found.iter().any(|one| one == wanted), "{found:#?}");
    }
}

#[test]
fn only_the_order_between_calls_is_excused_as_not_promised() {
    let sandbox = with_library("", &[]);
    sandbox
        .run("run paths/one-process --level promised --rccl ref:tag")
        .expect(0, &["not promised"]);
    run(&sandbox, "paths/one-process --level promised", "everywhere")
        .expect(1, &["one of a group's streams", "Level promised"]);
}

#[test]
fn an_order_that_the_clocks_cannot_see_is_no_failure_and_no_pass() {
    let sandbox = with_library("", &[]);
    run(&sandbox, "paths/collectives", "reduce --env EFFECT=unseen-wait")
        .expect(125, &["a hold shows that the order is kept"]);
}

#[test]
fn a_scenario_that_hangs_after_its_lost_edge_is_ended_before_its_deadline() {
    let sandbox = with_library("", &[]);
    let ran = run(&sandbox, "stream-switch --env EFFECT=then-hang --timeout 1h", "everywhere");
    assert!(
        cell(ran.expect(1, &[]))["signature"] == "lost-edge" && !sandbox.path("outlasted").exists()
    );
}
