//! `junit.xml`: a suite for each stack. It is red exactly when the run's exit code is not 0.

use std::{io, time::Duration};

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::{Cell, Outcome, Results, Verdict, view};

fn problem(kind: NonSuccessKind, name: &str, message: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status.set_type(name).set_message(message);
    status
}

fn status(cell: &Cell) -> TestCaseStatus {
    match cell.outcome {
        _ if !cell.needs_attention() => TestCaseStatus::success(),
        _ if let Some(why) = &cell.excused => {
            let mut status = TestCaseStatus::skipped();
            status.set_message(format!("{why}: {}", cell.detail));
            status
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
        Outcome::Skip if !cell.required => {
            let mut status = TestCaseStatus::skipped();
            status.set_message(&cell.detail);
            status
        }
        outcome => problem(NonSuccessKind::Error, &outcome.to_string(), &cell.detail),
    }
}

fn test_case(cell: &Cell) -> TestCase {
    let mut case = TestCase::new(format!("{}{}", cell.case, cell.role()), status(cell));
    let evidence = cell.evidence.map_or("none".into(), |evidence| evidence.to_string());
    let facts =
        [format!("evidence: {evidence}"), cell.detail.clone(), format!("repro: {}", cell.repro)];
    case.set_classname(cell.stack())
        .set_time(Duration::try_from_secs_f64(cell.seconds).unwrap_or_default())
        .set_system_out(
            facts.iter().chain(&cell.notes).map(String::as_str).collect::<Vec<_>>().join("\n"),
        )
        .add_property(("evidence", evidence.as_str()));
    case
}

pub fn render(results: &Results) -> io::Result<String> {
    let mut suites: Vec<TestSuite> = Vec::new();
    for cell in &results.cells {
        let new = TestSuite::new(cell.stack());
        let index = suites.iter().position(|suite| suite.name == new.name).unwrap_or_else(|| {
            suites.push(new);
            suites.len() - 1
        });
        suites[index].add_test_case(test_case(cell));
    }
    if let Some(gate) = &results.gate {
        let mut suite = TestSuite::new("policy");
        for ruling in gate.rulings.iter().filter(|ruling| ruling.verdict != Verdict::Pass) {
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
    if results.verdict() == Verdict::Unproven && suites.iter().all(|suite| suite.errors == 0) {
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
