//! Tests scenario files that users write.

use std::{fs, path::Path};

use crate::support::{FIXTURES, Sandbox};

fn with_scenario(text: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("mine.toml", text);
    sandbox
}

fn every_step() -> String {
    fs::read_to_string(Path::new(FIXTURES).join("schema-1.toml")).unwrap()
}

const DESTROY_THEN: &str = r#"schema = 1
name = "mine"
steps = [{ op = "buffers", names = ["x"] }, { op = "create", stream = "a" }, { op = "destroy", stream = "a" },
         { op = "create", stream = "b" }, STEP, { op = "check", buffer = "x" }]
"#;

#[test]
fn a_scenario_of_the_first_release_runs_also_as_windows_saves_it() {
    for text in [every_step(), format!("\u{feff}{}", every_step().replace('\n', "\r\n"))] {
        with_scenario(&text)
            .run("run mine.toml --ranks 3")
            .expect(0, &["every-step", "the scenario names none"]);
    }
}

#[test]
fn a_group_on_two_streams_after_a_single_launch_is_ordered_by_safe_alone() {
    let ran = with_scenario(&every_step()).run("sweep mine.toml --rccl ref:fused --rccl ref:safe");
    assert_eq!(ran.expect(1, &[]).not_passed(), ["every-step ref:fused lost-edge"]);
}

#[test]
fn a_cells_saved_scenario_reproduces_it() {
    let sandbox = Sandbox::new();
    sandbox.run("run stream-switch").expect(0, &[]);
    fs::copy(
        sandbox.path("out/stream-switch_sim-7_ref-safe/scenario.toml"),
        sandbox.path("saved.toml"),
    )
    .unwrap();
    sandbox
        .run("run saved.toml --rccl ref:never-recorded")
        .expect(1, &["lost-edge", "repro: streamgate run saved.toml"]);
}

#[test]
fn a_trigger_that_did_not_fire_is_no_verdict() {
    let recycled = DESTROY_THEN.replace("STEP", r#"{ op = "prove-dangling", stream = "a" }"#);
    with_scenario(&recycled).run("run mine.toml").expect(125, &["so it does not dangle"]);
    let taken = DESTROY_THEN.replace("STEP", r#"{ op = "create", stream = "c", handle-of = "a" }"#);
    with_scenario(&taken)
        .run("run mine.toml")
        .expect(125, &["none of 64 new streams took the handle"]);
}

#[test]
fn a_control_that_passes_or_fails_otherwise_takes_the_pass_away() {
    let dangling = fs::read_to_string(
        Path::new(FIXTURES).join("../../../workloads/scenarios/01-dangling.toml"),
    )
    .unwrap();
    for (from, to, words) in
        [("record-on-switch", "tag", "NOT CAUGHT"), ("stale-stream", "lost-edge", "WRONG FAILURE")]
    {
        let ran = with_scenario(&dangling.replace(from, to)).run("run mine.toml");
        assert_eq!(
            ran.expect(125, &[words, "the control did not fail as it must"]).not_passed().len(),
            1
        );
    }
}

#[test]
fn a_wrong_scenario_is_bad_input() {
    let stale = DESTROY_THEN.replace("STEP", r#"{ op = "sync", stream = "a" }"#);
    with_scenario(&stale)
        .run("run mine.toml")
        .expect(2, &["mine.toml: step 5 (sync a): stream `a` has been destroyed"]);
    with_scenario(DESTROY_THEN).run("run mine.toml").expect(2, &["line 4"]);
    let control = every_step() + "[control]\nvariant = 'nope'\nsignature = 'hang'\n";
    with_scenario(&control).run("run mine.toml").expect(2, &["no variant is called `nope`"]);
}

#[test]
fn an_expectation_that_a_blocking_destroy_made_untestable_is_no_pass_unless_the_scenario_allows_it()
{
    let allowed = include_str!("../../../workloads/scenarios/03-recycled-to-next.toml");
    with_scenario(allowed).run("run mine.toml").expect(0, &["destroy was seen to block"]);
    with_scenario(&allowed.replace("unless-destroy-blocks = true", ""))
        .run("run mine.toml")
        .expect(125, &["a destroy ended the hold"]);
}

#[test]
fn communicators_follow_each_other_if_the_scenario_or_the_stacks_variable_says_so() {
    let ordered = include_str!("../../../workloads/scenarios/13-implicit-order.toml");
    let sandbox = with_scenario(&ordered.replace("implicit-order = true", ""));
    sandbox.run("run mine.toml").expect(2, &["step"]);
    sandbox
        .run("run mine.toml --env NCCL_LAUNCH_ORDER_IMPLICIT=1")
        .expect(0, &["1 of 1 control caught"]);
}

#[test]
fn a_scenario_chooses_its_ranks_and_processes_and_is_skipped_where_the_stack_lacks_something() {
    let scenario = r#"schema = 1
        name = "mine"
        ranks = 4
        communicators = 2
        made-by = ["init-all", "split-halves"]
        steps = [
          { op = "buffers", names = ["x", "y"], elements = 5 },
          { op = "buffers", names = ["both"], elements = 10 },
          { op = "create", stream = "a", kind = "low-priority" },
          { op = "abort", comm = 1, stream = "a" },
          { op = "launch", stream = "a", kernel = "fill", to = "x" },
          { op = "collective", kind = "send-recv", distance = 3, stream = "a", from = "x", to = "y" },
          { op = "collective", kind = "all-gather", comm = 1, stream = "a", from = "y", to = "both", other-device = true },
          { op = "check", buffer = "both" },
        ]"#;
    let ran = with_scenario(scenario).run("run mine.toml");
    assert_eq!(ran.expect(0, &[]).cells()[0]["ranks"], 4);
    let one_rank_each = scenario.replace("init-all", "init-rank");
    with_scenario(&one_rank_each)
        .run("run mine.toml --env STREAMGATE_SIM_DEVICES=1")
        .expect(125, &["needs two GPUs"]);
}
