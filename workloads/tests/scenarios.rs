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

/// A `collective` step on stream `a` with these further keys.
fn call(keys: &str) -> String {
    format!("{{ op = 'collective', stream = 'a', {keys} }}")
}

#[test]
fn a_call_whose_keys_or_arrays_do_not_fit_its_kind_is_refused() {
    let wide = "{ op = 'buffers', names = ['w', 'v'], per-rank = true }, { op = 'buffers', names = ['odd'], elements = 3 }";
    for (keys, words) in [
        ("kind = 'all-gather', from = 'x', to = 'w', grouped = false, other-device = true", ""),
        ("kind = 'reduce-scatter', from = 'w', to = 'w', operator = 'avg'", ""),
        ("kind = 'all-to-all', from = 'w', to = 'v'", ""),
        ("kind = 'reduce', from = 'x', to = 'x', root = 1", ""),
        (
            "kind = 'all-gather', from = 'x', to = 'y'",
            "step 6 (collective a): `x` holds 1024 of f32, but `y` holds 1024 of f32; in all-gather on 2 ranks, `to` is 2 times",
        ),
        ("kind = 'reduce-scatter', from = 'x', to = 'w'", "`from` is 2 times"),
        ("kind = 'all-gather', from = 'odd', to = 'odd'", "2 ranks cannot share equally"),
        ("kind = 'all-to-all', from = 'w', to = 'w'", "all-to-all cannot work in place"),
        ("kind = 'broadcast', from = 'x', to = 'y', root = 2", "the ranks are 0 to 1"),
        (
            "kind = 'broadcast', from = 'x', to = 'y', operator = 'max'",
            "broadcast takes no `operator`",
        ),
        ("kind = 'send-recv', from = 'x', to = 'y', distance = 2", "`distance` is from 1 to 1"),
        ("from = 'x', to = 'y', nested = true", ""),
        ("from = 'x', to = 'y', nested = true, grouped = false", "a `nested` call cannot"),
        ("from = 'x', to = 'y', operator = 'premul-sum'", ""),
        (
            "from = 'x', to = 'y', legacy = true",
            "step 6 (collective a): `legacy` is another handle",
        ),
        ("from = 'x', to = 'y', root = 0", "all-reduce takes no `root`"),
        ("from = 'x', to = 'y', graph = 'g'", "only a `capture` step"),
        ("kind = 'allgather', from = 'x', to = 'w'", "unknown variant `allgather`"),
    ] {
        let problem = problem(&[wide, &call(keys), CHECK]);
        assert!(
            problem.contains(words) && problem.is_empty() == words.is_empty(),
            "{keys}: {problem}"
        );
    }
    let ungrouped = call("from = 'x', to = 'y', grouped = false");
    refused(
        &[&format!("{{ op = 'group', steps = [{ungrouped}] }}"), CHECK],
        "cannot have `grouped = false`",
    );
    refused(
        &[&call("from = 'x', to = 'y', other-device = true").replace("'a'", "'null'"), CHECK],
        "either device's stream",
    );
    let legacy = call("from = 'x', to = 'y', legacy = true").replace("'a'", "'null'");
    assert_eq!(problem(&[&legacy, CHECK]), "");
}

#[test]
fn a_result_that_cannot_be_checked_is_refused() {
    let start = "{ op = 'buffers', names = ['x', 'y'], type = 'e5m2' }";
    refused(&[start, FILL_ON_A, SUM_ON_A, CHECK], "which e5m2 does not hold exactly");
    let doubled = call("from = 'x', to = 'y', operator = 'premul-sum'");
    refused(&[start, &doubled, CHECK], "premul-sum takes no e5m2");
    refused(
        &[start, FILL_ON_A, &call("from = 'x', to = 'y', operator = 'avg'"), CHECK],
        "a partial result reaches",
    );
    assert_eq!(problem(&[start, &FILL_ON_A.replace(" }", ", up-to = 4 }"), SUM_ON_A, CHECK]), "");
    refused(&[&FILL_ON_A.replace(" }", ", up-to = 0 }"), CHECK], "`up-to` is from 1 to 7");
    let to_integers = "{ op = 'buffers', names = ['n'], type = 'i32' }, { op = 'launch', stream = 'a', kernel = 'add', from = 'y', to = 'n' }";
    refused(
        &[FILL_ON_A, &call("from = 'x', to = 'y', operator = 'avg'"), to_integers, CHECK],
        "fractions of an average",
    );
}

/// The error for a scenario with these top-level keys, on two ranks with this many in each process.
fn problem_with(keys: &str, steps: &[&str], per_process: u32) -> String {
    let text =
        format!("schema = 1\nname = 'test'\n{keys}\nsteps = [{START},\n{}]", steps.join(",\n"));
    let valid = Scenario::parse(&text).unwrap().validate_for_processes(2, per_process);
    valid.err().map(|error| error.to_string()).unwrap_or_default()
}

