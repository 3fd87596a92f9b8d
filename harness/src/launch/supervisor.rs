//! Runs a job on this machine, with no launcher.
//!
//! The harness starts a supervisor process, which starts the job's ranks. The harness can be killed
//! without warning. The supervisor is then still there to end all that the ranks started, and to
//! remove their shared memory and the workspace.

use std::{
    fs, io,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use nix::{sys::signal::Signal, unistd::getppid};

use super::{
    ipc,
    log::{logged, quote_last_line},
    node::{JobConfig, JobResult, ProcessSpec},
    processes::{EndReason, KILL_GRACE, ProcessEnd, ProcessGroups, own_program, stop_flag},
    shared_memory::SharedMemoryCleaner,
};

const SPECS: &str = "specs";
const RESULT: &str = "result";

/// Starts the supervisor, and waits for its result. The job is ended early once `is_decided` is true.
pub fn run(
    config: &JobConfig,
    specs: &[ProcessSpec],
    interrupted: &AtomicBool,
    mut is_decided: impl FnMut() -> bool,
) -> io::Result<JobResult> {
    let (scratch, log) = (&config.scratch, config.scratch.join("supervisor.log"));
    ipc::write(&scratch.join(SPECS), &(config, specs, std::process::id()))?;
    let argv = [own_program().into(), "__supervisor".into(), scratch.into()];
    // The harness cleans up too, in case the supervisor is killed.
    let _cleaner = SharedMemoryCleaner::new(&config.tag());
    let mut group = ProcessGroups::default();
    group.spawn(logged(&argv, &log)?, Signal::SIGTERM)?;
    // The supervisor enforces the deadline.
    let reason = group.wait(interrupted, || is_decided().then_some(EndReason::Ended));
    let ended_by_itself = group.running().next().is_none();
    group.signal(Signal::SIGTERM, 3 * KILL_GRACE);
    // A scheduler signals every process, and may have signalled the supervisor before the harness.
    let reason = if ended_by_itself && interrupted.load(Ordering::SeqCst) {
        EndReason::Interrupted
    } else {
        reason
    };
    match (ipc::read::<JobResult>(&scratch.join(RESULT)), reason) {
        (Ok(result), EndReason::Ended)
            if matches!(result.reason, EndReason::Deadline | EndReason::Stalled) =>
        {
            Ok(result)
        }
        (Ok(result), EndReason::Ended)
            if result.reason == EndReason::Interrupted && ended_by_itself =>
        {
            Err(io::Error::other("their supervisor process was signalled from outside"))
        }
        (Ok(result), _) => Ok(JobResult { reason, ..result }),
        (Err(_), EndReason::Interrupted) => {
            let (ends, lost) = (vec![ProcessEnd::Stopped; specs.len()], Default::default());
            Ok(JobResult { reason, ends, notes: Vec::new(), lost, hosts: Vec::new() })
        }
        (Err(_), _) => {
            let how = match group.ends()[0] {
                ProcessEnd::Signalled(signal) => format!("died of {signal}"),
                _ => "failed".into(),
            };
            Err(io::Error::other(format!(
                "their supervisor process {how}{}",
                quote_last_line(&log)
            )))
        }
    }
}

/// The supervisor's main function.
pub fn serve(scratch: &Path) -> io::Result<()> {
    let interrupted = stop_flag()?;
    let (config, specs, harness): (JobConfig, Vec<ProcessSpec>, i32) =
        ipc::read(&scratch.join(SPECS))?;
    let result = config.run_on_this_node(&specs, config.processes, &interrupted, || false)?;
    match scratch.parent() {
        Some(workspace) if getppid().as_raw() != harness => {
            // The harness was killed, so its own clean-up will not happen.
            specs.iter().try_for_each(ProcessSpec::redact_log).and(fs::remove_dir_all(workspace))
        }
        _ => ipc::write(&scratch.join(RESULT), &result),
    }
}
