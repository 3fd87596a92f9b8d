//! `junit.xml`, with a test suite for each stack. The report has a failure or an error exactly when
//! the run's exit code is not 0.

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

/// A cell's JUnit status. Failures that do not count towards the run's `verdict` are shown as
/// skipped.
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
    // A run that was stopped, or that skipped everything, has no cell with an error, so it gets a
    // test case of its own.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::{Gate, Ruling};

    /// One cell for each combination of the fields that the verdict or the JUnit status reads.
    fn every_kind_of_cell() -> Vec<Cell> {
        let mut cells = Vec::new();
        for outcome in [Outcome::Pass, Outcome::Fail, Outcome::NoVerdict, Outcome::Skip] {
            let cell = Cell { outcome, ..Cell::default() };
            for excused in [None, Some("known failure"), Some("baseline")] {
                let cell = Cell { excused: excused.map(Into::into), ..cell.clone() };
                cells.extend([false, true].map(|required| Cell { required, ..cell.clone() }));
            }
            let control = |as_expected| Cell { control: true, as_expected, ..cell.clone() };
            cells.extend([None, Some(false), Some(true)].map(control));
        }
        cells
    }

    #[track_caller]
    fn assert_agrees_with_the_verdict(results: &Results) {
        let (xml, verdict) = (render(results).unwrap(), results.verdict());
        let [has_failure, has_error] = ["<failure", "<error"].map(|tag| xml.contains(tag));
        assert_eq!(has_failure, verdict == Verdict::Defect, "{results:?}\n{xml}");
        assert_eq!(has_failure || has_error, verdict != Verdict::Pass, "{results:?}\n{xml}");
    }

    #[test]
    fn the_report_is_red_exactly_when_the_run_does_not_pass_for_every_pair_of_cells() {
        let (cells, passed) =
            (every_kind_of_cell(), Cell { outcome: Outcome::Pass, ..Cell::default() });
        for (index, first) in cells.iter().enumerate() {
            for second in &cells[index..] {
                let cells = vec![first.clone(), second.clone()];
                let mut results = Results { cells, ..Results::default() };
                assert_agrees_with_the_verdict(&results);
                results.cells.push(passed.clone());
                assert_agrees_with_the_verdict(&results);
            }
        }
    }

    #[test]
    fn the_report_is_red_exactly_when_the_run_does_not_pass_under_any_ruling_or_interruption() {
        for cell in every_kind_of_cell() {
            for verdict in [Verdict::Pass, Verdict::Defect, Verdict::Unproven] {
                let rulings = vec![Ruling { kind: "kind".into(), verdict, message: "why".into() }];
                for unfinished in [0, 1] {
                    let run =
                        Results { cells: vec![cell.clone()], unfinished, ..Results::default() };
                    let gate = Some(Gate { rulings: rulings.clone(), ..Gate::default() });
                    assert_agrees_with_the_verdict(&Results { gate, ..run.clone() });
                    assert_agrees_with_the_verdict(&Results { rulings: rulings.clone(), ..run });
                }
            }
        }
    }
}