#[test]
fn communicators_must_fit_the_ranks_and_their_processes() {
    let ungrouped = call("from = 'x', to = 'y', grouped = false");
    let mixed = format!(
        "{{ op = 'buffers', names = ['z'] }}, {{ op = 'group', steps = [{SUM_ON_A}, {}] }}",
        call("comm = 1, from = 'x', to = 'z'")
    );
    for (keys, step, per_process, words) in [
        ("communicators = 3\nmade-by = ['init-all', 'split', 'non-blocking']", SUM_ON_A, 2, ""),
        ("made-by = ['init-all']", SUM_ON_A, 1, "needs all 2 ranks in one process"),
        ("made-by = ['split']", SUM_ON_A, 1, "a split is made from communicator 0"),
        ("made-by = ['init-rank', 'split']", SUM_ON_A, 1, "`made-by` has 2 entries"),
        (
            "communicators = 2\nmade-by = ['init-rank', 'split-halves']",
            SUM_ON_A,
            1,
            "even number of ranks from 4",
        ),
        (
            "communicators = 2\nmade-by = ['init-rank', 'non-blocking']",
            &mixed,
            1,
            "both blocking and non-blocking",
        ),
        ("ranks = 1", SUM_ON_A, 1, "`ranks` must be from 2 to 256"),
        (
            "",
            &ungrouped,
            2,
            "step 4 (collective a): one thread can call for several ranks only in a group",
        ),
    ] {
        let problem = problem_with(keys, &[step, CHECK], per_process);
        assert!(
            problem.contains(words) && problem.is_empty() == words.is_empty(),
            "{keys}: {problem}"
        );
    }
}

#[test]
fn implicit_order_makes_a_call_follow_what_the_last_launch_waited_for_and_not_its_result() {
    let proof = r#"{ op = "prove-independent", stream = "b", hold = "a" }"#;
    let blocked = r#"{ op = "expect-blocked", stream = "b", hold = "a" }"#;
    let with_second_from = |keys: &str, from: &str| {
        let second =
            format!("{{ op = 'collective', stream = 'b', comm = 1, from = '{from}', to = 'z' }}");
        let steps = [
            "{ op = 'buffers', names = ['z'] }",
            HOLD_A,
            proof,
            FILL_ON_A,
            SUM_ON_A,
            &second,
            blocked,
            RELEASE_A,
        ];
        problem_with(&format!("communicators = 2\n{keys}"), &steps, 1)
    };
    assert_eq!(with_second_from("implicit-order = true", "x"), "");
    assert!(with_second_from("implicit-order = true", "y").contains("races"));
    assert!(with_second_from("", "z").contains("only with `implicit-order = true`"));
}

#[test]
fn threads_share_nothing_and_cannot_deadlock() {
    let threads =
        |one: &str, other: &str| format!("{{ op = 'parallel', threads = [[{one}], [{other}]] }}");
    let fill_on_b = "{ op = 'launch', stream = 'b', kernel = 'fill', to = 'z' }";
    let second = "{ op = 'collective', stream = 'b', comm = 1, from = 'x', to = 'z' }";
    let sync_a = "{ op = 'sync', stream = 'a' }";
    for (steps, words) in [
        (threads(SUM_ON_A, fill_on_b), ""),
        (format!("{HOLD_A}, {}, {RELEASE_A}", threads(SUM_ON_A, second)), ""),
        (threads(SUM_ON_A, second), "put all but one thread's behind a `hold`"),
        (
            threads(SUM_ON_A, &second.replace("comm = 1", "comm = 0")),
            "step 5, thread 2, step 1 (collective b): thread 1 uses `communicator 0` too",
        ),
        (threads(SUM_ON_A, sync_a), "thread 1 uses stream `a` too"),
        (threads(&format!("{FILL_ON_A}, {sync_a}"), second), "races with stream `a` on `x`"),
        (
            threads(SUM_ON_A, &fill_on_b.replace("'b'", "'null'")),
            "waits for other streams by itself",
        ),
        (threads(SUM_ON_A, "{ op = 'create', stream = 'c' }"), "must destroy the stream `c`"),
        (
            threads(SUM_ON_A, "{ op = 'create', stream = 'c' }, { op = 'destroy', stream = 'c' }")
                + ", { op = 'create', stream = 'd', handle-of = 'c' }",
            "known only to the thread that made it",
        ),
        (threads(DESTROY_A, fill_on_b), "only a stream that it has created"),
        (threads(SUM_ON_A, CHECK), "a thread can only"),
        (threads(SUM_ON_A, ""), "each with a step"),
        ("{ op = 'pause', rank = 2, milliseconds = 1 }".into(), "there is no rank 2"),
    ] {
        let problem = problem_with(
            "communicators = 2",
            &["{ op = 'buffers', names = ['z'] }", &steps, CHECK],
            1,
        );
        assert!(
            problem.contains(words) && problem.is_empty() == words.is_empty(),
            "{steps}: {problem}"
        );
    }
}
