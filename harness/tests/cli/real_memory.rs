//! Checks the data that real HIP's copies, memsets and allocators move on the virtual device. These
//! tests need trees from `ci/fetch-rocm`.

use std::{fs, path::Path};

use crate::{
    real_rocm::{hip_in, trees},
    support::{CommandOutput, FIXTURES, Sandbox},
};

/// The fixture `memory_calls.c`, built against one tree.
struct Program {
    sandbox: Sandbox,
    tree: String,
}

impl Program {
    fn for_each_tree() -> impl Iterator<Item = Self> {
        trees().into_iter().map(|tree| {
            let (sandbox, source) = (Sandbox::new(), Path::new(FIXTURES).join("memory_calls.c"));
            sandbox.cc(&source, "-O1 -Wl,--allow-shlib-undefined", Some(&hip_in(&tree)), "calls");
            Self { sandbox, tree }
        })
    }

    fn run(&self, line: &str, mode: &str, variables: &[(&str, &str)]) -> CommandOutput {
        println!("{line} -- {mode}, with {variables:?} on {}", self.tree);
        let _ = fs::remove_dir_all(self.sandbox.path("out"));
        let mut command = self.sandbox.command(&format!("{line} --target virtual --rocm"));
        command.args([&self.tree, "--", "./calls", mode]).envs(variables.iter().copied());
        self.sandbox.finished(command.output().unwrap())
    }

    fn profile(&self, mode: &str) -> CommandOutput {
        self.run("profile --out out", mode, &[])
    }
}

const ALL_RIGHT: [&str; 1] = ["buffers are right"];

#[test]
#[ignore = "needs real HIP"]
fn real_hip_moves_the_right_bytes_and_its_traces_pass() {
    for program in Program::for_each_tree() {
        for mode in ["linear", "pitched", "memsets", "pools", "mapped", "values", "relay", "graph"]
        {
            program.profile(mode).expect(0, &ALL_RIGHT);
        }
        program.profile("skipped-memset").expect(4, &["byte 10 is wrong"]);
    }
}

/// HIP moves these copies to the other GPU's null stream, of which `profile` warns.
#[test]
#[ignore = "needs real HIP"]
fn real_hip_moves_the_right_bytes_of_a_gpu_that_is_not_the_streams() {
    for program in Program::for_each_tree() {
        program.run("sanitize", "peer", &[]).expect(0, &ALL_RIGHT);
    }
}

#[test]
#[ignore = "needs real HIP"]
fn real_hip_moves_the_right_bytes_with_the_hsa_runtimes_kernels_in_place_of_copy_engines() {
    for program in Program::for_each_tree() {
        let line = "profile --out out --virtual-chip gfx90a";
        program.run(line, "linear", &[("HSA_ENABLE_SDMA", "0")]).expect(0, &ALL_RIGHT);
    }
}

#[test]
#[ignore = "needs real HIP"]
fn real_hip_shares_device_memory_with_another_process() {
    for program in Program::for_each_tree() {
        program.run("sanitize", "ipc", &[]).expect(0, &ALL_RIGHT);
    }
}
