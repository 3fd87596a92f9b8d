//! Tests what each command prints and writes when nothing goes wrong.

use std::{collections::HashSet, fs};

use crate::support::{NARROW_DDP, Sandbox};

#[test]
fn the_default_run_passes_and_leaves_every_documented_file_and_field() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run("run");
    ran.expect(
        0,
        &["ref:safe stands in", "before: by queue", "after: by stream", "hipExtModuleLaunchKernel"],
    );
    assert_eq!(
        ran.cells()
            .iter()
            .filter(|cell| cell["control"] == false)
            .map(|cell| cell["case"].as_str().unwrap())
            .collect::<Vec<_>>(),
        streamgate::case_names()
    );
    assert_eq!(ran.results["schema"], 1);
    let mut ids = HashSet::new();
    for cell in ran.cells() {
        let stack = ["target", "runtime", "evidence"].map(|key| cell[key].as_str().unwrap());
        assert_eq!((stack, &cell["repeat"]), (["sim", "sim:7", "simulated"], &0.into()));
        let usual =
            if cell["case"].as_str().unwrap().starts_with("torch-") { "skip" } else { "pass" };
        assert_eq!(cell["outcome"], if cell["control"] == true { "fail" } else { usual });
        assert_eq!(cell["signature"].is_null(), cell["control"] == false);
        let id = cell["id"].as_str().unwrap();
        assert!(ids.insert(id) && sandbox.path("out").join(id).is_dir());
    }
    for file in ["log", "launches.json", "trace.json", "libraries.json"] {
        assert!(sandbox.path(&format!("out/ddp_sim-7_ref-safe/rank3.{file}")).is_file(), "{file}");
    }
    assert!(
        !format!("{}{}", ran.stdout, ran.stderr).contains(['\x1b', '\r']),
        "a pipe gets plain lines"
    );

    let reports =
        ["junit.xml", "summary.md", "report.html"].map(|name| sandbox.path("out").join(name));
    let written = reports.each_ref().map(|path| fs::read(path).unwrap());
    reports.iter().for_each(|path| fs::remove_file(path).unwrap());
    assert_eq!(sandbox.run_exactly("report out").expect(0, &[]).stdout, ran.stdout);
    assert_eq!(reports.map(|path| fs::read(path).unwrap()), written);
}

#[test]
fn ddp_has_exact_rows_under_both_sdk_layouts_and_uneven_buckets() {
    let ran = Sandbox::new()
        .run("sweep ddp --rocm sim:6 --rocm sim:7 --ranks 3 --width 100 --bucket 12000");
    ran.expect(0, &["rocprofiler-sdk 0.5.0", "rocprofiler-sdk 1.1.0"]);
    let rank_2 = |cell: &serde_json::Value| -> Vec<String> {
        let rows = cell["rows"].as_array().unwrap().iter().filter(|count| count["rank"] == 2);
        rows.map(|count| {
            format!(
                "{} {} {} on {}",
                count["stream"],
                count["kind"],
                count["found"][0]["events"],
                count["found"][0]["row"]
            )
        })
        .collect()
    };
    for cell in ran.subjects() {
        // Three traced steps, each of 2 forward, 8 bucket, 1 backward and 2 update kernels.
        let expected = [
            r#""input" "copy" 3 on 1"#,
            r#""input" "kernel" 3 on 1"#,
            r#""compute" "kernel" 39 on 0"#,
            r#""comm" "collective" 24 on 2"#,
        ];
        assert_eq!(rank_2(cell), expected);
        let control = ran.cells().iter().find(|other| other["id"] == cell["control_id"]).unwrap();
        assert_eq!(
            (&control["signature"], &*rank_2(control)[0]),
            (&"misplaced-copy".into(), r#""input" "copy" 3 on 0"#)
        );
    }
}

#[test]
fn where_hip_loads_no_sdk_the_tracer_hook_gives_the_same_rows() {
    let ran = Sandbox::new()
        .run(&format!("sweep ddp --env ROCPROFILER_REGISTER_ENABLED=1 --env ROCPROFILER_REGISTER_ENABLED=0 {NARROW_DDP}"));
    let [sdk, hook] = ran.expect(0, &["folded (synthetic)"]).subjects().collect::<Vec<_>>()[..]
    else {
        panic!("two cells")
    };
    assert_eq!(
        [&sdk["trace_source"], &hook["trace_source"]],
        ["rocprofiler-sdk 1.1.0", "HIP's tracer hook"]
    );
    assert_eq!(sdk["rows"], hook["rows"]);
}

#[test]
fn conformance_reports_what_each_runtime_does() {
    let sandbox = Sandbox::new();
    let answers = |line: &str| {
        let ran = sandbox.run(line);
        let all =
            ran.expect(0, &[]).subjects().flat_map(|cell| cell["observations"].as_array().unwrap());
        all.map(|seen| seen["answer"].as_str().unwrap().replace("error ", ""))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        answers("run runtime/ --rocm sim:6"),
        "yes yes no 709 709 709 709 709 400 1 yes yes yes no 4"
    );
    assert_eq!(answers("run stale-handle"), "SIGSEGV SIGSEGV SIGSEGV success success success 709");
    assert_eq!(answers("run runtime/queues --env GPU_MAX_HW_QUEUES=2"), "2");
    sandbox.run("run runtime/events --env GPU_MAX_HW_QUEUES=1").expect(125, &["hides the answer"]);
}

#[test]
fn ddp_without_a_trace_is_no_pass() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&format!("run ddp --env ROCPROFILER_REGISTER_ENABLED=0 --env STREAMGATE_TRACE_SOURCE=sdk {NARROW_DDP}"))
        .expect(125, &["rows were not proved", "never loaded rocprofiler-sdk"]);
    sandbox.run("doctor --env STREAMGATE_TRACE_SOURCE=other").expect(125, &["PROBLEM  tracing"]);
}

