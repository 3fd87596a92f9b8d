//! `streamgate doctor`, and `streamgate validate`, which goes on to run the suite.

use std::{process::ExitCode, time::SystemTime};

use streamgate_reports::{self as reports, Outcome, Verdict};

use crate::{
    cases::{self, Case, Selected},
    cli::{Place, Run},
    doctor::{self, Diagnosis, bundle},
    error::{Context, Error, Result, exit_code},
    launch::Launcher,
    output::Output,
    progress,
    stack::Axes,
    target::Target,
    workspace::Workspace,
};

const SUITE: &str = "suite";

/// With no `output`, the logs are not kept.
fn diagnose(place: &Place, command: &str, output: Option<&Output>) -> Result<Diagnosis> {
    let workspace = Workspace::new()?;
    let launcher = Launcher::new(&workspace, &Default::default())?;
    let axes = Axes::new(place, &workspace)?;
    axes.require_one_stack(command)?;
    doctor::examine(&axes, &launcher, output.map_or(workspace.path(), |output| &output.folder))
}

pub fn doctor(place: &Place) -> Result<ExitCode> {
    let output = place.out.as_deref().map(Output::claim).transpose()?;
    let diagnosis = diagnose(place, "`doctor`", output.as_ref())?;
    Ok(exit_code(if diagnosis.is_healthy { Verdict::Pass } else { Verdict::Unproven }))
}

/// It judges the machine, and so runs the library that is known to be right, and not PyTorch's profiler.
fn suite(place: &Place, output: &Output) -> Result<ExitCode> {
    let place = Place {
        rccl: vec!["ref:safe".into()],
        out: Some(output.folder.join(SUITE)),
        ..place.clone()
    };
    let cases = cases::catalogue().into_iter().filter(|case| !matches!(case, Case::Torch(_)));
    let selection: Vec<_> = cases.map(|case| Selected { case, required: false }).collect();
    progress::say("");
    super::run::run_selection(&Run::usual(place), &selection, false)
}

fn rule(place: &Place, diagnosis: &Diagnosis, output: &Output) -> Result<(ExitCode, String)> {
    let unproven = exit_code(Verdict::Unproven);
    let wants_gpu = !matches!(place.target, Target::Sim | Target::Virtual);
    if !diagnosis.is_usable || wants_gpu && !diagnosis.is_hardware {
        return Ok((unproven, "NOT VALID: no GPU ran a kernel, so the suite was not run".into()));
    }
    let code = suite(place, output)?;
    let results =
        reports::load(&output.folder.join(SUITE)).or_machine("cannot read the suite's results")?;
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

pub fn validate(place: &Place) -> Result<ExitCode> {
    let output = Output::new(place.out.as_deref(), SystemTime::now())?;
    let ruling = match diagnose(place, "`validate`", Some(&output)) {
        Err(error @ Error::Usage(_)) => return Err(error),
        diagnosis => diagnosis.and_then(|diagnosis| rule(place, &diagnosis, &output)),
    };
    let archive = bundle::write(&output.folder)
        .or_machine(format_args!("cannot bundle {}", output.folder.display()));
    archive
        .iter()
        .for_each(|path| progress::say(&format!("The evidence is in {}", path.display())));
    let (code, words) = ruling?;
    progress::print(&format!("{words}.\n"));
    archive.map(|_| code)
}
