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
    self as reports, Verdict,
    sanitized::{Finding, Sanitized},
};

use crate::{
    cli::{Sanitize, Wrapped},
    error::{Context, Result, exit_code},
    launch::Program,
    output::{Output, require_room},
    progress,
    sanitizer::{Logs, Watch},
    workspace::Workspace,
};

/// Findings are shown while the program runs, since it may go on for days, or hang.
const POLL: Duration = Duration::from_millis(250);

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

    let mut summary =
        format!("The program {ended}. {}\n{}", program.evidence(), conclusion(&sanitized, watch));
    if watch.sanitize.is_some() && !sanitized.libraries.is_empty() {
        summary = format!("{}\n{summary}", reports::callers(&sanitized.libraries));
    }
    progress::say(&summary);
    let mut document = json!(sanitized);
    (document["schema"], document["target"], document["status"]) =
        (1.into(), program.target.to_string().into(), ended.status().into());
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
    Ok(match sanitized.errors().next() {
        Some(_) => exit_code(Verdict::Defect),
        None if sanitized.libraries.is_empty() => exit_code(Verdict::Unproven),
        None => ended.status().into(),
    })
}

/// Returns how many there are.
fn show(findings: &[Finding]) -> usize {
    let shown = findings.iter().filter(|finding| finding.severity != "suppressed");
    shown.for_each(|finding| progress::say(&format!("streamgate: {finding}")));
    findings.len()
}

fn conclusion(sanitized: &Sanitized, watch: &Watch) -> String {
    let count = |severity: &str| {
        sanitized.findings.iter().filter(|finding| finding.severity == severity).count()
    };
    let Sanitized { kept_alive, released, .. } = sanitized;
    match count("error") {
        _ if sanitized.libraries.is_empty() => "NO VERDICT: no GPU call was seen.".into(),
        _ if watch.guard => format!(
            "The guard kept {kept_alive} destroyed streams alive, and has destroyed {released} of them since."
        ),
        errors => format!(
            "{}: {errors} errors, {} notes, {} suppressed.",
            if errors > 0 { "FAIL" } else { "CLEAN" },
            count("note"),
            count("suppressed")
        ),
    }
}
