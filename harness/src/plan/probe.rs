//! Finds out what a runtime has and can do, by starting it.

use std::{path::Path, time::Duration};

use streamgate_ordering::Variant;
use streamgate_reports::Outcome;
use streamgate_workloads::{Workload, identity::Loaded};

use crate::{
    error::{Error, Result},
    judge::{self, Judgement},
    launch::{JobSpec, Launcher},
    stack::{Library, Platform, Runtime},
    target::Target,
    variables::Environment,
};

pub const SEE_DOCTOR: &str =
    "; `streamgate doctor` looks for the cause, and --target sim needs no GPU";
/// The probe's deadline. A first start can be slow: code objects are unpacked, and PTX is compiled.
const PROBE_DEADLINE: Duration = Duration::from_secs(120);

/// Starts the runtime in a process of its own, so that a broken one cannot crash the harness.
pub fn start<'a>(
    runtime: &'a Runtime,
    env: &'a Environment,
    launcher: &Launcher<'_>,
    logs: &Path,
) -> Result<Platform<'a>> {
    let mut platform =
        Platform { runtime, env, loaded: Loaded::default(), evidence: None, problem: None };
    // A tree's own library is already known, and may be too broken to load.
    let collectives = runtime.own_collectives.clone().filter(|_| !runtime.is_tree);
    let judgement = run_one_rank(&platform, Workload::Probe { collectives }, None, launcher, logs)?;
    if judgement.outcome != Outcome::Pass {
        let hint = match runtime.target {
            Target::Rocm if runtime.is_tree && !runtime.target.is_present() => {
                "; this machine has no AMD GPU, and --target virtual needs none"
            }
            Target::Rocm | Target::Cuda => SEE_DOCTOR,
            _ => "",
        };
        platform.problem =
            Some(format!("{} is not usable: {}{hint}", runtime.label, judgement.detail));
    }
    (platform.loaded, platform.evidence) =
        (judgement.loaded.unwrap_or_default(), judgement.evidence);
    Ok(platform)
}

/// Runs a workload of one rank.
pub fn run_one_rank(
    platform: &Platform<'_>,
    workload: Workload,
    library: Option<&Library>,
    launcher: &Launcher<'_>,
    logs: &Path,
) -> Result<Judgement> {
    let job = JobSpec::single(platform, library, workload, logs, PROBE_DEADLINE);
    Ok(judge::run(launcher, &job)?.0)
}

/// The library to use when the user named none, and a note if it is not the runtime's own.
pub fn default_library(
    platform: &Platform<'_>,
    launcher: &Launcher<'_>,
) -> Result<(Library, Option<String>)> {
    if let Some(error) = &platform.loaded.collectives_error {
        return Err(Error::Machine(format!(
            "the collective library of {} is installed but broken: {error}",
            platform.runtime.label
        )));
    }
    let in_tree = platform.runtime.own_collectives.as_ref().filter(|_| platform.runtime.is_tree);
    match in_tree.or(platform
        .loaded
        .collectives
        .first()
        .map(|binding| &binding.path)
        .filter(|_| !platform.runtime.is_tree))
    {
        Some(path) => Ok((Library::open(&path.to_string_lossy(), path)?, None)),
        None => {
            let note = format!(
                "{} has no collective library of its own, so ref:safe stands in.",
                platform.runtime.label
            );
            Ok((
                Library::reference(Variant::Safe, launcher.workspace)?,
                platform.problem.is_none().then_some(note),
            ))
        }
    }
}
