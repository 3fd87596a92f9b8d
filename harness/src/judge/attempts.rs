//! Runs a job and judges it, and does so again if a suspension may have spoilt the result.
//!
//! A suspension does not count against the deadline. But holds, and the time limits inside
//! libraries, go on counting, so whatever went wrong across one proves nothing.

use std::{fs, path::Path};

use streamgate_reports::Outcome;

use super::{Judgement, Problem, judge};
use crate::{
    error::Result,
    launch::{Finished, Launch, Launcher},
};

const MOST_ATTEMPTS: usize = 3;

pub fn run(launcher: &Launcher<'_>, launch: &Launch<'_>) -> Result<(Judgement, Finished)> {
    let mut notes = Vec::new();
    loop {
        let finished = launcher.run(launch)?;
        let (mut judgement, lost) = (judge(launch, &finished), finished.lost);
        let is_spoilt = lost.was_suspended()
            && matches!(judgement.outcome, Outcome::Fail | Outcome::NoVerdict)
            && !launcher.is_interrupted();
        if is_spoilt && notes.len() + 1 < MOST_ATTEMPTS {
            notes.push(format!("{lost}, and was run again; at first, {}", judgement.detail));
            remove_spools(launch.folder);
            continue;
        }
        if is_spoilt {
            judgement.set(Problem::NoVerdict(format!(
                "the job was suspended in each of {MOST_ATTEMPTS} attempts; in the last, {}",
                judgement.detail
            )));
        } else if lost.was_suspended() {
            notes.push(format!("{lost}, which did not count against its deadline"));
        }
        judgement.notes.extend(notes);
        return Ok((judgement, finished));
    }
}

/// The collector overwrites no recording, and a rank that was ended leaves its own.
fn remove_spools(folder: &Path) {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    for spool in files.filter(|file| file.extension().is_some_and(|ending| ending == "spool")) {
        let _ = fs::remove_file(spool);
    }
}
