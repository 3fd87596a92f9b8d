//! Tests AMD's real RCCL 2.27.7 on the virtual device. `ci/check-real-rocm` runs these tests.

use std::{env, path::Path};

use crate::support::{CommandOutput, FIXTURES, Sandbox};

fn tree() -> String {
    env::var("STREAMGATE_TEST_RCCL_TREE").expect("STREAMGATE_TEST_RCCL_TREE is a tree with RCCL")
}

fn run(sandbox: &Sandbox, line: &str) -> CommandOutput {
    let mut command = sandbox.command(&format!("run {line} --target virtual --out out --rocm"));
    let ran = sandbox.finished(command.arg(tree()).output().unwrap());
    println!("{}", ran.stdout);
    ran
}

fn failures(ran: &CommandOutput) -> Vec<String> {
    let failed = ran.subjects().filter(|cell| cell["outcome"] == "fail");
    failed.map(|cell| format!("{} {}", cell["case"], cell["signature"]).replace('"', "")).collect()
}

#[test]
#[ignore = "needs real RCCL"]
fn real_rccl_passes_the_default_run_with_the_shipped_known_failures_and_not_without() {
    let sandbox = Sandbox::new();
    sandbox.write_shipped_known_failures();
    let ran = run(&sandbox, "--known-failures known.toml");
    ran.expect(0, &["10 of the failures excused"]);
    let ddp = ran.subjects().next().unwrap();
    assert!(ddp["case"] == "ddp" && ddp["outcome"] == "pass" && ddp["kernels"] == "executed");
    assert!(ran.cells().iter().all(|cell| cell["data_unchecked"].is_null()));
    assert!(Path::new(ddp["rccl"].as_str().unwrap()).starts_with(tree()));

    // The run is resumed, since the cells take minutes and the known failures change none of them.
    let lost = ["null-to-named", "group-after-single", "per-thread-stream", "switch-after-group"];
    let lost_paths = ["streams", "communicators", "graphs", "one-process", "three-ranks"];
    let expected = (lost.map(|case| format!("{case} lost-edge")).into_iter())
        .chain(["paths/collectives wrong-data".into()])
        .chain(lost_paths.map(|case| format!("paths/{case} lost-edge")));
    assert_eq!(
        failures(run(&sandbox, "--resume").expect(1, &[r#"version = "2.27.7""#])),
        Vec::from_iter(expected)
    );
    // Wrong data and an early success are excused at no level.
    run(&sandbox, "--resume --level promised")
        .expect(1, &["not promised", "8 of the failures excused"]);
}

#[test]
#[ignore = "needs real RCCL"]
fn real_rccl_is_caught_with_the_calls_of_each_later_ordering() {
    let (dangling, stale_event) = ("destroyed-stream/dangling", "stale-event-stream");
    for (ordering, expected) in [
        ("RECORD_ON_SWITCH", vec![(dangling, "stale-stream"), (stale_event, "stale-stream")]),
        ("FUSED", vec![(stale_event, "lost-edge")]),
    ] {
        let sandbox = Sandbox::new();
        let flags = format!("-shared -nostdlib -ffreestanding -fno-stack-protector -D{ordering}");
        sandbox.cc(&Path::new(FIXTURES).join("later_ordering.c"), &flags, None, "ordering.so");
        let audit = format!("--env LD_AUDIT={}", sandbox.path("ordering.so").display());
        // Both orderings pass null-to-named, which RCCL 2.27.7 alone fails.
        let cases = format!("{dangling} null-to-named {stale_event} --virtual-gpus 2");
        let ran = run(&sandbox, &format!("{cases} {audit} --env LD_BIND_NOW=1"));
        let expected: Vec<_> = expected.iter().map(|(case, how)| format!("{case} {how}")).collect();
        assert_eq!(failures(ran.expect(1, &[])), expected, "{ordering}");
        assert_eq!(ran.not_passed().len(), expected.len());
    }
}

#[test]
#[ignore = "needs real RCCL"]
fn real_rccl_shows_the_sanitizer_its_launches_and_has_no_findings_where_it_keeps_order() {
    run(&Sandbox::new(), "dangling stream-switch --virtual-gpus 2 --sanitize")
        .expect(0, &["resembles"]);
}

#[test]
#[ignore = "needs real RCCL"]
fn real_rccl_computes_what_the_host_does_in_each_protocol() {
    let (sandbox, hip) = (Sandbox::new(), crate::real_rocm::hip_in(&tree()));
    let flags =
        format!("-O2 -Wl,--allow-shlib-undefined {}", hip.with_file_name("librccl.so.1").display());
    sandbox.cc(&Path::new(FIXTURES).join("collectives.c"), &flags, Some(&hip), "collectives");
    let run = |protocol: &str, arguments: &str| {
        let mut command = sandbox.command("guard --target virtual --rocm");
        command.args([&tree(), "--", "./collectives"]).args(arguments.split(' '));
        let tuning =
            [("NCCL_PROTO", protocol), ("NCCL_DEBUG", "INFO"), ("NCCL_DEBUG_SUBSYS", "TUNING")];
        sandbox.finished(command.envs(tuning).env("NCCL_SOCKET_IFNAME", "lo").output().unwrap())
    };
    for (protocol, other) in [("LL", "SIMPLE"), ("SIMPLE", "LL")] {
        for ranks in [2, 4] {
            let ran = run(protocol, &ranks.to_string());
            ran.expect(0, &[&format!("proto {protocol} ")]);
            assert_eq!(ran.stdout.matches("62 results are right").count(), ranks);
            assert!(!ran.stdout.contains(&format!("proto {other} ")));
        }
    }
    run("LL", "2 wrong").expect(4, &["wrong data in all-reduce"]);
    run("LL", "2 fp8-sum 1024").expect(0, &["1 results are right"]);
    run("LL", "2 fp8-avg 1024").expect(4, &["byte 0 is 0x28"]);
    run("LL,SIMPLE", "2 fp8-sum 40008").expect(4, &["byte 40000 is"]);
    // RCCL loses half of a large send if it gives a peer more channels than it has. That shows only
    // over shared memory, which RCCL does not use if it finds an Intel CPU.
    let cpu = r#"numaid="0" arch="x86_64" vendor="AuthenticAMD" familyid="175" modelid="1""#;
    sandbox.write("amd.xml", format!(r#"<system version="2"><cpu {cpu}/></system>"#));
    for (channels, code, words) in [(1, 0, "1 results are right"), (2, 4, "wrong data in send")] {
        let mut command = sandbox.command("guard --target virtual --rocm");
        command.args([&tree(), "--", "./collectives", "2", "send", "9437184"]);
        command
            .env("NCCL_NCHANNELS_PER_PEER", channels.to_string())
            .env("NCCL_TOPO_FILE", "amd.xml");
        sandbox.finished(command.output().unwrap()).expect(code, &[words]);
    }
}

#[test]
#[ignore = "needs real RCCL"]
fn real_rccl_loses_the_same_edges_in_a_program_with_none_of_our_code() {
    let sandbox = Sandbox::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../ci/client/lost_edges.c");
    sandbox.cc(Path::new(source), "-pthread", None, "lost_edges");
    let kept = "plain non-blocking per-thread per-thread-non-blocking legacy all-to-all";
    let lost = "null-to-named two-per-thread group-after-single single-after-group eager-after-replay replay-after-eager all-to-all-non-blocking";
    for (modes, code, word) in
        [(kept, 0, "is kept"), (lost, 1, "is LOST"), ("legacy-group", 139, "SIGSEGV")]
    {
        for mode in modes.split(' ') {
            let mut command = sandbox.command("guard --target virtual --virtual-gpus 2 --rocm");
            command.args([&tree(), "--", "./lost_edges", "hip", mode]);
            sandbox.finished(command.output().unwrap()).expect(code, &[word]);
        }
    }
}
