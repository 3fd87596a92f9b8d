//! Confirms each condition with a scenario in new processes, and saves that scenario.

use std::{fs, path::Path};

use streamgate_reports::paths as stored;
use streamgate_workloads::{
    Workload,
    journal::Signature,
    paths::{Condition, Failure, Family, Outcome, Selection},
    scenario::Scenario,
};

use super::search::{self, Search};
use crate::{
    cell::{JobRunner, Layout, Needs},
    error::{Context, Result},
};

#[derive(Default)]
pub struct Findings {
    /// The failures that stand, the gravest first.
    pub failures: Vec<(Failure, stored::Condition)>,
    /// Why a lost edge that the clocks showed is in doubt, if one is.
    pub refuted: Option<String>,
}

pub fn gather(runner: JobRunner<'_>, search: &Search, folder: &Path) -> Result<Findings> {
    let (mut findings, ranks) = (Findings::default(), other_ranks(runner, search, folder)?);
    let mut conditions = Vec::from_iter(search.conditions.iter().zip(ranks));
    // Wrong data that a lost edge may explain goes last, and is left out only if that edge is confirmed.
    conditions.sort_by_key(|(one, _)| {
        (search.conditions.iter().any(|other| one.is_effect_of(other)), gravity(&one.failure))
    });
    let mut confirmed: Vec<&Condition> = Vec::new();
    for (condition, ranks) in conditions {
        if confirmed.iter().any(|cause| condition.is_effect_of(cause)) {
            continue;
        }
        let text = match (condition.describe(&search.plan), ranks) {
            (text, Some(ranks)) if text == Condition::EVERYWHERE => format!("only {ranks}"),
            (text, Some(ranks)) => format!("{text}, {ranks}"),
            (text, None) => text,
        };
        let (name, failure) =
            (format!("failure-{}", findings.failures.len() + 1), &condition.failure);
        // One cause can lose both a group's order and the order between calls.
        if findings
            .failures
            .iter()
            .any(|(known, stored)| known.signature == failure.signature && stored.condition == text)
        {
            continue;
        }
        let Some((mut scenario, confirmation)) =
            reproduce(runner, search, condition, &folder.join(&name))?
        else {
            findings.refuted.get_or_insert(format!(
                "by the sanitizer's clocks an edge is lost {text}, but a hold shows that the order is kept. \
                 The library keeps it in a way that the clocks cannot see, so they prove nothing of it"
            ));
            continue;
        };
        confirmed.push(condition);
        let file = format!("{name}.toml");
        (scenario.name, scenario.description) = (name, format!("{}: {text}", failure.signature));
        fs::write(folder.join(&file), scenario.to_toml())
            .or_machine_error(format_args!("cannot write {}", folder.join(&file).display()))?;
        let evidence = format!("{}; {file} {confirmation}", failure.detail);
        let found = stored::Condition {
            signature: failure.signature.to_string(),
            condition: text,
            evidence,
            scenario: Some(file),
        };
        findings.failures.push((failure.clone(), found));
    }
    let unexplained = search.outcomes.iter().filter_map(|(&index, outcome)| match outcome {
        Outcome::Fail(failure) if search.cause(index, failure).is_none() => Some((index, failure)),
        _ => None,
    });
    if let Some((index, failure)) = unexplained.min_by_key(|(_, failure)| gravity(failure)) {
        let condition =
            format!("on further paths, such as {}", search.plan.probes[index].describe());
        let found = stored::Condition {
            signature: failure.signature.to_string(),
            condition,
            evidence: failure.detail.clone(),
            scenario: None,
        };
        findings.failures.push((failure.clone(), found));
    }
    findings.failures.sort_by_key(|(failure, _)| gravity(failure));
    Ok(findings)
}

/// A sort key that puts first what `--level promised` cannot excuse.
fn gravity(failure: &Failure) -> (bool, bool) {
    (failure.signature == Signature::LostEdge, !failure.is_promised)
}

/// For each condition of a case with more than two ranks, a clause on the fewer ranks that pass.
fn other_ranks(
    runner: JobRunner<'_>,
    search: &Search,
    folder: &Path,
) -> Result<Vec<Option<String>>> {
    let own = runner.needs.layout.ranks;
    let mut passing: Vec<Vec<String>> = vec![Vec::new(); search.conditions.len()];
    let can_hang =
        search.conditions.iter().any(|condition| condition.failure.signature == Signature::Hang);
    for ranks in (2..own.min(4))
        .filter(|_| search.family == Family::Ranks && !passing.is_empty() && !can_hang)
        .collect::<Vec<_>>()
    {
        let needs = Needs { layout: Layout { ranks, gpus_per_process: 1 }, ..runner.needs };
        let probes =
            Selection::Only(search.conditions.iter().map(|condition| condition.probe).collect());
        let job = search::run_job(
            JobRunner { needs, ..runner },
            search.family,
            probes,
            &folder.join(format!("{ranks}-ranks")),
        )?;
        for (index, passing) in passing.iter_mut().enumerate() {
            passing.extend(matches!(job.outcome(index), Outcome::Pass).then(|| ranks.to_string()));
        }
    }
    let clause = |passing: &Vec<String>| {
        (!passing.is_empty())
            .then(|| format!("with {own} ranks and not with {}", passing.join(" or ")))
    };
    Ok(passing.iter().map(clause).collect())
}

/// Returns the best scenario for a condition, and a clause on what it shows. Returns `None` if a hold
/// refutes what the clocks showed.
fn reproduce(
    runner: JobRunner<'_>,
    search: &Search,
    condition: &Condition,
    folder: &Path,
) -> Result<Option<(Scenario, String)>> {
    let (mut scenarios, failure) = (condition.scenarios(&search.plan), &condition.failure);
    if failure.signature == Signature::Hang {
        return Ok(Some((scenarios.swap_remove(0), "has the probe, and was not run again".into())));
    }
    // The scenario is to fail by itself, with no sanitizer or guard that it does not ask for.
    let runner = JobRunner { sanitizer: None, is_control: true, ..runner };
    // A passing hold refutes the clocks only if they still show the loss in new processes. Otherwise
    // the loss depends on what the library did before.
    let mut hold_has_passed = false;
    for scenario in &scenarios {
        let bytes = scenario.validate(runner.needs.layout.ranks).unwrap_or_default();
        let judgement =
            runner.judge(&runner.job(Workload::Scenario(scenario.clone()), bytes, folder))?;
        if judgement.signature == Some(failure.signature.into()) {
            if scenario.check_order
                && hold_has_passed
                && condition.must_show_under_hold(&search.plan)
            {
                return Ok(None);
            }
            let means = if scenario.check_order { "by the clocks" } else { "with no sanitizer" };
            return Ok(Some((
                scenario.clone(),
                format!("reproduces it {means}: {}", judgement.detail),
            )));
        }
        let is_held = failure.signature == Signature::LostEdge && !scenario.check_order;
        hold_has_passed =
            !scenario.check_order && (hold_has_passed || is_held && judgement.is_pass());
    }
    Ok(scenarios.pop().map(|scenario| (scenario, "has the probe, but did not reproduce it".into())))
}
