//! Tests `profile` on the hard cases of rocprofiler-sdk: shared queues, exits, peer copies, other
//! tools and forks.

use std::{collections::BTreeMap, env, fs, path::Path};

use serde_json::Value;

use crate::support::{CommandOutput, FIXTURES, Sandbox};

const KERNELS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../gpu/kernels/objects/kernels.hipfb");
const ONE_QUEUE: &str = "--env GPU_MAX_HW_QUEUES=1";
/// The kernel that each of the fixture's streams runs.
const NAMES: [&str; 4] = ["sg_add", "sg_fill", "sg_scale", "sg_sgd"];

/// Builds `./program` against the simulator of a ROCm release, and for ROCm 7 `./profiler.so`.
fn with_program(release: u32) -> Sandbox {
    let (sandbox, fixtures) = (Sandbox::new(), Path::new(FIXTURES));
    let hip = sandbox.unpacked(&format!("sim-{release}")).join(format!("libamdhip64.so.{release}"));
    sandbox.cc(&fixtures.join("sdk_program.c"), "-pthread", Some(&hip), "program");
    let sdk = sandbox.unpacked("sim-7").join("librocprofiler-sdk.so.1");
    sandbox.cc(&fixtures.join("sdk_profiler.c"), "-shared", Some(&sdk), "profiler.so");
    fs::copy(KERNELS, sandbox.path("kernels")).unwrap();
    sandbox
}

fn profile(sandbox: &Sandbox, options: &str, mode: &str) -> CommandOutput {
    let _ = fs::remove_dir_all(sandbox.path("out"));
    sandbox.run_exactly(&format!(
        "profile --target sim --out out {options} -- ./program kernels {mode}"
    ))
}

/// What one trace in `out` holds.
struct Recorded {
    /// The number of GPU events, by device, row and name.
    work: BTreeMap<(u64, u64, String), u64>,
    dropped: u64,
    unproved: u64,
}

impl Recorded {
    fn all(sandbox: &Sandbox) -> Vec<Self> {
        let files = fs::read_dir(sandbox.path("out")).unwrap();
        files.map(|file| Self::read(&file.unwrap().path())).collect()
    }

    fn only(sandbox: &Sandbox) -> Self {
        let [only] = Self::all(sandbox).try_into().ok().expect("there is one trace");
        only
    }

    fn read(path: &Path) -> Self {
        let trace: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        let (number, mut work) = (|value: &Value| value.as_u64().unwrap(), BTreeMap::new());
        for event in trace["traceEvents"].as_array().unwrap() {
            if event["cat"] == "kernel" || event["cat"] == "gpu_memcpy" {
                let name = event["name"].as_str().unwrap().into();
                *work.entry((number(&event["pid"]), number(&event["tid"]), name)).or_default() += 1;
            }
        }
        let [dropped, unproved] =
            ["dropped_records", "unproved_events"].map(|key| number(&trace["streamgate"][key]));
        Self { work, dropped, unproved }
    }

    fn events(&self) -> u64 {
        self.work.values().sum()
    }

    /// Asserts that each stream has a row of its own, with `each` kernels and only its own.
    #[track_caller]
    fn assert_a_row_for_each_stream(&self, each: u64) {
        let kernels = || self.work.iter().filter(|((.., name), _)| name != "sg_hold");
        let mut names: Vec<_> = kernels().map(|((.., name), &count)| (&**name, count)).collect();
        names.sort();
        assert_eq!(names, NAMES.map(|name| (name, each)));
        assert!(kernels().map(|((_, row, _), _)| *row).eq(1..=4), "{:?}", self.work);
        assert_eq!((self.dropped, self.unproved), (0, 0));
    }
}

/// How many kernels the program's own profiler saw, and how many of those outside their launch.
fn own_profile(ran: &CommandOutput) -> [u64; 2] {
    let counts = ran.stdout.split(' ').filter_map(|word| word.parse().ok());
    counts.collect::<Vec<_>>().try_into().unwrap_or_else(|_| panic!("{}", ran.stdout))
}

#[test]
fn sixteen_thousand_kernels_from_threads_on_one_queue_are_each_on_their_streams_row() {
    for release in [6, 7] {
        let sandbox = with_program(release);
        let ran = profile(&sandbox, &format!("--rocm sim:{release} {ONE_QUEUE}"), "threads 4000");
        assert!(!ran.expect(0, &["rocprofiler-sdk"]).stderr.contains("not proved"));
        Recorded::only(&sandbox).assert_a_row_for_each_stream(4000);
        sandbox.run_exactly("trace check out --require shared-row,split-stream").expect(0, &[]);
    }
}

