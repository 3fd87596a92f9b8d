//! Tests of the comparison of two runs.

use std::fs;

use serde_json::{Value, json};
use streamgate_reports::{
    Outcome::*,
    Verdict::{Defect, Unproven},
    paths::{Condition, Paths},
    *,
};

use crate::sample_runs;

fn cell(case: &str, outcome: Outcome) -> Cell {
    Cell {
        id: case.into(),
        case: case.into(),
        runtime: "sim:7".into(),
        rccl: "build".into(),
        signature: (outcome == Fail).then(|| "lost-edge".into()),
        outcome,
        ..Cell::default()
    }
}

fn run(cells: impl IntoIterator<Item = Cell>) -> Results {
    Results { schema: Results::SCHEMA, cells: cells.into_iter().collect(), ..Results::default() }
}

fn as_json(old: &Results, new: &Results) -> Value {
    json!(Changes::between(old, new))
}

/// The verdict, and each entry as its list and its signature.
fn lists(old: &Results, new: &Results) -> (Verdict, String) {
    let (found, mut entries) = (as_json(old, new), Vec::new());
    for list in ["newly_failing", "fixed", "still_failing", "lost"] {
        let signatures = found[list].as_array().unwrap().iter().map(|entry| &entry["signature"]);
        entries.extend(signatures.map(|name| format!("{list} {}", name.as_str().unwrap_or("-"))));
    }
    (Changes::between(old, new).verdict(), entries.join(", "))
}

#[test]
fn every_pair_of_outcomes_is_in_its_list() {
    let of = |outcome: Option<Outcome>| run(outcome.map(|outcome| cell("x", outcome)));
    let all = [Some(Pass), Some(Fail), Some(NoVerdict), Some(Skip), None];
    for (old, new) in all.into_iter().flat_map(|old| all.map(|new| (old, new))) {
        let (verdict, entry) = match (old, new) {
            (Some(Fail), Some(Fail)) => (Verdict::Pass, "still_failing lost-edge"),
            (_, Some(Fail)) => (Defect, "newly_failing lost-edge"),
            (Some(Fail), Some(Pass)) => (Verdict::Pass, "fixed lost-edge"),
            (Some(Fail), _) => (Unproven, "lost lost-edge"),
            (Some(Pass), new) if new != Some(Pass) => (Unproven, "lost -"),
            _ => (Verdict::Pass, ""),
        };
        assert_eq!(lists(&of(old), &of(new)), (verdict, entry.into()), "{old:?} {new:?}");
    }
}

#[test]
fn repeats_excuses_controls_and_new_ways_to_fail() {
    let [pass, fail, unsure] = [Pass, Fail, NoVerdict].map(|outcome| cell("x", outcome));
    let hang = Cell { signature: Some("hang".into()), ..fail.clone() };
    let known = Cell { excused: Some("known failure".into()), ..fail.clone() };
    let control = Cell { control: true, ..fail.clone() };
    let on_paths = |paths: &[&str]| {
        let condition = |&path: &&str| Condition { condition: path.into(), ..Default::default() };
        let conditions = paths.iter().map(condition).collect();
        Cell { paths: Some(Paths { conditions, ..Paths::default() }), ..fail.clone() }
    };
    let (bf16, also_large) = (on_paths(&["bf16"]), on_paths(&["bf16", "large"]));
    let table: [(&[&Cell], &[&Cell], _, _); 11] = [
        (&[&fail], &[&hang], Defect, "newly_failing hang"),
        (&[&fail], &[&fail, &hang], Defect, "newly_failing hang"),
        (&[&fail, &hang], &[&hang, &pass], Verdict::Pass, "still_failing hang"),
        (&[&pass, &pass], &[&pass, &fail], Defect, "newly_failing lost-edge"),
        (&[&pass, &pass], &[&pass, &unsure], Unproven, "lost -"),
        (&[&pass], &[&known], Defect, "newly_failing lost-edge"),
        (&[&known], &[&known, &hang], Defect, "newly_failing hang"),
        (&[&known], &[&fail], Verdict::Pass, "still_failing lost-edge"),
        (&[&pass], &[&control, &pass], Verdict::Pass, ""),
        (&[&bf16], &[&also_large], Defect, "newly_failing lost-edge"),
        (&[&also_large], &[&bf16], Verdict::Pass, "still_failing lost-edge"),
    ];
    for (row, (old, new, verdict, entries)) in table.into_iter().enumerate() {
        let [old, new] = [old, new].map(|cells| run(cells.iter().copied().cloned()));
        assert_eq!(lists(&old, &new), (verdict, entries.into()), "row {row}");
    }
    let (flaky, short) = (run([pass.clone(), fail]), run([pass]));
    assert_eq!(lists(&flaky, &short).1, "fixed lost-edge");
    assert_eq!(lists(&flaky, &Results { unfinished: 1, ..short }).1, "lost lost-edge");
}

