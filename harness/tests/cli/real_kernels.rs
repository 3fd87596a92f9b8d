//! Tests how the virtual device runs GPU code under real HIP. These tests need clang, and trees from
//! `ci/fetch-rocm`.

use std::{fs, path::Path, process::Command};

use crate::{
    real_rocm::{hip_in, is_whole_run, trees},
    support::{CommandOutput, FIXTURES, Sandbox},
};

const ALL_RIGHT: &str = "1023 squares are right";
const NONE_RIGHT: &str = "0 squares are right";

/// Compiles a fixture into the sandbox's `kernels.co`.
pub fn compile_for_gpu(sandbox: &Sandbox, fixture: &str) {
    let mut clang = Command::new("clang-22");
    clang.args("--target=amdgcn-amd-amdhsa -mcpu=gfx942 -mcode-object-version=5 -nogpulib -nostdlib -O2 -o".split(' '));
    assert!(
        clang
            .arg(sandbox.path("kernels.co"))
            .arg(Path::new(FIXTURES).join(fixture))
            .status()
            .unwrap()
            .success()
    );
}

/// The fixture `user_kernels.c`, built against one tree.
struct Program {
    sandbox: Sandbox,
    tree: String,
}

impl Program {
    fn for_each_tree() -> impl Iterator<Item = Self> {
        trees().into_iter().map(|tree| {
            let (sandbox, source) = (Sandbox::new(), Path::new(FIXTURES).join("user_kernels.c"));
            sandbox.cc(&source, "-Wl,--allow-shlib-undefined", Some(&hip_in(&tree)), "program");
            compile_for_gpu(&sandbox, "user_kernels.c");
            Self { sandbox, tree }
        })
    }

    fn run(&self, line: &str, kernels: &str) -> CommandOutput {
        let _ = fs::remove_dir_all(self.sandbox.path("out"));
        let mut command =
            self.sandbox.command(&format!("{line} --target virtual --virtual-gpus 1 --rocm"));
        command.args([&self.tree, "--", "./program"]).args(kernels.split(' '));
        self.sandbox.finished(command.output().unwrap())
    }
}

#[test]
#[ignore = "needs real HIP and clang"]
fn real_hip_runs_a_users_kernels_at_the_same_time_unless_they_are_skipped() {
    for program in Program::for_each_tree() {
        program.run("sanitize", "square").expect(0, &[ALL_RIGHT]);
        program.run("profile --out out", "square_after_flag raise_flag").expect(0, &[ALL_RIGHT]);
        program
            .run("sanitize --virtual-kernels skip", "square")
            .expect(0, &[NONE_RIGHT, "missing: square."]);
        for (mode, kernels) in [("auto", "executed"), ("skip", "skipped")] {
            let ran = program.run(&format!("run --out out --virtual-kernels {mode}"), "square");
            let cell = &ran.expect(0, &[]).cells()[0];
            assert!(cell["kernels"] == kernels && cell["evidence"] == "host-only", "{cell}");
            assert_eq!(cell["data_unchecked"] == true, mode == "skip");
        }
    }
}

#[test]
#[ignore = "needs real HIP and clang"]
fn real_hip_has_a_wild_store_reported_with_its_kernel_instruction_and_address() {
    for program in Program::for_each_tree() {
        let words = [
            "_store_dword",
            "accessed 0x1230, which is not mapped, in the kernel wild_store (entry+0x",
        ];
        program.run("sanitize", "wild_store").expect(1, &words).expect(1, &["FAIL: a GPU fault"]);
        program.run("run --out out", "wild_store").expect(1, &words);
    }
}

#[test]
#[ignore = "needs real HIP and clang"]
fn real_hip_has_an_unknown_instruction_named_and_no_hang_follows() {
    for program in Program::for_each_tree() {
        let (kernels, words) =
            ("square_after_flag matrix_then_flag", ["v_mfma_f32_4x4x1", "kernel matrix_then_flag"]);
        program.run("run --out out --virtual-kernels execute", kernels).expect(125, &words);
        let ran = program.run("run --out out", kernels);
        let cell = &ran.expect(0, &["data not checked"]).cells()[0];
        assert!(
            cell["kernels"] == "skipped"
                && words.iter().all(|word| cell["notes"].to_string().contains(word))
        );
        program.run("sanitize", kernels).expect(0, &words).expect(0, &["square_after_flag"]);
    }
}

#[test]
#[ignore = "needs real HIP and clang"]
fn real_hip_has_a_hang_explained_by_the_address_that_its_kernel_polls() {
    for program in Program::for_each_tree() {
        let ran = program.run("run --out out --timeout 5", "square square_after_flag");
        let flag = fs::read_to_string(program.sandbox.path("flag-address")).unwrap();
        ran.expect(1, &["hang", &format!("the kernel square_after_flag polls {flag} with `")]);
        assert!(!ran.stdout.contains("the kernel square "), "{}", ran.stdout);
    }
}

#[test]
#[ignore = "needs real HIP"]
fn real_hip_passes_with_our_own_gpu_code_on_every_chip() {
    // gfx950 is tried only on HIP 7, since Debian's HIP 6.4 rejects it.
    let knows_gfx950 = |tree: &str| hip_in(tree).extension().unwrap() != "6";
    for tree in trees() {
        for (chip, part) in [
            ("gfx942", "ddp stream-switch"),
            ("gfx90a", "stream-switch"),
            ("gfx950", "stream-switch"),
        ] {
            if chip == "gfx950" && !knows_gfx950(&tree) {
                continue;
            }
            let (sandbox, cases) = (
                Sandbox::new(),
                if is_whole_run() { String::new() } else { format!("{part} --exact") },
            );
            let options = "--rccl ref:safe --virtual-kernels execute --target virtual --out out";
            let mut command =
                sandbox.command(&format!("run {cases} --virtual-chip {chip} {options} --rocm"));
            let ran = sandbox.finished(command.arg(&tree).output().unwrap());
            let passed: Vec<_> =
                ran.expect(0, &[]).subjects().filter(|cell| cell["outcome"] == "pass").collect();
            assert!(passed.iter().any(|cell| cell["kernels"] == "executed"));
            assert!(
                passed
                    .iter()
                    .all(|cell| cell["kernels"] == "executed" || cell["kernels"].is_null())
            );
        }
    }
}
