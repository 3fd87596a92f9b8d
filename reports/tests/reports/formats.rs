//! Tests of the verdict's precedence, and that every format agrees with it and escapes its text.

use std::{fs, path::Path};

use streamgate_reports::{Outcome::*, *};

fn cell(outcome: Outcome) -> Cell {
    Cell {
        id: format!("id-{outcome}"),
        case: format!("case-{outcome}"),
        runtime: "sim:7".into(),
        rccl: "ref:tag".into(),
        evidence: Some(Evidence::Simulated),
        signature: (outcome == Fail).then(|| "lost-edge".into()),
        outcome,
        ..Cell::default()
    }
}

fn control(outcome: Outcome) -> Cell {
    Cell {
        control: true,
        as_expected: Some(outcome == Fail),
        case: "case-pass".into(),
        ..cell(outcome)
    }
}

fn results(cells: impl IntoIterator<Item = Cell>) -> Results {
    Results { schema: Results::SCHEMA, cells: cells.into_iter().collect(), ..Results::default() }
}

fn file(results: &Results, name: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    save(results, folder.path()).unwrap();
    assert_eq!(&load(folder.path()).unwrap(), results);
    fs::read_to_string(folder.path().join(name)).unwrap()
}

#[test]
fn the_verdict_and_junit_agree_on_every_mixture() {
    let required_skip = || Cell { required: true, ..cell(Skip) };
    let excused = |why: &str| Cell { excused: Some(why.into()), ..cell(Fail) };
    let stopped = Results { unfinished: 1, ..results([cell(Pass)]) };
    for (results, verdict) in [
        (results([cell(Pass), control(Fail), cell(Skip)]), Verdict::Pass),
        (results([cell(Pass), cell(NoVerdict), cell(Fail)]), Verdict::Defect),
        (results([cell(NoVerdict), control(Pass)]), Verdict::Unproven),
        (results([cell(Pass), required_skip()]), Verdict::Unproven),
        (results([cell(Skip), control(Fail)]), Verdict::Unproven),
        (results([]), Verdict::Unproven),
        (results([excused("known failure"), control(Pass)]), Verdict::Pass),
        (results([excused("baseline"), cell(Skip)]), Verdict::Unproven),
        (stopped, Verdict::Unproven),
    ] {
        assert_eq!(results.verdict(), verdict, "{results:?}");
        let xml = file(&results, "junit.xml");
        let document = roxmltree::Document::parse(&xml).unwrap();
        let has = |tag: &str| document.descendants().any(|node| node.has_tag_name(tag));
        assert_eq!(has("failure"), verdict == Verdict::Defect, "{xml}");
        assert_eq!(has("failure") || has("error"), verdict != Verdict::Pass, "{xml}");
    }
}

#[test]
fn the_terminal_shows_the_matrix_the_reason_and_the_evidence() {
    let failed =
        Cell { detail: "z is wrong".into(), repro: "streamgate run x".into(), ..cell(Fail) };
    let expected = "\
Cases by stack, on sim:7
  case       ref:tag         control
  case-pass  pass            ref:tag caught: lost-edge
  case-fail  FAIL lost-edge  none

FAIL lost-edge: case-fail on sim:7 + ref:tag
  z is wrong
  repro: streamgate run x

Simulated: no GPU and no vendor runtime took part.
FAIL: 1 passed, 1 failed; 1 of 1 control caught. Evidence: simulated.
";
    assert_eq!(terminal(&results([cell(Pass), control(Fail), failed]), false), expected);
}

#[test]
fn hostile_names_stay_text_in_every_format() {
    let hostile = "<script>alert(1)</script>|`x` [a](b)\n# \u{1b}[31m\u{0}\"&";
    let text = || hostile.to_owned();
    let bad = Cell {
        id: text(),
        case: text(),
        rccl: text(),
        detail: text(),
        notes: vec![text()],
        ..cell(Fail)
    };
    let formula = Cell { case: "=cmd()".into(), ..cell(Pass) };
    let results = Results { notes: vec![text()], ..results([bad, formula]) };
    assert!(file(&results, "cells.csv").contains("'=cmd()"));
    assert!(!file(&results, "report.html").contains("<script"));
    let markdown = file(&results, "summary.md");
    assert!(
        markdown.contains(r"\<script\>alert(1)\</script\>\|\`x\` \[a\](b) \#")
            && !markdown.contains("<script>")
    );
    roxmltree::Document::parse(&file(&results, "junit.xml")).unwrap();
    assert!(!terminal(&results, false).contains(['\u{1b}', '\0']));
}

#[test]
fn a_folder_from_the_first_release_opens_whole() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/schema-1");
    let stored: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.join("results.json")).unwrap()).unwrap();
    assert_eq!(serde_json::to_value(load(&folder).unwrap()).unwrap(), stored);
}

