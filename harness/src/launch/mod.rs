//! Starts a job's processes, waits for them to end, and gathers what they reported.

mod cpu_usage;
mod deadline;
mod device_log;
mod environment;
mod host;
mod ipc;
mod job;
mod launcher;
mod log;
mod lost_edge;
mod node;
mod orphans;
mod processes;
mod program;
pub mod rank;
pub mod remote;
mod shared_memory;
pub mod supervisor;

pub use device_log::DeviceLog;
pub use host::this_host;
pub use job::{FinishedJob, FinishedProcess, JobSpec};
pub use launcher::Launcher;
pub use log::quote_last_line;
pub use processes::{EndReason, ProcessEnd, reset_sigchld};
pub use program::{Program, ProgramStatus, Tool};
pub use rank::{RANK_STOPPED_EARLY, RankCode};
