//! Tests that the last line of `profile`, `sanitize` and `guard` agrees with the exit code.

use std::{fs, path::Path};

use crate::{
    profile,
    support::{CommandOutput, FIXTURES, Sandbox},
};

#[track_caller]
fn assert_ends(ran: &CommandOutput, code: i32, start: &str) -> String {
    let last = ran.expect(code, &[]).stderr.lines().last().unwrap();
    assert!(last.starts_with(start), "{}", ran.stderr);
    last.into()
}

/// Runs a shell script under the tool, after the HIP program.
fn after_hip(sandbox: &Sandbox, tool: &str, script: &str) -> CommandOutput {
    sandbox.write("job.sh", format!("./hip status 0; {script}"));
    sandbox.run_exactly(&format!("{tool} --target sim -- sh job.sh"))
}

#[test]
fn each_tool_ends_with_how_the_program_ended() {
    let sandbox = profile::with_program();
    for (tool, success) in [
        ("profile", "PASS: 0 errors"),
        ("sanitize", "CLEAN: 0 errors"),
        ("guard", "The guard kept"),
    ] {
        for (script, code, start) in [
            ("true", 0, success),
            ("exit 7", 7, "FAIL: the program exited with status 7."),
            ("exit 125", 125, "NO VERDICT: the program exited with status 125."),
            ("ulimit -c 0; kill -SEGV $$", 139, "FAIL: the program died of SIGSEGV."),
        ] {
            let last = assert_ends(&after_hip(&sandbox, tool, script), code, start);
            assert!(!last.contains("were not run"));
        }
        let idle = sandbox.run_exactly(&format!("{tool} --target sim -- false"));
        assert_ends(
            &idle,
            125,
            "NO VERDICT: no GPU call was seen. The program exited with status 1",
        );
    }
    assert_ends(&after_hip(&sandbox, "profile --attribution by-queue", "true"), 1, "FAIL: ");
}

#[test]
fn each_tool_ends_with_what_the_virtual_device_did_not_do() {
    let sandbox = profile::with_program();
    let logged = |line| format!("echo {line} >>$STREAMGATE_VIRTUAL_LOG");
    for tool in ["profile", "sanitize --json"] {
        let twice = format!("{0}; {0}", logged("unknown-kernel store_42"));
        let ran = after_hip(&sandbox, tool, &twice);
        let last = assert_ends(&ran, 0, "");
        assert!(last.contains("were not run") && last.ends_with(": store_42."), "{last}");
        assert_eq!(ran.stdout.contains("store_42"), tool != "profile");

        let ran = after_hip(&sandbox, tool, &(logged("unsupported a packet") + "; exit 69"));
        assert_ends(&ran, 125, "NO VERDICT: the virtual device does not support a packet.");

        let ran = after_hip(&sandbox, tool, &(logged("fault a wild store") + "; exit 70"));
        assert_ends(&ran, 1, "FAIL: a GPU fault: a wild store.");

        let lines =
            ["running 1 one polls", "running 2 two polls", "ended 1"].map(logged).join("; ");
        let ran = after_hip(&sandbox, tool, &(lines + "; exit 3"));
        let last = assert_ends(&ran, 3, "FAIL: ");
        assert!(last.ends_with(" At the end: two polls.") && !last.contains("one polls"), "{last}");
    }
}

#[test]
fn profile_gives_cupti_to_a_programs_own_profiler_and_says_so() {
    let (sandbox, source) = (Sandbox::new(), Path::new(FIXTURES).join("cupti.c"));
    sandbox.cc(&source, "-shared -DLIBRARY -Wl,-soname,libcupti.so.13", None, "libcupti.so.13");
    sandbox.cc(&source, "", Some(&sandbox.path("libcupti.so.13")), "program");
    for (mode, result) in [("profiler-first", 0), ("profiler-later", 0), ("plain", 39)] {
        let _ = fs::remove_dir_all(sandbox.path("out"));
        let ran =
            sandbox.run_exactly(&format!("profile --target cuda --out out -- ./program {mode}"));
        assert_ends(&ran, 125, "NO VERDICT: ");
        assert_eq!(ran.stdout, format!("subscribing returned {result}\n"), "{mode}");
        assert_eq!(ran.stderr.contains("a profiler of its own"), mode != "plain", "{}", ran.stderr);
    }
}
