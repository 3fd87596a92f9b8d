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
    self as reports, counted,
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
/// Only this many warnings are shown with their stacks.
const MOST_WARNINGS_SHOWN: usize = 5;
const CHECKED: &str = "Handles and the order of collectives were checked.";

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

    let mut logs = LogReader::new(&folder, &workspace, config);
    let (sender, receiver) = mpsc::channel();
    let mut shown = Shown::default();
    let status = thread::scope(|scope| {
        let (running, folder) = (&program, &folder);
        scope.spawn(move || sender.send(running.run(folder)));
        loop {
            let outcome = receiver.recv_timeout(POLL);
            shown.add(logs.poll());
            if !matches!(outcome, Err(RecvTimeoutError::Timeout)) {
                return outcome.expect("the thread does not panic");
            }
        }
    })?;
    let report = logs.finish();
    let sanitized = &report.stored;
    shown.add(&sanitized.findings[shown.findings..]);
    let repeats = repeats(&report);
    shown.finish(&repeats);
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
    for (index, &count) in report.counts.iter().enumerate() {
        document["findings"][index]["count"] = count.into();
    }
    if as_json {
        progress::print(&format!("{document:#}\n"));
    }
    if let Some(out) = &arguments.stack.out {
        let with_count = |(finding, line): &(&Finding, Option<String>)| {
            format!(
                "{finding}{}\n",
                line.as_ref().map_or(String::new(), |line| format!("  {line}\n"))
            )
        };
        let text = repeats.iter().map(with_count).collect::<String>() + &summary;
        for (name, contents) in
            [("sanitizer.json", format!("{document:#}")), ("sanitizer.txt", text)]
        {
            fs::write(out.join(name), contents + "\n")
                .or_machine_error(format_args!("cannot write into {}", out.display()))?;
        }
    }
    Ok(code)
}

/// How many findings have come so far, and how many of them are warnings.
#[derive(Default)]
struct Shown {
    findings: usize,
    warnings: usize,
}

impl Shown {
    /// Prints new findings, apart from the suppressed ones and the later warnings.
    fn add(&mut self, findings: &[Finding]) {
        for finding in findings {
            let severity = finding.severity();
            self.findings += 1;
            self.warnings += usize::from(severity == Severity::Warning);
            let is_late = severity == Severity::Warning && self.warnings > MOST_WARNINGS_SHOWN;
            if severity != Severity::Suppressed && !is_late {
                progress::say(&format!("streamgate: {finding}"));
            }
        }
    }

    /// Prints what is known only at the end: the `repeats` of the findings shown, and what was left out.
    fn finish(&self, repeats: &[(&Finding, Option<String>)]) {
        let mut warnings = 0;
        for (finding, line) in repeats {
            let is_warning = finding.severity() == Severity::Warning;
            warnings += usize::from(is_warning);
            if finding.severity() != Severity::Suppressed
                && (!is_warning || warnings <= MOST_WARNINGS_SHOWN)
            {
                line.iter().for_each(|line| progress::say(&format!("streamgate: {line}")));
            }
        }
        if let left_out @ 1.. = self.warnings.saturating_sub(MOST_WARNINGS_SHOWN) {
            progress::say(&format!(
                "streamgate: warnings not shown: {left_out}. --out DIR saves them all"
            ));
        }
    }
}

/// Each finding, and a line that counts it if it came more than once.
fn repeats(report: &SanitizerReport) -> Vec<(&Finding, Option<String>)> {
    let line = |Finding { kind, call, library, .. }: &Finding, count: u64| {
        (count > 1).then(|| format!("the {kind} of {call} in {library} came {count} times"))
    };
    report
        .stored
        .findings
        .iter()
        .zip(&report.counts)
        .map(|(one, &count)| (one, line(one, count)))
        .collect()
}

fn tool_result(report: &SanitizerReport, config: &SanitizerConfig) -> ToolResult {
    let sanitized = &report.stored;
    let count = |severity| {
        sanitized.findings.iter().filter(|finding| finding.severity() == severity).count()
    };
    let [errors, warnings, notes, suppressed] =
        [Severity::Error, Severity::Warning, Severity::Note, Severity::Suppressed].map(count);
    let counts = format!(
        "{}, {}, {suppressed} suppressed, {}.",
        counted(errors, "error"),
        counted(notes, "note"),
        counted(warnings, "warning")
    );
    let checked = sanitized
        .coverage
        .as_ref()
        .map_or(String::new(), |coverage| format!(" {CHECKED} {coverage}"));
    let Sanitized { kept_alive, released, .. } = sanitized;
    if errors > 0 {
        ToolResult::Errors(counts + &checked)
    } else if let Some(gap) = report.gap.as_ref().filter(|_| config.sanitizes()) {
        ToolResult::Incomplete(format!("findings may be lost, since {gap}."))
    } else if sanitized.libraries.is_empty() {
        ToolResult::NothingSeen("no GPU call was seen.".into())
    } else if config.guard {
        let kept = format!(
            "The guard kept {} alive, and has destroyed {released} since.",
            counted(kept_alive, "destroyed stream")
        );
        ToolResult::NoErrors(None, kept)
    } else {
        ToolResult::NoErrors(Some("CLEAN"), counts + &checked)
    }
}
