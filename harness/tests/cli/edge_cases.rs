//! Tests `sanitize`, `guard` and `profile` on programs that exit abruptly, run out of files, fork
//! or handle signals.

use crate::support::{CommandOutput, Sandbox};

fn with_program() -> Sandbox {
    Sandbox::with_client("edge_cases.c", "edge_cases")
}

/// Runs the fixture under `tool`. `mode` lists the fixture's behaviours, separated by commas.
fn run_under_tool(sandbox: &Sandbox, tool: &str, mode: &str) -> CommandOutput {
    sandbox.run_exactly(&format!("{tool} --target sim -- ./edge_cases {mode}"))
}

#[test]
fn an_empty_wait_is_found_however_the_process_ends_unless_its_event_is_recorded() {
    let sandbox = with_program();
    for end in ["return", "_Exit", "exec", "fork"] {
        run_under_tool(&sandbox, "sanitize", &format!("wait,{end}"))
            .expect(1, &["empty-wait", "1 error"]);
        run_under_tool(&sandbox, "sanitize", &format!("wait,record,{end}")).expect(0, &["CLEAN"]);
    }
}

#[test]
fn a_finding_survives_a_lack_of_files_and_a_capture_that_was_never_ended() {
    let sandbox = with_program();
    run_under_tool(&sandbox, "sanitize", "stale,no-files")
        .expect(1, &["1 finding is not in the log"]);
    run_under_tool(&sandbox, "sanitize", "end-a-capture,stale").expect(1, &["use-after-destroy"]);
}

#[test]
fn a_suppression_covers_only_its_own_caller_of_a_deep_helper() {
    let sandbox = with_program();
    sandbox.write(
        "s.toml",
        "schema = 1\n[[suppress]]\nkind = 'use-after-destroy'\nfunction = 'accepted'",
    );
    let tool = "sanitize --suppressions s.toml";
    run_under_tool(&sandbox, tool, "stale,accepted,only")
        .expect(0, &["0 errors, 0 notes, 1 suppressed"]);
    run_under_tool(&sandbox, tool, "stale,accepted").expect(1, &["1 error, 0 notes, 1 suppressed"]);
}

#[test]
fn a_plain_memset_orders_blocking_streams() {
    run_under_tool(&with_program(), "sanitize --rccl ref:never-recorded", "ranks,memset")
        .expect(0, &["CLEAN"]);
}

#[test]
fn a_programs_signal_handlers_are_reached_and_may_exit() {
    let sandbox = with_program();
    for tool in ["sanitize", "guard", "profile"] {
        run_under_tool(&sandbox, tool, "checkpoint").expect(9, &[]);
    }
    for _ in 0..20 {
        run_under_tool(&sandbox, "sanitize", "alarm").expect(0, &["CLEAN"]);
    }
}

#[test]
fn a_child_that_outlives_the_program_is_waited_for() {
    let sandbox = with_program();
    sandbox
        .write("job.sh", "./edge_cases $1 & until [ -e started ]; do sleep 0.01; done; rm started");
    sandbox
        .run_exactly("sanitize --target sim -- sh job.sh late,stale")
        .expect(1, &["use-after-destroy"]);
    sandbox.run_exactly("profile --target sim -- sh job.sh late").expect(0, &[": 1 GPU event on"]);
}

#[test]
fn a_trace_is_whole_after_any_exit_and_no_verdict_after_an_exec() {
    let sandbox = with_program();
    for mode in ["_Exit", "quick"] {
        run_under_tool(&sandbox, &format!("profile --out {mode}"), mode)
            .expect(0, &[": 1 GPU event on"]);
        sandbox
            .run_exactly(&format!("trace check {mode} --require dropped-records"))
            .expect(0, &[]);
    }
    run_under_tool(&sandbox, "profile --out cut", "late,exec").expect(125, &["replaced by exec"]);
    sandbox.run_exactly("trace check cut --require dropped-records").expect(125, &[]);
}
