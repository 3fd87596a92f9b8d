//! This binary as one process of a job.

use std::{fs, path::Path, process::ExitCode};

use streamgate_workloads::{Exit, Job};

use super::shared_memory::LastMap;
use crate::error::{Context, Result};

/// The exit code of a rank that has said in its journal why it stops.
pub const RANK_GAVE_UP: i32 = 75;

pub fn serve(job: &Path, process: u32) -> Result<ExitCode> {
    let job: Job =
        serde_json::from_slice(&fs::read(job).or_usage(job.display())?).or_usage(job.display())?;
    // A scratch folder that cannot be written is our failure, which a panic's exit code tells the harness.
    let ran =
        LastMap::arm(&job.scratch, process).and_then(|()| streamgate_workloads::run(&job, process));
    match ran.expect("cannot write the journal") {
        Exit::Normally => Ok(ExitCode::SUCCESS),
        Exit::AtOnce => signal_hook::low_level::exit(0),
        Exit::GivingUp => {
            LastMap::save();
            signal_hook::low_level::exit(RANK_GAVE_UP)
        }
    }
}
