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
    sanitized::{Finding, Sanitized, Severity},
};

use super::last_line::{LastLine, ToolResult, last_line};
use crate::{
    cli::{ProgramArgs, Sanitize},
    error::{Context, Result},
    launch::{Program, Tool},
    options::SanitizerOptions,
    progress,
    result_folder::{ResultFolder, require_free_space},
    sanitizer::{LogReader, SanitizerConfig, SanitizerReport},
    workspace::Workspace,
};

/// How often the logs are read. Findings are shown while the program runs, since it may go on for
/// days, or hang.
const POLL: Duration = Duration::from_millis(250);
const CHECKED: &str = "Lifetimes of streams and events were checked, and the order within each \
    communicator; races on memory were not.";

pub fn sanitize(arguments: &Sanitize) -> Result<ExitCode> {
    run(&arguments.program, &arguments.sanitizer.options(true, false), arguments.json)
}

pub fn guard(arguments: &ProgramArgs) -> Result<ExitCode> {
    run(arguments, &SanitizerOptions { guard: true, ..Default::default() }, false)
}

fn run(arguments: &ProgramArgs, options: &SanitizerOptions, as_json: bool) -> Result<ExitCode> {
    let config = &SanitizerConfig::new(options)?.expect("the sanitizer or the guard is on");
    let workspace = Workspace::new()?;
    let mut program =
        Program::new(&arguments.command, &arguments.stack.options(), Tool::Sanitizer, &workspace)?;
    let _lock = arguments.stack.out.as_deref().map(ResultFolder::claim).transpose()?;
    let folder = workspace.path().join("logs");
    fs::create_dir(&folder).or_machine_error(folder.display())?;
    program.env.extend(config.variables(&folder));

    let mut logs = LogReader::new(&folder, &workspace, &config.suppressions);
    let (sender, receiver) = mpsc::channel();
    let mut seen = 0;
    let status = thread::scope(|scope| {
        let (running, folder) = (&program, &folder);
        scope.spawn(move || sender.send(running.run(folder)));
        loop {
            let outcome = receiver.recv_timeout(POLL);
            seen += show(logs.poll());
            if !matches!(outcome, Err(RecvTimeoutError::Timeout)) {
                return outcome.expect("the thread does not panic");
            }
        }
    })?;
    let report = logs.finish();
    let sanitized = &report.stored;
    show(&sanitized.findings[seen..]);
    if config.sanitizes() && sanitized.errors().next().is_none() {
        require_free_space(&folder)
            .or_machine_error(format_args!("the program {status}, but findings may be lost"))?;
    }

    let device = program.device_log();
    let LastLine { text: line, code } = last_line(tool_result(&report, config), status, &device);
    let mut summary = format!("The program {status}. {}\n{line}", program.evidence());
    if config.sanitizes() && !sanitized.libraries.is_empty() {
        summary = format!("{}\n{summary}", reports::callers(&sanitized.libraries));
    }
    progress::say(&summary);
    let mut document = json!(sanitized);
    (document["schema"], document["target"], document["status"]) =
        (1.into(), program.target.to_string().into(), status.status().into());
    document["kernels_not_run"] = device.unknown_kernels.into();
    if as_json {
        progress::print(&format!("{document:#}\n"));
    }
    if let Some(out) = &arguments.stack.out {
        let text =
            sanitized.findings.iter().map(|finding| format!("{finding}\n")).collect::<String>()
                + &summary;
        for (name, contents) in
            [("sanitizer.json", format!("{document:#}")), ("sanitizer.txt", text)]
        {
            fs::write(out.join(name), contents + "\n")
                .or_machine_error(format_args!("cannot write into {}", out.display()))?;
        }
    }
    Ok(code)
}

/// Prints the findings that are not suppressed. Returns how many it was given.
fn show(findings: &[Finding]) -> usize {
    let shown = findings.iter().filter(|finding| finding.severity() != Severity::Suppressed);
    shown.for_each(|finding| progress::say(&format!("streamgate: {finding}")));
    findings.len()
}

fn tool_result(report: &SanitizerReport, config: &SanitizerConfig) -> ToolResult {
    let sanitized = &report.stored;
    let count = |severity| {
        sanitized.findings.iter().filter(|finding| finding.severity() == severity).count()
    };
    let [errors, notes, suppressed] =
        [Severity::Error, Severity::Note, Severity::Suppressed].map(count);
    let counts = format!("{errors} errors, {notes} notes, {suppressed} suppressed.");
    let Sanitized { kept_alive, released, .. } = sanitized;
    if errors > 0 {
        ToolResult::Errors(counts)
    } else if let Some(gap) = report.gap.as_ref().filter(|_| config.sanitizes()) {
        ToolResult::Incomplete(format!("findings may be lost, since {gap}."))
    } else if sanitized.libraries.is_empty() {
        ToolResult::NothingSeen("no GPU call was seen.".into())
    } else if config.guard {
        let kept = format!(
            "The guard kept {kept_alive} destroyed streams alive, and has destroyed {released} of them since."
        );
        ToolResult::NoErrors(None, kept)
    } else {
        ToolResult::NoErrors(Some("CLEAN"), format!("{counts} {CHECKED}"))
    }
}