#[test]
fn a_folder_that_cannot_be_read_says_why() {
    let folder = tempfile::tempdir().unwrap();
    let error = |text: Option<&str>| {
        text.inspect(|text| fs::write(folder.path().join("results.json"), text).unwrap());
        load(folder.path()).unwrap_err().to_string()
    };
    assert!(error(None).contains("No such file"));
    assert!(error(Some("{\"schema\": 1, \"cel")).contains("not a results file"));
    assert!(error(Some("{\"schema\": 2}")).contains("has schema 2"));
}

#[test]
fn the_page_shows_logs_and_timelines_as_text_and_a_trend_only_with_history() {
    let folder = tempfile::tempdir().unwrap();
    let subject = Cell { control_id: Some("before".into()), ..cell(Fail) };
    let now = Results {
        started: "2026-02-01T00:00:00Z".into(),
        ..results([subject, Cell { id: "before".into(), ..control(Fail) }])
    };
    for cell in &now.cells {
        let own = folder.path().join(&cell.id);
        fs::create_dir(&own).unwrap();
        fs::write(own.join("rank0.log"), "<script>in a log").unwrap();
        Timeline { streams: vec!["<script>on a row".into()], events: vec![(0, 0, 0, 5)] }
            .save(&own)
            .unwrap();
    }
    let page = |history: &[Results]| {
        save_reports(&now, folder.path(), history).unwrap();
        fs::read_to_string(folder.path().join("report.html")).unwrap()
    };
    let earlier = Results { started: "2026-01-01T00:00:00Z".into(), ..now.clone() };
    let (alone, with_history) = (page(&[]), page(&[earlier]));
    assert!(alone.contains("in a log") && alone.contains("on a row") && !alone.contains("<script"));
    assert!(with_history.contains("2026-01-01") && !alone.contains("2026-01-01"));
}

#[test]
fn only_a_pass_is_drawn_in_green() {
    let folder = tempfile::tempdir().unwrap();
    let night = |started: &str, outcome| Results {
        started: started.into(),
        ..results([cell(Pass), Cell { case: "case-pass".into(), repeat: 1, ..cell(outcome) }])
    };
    let page = |outcome| {
        save_reports(&night("2", outcome), folder.path(), &[night("1", Fail)]).unwrap();
        fs::read_to_string(folder.path().join("report.html")).unwrap()
    };
    let unsure = page(NoVerdict);
    for (class, outcome) in [("good", Pass), ("bad", Fail), ("unsure", NoVerdict)] {
        assert!(unsure.contains(&format!(r#"class="{class}"><title>{outcome}: "#)), "{outcome}");
    }
    assert!(unsure.contains(r#" class="unsure">0 of 1</td>"#));
    assert!(page(Pass).contains(r#" class="good">0 of 2</td>"#));
}

#[test]
fn builds_of_one_version_give_no_first_bad_version() {
    let build = |(name, version, outcome): (&str, &str, Outcome)| {
        let library = Library {
            role: "collectives".into(),
            path: name.into(),
            sha256: name.into(),
            version: Some(version.into()),
            stand_in: false,
        };
        Cell { case: "x".into(), rccl: name.into(), libraries: vec![library], ..cell(outcome) }
    };
    let history = |builds: &[(&str, &str, Outcome)]| {
        let text = terminal(&results(builds.iter().copied().map(build)), false);
        Some(text.split_once("First bad version")?.1.lines().nth(2)?.to_owned())
    };
    let (good, bad) = (("good", "2.29.0", Pass), ("bad", "2.29.0", Fail));
    assert_eq!([history(&[good, bad]), history(&[bad, good])], [None, None]);
    let row = history(&[good, bad, ("old", "2.28.0", Pass)]).unwrap();
    assert!(row.contains("old (2.28.0)") && row.ends_with("bad (2.29.0)  -"), "{row}");
}

#[test]
fn a_flaky_failure_on_one_stack_shows_only_as_a_rate() {
    let run = |repeat, outcome, version: Option<&str>| {
        let library = |version: &str| Library {
            role: "runtime".into(),
            path: "libamdhip64.so.7".into(),
            sha256: "0".into(),
            version: Some(version.into()),
            stand_in: false,
        };
        let libraries = version.map(library).into_iter().collect();
        Cell { case: "x".into(), repeat, libraries, ..cell(outcome) }
    };
    // A run that crashes early reports no version.
    for version_of_failure in [Some("HIP 7.2.0"), None] {
        let cells = [run(0, Pass, Some("HIP 7.2.0")), run(1, Fail, version_of_failure)];
        let text = terminal(&results(cells), false);
        assert!(text.contains("1 of 2") && !text.contains("First bad version"), "{text}");
    }
}
