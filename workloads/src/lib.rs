//! The workloads, which run on the GPU inside a rank's process.
//!
//! The harness writes a [`Job`], starts one process for each rank, and reads their
//! [journals](journal). Workloads use the vendors' C interfaces only, so they judge any library.

pub mod conformance;
mod cost;
pub mod ddp;
mod error;
mod expected;
pub mod identity;
mod job;
pub mod journal;
mod latency;
pub mod paths;
mod peers;
mod process;
pub mod rows;
pub mod scenario;
mod self_test;
mod tracer;
mod wait;
mod world;

pub use cost::CostPass;
pub use error::Error;
pub use job::{Job, TorchCase, Workload};
pub use latency::Sweep;
pub use process::{Exit, run, run_with};
pub use self_test::SelfTest;
pub use world::World;

// This alias keeps compatibility with release 0.1.0.
#[doc(hidden)]
pub use self_test::SelfTest as Exam;

/// The annotation around each collective call, and that call's name in a launch record.
pub const COLLECTIVE: &str = streamgate_gpu::CollectiveKind::AllReduce.name();

/// The Python program that runs a [`Workload::Torch`]. It takes a job's file and a process's index.
pub const TORCH_SCRIPT: &str = include_str!("../python/torch_cases.py");

/// The environment variable that gives, under a launcher, a process's index on its node. The index
/// selects the GPU.
pub const LOCAL_INDEX: &str = "STREAMGATE_LOCAL_INDEX";
