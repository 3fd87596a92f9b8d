//! `junit.xml`: a suite for each stack. It is red exactly when the run's exit code is not 0.

use std::{io, time::Duration};

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::{Cell, Outcome, Results, Verdict, view};

fn problem(kind: NonSuccessKind, name: &str, message: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status.set_type(name).set_message(message);
    status
}

fn skipped(message: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_message(message);
    status
}

fn status(cell: &Cell, verdict: Verdict) -> TestCaseStatus {
    match cell.outcome {
        _ if !cell.needs_attention() => TestCaseStatus::success(),
        _ if let Some(why) = &cell.excused => skipped(&format!("{why}: {}", cell.detail)),
        _ if cell.control && verdict == Verdict::Pass => {
            skipped(&format!("no pass depends on this control: {}", cell.detail))
        }
        _ if cell.control => problem(
            NonSuccessKind::Error,
            "control",
            &format!("the control did not fail as expected: {}", cell.detail),
        ),
        Outcome::Fail => problem(
            NonSuccessKind::Failure,
            cell.signature.as_deref().unwrap_or("fail"),
            &cell.detail,
        ),
        Outcome::Skip if !cell.required => skipped(&cell.detail),
        outcome => problem(NonSuccessKind::Error, &outcome.to_string(), &cell.detail),
    }
}

fn test_case(results: &Results, cell: &Cell, verdict: Verdict) -> TestCase {
    let mut case = TestCase::new(format!("{}{}", cell.case, cell.role()), status(cell, verdict));
    let evidence = cell.evidence.map_or("none".into(), |evidence| evidence.to_string());
    let mut facts = vec![
        format!("evidence: {evidence}"),
        cell.detail.clone(),
        format!("repro: {}", cell.repro),
    ];
    facts.extend(view::advice(results, cell).iter().flat_map(view::Advice::lines));
    case.set_classname(cell.stack())
        .set_time(Duration::try_from_secs_f64(cell.seconds).unwrap_or_default())
        .set_system_out(
            facts.iter().chain(&cell.notes).map(String::as_str).collect::<Vec<_>>().join("\n"),
        )
        .add_property(("evidence", evidence.as_str()));
    case
}

pub fn render(results: &Results) -> io::Result<String> {
    let (mut suites, verdict) = (Vec::<TestSuite>::new(), results.verdict());
    for cell in &results.cells {
        let new = TestSuite::new(cell.stack());
        let index = suites.iter().position(|suite| suite.name == new.name).unwrap_or_else(|| {
            suites.push(new);
            suites.len() - 1
        });
        suites[index].add_test_case(test_case(results, cell, verdict));
    }
    if results.gate.is_some() || !results.rulings.is_empty() {
        let mut suite = TestSuite::new(if results.gate.is_some() { "policy" } else { "rulings" });
        for ruling in results.all_rulings().filter(|ruling| ruling.verdict != Verdict::Pass) {
            let kind = if ruling.verdict == Verdict::Defect {
                NonSuccessKind::Failure
            } else {
                NonSuccessKind::Error
            };
            suite.add_test_case(TestCase::new(
                &ruling.kind,
                problem(kind, &ruling.kind, &ruling.message),
            ));
        }
        suites.push(suite);
    }
    // A run that was stopped, or that skipped everything, has no red cell to show it.
    if verdict == Verdict::Unproven && suites.iter().all(|suite| suite.errors == 0) {
        let mut run = TestSuite::new("streamgate");
        run.add_test_case(TestCase::new(
            "run",
            problem(NonSuccessKind::Error, "no-verdict", &view::headline(results).words),
        ));
        suites.push(run);
    }
    let mut report = Report::new("streamgate");
    report.add_test_suites(suites);
    report.to_string().map_err(io::Error::other)
}
