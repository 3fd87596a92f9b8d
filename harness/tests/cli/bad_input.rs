//! Tests that bad input gets a message that names the cause, and never a pass.

use std::{fs, path::Path};

use crate::support::Sandbox;

#[test]
fn bad_usage_exits_2_before_anything_is_written() {
    let sandbox = Sandbox::new();
    let whole = fs::read(sandbox.unpacked("ref-tag").join("librccl.so.1")).unwrap();
    sandbox.write("text.so", "INPUT(librccl.so.1)");
    sandbox.write("empty.so", "");
    sandbox.write("cut.so", &whole[..whole.len() / 2]);
    sandbox.write("f.c", "int f;");
    sandbox.cc(Path::new("f.c"), "-c", None, "object.o");
    for (line, words) in [
        ("run --rccl missing.so", "missing.so as a library: No such file"),
        ("run --rccl text.so", "not an ELF file"),
        ("run --rccl empty.so", "not an ELF file"),
        ("run --rccl cut.so", "damaged or cut-off"),
        ("run --rccl object.o", "not a shared library"),
        ("run --rccl /dev/null", "not a regular file"),
        ("run --rccl tmp", "tmp holds no librccl.so"),
        ("run --rccl tag", "the reference variant is `ref:tag`"),
        ("sweep --rccl ref:tag --rccl ref:tags", "no variant is called `tags`"),
        ("run --rccl ref:tag --rccl ref:safe", "use `sweep`"),
        ("run ddp no-such-case", "no case matches `no-such-case`; the cases are ddp, "),
        ("run missing.toml", "cannot read scenario missing.toml"),
        ("run --rocm sim:8", "sim:6 or sim:7"),
        ("run --rocm libs/sim-7", "belongs to --target rocm"),
        ("run --ranks 1", "--ranks"),
        ("run --ranks 3 --gpus-per-process 2", "not a multiple"),
        ("run concurrent --ranks 64", "bf16 does not hold exactly"),
        ("run --size 257M", "1 byte to 256M"),
        ("run --iterations 1001", "--iterations"),
        ("run --env FOO", "NAME=VALUE"),
    ] {
        sandbox.run(line).expect(2, &[words]);
        assert!(!sandbox.path("out").exists(), "{line}");
    }
    sandbox.run_exactly("run --rocm nowhere").expect(2, &["nowhere as a ROCm tree: No such file"]);
    sandbox.run_exactly("run --rocm libs/ref-tag").expect(2, &["holds no libamdhip64.so"]);
    sandbox.run_exactly("report libs").expect(2, &["results.json"]);
}

#[test]
fn earlier_results_are_never_overwritten() {
    let sandbox = Sandbox::new();
    let first = sandbox.run("run dangling").results;
    assert_eq!(
        sandbox.run_exactly("run ddp --target sim --out out").expect(2, &["not empty"]).results,
        first
    );
    for _ in 0..2 {
        sandbox
            .run_exactly("run dangling --target sim")
            .expect(0, &["Reports are in streamgate-results/"]);
    }
    assert_eq!(fs::read_dir(sandbox.path("streamgate-results")).unwrap().count(), 2);
}

#[test]
fn a_library_that_will_not_load_or_is_not_bound_gets_no_verdict() {
    let sandbox = Sandbox::new();
    sandbox.write("f.c", "int f;");
    sandbox.write("main.c", "int main(void) { return 0; }");
    sandbox.write("half.c", "int ncclAllReduce(void) { return 0; }");
    sandbox.cc(Path::new("f.c"), "-shared -Wl,-soname,libgone.so", None, "libgone.so");
    sandbox.cc(Path::new("f.c"), "-shared", Some(&sandbox.path("libgone.so")), "needy.so");
    fs::rename(sandbox.path("libgone.so"), sandbox.path("other.so")).unwrap();
    sandbox.cc(Path::new("main.c"), "-pie", None, "program");
    sandbox.cc(
        Path::new("half.c"),
        "-shared",
        Some(&sandbox.unpacked("ref-safe").join("librccl.so.1")),
        "half.so",
    );
    for (library, words) in [
        ("needy.so", "libgone.so: cannot open shared object file"),
        ("other.so", "other.so does not export ncclAllReduce"),
        ("program", "position-independent executable"),
        ("half.so", "ncclGroupStart is bound to"),
    ] {
        let ran = sandbox.run(&format!("run dangling --rccl {library}"));
        assert_eq!(
            ran.expect(125, &[words]).not_passed(),
            [format!("destroyed-stream/dangling {library} no-verdict")]
        );
        sandbox
            .run(&format!("doctor --rccl {library}"))
            .expect(125, &["PROBLEM  collectives", words]);
    }
}

#[test]
fn a_defect_outranks_a_missing_verdict() {
    let sandbox = Sandbox::new();
    sandbox.write("f.c", "int f;");
    sandbox.cc(Path::new("f.c"), "-shared", None, "other.so");
    sandbox
        .run("sweep dangling --rccl other.so --rccl ref:record-on-switch")
        .expect(1, &["1 without a verdict"]);
}

#[test]
fn a_runtime_without_a_usable_gpu_gets_no_verdict() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run("run --env STREAMGATE_SIM_DEVICES=0");
    assert!(
        ran.expect(125, &["sim:7 is not usable", "no ROCm-capable device"])
            .cells()
            .iter()
            .all(|cell| cell["outcome"] == "no-verdict")
    );
    for target in ["rocm", "cuda"].into_iter().filter(|target| !streamgate::has_target(target)) {
        let ran = sandbox.run_exactly(&format!("run ddp --target {target} --out {target}"));
        assert!(!ran.expect(125, &["is not usable"]).stdout.contains("simulated"));
    }
}