#[test]
fn ranks_share_a_gpu_and_the_report_says_so() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&format!(
            "run ddp stream-switch --ranks 4 --env STREAMGATE_SIM_DEVICES=1 {NARROW_DDP}"
        ))
        .expect(0, &["4 ranks shared 1 GPU"]);
    assert!(
        !sandbox.run(&format!("run ddp {NARROW_DDP}")).expect(0, &[]).stdout.contains("shared")
    );
}

#[test]
fn a_skip_costs_the_verdict_only_if_the_case_was_named_exactly_or_nothing_ran() {
    let sandbox = Sandbox::new();
    for (cases, code) in
        [("ddp dangling", 0), ("ddp destroyed-stream/dangling", 125), ("dangling", 125)]
    {
        let ran = sandbox.run(&format!(
            "run {cases} {NARROW_DDP} --gpus-per-process 2 --env STREAMGATE_SIM_DEVICES=1"
        ));
        assert_eq!(
            ran.expect(code, &["needs that many GPUs"]).not_passed(),
            ["destroyed-stream/dangling ref:safe skip"]
        );
    }
}

#[test]
fn files_and_trees_are_swapped_in_even_under_paths_with_spaces_and_colons() {
    let sandbox = Sandbox::new();
    fs::rename(sandbox.unpacked("ref-record-on-switch").parent().unwrap(), sandbox.path("a: tree"))
        .unwrap();
    fs::copy(sandbox.unpacked("ref-tag").join("librccl.so.1"), sandbox.path("good one.so"))
        .unwrap();
    let ran = sandbox.run("sweep dangling --rccl a:+tree --rccl good+one.so");
    assert_eq!(
        ran.expect(1, &["--rccl 'a: tree'"]).not_passed(),
        ["destroyed-stream/dangling a: tree stale-stream"]
    );
}

#[test]
fn evidence_comes_from_what_was_loaded_and_not_from_the_flag() {
    let sandbox = Sandbox::new();
    fs::copy(
        sandbox.unpacked("ref-tag").join("librccl.so.1"),
        sandbox.unpacked("sim-6").join("librccl.so.1"),
    )
    .unwrap();
    let ran = sandbox.run_exactly("run dangling --target rocm --rocm libs/sim-6 --out out");
    let cell = ran.expect(0, &["says nothing of any RCCL"]).subjects().next().unwrap();
    let fields = ["target", "evidence", "rccl"].map(|key| cell[key].as_str().unwrap());
    assert_eq!(fields, ["rocm", "simulated", "libs/sim-6/lib/librccl.so.1"]);
}

#[test]
fn an_inherited_preload_does_not_win_over_the_swap() {
    let sandbox = Sandbox::new();
    let bad = sandbox.unpacked("ref-record-on-switch").join("librccl.so.1");
    let output =
        sandbox.on_sim("run dangling --rccl ref:tag").env("LD_PRELOAD", bad).output().unwrap();
    sandbox.finished(output).expect(0, &[]);
}

#[test]
fn list_names_every_case_and_variant() {
    let sandbox = Sandbox::new();
    let names = streamgate::case_names();
    sandbox
        .run_exactly("list")
        .expect(0, &["ref:fused"])
        .expect(0, &names.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn list_shows_the_control_of_every_case_that_has_one() {
    let list = Sandbox::new().run_exactly("list").stdout;
    let control = |case: &str| {
        let (_, rest) = list.split_once(&format!("  {case}\n")).unwrap();
        rest.lines().find_map(|line| line.trim().strip_prefix("Control: ")).unwrap()
    };
    let judged = [
        "many-streams",
        "htod-copies",
        "graph-replay",
        "backend-parity",
        "torch-ddp",
        "torch-streams",
    ];
    for case in judged {
        assert!(!control(case).starts_with("none"), "{case}: {}", control(case));
    }
    assert!(control("launch-cost").starts_with("none"));
}
