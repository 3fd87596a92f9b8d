//! `--dry-run`: what would run, and what cannot load.

use std::process::ExitCode;

use streamgate_reports::{Verdict, gate::Ruling};

use super::pythons::{PythonAxis, PythonChoice, uses_python};
use crate::{
    cell::Selected, error::exit_code, plan::Plan, policy::Policy, progress, secrets,
    spec::CaseSpec, stack::Library, variables,
};

/// One line on a runtime or a library, and a second if it cannot load.
fn line(
    indent: &str,
    label: &str,
    library: Option<&Library>,
    version: Option<&str>,
    problem: Option<&str>,
) -> String {
    let hash =
        library.map(|library| format!(", SHA-256 {}", &library.sha256[..16])).unwrap_or_default();
    let problem =
        problem.map(|problem| format!("\n{indent}  CANNOT LOAD: {problem}")).unwrap_or_default();
    format!("{indent}{label}: {}{hash}{problem}\n", version.unwrap_or("no version"))
}

/// `label`, after its name if it has one.
fn named(name: Option<&str>, label: &str) -> String {
    name.map_or(label.into(), |name| format!("{name} ({label})"))
}

/// Describes the plan's runtimes and libraries. Also returns whether they all load.
fn stacks(plan: &Plan<'_>) -> (String, bool) {
    let (mut text, mut all_load) = (String::new(), true);
    for (platform, candidates) in &plan.platforms {
        let env: String = variables::redacted(platform.env)
            .iter()
            .map(|(name, value)| format!(" {name}={value}"))
            .collect();
        let (runtime, version) = (platform.runtime, platform.loaded.runtime_version.as_deref());
        let label = format!(
            "{} on {}{env}",
            named(runtime.name.as_deref(), &runtime.label),
            runtime.target
        );
        text += &line("  ", &label, runtime.library.as_ref(), version, platform.problem.as_deref());
        for one in candidates {
            text += &line(
                "    ",
                &named(one.library.name.as_deref(), &one.library.label),
                Some(&one.library),
                one.version.as_deref(),
                one.problem.as_deref(),
            );
            text.extend(
                platform
                    .unsupported_variant(&one.library)
                    .map(|reason| format!("      will be skipped: {reason}\n")),
            );
            all_load &= platform.problem.is_none() && one.problem.is_none();
        }
    }
    text.extend(plan.notes.iter().map(|note| format!("{note}\n")));
    (text, all_load)
}

/// Prints `text` and the number of cells, and returns the exit code.
fn conclude(text: &str, cells: usize, can_run: bool) -> ExitCode {
    let count = match cells {
        1 => "1 cell and its control".into(),
        _ => format!("{cells} cells and their controls"),
    };
    progress::print(&format!("{text}{count} would run. Nothing was run.\n"));
    exit_code(if can_run && cells > 0 { Verdict::Pass } else { Verdict::Unproven })
}

fn cases(selection: &[Selected]) -> String {
    let names: Vec<_> = selection.iter().map(|selected| &*selected.case.name).collect();
    format!("Cases: {}\n", names.join(", "))
}

pub fn print(
    plan: &Plan<'_>,
    notes: &[String],
    selection: &[Selected],
    pythons: &PythonAxis,
) -> ExitCode {
    let (stacks, all_load) = stacks(plan);
    let mut text = format!("{}Stacks, oldest first:\n{stacks}", cases(selection));
    let torch_case = selection.iter().find(|selected| uses_python(selected));
    for PythonChoice { options, name } in torch_case.iter().flat_map(|case| pythons.choices(case)) {
        let program = options.python.as_ref().map(|path| path.to_string_lossy());
        text.extend(program.map(|path| format!("Python: {}\n", named(name.as_deref(), &path))));
    }
    text.extend(notes.iter().map(|note| format!("{note}\n")));
    let stacks: usize = plan.platforms.iter().map(|(_, candidates)| candidates.len()).sum();
    let on_each: usize = selection.iter().map(|selected| pythons.choices(selected).len()).sum();
    conclude(&text, stacks * on_each, all_load)
}

/// `plans` has the name and the plan of each of the policy's stacks, unless its target was refused.
pub fn print_gate(
    policy: &Policy,
    plans: &[(&String, &Plan<'_>)],
    refusals: &[Ruling],
    cells: usize,
) -> ExitCode {
    let mut text = format!(
        "The policy needs the target {} and {} evidence.\n",
        policy.target, policy.evidence
    );
    text += &cases(&policy.selection);
    for selected in policy.selection.iter().chain(&policy.latency) {
        let what = match &selected.spec {
            CaseSpec::Command { words, .. } => {
                format!("{:?}", secrets::redact_words(words.clone()))
            }
            CaseSpec::Bench(bench) => {
                format!("-g {}, with a budget of {}%", bench.gpus_per_process, bench.budget_percent)
            }
            _ => continue,
        };
        text += &format!("  {} runs {what}\n", selected.case.name);
    }
    let mut can_run = refusals.is_empty();
    for (stack, &(name, plan)) in policy.stacks.iter().zip(plans) {
        let role = if policy.baseline.as_ref() == Some(name) { ", the baseline" } else { "" };
        let python = stack.python.as_ref().map(|python| format!(", with Python {python}"));
        let (lines, all_load) = stacks(plan);
        text += &format!("Stack {name}{role}{}:\n{lines}", python.unwrap_or_default());
        can_run &= all_load;
    }
    text.extend(refusals.iter().map(|refusal| format!("{}\n", refusal.message)));
    conclude(&text, cells, can_run)
}
