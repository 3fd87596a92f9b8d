//! The last line and the exit code of a command that runs a user's program. Both are made here, from
//! the same facts, so that they agree.

use std::process::ExitCode;

use streamgate_reports::Verdict;

use crate::{
    error::exit_code,
    launch::{DeviceLog, Ended},
};

/// The last line names this many of the kernels that were not run.
const MOST_KERNELS_NAMED: usize = 3;

/// What the profiler, the sanitizer or the guard made of the program. Each text is one or more sentences.
pub enum Found {
    Errors(String),
    /// There is nothing to judge, however the program ended.
    Nothing(String),
    /// Evidence is missing. That explains itself if the program failed.
    Gap(String),
    /// The word that begins the line if the program succeeded, if any, and what was checked.
    NoErrors(Option<&'static str>, String),
}

pub struct Conclusion {
    pub line: String,
    pub code: ExitCode,
}

pub fn conclude(found: Found, ended: Ended, device: &DeviceLog) -> Conclusion {
    let failure = match ended.is_success() {
        true => String::new(),
        false => format!(" The program {ended}."),
    };
    let no_verdict = |why| (format!("NO VERDICT: {why}{failure}"), exit_code(Verdict::Unproven));
    let (line, code) = match found {
        Found::Errors(what) => (format!("FAIL: {what}{failure}"), exit_code(Verdict::Defect)),
        _ if let Some(what) = &device.unsupported => {
            no_verdict(format!("the virtual device does not support {what}."))
        }
        Found::Nothing(why) => no_verdict(why),
        Found::Gap(why) if ended.is_success() => no_verdict(why),
        Found::NoErrors(word, what) if ended.is_success() => {
            (word.map_or(what.clone(), |word| format!("{word}: {what}")), ExitCode::SUCCESS)
        }
        Found::Gap(what) | Found::NoErrors(_, what) => {
            let code = ExitCode::from(ended.status());
            let word = if code == exit_code(Verdict::Unproven) { "NO VERDICT" } else { "FAIL" };
            (format!("{word}: the program {ended}. Until then: {what}"), code)
        }
    };
    Conclusion { line: line + &kernels_not_run(&device.unknown_kernels), code }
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