#[test]
fn a_pass_on_weaker_evidence_neither_fixes_a_cell_nor_keeps_its_verdict() {
    let with = |evidence, outcome| run([Cell { evidence: Some(evidence), ..cell("x", outcome) }]);
    let (simulated, real) = (with(Evidence::Simulated, Pass), with(Evidence::Hardware, Pass));
    assert_eq!(
        lists(&with(Evidence::Hardware, Fail), &simulated),
        (Unproven, "lost lost-edge".into())
    );
    assert_eq!(lists(&real, &simulated), (Unproven, "lost -".into()));
    let text = Changes::between(&real, &simulated).terminal(false);
    assert!(text.contains("passed with simulated evidence, and not hardware"), "{text}");
    assert_eq!(lists(&simulated, &real), (Verdict::Pass, "".into()));
}

#[test]
fn names_are_ignored_only_between_runs_of_one_stack() {
    let on = |rccl: &str, case, outcome| Cell { rccl: rccl.into(), ..cell(case, outcome) };
    let night = |rccl, outcome| run([on(rccl, "x", outcome), on("pytorch", "torch-ddp", Pass)]);
    assert_eq!(lists(&night("a", Fail), &night("b", Pass)).1, "fixed lost-edge");
    let sweep = run([on("b", "x", Pass), on("c", "x", Pass)]);
    assert_eq!(lists(&run([on("a", "x", Fail)]), &sweep).1, "lost lost-edge");
    assert_eq!(lists(&run([on("c", "x", Fail)]), &sweep).1, "fixed lost-edge");
}

#[test]
fn changed_libraries_variables_and_settings_are_named_once() {
    let old = sample_runs::gate();
    let mut new = old.clone();
    let same = as_json(&old, &new);
    assert!(["libraries", "variables", "settings"].iter().all(|list| same[list] == json!([])));
    new.environment.insert("NCCL_ALGO".into(), "Ring".into());
    for cell in new.cells.iter_mut().filter(|cell| cell.stack() == "candidate") {
        cell.libraries[0].sha256 = "ab".into();
        cell.env.insert("X".into(), "1".into());
        cell.target = "sim".into();
    }
    let found = as_json(&old, &new);
    let build =
        |sha256| json!({"name": "candidate/librccl.so", "version": "2.27.7", "sha256": sha256});
    let (then, now) = (build("2277".repeat(5)), build("ab".into()));
    let library = json!({"role": "collectives", "old": then, "new": now, "stacks": ["candidate"]});
    assert_eq!(found["libraries"], json!([library]));
    let variables = json!([
        {"name": "NCCL_ALGO", "old": null, "new": "Ring", "stacks": []},
        {"name": "X", "old": null, "new": "1", "stacks": ["candidate"]},
    ]);
    assert_eq!(found["variables"], variables);
    let target = json!([{"name": "target", "old": "rocm", "new": "sim", "stacks": ["candidate"]}]);
    assert_eq!(found["settings"], target);
}

#[test]
fn another_host_and_driver_are_named_unless_a_run_saved_none() {
    let on = |name: &str, driver: &str| {
        let host = Host { name: name.into(), driver: Some(driver.into()), ..Host::default() };
        Results { hosts: vec![host], ..run([cell("x", Pass)]) }
    };
    let settings = json!([
        {"name": "driver", "old": "6.12", "new": "6.14", "stacks": []},
        {"name": "host", "old": "n1", "new": "n2", "stacks": []},
    ]);
    assert_eq!(as_json(&on("n1", "6.12"), &on("n2", "6.14"))["settings"], settings);
    assert_eq!(as_json(&run([cell("x", Pass)]), &on("n2", "6.14"))["settings"], json!([]));
}

