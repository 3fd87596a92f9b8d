//! The main function of this binary when it runs as one process of a job.

use std::{fs, path::Path, process::ExitCode};

use streamgate_workloads::{Error, Exit, Job, Workload, World};

use super::shared_memory::SavedMaps;
use crate::error::{Context, Result};

/// The exit code of a rank that has said in its journal why it stops.
pub const RANK_STOPPED_EARLY: i32 = 75;

/// GPU code that a case has its ranks run.
pub type RankCode = fn(&mut World<'_>) -> std::result::Result<(), Error>;

/// `code_of` finds the GPU code of a case that brings its own, by the case's name.
pub fn serve(job: &Path, process: u32, code_of: fn(&str) -> Option<RankCode>) -> Result<ExitCode> {
    let job: Job = serde_json::from_slice(&fs::read(job).or_usage_error(job.display())?)
        .or_usage_error(job.display())?;
    let code = match &job.workload {
        Workload::Supplied { case, .. } => code_of(case),
        _ => None,
    };
    let ran = SavedMaps::save_on_crash(&job.scratch, process)
        .and_then(|()| streamgate_workloads::run_with(&job, process, code));
    // The exit code of a panic tells the harness that the fault is streamgate's, and not the
    // stack's.
    match ran.expect("cannot write the journal") {
        Exit::Normally => Ok(ExitCode::SUCCESS),
        Exit::AtOnce => signal_hook::low_level::exit(0),
        Exit::GivingUp => {
            SavedMaps::save();
            signal_hook::low_level::exit(RANK_STOPPED_EARLY)
        }
    }
}
