//! Tests the names of stacks, folders of builds, the Python axis and the hosts of a run.

use std::fs;

use crate::support::{CommandOutput, Sandbox};

fn field<'a>(ran: &'a CommandOutput, name: &str) -> Vec<&'a str> {
    let subjects = ran.cells().iter().filter(|cell| cell["control"] == false);
    subjects.map(|cell| cell[name].as_str().unwrap_or("-")).collect()
}

#[test]
fn a_name_fills_the_stack_name_and_a_known_failure_may_use_it() {
    let sandbox = Sandbox::new();
    let known =
        "case = 'null-to-named'\nsignature = 'lost-edge'\nstack = 'stock'\nexpires = 2999-01-01";
    sandbox.write("known.toml", format!("[[known-failure]]\n{known}"));
    let stacks = "--rocm hip=sim:7 --rccl stock=ref:null-exempt --rccl fix=ref:safe";
    let ran = sandbox.run(&format!("sweep null-to-named {stacks} --known-failures known.toml"));
    assert_eq!(field(ran.expect(0, &[]), "stack_name"), ["hip + stock", "hip + fix"]);
    assert_eq!(field(&ran, "rccl"), ["ref:null-exempt", "ref:safe"]);

    let host = &ran.results["hosts"][0];
    assert_eq!(host["name"], fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim());
    assert_eq!((host["gpus"].as_array().unwrap().len(), &host["driver"]), (8, &"simulated".into()));
    let in_cells: f64 = ran.cells().iter().map(|cell| cell["seconds"].as_f64().unwrap()).sum();
    assert!(in_cells > 0.0 && host["seconds"].as_f64().unwrap() >= in_cells - 0.01, "{host}");
    for report in ["out/summary.md", "out/report.html"] {
        assert!(
            fs::read_to_string(sandbox.path(report))
                .unwrap()
                .contains("driver simulated, duration")
        );
    }
    sandbox.run("sweep --rccl a=ref:tag --rccl a=ref:safe").expect(2, &["are both called `a`"]);
}

#[test]
fn a_folder_of_builds_is_swept_however_it_is_given() {
    let sandbox = Sandbox::new();
    for (build, variant) in [("O=3", "ref-safe"), ("old", "ref-null-exempt")] {
        fs::create_dir_all(sandbox.path(&format!("builds/{build}"))).unwrap();
        let copy = sandbox.path(&format!("builds/{build}/librccl.so.1"));
        fs::copy(sandbox.unpacked(variant).join("librccl.so.1"), copy).unwrap();
    }
    let sweep = |arguments: &str| {
        let script = format!("streamgate sweep {arguments} --target sim --out out");
        sandbox.finished(sandbox.shell("env LC_ALL=C", &script).output().unwrap())
    };
    for form in ["--rccl builds/*", "--rccl builds", "--discover=builds", "--discover builds"] {
        sweep(&format!("{form} null-to-named --dry-run"))
            .expect(0, &["builds/O=3: ", "builds/old: ", "2 cells"]);
    }
    let ran = sweep("--rccl $PWD/builds/*/librccl.so.1 null-to-named");
    assert_eq!(field(ran.expect(1, &["O=3 is /"]), "outcome"), ["pass", "fail"]);
    let summary = fs::read_to_string(sandbox.path("out/summary.md")).unwrap();
    assert!(
        summary.contains("| old | stand-in | **FAIL** | null-to-named (lost-edge) |"),
        "{summary}"
    );

    assert!(summary.contains("\nEvidence: simulated, on HIP 7"), "{summary}");

    fs::create_dir(sandbox.path("builds/broken")).unwrap();
    sweep("--rccl builds/* --dry-run").expect(2, &["builds/broken holds no librccl.so"]);
    sweep("--discover=builds --dry-run").expect(0, &["builds/broken holds no", "was left out"]);
}

#[test]
fn only_the_pytorch_cases_run_once_for_each_python() {
    let (sandbox, pythons) = (Sandbox::new(), "--python before=/bin/sh --python after=/bin/true");
    let ran = sandbox.run(&format!("sweep null-to-named torch-s {pythons}"));
    assert_eq!(
        field(ran.expect(125, &["PyTorch needs a real GPU"]), "stack_name"),
        ["-", "before", "after"]
    );
    assert!(
        field(&ran, "repro")[2].contains("--python /bin/true")
            && field(&ran, "id")[2].ends_with("_after")
    );
    sandbox
        .run(&format!("sweep null-to-named {pythons} --dry-run"))
        .expect(0, &["No Python was compared"]);
    sandbox.run(&format!("run torch {pythons}")).expect(2, &["takes one --python"]);

    let stacks = "stack = [{ name = 'a', python = 'sh' }, { name = 'b', python = '/bin/true' }]";
    let policy =
        format!("target = 'sim'\nevidence = 'simulated'\nrequire = ['torch-streams']\n{stacks}");
    sandbox.write("gate.toml", &policy);
    assert!(
        field(sandbox.run("gate gate.toml").expect(125, &[]), "repro")[1]
            .contains("--python /bin/true")
    );
    sandbox.write("gate.toml", policy.replace("/bin/true", "venv"));
    sandbox.run("gate gate.toml").expect(2, &["stack b: venv: it is neither a program"]);
}
