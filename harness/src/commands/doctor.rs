//! `streamgate doctor`: tries each thing that a run needs, by really using it.

use std::{fs, path::Path, process::ExitCode};

use nix::{
    sys::statvfs::statvfs,
    unistd::{AccessFlags, access},
};
use streamgate_reports::{Outcome, Verdict};
use streamgate_workloads::Workload;

use crate::{
    cli::Place,
    embedded::Workspace,
    error::{Context, Result, exit_code},
    judge::Judgement,
    launch::Launcher,
    output, progress,
    stack::{Axes, Platform},
    target::Target,
};

/// `concurrent-collectives` has six communicators of two ranks, at a little over 8 MiB each.
const SHARED_MEMORY_MIB: u64 = 50;

/// What was found, or what is wrong.
type Finding = std::result::Result<String, String>;

pub fn doctor(place: &Place) -> Result<ExitCode> {
    let workspace = Workspace::new()?;
    let launcher = Launcher::new(&workspace, &Default::default())?;
    let axes = Axes::new(place, &workspace)?;
    axes.require_one_stack("`doctor`")?;
    let logs = place.out.clone().unwrap_or_else(|| workspace.path().join("doctor"));
    output::claim(&logs)?;

    let platform = Platform::probe(&axes.runtimes[0], &axes.environments[0], &launcher, &logs)?;
    let mut findings =
        vec![("target", target(platform.runtime.target, &axes)), ("runtime", runtime(&platform))];
    if platform.problem.is_none() {
        let (library, note) = match axes.libraries.first() {
            Some(library) => (library.clone(), None),
            None => platform.default_library(&launcher)?,
        };
        let loads = passed(platform.ask(
            Workload::Probe { collectives: None },
            Some(&library),
            &launcher,
            &logs,
        )?);
        let collectives = loads.and_then(|judgement| {
            let version = judgement.loaded.and_then(|loaded| loaded.collectives_version);
            let found = format!(
                "{} loads and is bound; version {}",
                library.label,
                version.as_deref().unwrap_or("none")
            );
            platform.cannot_express(&library).map_or(Ok(note.unwrap_or(found)), Err)
        });
        let traces = passed(platform.ask(Workload::ProbeTracer, None, &launcher, &logs)?);
        let tracer = traces.and_then(|judgement| match judgement.untraced {
            Some(reason) => Err(format!("ddp will have no verdict: {reason}")),
            None => Ok("the collector attaches".into()),
        });
        findings.extend([
            ("devices", Ok(devices(&platform))),
            ("collectives", collectives),
            ("tracing", tracer),
        ]);
    }
    findings.push(("shared memory", shared_memory()));

    let line = |(subject, finding): &(&str, Finding)| match finding {
        Ok(found) => format!("ok       {subject:<14} {found}\n"),
        Err(problem) => format!("PROBLEM  {subject:<14} {problem}\n"),
    };
    let text: String = findings.iter().map(line).collect();
    progress::print(&text);
    fs::write(logs.join("doctor.txt"), text)
        .or_machine(format_args!("cannot write into {}", logs.display()))?;
    Ok(exit_code(if findings.iter().all(|(_, finding)| finding.is_ok()) {
        Verdict::Pass
    } else {
        Verdict::Unproven
    }))
}

fn passed(judgement: Judgement) -> std::result::Result<Judgement, String> {
    if judgement.outcome == Outcome::Pass { Ok(judgement) } else { Err(judgement.detail) }
}

fn target(target: Target, axes: &Axes) -> Finding {
    if let Some(node) = target.signs().first().map(|node| Path::new("/").join(node)) {
        access(&node, AccessFlags::R_OK | AccessFlags::W_OK).map_err(|error| {
            let hint = "load the driver, pass the device into the container, or join its group; --target sim needs no GPU";
            format!("{target} needs {}: {}; {hint}", node.display(), error.desc())
        })?;
    }
    Ok(axes.notes.first().cloned().unwrap_or_else(|| target.to_string()))
}

fn runtime(platform: &Platform<'_>) -> Finding {
    if let Some(problem) = &platform.problem {
        return Err(problem.clone());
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

fn shared_memory() -> Finding {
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