#[test]
fn kernels_that_the_sdk_sees_long_after_their_launch_are_on_their_streams_row() {
    let sandbox = with_program(7);
    let options =
        format!("{ONE_QUEUE} --env ROC_AQL_QUEUE_SIZE=256 --env EARLY_PROFILER=./profiler.so");
    let ran = profile(&sandbox, &options, "run-ahead 100");
    // The hardware queue holds 256 packets. The SDK sees the others once there is room.
    assert_eq!(own_profile(ran.expect(0, &[])), [401, 401 - 256]);
    Recorded::only(&sandbox).assert_a_row_for_each_stream(100);
}

#[test]
fn kernels_that_no_call_wrote_are_said_to_be_unproved_everywhere() {
    let (sandbox, options) = (with_program(7), format!("{ONE_QUEUE} --env AMD_DIRECT_DISPATCH=0"));
    let words = ["warning shared-row", "400 of 400 GPU events could not be matched", "not proved"];
    profile(&sandbox, &options, "threads 100")
        .expect(125, &words)
        .expect(125, &["NO VERDICT: 400 GPU events"]);
    let recorded = Recorded::only(&sandbox);
    assert_eq!((recorded.events(), recorded.unproved, recorded.dropped), (400, 400, 0));
    sandbox.run_exactly("trace check out").expect(0, &words);
    sandbox.run_exactly("trace check out --require shared-row").expect(125, &["NO VERDICT"]);

    profile(&sandbox, &format!("{options} --source hook"), "threads 100").expect(0, &[]);
    Recorded::only(&sandbox).assert_a_row_for_each_stream(100);

    let ran = sandbox.run(&format!("run shared-queue {options}"));
    ran.expect(125, &["the rows were not proved", "could not be matched"]);
    let folder = glob::glob(sandbox.path("out/shared-queue*").to_str().unwrap()).unwrap().next();
    let folder = folder.unwrap().unwrap().display().to_string();
    sandbox
        .run_exactly(&format!("trace check {folder} --launches {folder}"))
        .expect(125, &["was not compared with a launch record"]);
}

#[test]
fn a_trace_too_long_to_check_still_says_that_its_rows_are_unproved() {
    profile(&with_program(7), "--env AMD_DIRECT_DISPATCH=0", "threads 25001")
        .expect(125, &["checks the rest", "NO VERDICT: 100004 GPU events could not be matched"]);
}

#[test]
fn the_shared_queue_case_passes_on_one_queue_and_its_control_is_caught() {
    Sandbox::new()
        .run(&format!("run shared-queue {ONE_QUEUE}"))
        .expect(0, &["1 of 1 control caught", "8 threads launched", "all 1600 issued events"]);
}

#[test]
fn an_exit_waits_for_the_records_of_work_in_flight() {
    let sandbox = with_program(7);
    profile(&sandbox, "", "exit 10000").expect(0, &[]);
    let recorded = Recorded::only(&sandbox);
    assert_eq!((recorded.events(), recorded.dropped), (10_001, 0));
}

#[test]
fn an_exit_after_a_wait_for_an_event_loses_none_of_the_records_that_hip_holds_back() {
    let sandbox = with_program(7);
    for options in ["--source sdk", "--source hook"] {
        profile(&sandbox, options, "event 10").expect(0, &[]);
        let recorded = Recorded::only(&sandbox);
        assert_eq!((recorded.events(), recorded.dropped), (20, 0));
    }
}

#[test]
fn work_that_an_exit_abandons_is_counted_as_lost() {
    let sandbox = with_program(7);
    // With the small queue, the SDK has not even seen some of the kernels.
    for options in ["", "--env ROC_AQL_QUEUE_SIZE=64", "--source hook"] {
        profile(&sandbox, options, "abandon 100")
            .expect(1, &["error dropped-records", "102 records were lost"]);
        let recorded = Recorded::only(&sandbox);
        assert_eq!((recorded.events(), recorded.dropped), (0, 102));
    }
}

#[test]
fn a_copy_between_gpus_is_on_its_streams_row_whichever_way_it_goes() {
    let sandbox = with_program(7);
    let expected = [
        (0, 0, "Memcpy DtoD", 1),
        (0, 1, "Memcpy DtoD", 2),
        (0, 1, "sg_fill", 1),
        (1, 0, "Memcpy DtoD", 1),
    ];
    profile(&sandbox, "", "peer-copies").expect(0, &[]);
    assert_eq!(
        Recorded::only(&sandbox).work,
        expected.map(|(device, row, name, count)| ((device, row, name.into()), count)).into()
    );
}

#[test]
fn a_profiler_that_is_loaded_before_hip_starts_works_beside_ours() {
    let sandbox = with_program(7);
    let ran = profile(&sandbox, "--env EARLY_PROFILER=./profiler.so", "threads 100");
    assert_eq!(own_profile(ran.expect(0, &["rocprofiler-sdk"]))[0], 400);
    assert!(!ran.stderr.contains("own profiler"));
    Recorded::only(&sandbox).assert_a_row_for_each_stream(100);
}

