//! `streamgate doctor`, and `streamgate validate`, which goes on to run the suite.

use std::{process::ExitCode, time::SystemTime};

use streamgate_reports::Verdict;

use crate::{
    cases::{self, Case, Selected},
    cli::{Place, Run},
    doctor::{self, Diagnosis, bundle},
    error::{Context, Result, exit_code},
    launch::Launcher,
    output::Output,
    progress,
    stack::Axes,
    target::Target,
    workspace::Workspace,
};

/// With no `output`, the logs are not kept.
fn diagnose(
    place: &Place,
    command: &str,
    output: impl FnOnce() -> Result<Option<Output>>,
) -> Result<(Result<Diagnosis>, Option<Output>)> {
    let workspace = Workspace::new()?;
    let launcher = Launcher::new(&workspace, &Default::default())?;
    let axes = Axes::new(place, &workspace)?;
    axes.require_one_stack(command)?;
    let output = output()?;
    let logs = output.as_ref().map_or(workspace.path(), |output| &output.folder);
    Ok((doctor::examine(&axes, &launcher, logs), output))
}

pub fn doctor(place: &Place) -> Result<ExitCode> {
    let (diagnosis, _) =
        diagnose(place, "`doctor`", || place.out.as_deref().map(Output::claim).transpose())?;
    Ok(exit_code(if diagnosis?.is_healthy { Verdict::Pass } else { Verdict::Unproven }))
}

/// It judges the machine, and so runs the library that is known to be right, and not PyTorch's profiler.
fn suite(place: &Place, output: &Output) -> Result<ExitCode> {
    let place = Place {
        rccl: vec!["ref:safe".into()],
        out: Some(output.folder.join("suite")),
        ..place.clone()
    };
    let cases = cases::catalogue().into_iter().filter(|case| !matches!(case, Case::Torch(_)));
    let selection: Vec<_> = cases.map(|case| Selected { case, required: false }).collect();
    progress::say("");
    super::run::run_selection(&Run::usual(place), &selection, false)
}

pub fn validate(place: &Place) -> Result<ExitCode> {
    let (diagnosis, output) = diagnose(place, "`validate`", || {
        Output::new(place.out.as_deref(), SystemTime::now()).map(Some)
    })?;
    let output = output.expect("it was just made");
    let ruling = diagnosis.and_then(|diagnosis| {
        let unproven = exit_code(Verdict::Unproven);
        let wants_gpu = !matches!(place.target, Target::Sim | Target::Virtual);
        if !diagnosis.is_usable || wants_gpu && !diagnosis.is_hardware {
            return Ok((unproven, "NOT VALID: no GPU ran a kernel, so the suite was not run"));
        }
        Ok(match suite(place, &output)? {
            code if code != ExitCode::SUCCESS => {
                (code, "NOT VALID: the suite did not pass on ref:safe")
            }
            _ if !diagnosis.is_healthy => {
                (unproven, "NOT VALID: the suite passed, but doctor found a problem")
            }
            code if wants_gpu => (
                code,
                "VALID: this machine's GPUs can run every case, and every control fires on them",
            ),
            code => (code, "VALID without a GPU: this says nothing of any that the machine has"),
        })
    });
    let archive = bundle::write(&output.folder)
        .or_machine(format_args!("cannot bundle {}", output.folder.display()));
    archive
        .iter()
        .for_each(|path| progress::say(&format!("The evidence is in {}", path.display())));
    let (code, words) = ruling?;
    progress::print(&format!("{words}.\n"));
    archive.map(|_| code)
}