#[test]
fn each_number_of_gpus_of_a_benchmark_is_a_cell() {
    let bench = |gpus, outcome| Cell {
        spec: Some(json!({"case": {"gpus_per_process": gpus}})),
        ..cell("bench", outcome)
    };
    let old = run([bench(2, Fail), bench(4, Pass), bench(8, Pass)]);
    let found = as_json(&old, &run([bench(2, Pass), bench(4, Fail)]));
    assert_eq!(["fixed", "newly_failing", "lost"].map(|list| &found[list][0]["gpus"]), [2, 4, 8]);
}

#[test]
fn a_library_that_no_longer_loads_is_named() {
    let night = |sha256, outcome| {
        let spec = json!({"stack": {"collectives": {"sha256": sha256, "is_swapped": true}}});
        run([Cell { spec: Some(spec), ..cell("x", outcome) }])
    };
    let found = as_json(&night("aa", Pass), &night("bb", NoVerdict));
    assert_eq!(found["libraries"][0]["new"]["sha256"], "bb");
}

#[test]
fn a_benchmarks_baseline_is_named_as_it_was_typed() {
    let night = |sha256: &str| {
        let spec = json!({"baseline": {"collectives": {"label": "ref:safe"}}});
        let library = json!({"role": "baseline-collectives", "path": "/tmp/x", "sha256": sha256, "stand_in": true});
        let libraries = vec![serde_json::from_value(library).unwrap()];
        run([Cell { spec: Some(spec), libraries, ..cell("bench", Pass) }])
    };
    assert_eq!(as_json(&night("aa"), &night("bb"))["libraries"][0]["new"]["name"], "ref:safe");
}

#[test]
fn slower_times_are_shown_and_do_not_decide() {
    let old = sample_runs::measurements();
    let mut new = old.clone();
    assert!(!Changes::between(&old, &new).terminal(false).contains("Cost of one launch"));
    for cell in &mut new.cells {
        let sizes = cell.latency.iter_mut().flat_map(|latency| &mut latency.sizes);
        sizes.flat_map(|size| &mut size.samples.b).for_each(|time| *time *= 1.5);
        if let Some(cost) = &mut cell.cost {
            cost.calls.get_or_insert_default().insert("hipStreamWaitEvent".into(), 1.0);
        }
    }
    let changes = Changes::between(&old, &new);
    let (found, text) = (json!(changes), changes.terminal(false));
    assert_eq!(changes.verdict(), Verdict::Pass);
    assert_eq!(found["latency"][0]["verdict"], "regression");
    assert!(text.contains("+50.0%") && text.contains("3.00 to 4.00"), "{text}");
}

#[test]
fn the_reports_compare_with_the_last_run_that_is_not_later() {
    let night = |day: u32, outcomes: [Outcome; 3]| Results {
        started: format!("2026-01-0{day}T00:00:00Z"),
        ..run(["a|<b>", "c", "d"].into_iter().zip(outcomes).map(|(case, end)| cell(case, end)))
    };
    let now = night(3, [Fail, Pass, Fail]);
    let history =
        [night(4, [Pass; 3]), night(2, [Pass, Fail, Fail]), now.clone(), night(1, [Fail; 3])];
    assert!(Changes::since(&now, &history[..1]).is_none());
    let changes = Changes::since(&now, &history).unwrap();
    let folder = tempfile::tempdir().unwrap();
    save_reports(&now, folder.path(), &history).unwrap();
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    let headline = "WORSE: 1 newly failing, 1 fixed, 1 still failing, 0 lost; 3 cells compared.";
    let texts =
        [read("summary.md"), read("report.html"), changes.terminal_with_summary(&now, false)];
    for text in texts {
        let expected = [headline, "Newly failing", "Fixed", "Still failing"];
        assert!(expected.iter().all(|words| text.contains(words)), "{text}");
    }
    assert!(!read("report.html").contains("<b>"));
    insta::assert_snapshot!("changes.terminal", changes.terminal(false));
    insta::assert_snapshot!("changes.md", changes.markdown());
}
