//! `streamgate doctor`, and `streamgate validate`, which goes on to run the suite.

use std::{process::ExitCode, time::SystemTime};

use streamgate_reports::{self as reports, Outcome, Verdict};

use crate::{
    cases,
    cli::StackArgs,
    doctor::{self, Diagnosis, bundle},
    error::{Context, Error, Result, exit_code},
    launch::Launcher,
    options::{RunRequest, StackOptions},
    progress,
    result_folder::ResultFolder,
    stack::{Client, StackMatrix},
    target::Target,
    workspace::Workspace,
};

const SUITE: &str = "suite";

/// Runs the checks of `doctor`. Their logs are kept only if there is an `output`.
fn diagnose(
    stack: &StackOptions,
    command: &str,
    output: Option<&ResultFolder>,
) -> Result<Diagnosis> {
    let workspace = Workspace::new()?;
    let launcher = Launcher::new(&workspace, &Default::default())?;
    let matrix = StackMatrix::new(stack, &workspace)?;
    matrix.require_one_stack(command)?;
    doctor::diagnose(&matrix, &launcher, output.map_or(workspace.path(), |output| &output.path))
}

pub fn doctor(arguments: &StackArgs) -> Result<ExitCode> {
    let output = arguments.out.as_deref().map(ResultFolder::claim).transpose()?;
    let diagnosis = diagnose(&arguments.options(), "`doctor`", output.as_ref())?;
    Ok(exit_code(if diagnosis.is_healthy { Verdict::Pass } else { Verdict::Unproven }))
}

/// Runs the cases that judge the machine: on the library that is known to be right, and without
/// PyTorch, whose profiler may be at fault.
fn suite(stack: &StackOptions, output: &ResultFolder) -> Result<ExitCode> {
    let request = RunRequest {
        stacks: StackOptions { rccl: vec!["ref:safe".into()], ..stack.clone() },
        out: Some(output.path.join(SUITE)),
        ..RunRequest::default()
    };
    let mut selection =
        cases::select(cases::built_in(&request.options), &[], false, &request.options)?;
    selection.retain(|selected| selected.case.needs.client != Client::PyTorch);
    progress::say("");
    super::run::run_selection(&request, &selection)
}

/// Runs the suite if the machine can, and returns the exit code and the last line of `validate`.
fn verdict(
    stack: &StackOptions,
    diagnosis: &Diagnosis,
    output: &ResultFolder,
) -> Result<(ExitCode, String)> {
    let unproven = exit_code(Verdict::Unproven);
    let wants_gpu = !matches!(stack.target, Target::Sim | Target::Virtual);
    if !diagnosis.is_usable || wants_gpu && !diagnosis.is_hardware {
        return Ok((unproven, "NOT VALID: no GPU ran a kernel, so the suite was not run".into()));
    }
    let code = suite(stack, output)?;
    let results = reports::load(&output.path.join(SUITE))
        .or_machine_error("cannot read the suite's results")?;
    let (code, words) = match () {
        () if code == unproven && results.unfinished > 0 => {
            (code, "NO VERDICT: the suite did not finish")
        }
        () if code != ExitCode::SUCCESS => (code, "NOT VALID: the suite did not pass on ref:safe"),
        () if !diagnosis.is_healthy => {
            (unproven, "NOT VALID: the suite passed, but doctor found a problem")
        }
        () if wants_gpu => {
            (code, "VALID: the suite passes on this machine's GPUs, and every control fires")
        }
        () => (code, "VALID without a GPU: this says nothing of any that the machine has"),
    };
    let skips = results.cells.iter().filter(|cell| cell.outcome == Outcome::Skip);
    let skipped = skips.map(|cell| &*cell.case).collect::<Vec<_>>().join(", ");
    let caveat = if skipped.is_empty() { "" } else { ". Skipped here, and so unproved: " };
    Ok((code, format!("{words}{caveat}{skipped}")))
}

pub fn validate(arguments: &StackArgs) -> Result<ExitCode> {
    let stack = &arguments.options();
    let output = ResultFolder::new(arguments.out.as_deref(), SystemTime::now())?;
    let outcome = match diagnose(stack, "`validate`", Some(&output)) {
        Err(error @ Error::Usage(_)) => return Err(error),
        diagnosis => diagnosis.and_then(|diagnosis| verdict(stack, &diagnosis, &output)),
    };
    let archive = bundle::write(&output.path)
        .or_machine_error(format_args!("cannot bundle {}", output.path.display()));
    archive
        .iter()
        .for_each(|path| progress::say(&format!("The evidence is in {}", path.display())));
    let (code, words) = outcome?;
    progress::print(&format!("{words}.\n"));
    archive.map(|_| code)
}
