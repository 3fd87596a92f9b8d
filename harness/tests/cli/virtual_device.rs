//! Tests the virtual device by itself, preloaded into programs that use no ROCm library.

use std::path::Path;

use crate::support::{FIXTURES, Sandbox};

const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";

/// What the script prints on a device with two GPUs.
fn output_of(sandbox: &Sandbox, script: &str) -> String {
    let library = sandbox.unpacked("virtual").join("libstreamgate-virtual.so");
    let script =
        format!("export LD_PRELOAD={} STREAMGATE_VIRTUAL_GPUS=2; {script}", library.display());
    let ran = sandbox.finished(sandbox.shell("", &script).output().unwrap());
    ran.expect(0, &[]).stdout.clone()
}

#[test]
fn every_call_that_inspects_a_path_sees_the_topology_and_leaves_other_paths_alone() {
    let sandbox = Sandbox::new();
    sandbox.cc(&Path::new(FIXTURES).join("topology_paths.c"), "", None, "paths");
    let found_by = |path: &str| -> Vec<String> {
        let output = output_of(&sandbox, &format!("./paths {path}"));
        output.lines().filter_map(|line| line.strip_suffix(" found")).map(Into::into).collect()
    };
    let all = found_by("paths");
    assert_eq!(all.len(), 25, "{all:?}");
    assert_eq!(found_by(&format!("{NODES}/2/properties")), all);
    assert_eq!(found_by("/dev/kfd"), all);
    assert!(found_by(&format!("{NODES}/3")).is_empty());
    std::os::unix::fs::symlink("nowhere", sandbox.path("link")).unwrap();
    assert_eq!(found_by("link"), ["lstat", "lstat64", "__lxstat", "__lxstat64"]);
}

#[test]
fn the_cpu_node_lists_the_keys_of_a_gpu_node_once_each_and_has_no_simds() {
    let sandbox = Sandbox::new();
    let [cpu, gpu] =
        [0, 1].map(|node| output_of(&sandbox, &format!("sort {NODES}/{node}/properties")));
    let keys = |text: &str| -> Vec<String> {
        let mut keys: Vec<_> =
            text.lines().map(|line| line.split(' ').next().unwrap().into()).collect();
        keys.dedup();
        keys
    };
    assert_eq!(keys(&cpu), keys(&gpu));
    assert_eq!(keys(&gpu).len(), gpu.lines().count());
    assert!(cpu.contains("simd_count 0\n") && !gpu.contains("simd_count 0\n"));
    assert!(gpu.contains("cpu_cores_count 0\n") && !cpu.contains("cpu_cores_count 0\n"));
}

#[test]
fn a_large_array_of_zeros_is_cleared_copied_and_received_exactly_and_takes_no_memory() {
    let sandbox = Sandbox::new();
    sandbox.cc(&Path::new(FIXTURES).join("large_transfers.c"), "-fno-builtin", None, "transfers");
    assert_eq!(output_of(&sandbox, "./transfers; LD_PRELOAD= ./transfers"), "untouched\ntouched\n");
}
