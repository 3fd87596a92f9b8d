//! Checks that an invalid scenario is refused, with the step and the reason.

use streamgate_workloads::scenario::{Load, Scenario, builtin};

const START: &str = r#"{ op = "buffers", names = ["x", "y"] }, { op = "create", stream = "a" }, { op = "create", stream = "b" }"#;
const FILL_ON_A: &str = r#"{ op = "launch", stream = "a", kernel = "fill", to = "x" }"#;
const SUM_ON_A: &str = r#"{ op = "collective", stream = "a", from = "x", to = "y" }"#;
const SUM_ON_B: &str = r#"{ op = "collective", stream = "b", from = "x", to = "y" }"#;
const HOLD_A: &str = r#"{ op = "hold", stream = "a" }"#;
const RELEASE_A: &str = r#"{ op = "release", hold = "a" }"#;
const DESTROY_A: &str = r#"{ op = "destroy", stream = "a" }"#;
const CHECK: &str = r#"{ op = "check", buffer = "y" }"#;

/// The error for the common start followed by `steps`, or the empty string.
fn problem(steps: &[&str]) -> String {
    let text = format!("schema = 1\nname = 'test'\nsteps = [{START},\n{}]", steps.join(",\n"));
    let checked = Scenario::parse(&text).map_err(|error| error.to_string());
    checked
        .and_then(|scenario| scenario.validate(2).map_err(|error| error.to_string()))
        .err()
        .unwrap_or_default()
}

#[track_caller]
fn refused(steps: &[&str], words: &str) {
    let problem = problem(steps);
    assert!(problem.contains(words), "expected `{words}` in `{problem}`");
}

#[test]
fn built_in_scenarios_are_valid_at_every_size_and_survive_being_saved() {
    for scenario in builtin(Load { bytes: 256 << 20, iterations: 1000 }) {
        assert!(scenario.validate(8).unwrap() > 0, "{}", scenario.name);
        assert_eq!(Scenario::parse(&scenario.to_toml()).unwrap(), scenario);
    }
}

#[test]
fn a_race_is_refused_and_each_kind_of_order_cures_it() {
    refused(
        &[FILL_ON_A, SUM_ON_B, CHECK],
        "step 5 (collective b): it races with stream `a` on `x`",
    );
    refused(&[SUM_ON_B, FILL_ON_A, CHECK], "races with a collective of communicator 0 on `x`");
    refused(&[FILL_ON_A, DESTROY_A, SUM_ON_B, CHECK], "races");
    let event = r#"{ op = "record", stream = "a", event = "e" }, { op = "wait", stream = "b", event = "e" }"#;
    for order in [event, r#"{ op = "sync", stream = "a" }"#, r#"{ op = "sync" }"#, SUM_ON_A] {
        assert_eq!(problem(&[FILL_ON_A, order, SUM_ON_B, CHECK]), "");
    }
}