#[test]
fn an_sdk_that_a_profiler_has_started_and_that_hip_ignores_is_not_taken_for_a_source() {
    let sandbox = with_program(7);
    let options = "--env EARLY_PROFILER=./profiler.so --env ROCPROFILER_REGISTER_ENABLED=0";
    profile(&sandbox, options, "threads 100").expect(0, &["traced with HIP's tracer hook"]);
    Recorded::only(&sandbox).assert_a_row_for_each_stream(100);
    profile(&sandbox, &format!("{options} --source sdk"), "threads 100")
        .expect(125, &["never loaded rocprofiler-sdk"]);
}

#[test]
fn a_profiler_that_cannot_work_beside_ours_is_reported_with_the_remedy() {
    let sandbox = with_program(7);
    for (options, remedy) in [
        ("--env LATE_PROFILER=./profiler.so", "ROCP_TOOL_LIBRARIES"),
        ("--env EARLY_PROFILER=./profiler.so --source hook", "Leave out `--source hook`"),
    ] {
        let ran = profile(&sandbox, options, "threads 100");
        ran.expect(0, &["the program's own profiler will record no GPU work", remedy]);
        assert_eq!(own_profile(&ran), [0, 0]);
        Recorded::only(&sandbox).assert_a_row_for_each_stream(100);
    }
    let named = "--env LATE_PROFILER=./profiler.so --env ROCP_TOOL_LIBRARIES=./profiler.so";
    let ran = profile(&sandbox, named, "threads 100");
    assert_eq!(own_profile(ran.expect(0, &[]))[0], 400);
    assert!(!ran.stderr.contains("own profiler"));
    Recorded::only(&sandbox).assert_a_row_for_each_stream(100);
}

#[test]
fn loading_a_library_with_kernels_does_not_start_the_sdk_unless_tools_are_named() {
    let (sandbox, source) = (Sandbox::new(), Path::new(FIXTURES).join("sdk_register.c"));
    sandbox.cc(&source, "", None, "register");
    sandbox.cc(&source, "-DSDK -shared", None, "sdk.so");
    let order = |options: &str| {
        let line = format!("profile {options} --env ROCPROFILER_REGISTER_LIBRARY=./sdk.so");
        let _ = fs::remove_dir_all(sandbox.path("out"));
        let ran = sandbox
            .run_exactly(&format!("{line} --target sim --out out -- ./register hip_compiler"));
        ["the SDK got hip_compiler 7 0", "hip_compiler gave 0", "the SDK got hip 7 1"]
            .map(|start| ran.stdout.lines().position(|line| line.starts_with(start)).unwrap())
    };
    assert_eq!(order(""), [1, 0, 2]);
    assert_eq!(order("--env ROCP_TOOL_LIBRARIES=tool.so"), [0, 1, 2]);
}

#[test]
fn a_forked_child_exits_at_once_and_repeats_none_of_its_parents_records() {
    let sandbox = with_program(7);
    // The fixture aborts if its child stalls.
    for (mode, kernels) in [("fork 50", 50), ("fork-busy 50", 51)] {
        profile(&sandbox, "", mode).expect(0, &[]);
        let mut counts: Vec<_> =
            Recorded::all(&sandbox).iter().map(|trace| (trace.events(), trace.dropped)).collect();
        counts.sort();
        assert_eq!(counts, [(0, 0), (kernels, 0)]);
    }
}

#[test]
#[ignore = "needs real HIP"]
fn real_hip_delivers_the_records_that_it_holds_back_and_abandoned_work_is_counted() {
    let trees = env::var("STREAMGATE_TEST_TREES").expect("STREAMGATE_TEST_TREES lists ROCm trees");
    for tree in trees.split(':') {
        let (sandbox, source) = (Sandbox::new(), Path::new(FIXTURES).join("sdk_program.c"));
        let hip =
            glob::glob(&format!("{tree}/**/libamdhip64.so.?")).unwrap().next().unwrap().unwrap();
        sandbox.cc(&source, "-pthread -Wl,--allow-shlib-undefined", Some(&hip), "program");
        for (mode, code, events, dropped) in [("event", 0, 20, 0), ("abandon", 1, 0, 12)] {
            let _ = fs::remove_dir_all(sandbox.path("out"));
            let mut command = sandbox.command("profile --target virtual --out out --rocm");
            let output = command.args([tree, "--", "./program", KERNELS, mode, "10"]).output();
            sandbox.finished(output.unwrap()).expect(code, &["tracer hook"]);
            let recorded = Recorded::only(&sandbox);
            assert_eq!((recorded.events(), recorded.dropped), (events, dropped), "{tree}");
        }
    }
}
