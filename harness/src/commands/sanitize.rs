//! `streamgate sanitize` and `streamgate guard`.

use std::{
    fs,
    process::ExitCode,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use serde_json::json;
use streamgate_reports::{
    self as reports,
    sanitized::{Finding, Sanitized},
};

use super::conclusion::{Conclusion, Found, conclude};
use crate::{
    cli::{Sanitize, Wrapped},
    error::{Context, Result},
    launch::Program,
    output::{Output, require_room},
    progress,
    sanitizer::{Logs, Watch},
    workspace::Workspace,
};

/// Findings are shown while the program runs, since it may go on for days, or hang.
const POLL: Duration = Duration::from_millis(250);
const CHECKED: &str = "Lifetimes of streams and events were checked, and the order within each \
    communicator; races on memory were not.";

pub fn sanitize(arguments: &Sanitize) -> Result<ExitCode> {
    watch(&arguments.wrapped, &Watch::new(true, false, &arguments.options)?, arguments.json)
}

pub fn guard(arguments: &Wrapped) -> Result<ExitCode> {
    watch(arguments, &Watch { guard: true, ..Watch::default() }, false)
}

fn watch(arguments: &Wrapped, watch: &Watch, as_json: bool) -> Result<ExitCode> {
    let workspace = Workspace::new()?;
    let mut program = Program::new(arguments, &workspace, &workspace.sanitizer())?;
    let _output = arguments.place.out.as_deref().map(Output::claim).transpose()?;
    let folder = workspace.path().join("logs");
    fs::create_dir(&folder).or_machine(folder.display())?;
    watch.variables(&folder).for_each(|(name, value)| program.env(name, value));

    let mut logs = Logs::new(&folder, &workspace, &watch.suppressions);
    let (sender, receiver) = mpsc::channel();
    let mut seen = 0;
    let ended = thread::scope(|scope| {
        let (running, folder) = (&mut program, &folder);
        scope.spawn(move || sender.send(running.run(folder)));
        loop {
            let outcome = receiver.recv_timeout(POLL);
            seen += show(logs.poll());
            if !matches!(outcome, Err(RecvTimeoutError::Timeout)) {
                return outcome.expect("the thread does not panic");
            }
        }
    })?;
    let sanitized = logs.finish();
    show(&sanitized.findings[seen..]);
    if watch.sanitize.is_some() && sanitized.errors().next().is_none() {
        require_room(&folder)
            .or_machine(format_args!("the program {ended}, but findings may be lost"))?;
    }

    let device = program.device_log();
    let Conclusion { line, code } = conclude(found(&sanitized, watch), ended, &device);
    let mut summary = format!("The program {ended}. {}\n{line}", program.evidence());
    if watch.sanitize.is_some() && !sanitized.libraries.is_empty() {
        summary = format!("{}\n{summary}", reports::callers(&sanitized.libraries));
    }
    progress::say(&summary);
    let mut document = json!(sanitized);
    (document["schema"], document["target"], document["status"]) =
        (1.into(), program.target.to_string().into(), ended.status().into());
    document["kernels_not_run"] = device.unknown_kernels.into();
    if as_json {
        progress::print(&format!("{document:#}\n"));
    }
    if let Some(out) = &arguments.place.out {
        let text =
            sanitized.findings.iter().map(|finding| format!("{finding}\n")).collect::<String>()
                + &summary;
        for (name, contents) in
            [("sanitizer.json", format!("{document:#}")), ("sanitizer.txt", text)]
        {
            fs::write(out.join(name), contents + "\n")
                .or_machine(format_args!("cannot write into {}", out.display()))?;
        }
    }
    Ok(code)
}

/// Returns how many there are.
fn show(findings: &[Finding]) -> usize {
    let shown = findings.iter().filter(|finding| finding.severity != "suppressed");
    shown.for_each(|finding| progress::say(&format!("streamgate: {finding}")));
    findings.len()
}

fn found(sanitized: &Sanitized, watch: &Watch) -> Found {
    let count = |severity: &str| {
        sanitized.findings.iter().filter(|finding| finding.severity == severity).count()
    };
    let [errors, notes, suppressed] = ["error", "note", "suppressed"].map(count);
    let counts = format!("{errors} errors, {notes} notes, {suppressed} suppressed.");
    let Sanitized { kept_alive, released, .. } = sanitized;
    if errors > 0 {
        Found::Errors(counts)
    } else if sanitized.libraries.is_empty() {
        Found::Nothing("no GPU call was seen.".into())
    } else if watch.guard {
        let kept = format!(
            "The guard kept {kept_alive} destroyed streams alive, and has destroyed {released} of them since."
        );
        Found::NoErrors(None, kept)
    } else {
        Found::NoErrors(Some("CLEAN"), format!("{counts} {CHECKED}"))
    }
}
