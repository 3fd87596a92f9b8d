//! Tries each thing that a run needs, by really using it, and says what to do about what fails.

pub mod bundle;
mod device_checks;
mod driver;
mod finding;
mod visibility;

use std::{env, fs, path::Path};

use nix::{
    sys::statvfs::statvfs,
    unistd::{AccessFlags, access},
};

use self::{
    device_checks::DeviceChecks,
    finding::{Finding, Level},
};
use crate::{
    error::{Context, Result},
    launch::Launcher,
    plan::probe,
    progress, secrets,
    stack::{Platform, StackMatrix},
    target::Target,
    variables,
};

/// The shared memory that the cases need. `concurrent-collectives` has six communicators of two
/// ranks, at a little over 8 MiB each.
const SHARED_MEMORY_MIB: u64 = 50;

pub struct Diagnosis {
    pub is_healthy: bool,
    /// Whether the runtime ran a kernel.
    pub is_usable: bool,
    pub is_hardware: bool,
}

/// Runs the checks, prints each finding as it is made, and saves them all in `logs`.
pub fn diagnose(matrix: &StackMatrix, launcher: &Launcher<'_>, logs: &Path) -> Result<Diagnosis> {
    let (runtime, chosen) = (&matrix.runtimes[0], &matrix.environments[0]);
    let mut findings = Vec::new();
    let mut report = |finding: Finding| {
        if !launcher.is_interrupted() {
            progress::print(&finding.to_string());
            findings.push(finding);
        }
    };
    let target = matrix.notes.first().cloned().unwrap_or_else(|| runtime.target.to_string());
    report(Finding::new("target", Ok(target)));
    let mut gpus = runtime.device.as_ref().map_or(0, |device| device.gpus as usize);
    match runtime.target {
        Target::Rocm => {
            let found;
            (found, gpus) = driver::amd("/".as_ref());
            found.into_iter().for_each(&mut report);
        }
        Target::Cuda => report(Finding::new("driver", driver::open("/dev/nvidiactl".as_ref()))),
        _ => {}
    }
    if gpus > 0 {
        report(visibility::check(gpus, |name| {
            chosen.get(name).cloned().or_else(|| env::var(name).ok())
        }));
    }
    if let Some(list) = variables::inherited_preload() {
        let text = format!("LD_PRELOAD={list} is inherited, and every rank will load it too");
        report(Finding::warning("preload", text));
    }
    report(Finding::new("shared memory", shared_memory()));

    let platform = probe::start(runtime, chosen, launcher, &logs.join("runtime"))?;
    report(Finding::new("runtime", runtime_status(&platform)));
    if platform.problem.is_none() {
        report(Finding::new("devices", Ok(devices(&platform))));
        let checks = DeviceChecks { platform: &platform, launcher, logs };
        checks.self_tests(&mut report)?;
        report(checks.peers()?);
        report(checks.collectives(matrix.libraries.first())?);
        report(checks.tracing()?);
    }
    let text: String = findings.iter().map(Finding::to_string).collect();
    fs::write(logs.join("doctor.txt"), &*secrets::redact_text(&text))
        .or_machine_error(format_args!("cannot write into {}", logs.display()))?;
    launcher.require_uninterrupted()?;
    Ok(Diagnosis {
        is_healthy: findings.iter().all(|finding| finding.level != Level::Problem),
        is_usable: platform.problem.is_none(),
        is_hardware: platform.is_hardware(),
    })
}

/// What the probe found of the runtime, or why it did not start.
fn runtime_status(platform: &Platform<'_>) -> std::result::Result<String, String> {
    if let Some(problem) = &platform.problem {
        return Err(problem.replace(probe::SEE_DOCTOR, ""));
    }
    let version = platform.loaded.runtime_version.as_deref().unwrap_or_default();
    let evidence = platform.evidence.map(|evidence| evidence.to_string()).unwrap_or_default();
    Ok(format!("{} ({version}) ran a kernel; evidence will be {evidence}", platform.runtime.label))
}

fn devices(platform: &Platform<'_>) -> String {
    let mut kinds = platform.loaded.devices.clone();
    kinds.dedup();
    let sharing = if platform.device_count() < 4 {
        "; further ranks share them where the library allows"
    } else {
        ""
    };
    format!("{} x {}{sharing}", platform.device_count(), kinds.join(" or "))
}

fn shared_memory() -> std::result::Result<String, String> {
    let mount = access("/dev/shm", AccessFlags::W_OK)
        .and_then(|()| statvfs("/dev/shm"))
        .map_err(|error| format!("/dev/shm: {}", error.desc()))?;
    let free = (mount.blocks_available() * mount.fragment_size()) >> 20;
    if free < SHARED_MEMORY_MIB {
        return Err(format!(
            "/dev/shm has {free} MiB free and {SHARED_MEMORY_MIB} are needed; in a container, raise --shm-size"
        ));
    }
    Ok(format!("/dev/shm has {free} MiB free"))
}
