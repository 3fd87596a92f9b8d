//! The last line and the exit code of a command that runs a user's program. Both are made here, from
//! the same facts, so that they agree.

use std::process::ExitCode;

use streamgate_reports::Verdict;

use crate::{
    error::exit_code,
    launch::{DeviceLog, ProgramStatus},
};

/// The last line names this many of the kernels that were not run.
const MOST_KERNELS_NAMED: usize = 3;

/// The result that the profiler, the sanitizer or the guard reports for the program. Each text is
/// one or more sentences.
pub enum ToolResult {
    Errors(String),
    /// There is nothing to judge, however the program ended.
    NothingSeen(String),
    /// Some evidence is missing. If the program failed, its failure is reported instead.
    Incomplete(String),
    /// No error was found. The first field is the word, if any, that begins the line of a program
    /// that succeeded. The second says what was checked.
    NoErrors(Option<&'static str>, String),
}

pub struct LastLine {
    pub text: String,
    pub code: ExitCode,
}

pub fn last_line(found: ToolResult, status: ProgramStatus, device: &DeviceLog) -> LastLine {
    let failure = match status.is_success() {
        true => String::new(),
        false => format!(" The program {status}."),
    };
    let no_verdict = |why| (format!("NO VERDICT: {why}{failure}"), exit_code(Verdict::Unproven));
    let (line, code) = match found {
        ToolResult::Errors(what) => (format!("FAIL: {what}{failure}"), exit_code(Verdict::Defect)),
        _ if let Some(what) = &device.unsupported => {
            no_verdict(format!("the virtual device does not support {what}."))
        }
        _ if let Some(what) = &device.fault => {
            (format!("FAIL: a GPU fault: {what}.{failure}"), exit_code(Verdict::Defect))
        }
        ToolResult::NothingSeen(why) => no_verdict(why),
        ToolResult::Incomplete(why) if status.is_success() => no_verdict(why),
        ToolResult::NoErrors(word, what) if status.is_success() => {
            (word.map_or(what.clone(), |word| format!("{word}: {what}")), ExitCode::SUCCESS)
        }
        ToolResult::Incomplete(what) | ToolResult::NoErrors(_, what) => {
            let code = ExitCode::from(status.status());
            let word = if code == exit_code(Verdict::Unproven) { "NO VERDICT" } else { "FAIL" };
            (format!("{word}: the program {status}. Until then: {what}"), code)
        }
    };
    let mut text = line + &kernels_not_run(&device.unknown_kernels);
    text.extend(
        device.unknown_instruction.iter().map(|what| format!(" The device cannot run {what}.")),
    );
    let stuck = device.running.values().filter(|_| !status.is_success());
    text.extend(stuck.map(|state| format!(" At the end: {state}.")));
    LastLine { text, code }
}

fn kernels_not_run(names: &[String]) -> String {
    let (named, others) = names.split_at(names.len().min(MOST_KERNELS_NAMED));
    let more =
        if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
    if named.is_empty() {
        return String::new();
    }
    format!(
        " These kernels were not run on the virtual device, so their results are missing: {}{more}.",
        named.join(", ")
    )
}
