//! Tests the PyTorch cases with swapped libraries, using a stand-in for a wheel that bundles its
//! own HIP.
//!
//! The wheel and the trees hold copies of the simulator, so that no ROCm is needed.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use serde_json::Value;

use crate::support::{CommandOutput, FIXTURES, Sandbox};

/// Makes a sandbox with a wheel in `site`, a tree in `trees/rocm`, and `rccl.so`, which is linked
/// to that tree's HIP.
fn with_wheel() -> Sandbox {
    let (sandbox, fixture) = (Sandbox::with_faulty_library(), Path::new(FIXTURES).join("torch"));
    let hip = sandbox.unpacked("sim-7").join("libamdhip64.so.7");
    for (from, to) in [
        (&fixture.join("__init__.py"), "site/torch/__init__.py"),
        (&hip, "site/torch/lib/libamdhip64.so"),
        (&hip, "trees/rocm/lib/libamdhip64.so.7"),
    ] {
        fs::create_dir_all(sandbox.path(to).parent().unwrap()).unwrap();
        fs::copy(from, sandbox.path(to)).unwrap();
    }
    // A wheel's DT_NEEDED entries are file names, not sonames. Linking against an empty library
    // with no soname makes the linker record the file name.
    sandbox.write("empty.c", "");
    sandbox.cc(Path::new("empty.c"), "-shared", None, "libamdhip64.so");
    let flags = "-shared -L. -Wl,--no-as-needed -lamdhip64 -Wl,--disable-new-dtags,-rpath,$ORIGIN";
    sandbox.cc(&fixture.join("backend.c"), flags, None, "site/torch/lib/libtorch_hip.so");
    fs::remove_file(sandbox.path("libamdhip64.so")).unwrap();

    let reference = sandbox.unpacked("ref-safe").join("librccl.so.1");
    let flags = format!(
        "-shared -Wl,--no-as-needed {0} -Wl,-rpath,{1}",
        reference.display(),
        reference.parent().unwrap().display()
    );
    let hip = sandbox.path("trees/rocm/lib/libamdhip64.so.7");
    sandbox.cc(&Path::new(FIXTURES).join("faulty_rccl.c"), &flags, Some(&hip), "rccl.so");
    sandbox
}

fn run(sandbox: &Sandbox, line: &str, wheel_hip: &str) -> CommandOutput {
    run_with(sandbox, &format!("{line} --python python3"), wheel_hip)
}

/// Runs a `line` that names its own interpreters.
fn run_with(sandbox: &Sandbox, line: &str, wheel_hip: &str) -> CommandOutput {
    let _ = fs::remove_dir_all(sandbox.path("out"));
    let mut command = sandbox.command(&format!("{line} --target virtual --out out"));
    command.env("PYTHONPATH", sandbox.path("site")).env("ROCM_PATH", sandbox.path("trees/rocm"));
    sandbox.finished(command.env("WHEEL_HIP", wheel_hip).output().unwrap())
}

/// The path of every libamdhip64 that the first rank had mapped.
fn runtimes(sandbox: &Sandbox, ran: &CommandOutput) -> Vec<String> {
    let cell = ran.cells().iter().find(|cell| cell["control"] == false).unwrap();
    let file = sandbox.path(&format!("out/{}/rank0.libraries.json", cell["id"].as_str().unwrap()));
    let loaded: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let root = sandbox.path("").canonicalize().unwrap();
    let paths = loaded["mapped"].as_array().unwrap().iter().map(|path| path.as_str().unwrap());
    let paths = paths.filter(|path| path.contains("libamdhip64"));
    paths.map(|path| Path::new(path).strip_prefix(&root).unwrap().display().to_string()).collect()
}

#[test]
#[ignore = "needs Python"]
fn with_python_the_torch_cases_have_one_hip_however_the_stack_is_named() {
    let sandbox = with_wheel();
    let (bundled, tree) = ("site/torch/lib/libamdhip64.so", "trees/rocm/lib/libamdhip64.so.7");
    for (line, hip) in [
        ("run torch-streams", bundled),
        ("run torch-streams --rocm trees/rocm", tree),
        ("sweep torch-streams --discover=trees", tree),
    ] {
        let ran = run(&sandbox, line, "7.1.0");
        assert_eq!(runtimes(&sandbox, ran.expect(0, &["1 of 1 control caught"])), [hip], "{line}");
    }
    // The stand-in cannot train, so torch-ddp ends once its loaded libraries have been verified.
    for (options, hip) in [("--rccl rccl.so", bundled), ("--rccl rccl.so --rocm trees/rocm", tree)]
    {
        let ran = run(&sandbox, &format!("run torch-ddp --ranks 2 {options}"), "7.1.0");
        assert_eq!(runtimes(&sandbox, ran.expect(125, &["the stand-in ends here"])), [hip]);
    }
}

#[test]
#[ignore = "needs Python"]
fn with_python_a_wheel_for_another_major_version_of_hip_is_skipped() {
    let sandbox = with_wheel();
    for line in ["run torch-streams --rocm trees/rocm", "run torch-ddp --rccl rccl.so"] {
        let ran = run(&sandbox, line, "6.4.0");
        ran.expect(125, &["PyTorch is built for HIP 6.4.0, and this stack has HIP 7"]);
        assert_eq!(ran.cells()[0]["outcome"], "skip");
    }
}

#[test]
#[ignore = "needs Python"]
fn with_python_kinetos_split_of_the_null_stream_is_explained() {
    let sandbox = with_wheel();
    for copies in ["null", "all"] {
        let ran = run(&sandbox, &format!("run torch-streams --env WHEEL_ROW_0={copies}"), "7.1.0");
        let is_explained =
            ran.expect(1, &["misplaced-copy"]).stdout.contains("Kineto for ROCm is known");
        assert_eq!(is_explained, copies == "null", "{}", ran.stdout);
    }
}

#[test]
#[ignore = "needs Python"]
fn with_python_one_sweep_compares_the_rows_of_two_builds() {
    let sandbox = with_wheel();
    for (build, rows) in [("stock", "all"), ("fixed", "")] {
        sandbox.write(build, format!("#!/bin/sh\nWHEEL_ROW_0={rows} exec python3 \"$@\"\n"));
        fs::set_permissions(sandbox.path(build), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let builds = "--python before=./stock --python after=./fixed";
    let ran = run_with(&sandbox, &format!("sweep torch-streams {builds}"), "7.1.0");
    ran.expect(1, &["misplaced-copy", "Work on each row: torch-streams"]);
    let summary = fs::read_to_string(sandbox.path("out/summary.md")).unwrap();
    for lines in [
        "| before | 0 | 0 | 0 | 27 |\n| before | 1 | 3 | 0 | 0 |\n",
        "| after | 0 | 3 | 0 | 3 |\n| after | 1 | 3 | 0 | 3 |\n",
        "| Matches roctracer's numbering | no | yes |\n",
    ] {
        assert!(summary.contains(lines), "{summary}");
    }
}
