//! Tests sweeps over ROCm trees: finding them, ordering them and naming the first bad one.

use std::{fs, path::Path};

use crate::support::Sandbox;

/// Makes a sandbox with trees of the simulator. Each has a librccl that claims a version and is
/// really a reference variant.
fn with_trees(trees: &[(&str, u32, &str, u32)]) -> Sandbox {
    let sandbox = Sandbox::new();
    for &(name, major, variant, version) in trees {
        let lib = sandbox.path(&format!("trees/{name}/lib"));
        fs::create_dir_all(&lib).unwrap();
        let hip = format!("libamdhip64.so.{major}");
        fs::copy(sandbox.unpacked(&format!("sim-{major}")).join(&hip), lib.join(&hip)).unwrap();
        let (source, reference) = (
            Path::new(crate::support::FIXTURES).join("faulty_rccl.c"),
            sandbox.unpacked(variant).join("librccl.so.1"),
        );
        sandbox.cc(
            &source,
            &format!("-shared -DVERSION={version}"),
            Some(&reference),
            &format!("trees/{name}/lib/librccl.so"),
        );
    }
    sandbox
}

const TREES: [(&str, u32, &str, u32); 4] = [
    ("fixed", 7, "ref-tag", 23100),
    ("new", 7, "ref-record-on-switch", 23004),
    ("old", 6, "ref-null-exempt", 22803),
    ("first", 7, "ref-record-on-switch", 22809),
];

#[test]
fn libraries_are_swept_oldest_first_and_the_first_bad_one_is_named() {
    let libraries: String = TREES.iter().map(|tree| format!(" --rccl trees/{}", tree.0)).collect();
    let ran = with_trees(&TREES).run(&format!("sweep dangling{libraries}"));
    let order: Vec<_> =
        ran.expect(1, &[]).subjects().map(|cell| cell["rccl"].as_str().unwrap()).collect();
    assert_eq!(order, ["trees/old", "trees/first", "trees/new", "trees/fixed"]);
    let row = ran.stdout.lines().skip_while(|line| *line != "First bad version").nth(2).unwrap();
    let columns: Vec<_> =
        row.split("  ").map(str::trim).filter(|column| !column.is_empty()).skip(1).collect();
    let versions =
        ["old (HIP 7.2.0, 2.28.3)", "first (HIP 7.2.0, 2.28.9)", "fixed (HIP 7.2.0, 2.31.0)"];
    assert_eq!(columns, versions.map(|version| format!("sim:7 + trees/{version}")));
}

#[test]
fn discovery_sweeps_each_tree_with_its_own_library_and_points_out_identical_libraries() {
    let ran = with_trees(&TREES[1..]).run_exactly("sweep dangling --discover=trees --out out");
    ran.expect(
        1,
        &["First bad version", "trees/new has the same library as trees/first, byte for byte"],
    );
    let first = ran.subjects().next().unwrap();
    assert_eq!(
        (&first["runtime"], &first["rccl"], &first["outcome"]),
        (&"trees/old".into(), &"trees/old/lib/librccl.so".into(), &"pass".into())
    );
}

#[test]
fn no_version_is_named_when_all_agree() {
    let ran = Sandbox::new()
        .run("sweep dangling --rocm sim:6 --rocm sim:7 --rccl ref:tag --rccl ref:record-on-switch");
    assert!(!ran.expect(1, &[]).stdout.contains("First bad"));
}

#[test]
fn a_dry_run_prints_the_plan_and_what_cannot_load_and_writes_nothing() {
    let sandbox = with_trees(&TREES[..1]);
    sandbox
        .run("sweep dangling --rccl trees/fixed --env A=1 --env A=2 --dry-run")
        .expect(0, &["trees/fixed: 2.31.0, SHA-256", "A=2", "2 cells"]);
    sandbox.write("f.c", "int f;");
    sandbox.cc(Path::new("f.c"), "-shared", None, "other.so");
    sandbox.run("sweep --rccl other.so --dry-run").expect(125, &["CANNOT LOAD", "does not export"]);
    assert!(!sandbox.path("out").exists());
    sandbox.run_exactly("sweep --discover=tmp").expect(125, &["found no ROCm tree"]);
    sandbox.run("run --virtual-gpus 2").expect(2, &["need --target virtual"]);
    sandbox.run("run --virtual-kernels skip").expect(2, &["need --target virtual"]);
}
