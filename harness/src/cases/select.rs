//! Chooses cases by the filters and scenario files that a user gives.

use std::{env, path::Path};

use streamgate_workloads::{
    identity::fingerprint,
    scenario::{Load, Scenario},
};

use super::scenarios;
use crate::{
    cell::{Case, Layout, Selected, Work},
    error::{Context, Error, Result},
    input,
    options::RunOptions,
    spec::CaseSpec,
};

/// Selects those of `built_in` that match a filter, in their own order, and then the scenario files.
/// With `exact`, a filter that is a case's whole name matches no other case.
pub fn select(
    built_in: Vec<Case>,
    arguments: &[String],
    exact: bool,
    options: &RunOptions,
) -> Result<Vec<Selected>> {
    select_for(&[], built_in, arguments, exact, options)
}

/// Selects as [`select`] does, for stacks with these `--env` variables. If they all order their
/// communicators, a scenario file may rely on that without saying so.
pub fn select_for(
    env: &[(String, String)],
    built_in: Vec<Case>,
    arguments: &[String],
    exact: bool,
    options: &RunOptions,
) -> Result<Vec<Selected>> {
    let chosen = env.iter().filter(|(name, _)| name == Scenario::IMPLICIT_ORDER);
    let is_ordered = chosen.map(|(_, value)| value == "1").min();
    let is_ordered =
        is_ordered.unwrap_or(env::var(Scenario::IMPLICIT_ORDER).is_ok_and(|value| value == "1"));
    let names: Vec<String> = built_in.iter().map(|case| case.name.clone()).collect();
    let match_count = |filter: &str| names.iter().filter(|name| name.contains(filter)).count();
    let is_file = |argument: &&String| {
        argument.to_lowercase().ends_with(".toml")
            || (match_count(argument) == 0 && Path::new(argument).is_file())
    };
    let (files, filters): (Vec<&String>, Vec<&String>) = arguments.iter().partition(is_file);
    if let Some(unknown) = filters.iter().find(|filter| match_count(filter) == 0) {
        let names = names.join(", ");
        return Err(Error::Usage(format!("no case matches `{unknown}`; the cases are {names}")));
    }
    let matches = |name: &String, filter: &String| {
        if exact && names.contains(filter) { name == filter } else { name.contains(filter) }
    };
    let mut selection = Vec::new();
    for case in built_in {
        if arguments.is_empty() || filters.iter().any(|filter| matches(&case.name, filter)) {
            validate(&case, &case.name, options)?;
            let (name, needs_exact) = (case.name.clone(), match_count(&case.name) > 1);
            let sha256 = match &case.work {
                Work::Scenario(sized) => Some(fingerprint(&sized(Load::LEAST).to_toml())),
                _ => None,
            };
            let required = filters.contains(&&name);
            let spec = CaseSpec::BuiltIn { name, needs_exact, sha256 };
            selection.push(Selected { case, spec, required });
        }
    }
    for path in files {
        let subject = format!("cannot read scenario {path}");
        let mut scenario =
            Scenario::parse(&input::text(path.as_ref(), &subject)?).or_usage_error(&subject)?;
        scenario.implicit_order |=
            is_ordered && scenario.validate(Layout::chosen(options).ranks).is_err();
        if selection.iter().any(|other| other.case.name == scenario.name) {
            let problem = format!("another selected case is also called `{}`", scenario.name);
            return Err(Error::Usage(format!("{path}: {problem}")));
        }
        selection.push(scenario_file(path, scenario, options)?);
    }
    Ok(selection)
}

/// The case of a user's `scenario`, which was read from `path`.
pub fn scenario_file(path: &str, scenario: Scenario, options: &RunOptions) -> Result<Selected> {
    let (name, sha256) = (scenario.name.clone(), fingerprint(&scenario.to_toml()));
    let case = scenarios::define(&scenario.clone(), move |_| scenario.clone(), options)
        .or_usage_error(format_args!("{path}: control"))?;
    validate(&case, path, options)?;
    let spec = CaseSpec::ScenarioFile { name, path: path.into(), sha256 };
    Ok(Selected { case, spec, required: true })
}

/// Checks that the case can run with these options. `subject` begins an error about its scenario.
fn validate(case: &Case, subject: &str, options: &RunOptions) -> Result<()> {
    let Layout { ranks, gpus_per_process } = case.needs.layout;
    if ranks % gpus_per_process != 0 {
        return Err(Error::Usage(format!(
            "--ranks {ranks} is not a multiple of --gpus-per-process {gpus_per_process}"
        )));
    }
    match &case.work {
        Work::Scenario(sized) => sized(options.load(Load::FULL))
            .validate_for_processes(ranks, gpus_per_process)
            .or_usage_error(subject),
        _ => Ok(()),
    }
}
