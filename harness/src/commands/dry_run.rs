//! `--dry-run`: what would run, and what cannot load.

use std::process::ExitCode;

use streamgate_reports::Verdict;

use crate::{cell::Selected, error::exit_code, plan::Plan, progress, stack::Library, variables};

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

pub fn print(plan: &Plan<'_>, selection: &[Selected]) -> ExitCode {
    let names: Vec<_> = selection.iter().map(|selected| &*selected.case.name).collect();
    let mut text = format!("Cases: {}\nStacks, oldest first:\n", names.join(", "));
    let (mut cells, mut all_load) = (0, true);
    for (platform, candidates) in &plan.platforms {
        let env: String = variables::redacted(platform.env)
            .iter()
            .map(|(name, value)| format!(" {name}={value}"))
            .collect();
        let (runtime, version) = (platform.runtime, platform.loaded.runtime_version.as_deref());
        let label = format!("{} on {}{env}", runtime.label, runtime.target);
        text += &line("  ", &label, runtime.library.as_ref(), version, platform.problem.as_deref());
        for one in candidates {
            text += &line(
                "    ",
                &one.library.label,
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
            cells += selection.len();
        }
    }
    text.extend(plan.notes.iter().map(|note| format!("{note}\n")));
    progress::print(&format!(
        "{text}{cells} cells and their controls would run. Nothing was run.\n"
    ));
    exit_code(if all_load && cells > 0 { Verdict::Pass } else { Verdict::Unproven })
}
