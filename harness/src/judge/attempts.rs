//! Runs a job and judges it, and does so again if a suspension may have caused a failure.
//!
//! A suspension does not count against the deadline. But the time limits of our spinning kernels
//! and those inside libraries go on counting, so a failure during a suspension proves nothing.

use std::{fs, path::Path};

use streamgate_reports::Outcome;

use super::{
    job::judge,
    judgement::{Judgement, Problem},
};
use crate::{
    error::Result,
    launch::{FinishedJob, JobSpec, Launcher},
};

const MOST_ATTEMPTS: usize = 3;

pub fn run(launcher: &Launcher<'_>, spec: &JobSpec<'_>) -> Result<(Judgement, FinishedJob)> {
    let mut notes = Vec::new();
    loop {
        let finished = launcher.run(spec)?;
        let (mut judgement, lost) = (judge(spec, &finished), finished.lost);
        let is_in_doubt = lost.was_suspended()
            && matches!(judgement.outcome, Outcome::Fail | Outcome::NoVerdict)
            && !launcher.is_interrupted();
        if is_in_doubt && notes.len() + 1 < MOST_ATTEMPTS {
            notes.push(format!("{lost}, and was run again; at first, {}", judgement.detail));
            remove_spools(spec.folder);
            continue;
        }
        if is_in_doubt {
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

/// Removes the spool files that stopped ranks have left, since the collector overwrites none.
fn remove_spools(folder: &Path) {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    for spool in files.filter(|file| file.extension().is_some_and(|ending| ending == "spool")) {
        let _ = fs::remove_file(spool);
    }
}