#[test]
fn work_on_the_null_stream_orders_per_thread_streams_and_a_wait_there_does_not() {
    let start = r#"{ op = "record", stream = "a", event = "e" },
        { op = "create", stream = "c", kind = "per-thread" }, { op = "create", stream = "d", kind = "per-thread" },
        { op = "launch", stream = "c", kernel = "fill", to = "x" }"#;
    let sum = r#"{ op = "collective", stream = "d", from = "x", to = "y" }"#;
    refused(&[start, r#"{ op = "wait", stream = "null", event = "e" }"#, sum, CHECK], "races");
    let work = r#"{ op = "launch", stream = "null", kernel = "fill", to = "y" }"#;
    assert_eq!(problem(&[start, work, sum, CHECK]), "");
}

#[test]
fn a_deadlock_or_an_unfounded_expectation_is_refused() {
    let blocked = r#"{ op = "expect-blocked", stream = "b", hold = "a" }"#;
    let free = r#"{ op = "expect-free", stream = "b", hold = "a" }"#;
    refused(&[HOLD_A, CHECK], "would wait for the hold on `a`");
    refused(&[HOLD_A], "never released");
    refused(&[HOLD_A, blocked, RELEASE_A], "nothing orders stream `b`");
    refused(&[HOLD_A, SUM_ON_A, SUM_ON_B, free, RELEASE_A], "would wait for the hold");
    refused(&[HOLD_A, SUM_ON_B, free, RELEASE_A], "no `prove-independent` step");
    let proof = r#"{ op = "prove-independent", stream = "b", hold = "a" }"#;
    assert_eq!(problem(&[HOLD_A, proof, SUM_ON_A, SUM_ON_B, blocked, RELEASE_A]), "");
    assert_eq!(problem(&[HOLD_A, proof, SUM_ON_B, free, RELEASE_A]), "");
}

#[test]
fn wrong_names_and_lifetimes_are_refused() {
    refused(&[DESTROY_A, SUM_ON_A, CHECK], "stream `a` has been destroyed");
    refused(&[r#"{ op = "hold", stream = "c" }"#], "no stream `c`");
    refused(&[r#"{ op = "create", stream = "a" }"#], "exists already");
    refused(&[r#"{ op = "destroy", stream = "null" }"#], "cannot be destroyed");
    refused(&[r#"{ op = "prove-dangling", stream = "a" }"#], "has not been destroyed");
    refused(&[r#"{ op = "check", buffer = "q" }"#], "declared `q`");
    refused(&[r#"{ op = "wait", stream = "a", event = "e" }"#], "has not been recorded");
    refused(
        &[r#"{ op = "collective", stream = "a", comm = 1, from = "x", to = "y" }"#],
        "no communicator 1",
    );
    refused(
        &[r#"{ op = "buffers", names = ["y"], type = "f16" }"#, SUM_ON_A],
        "`y` holds 1024 of f16",
    );
    refused(&[&format!(r#"{{ op = "group", steps = [{SUM_ON_A}, {SUM_ON_B}] }}"#)], "run together");
    refused(&[&format!(r#"{{ op = "group", steps = [{FILL_ON_A}] }}"#)], "collectives only");
}

#[test]
fn what_would_prove_nothing_or_never_end_is_refused() {
    let repeat = |times: u64, step: &str| {
        format!(r#"{{ op = "repeat", times = {times}, steps = [{step}] }}"#)
    };
    refused(&[SUM_ON_A], "would prove nothing");
    refused(&[&repeat(0, CHECK)], "would prove nothing");
    refused(&[&repeat(4_000_000_000, &repeat(0, CHECK))], "over 1000000 steps");
    let in_place = r#"{ op = "collective", stream = "a", from = "x", to = "x" }"#;
    refused(
        &[FILL_ON_A, &repeat(30, in_place), CHECK],
        "step 5.1 (collective a): with 2 ranks `x` reaches",
    );
}

#[test]
fn a_typo_shows_its_line_and_a_later_format_its_version() {
    refused(&[r#"{ op = "destory", stream = "a" }"#], "unknown variant `destory`");
    refused(&[r#"{ op = "hold", streem = "a" }"#], "line 4");
    let later = Scenario::parse("schema = 2\nname = 'n'\nsteps = [{ op = 'new' }]").unwrap_err();
    assert!(later.to_string().contains("schema 2"));
}

#[test]
fn a_graph_must_outlive_nothing_that_it_uses() {
    let capture = r#"{ op = "capture", stream = "a", graph = "g", from = "x", to = "y" }"#;
    let replay = r#"{ op = "replay", stream = "b", graph = "g" }"#;
    assert_eq!(problem(&[capture, replay, CHECK]), "");
    for between in [r#"{ op = "remake" }"#, r#"{ op = "buffers", names = ["x"] }"#] {
        refused(&[capture, between, replay, CHECK], "have been made again since");
    }
    refused(&[&capture.replace("\"a\"", "\"null\"")], "cannot be captured");
}

#[test]
fn communicators_that_share_a_stream_in_a_group_are_not_ordered_with_each_other() {
    let with_second_on = |comm: u32| {
        let text = format!(
            "schema = 1\nname = 'test'\ncommunicators = 2\nsteps = [{START}, {{ op = 'buffers', names = ['z'] }},
            {{ op = 'group', steps = [{SUM_ON_A}, {{ op = 'collective', stream = 'a', comm = 1, from = 'x', to = 'z' }}] }},
            {{ op = 'collective', stream = 'b', comm = {comm}, from = 'z', to = 'z' }}, {CHECK}]"
        );
        Scenario::parse(&text).unwrap().validate(2).is_ok()
    };
    assert_eq!([0, 1].map(with_second_on), [false, true]);
}
