//! The errors that stop a workload early.

use std::io;

use crate::journal::Signature;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a workload stopped early.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The stack under test returned an error.
    #[error(transparent)]
    Stack(#[from] streamgate_gpu::Error),
    /// The library will not put two ranks on one GPU.
    #[error("the library does not let ranks share a GPU: {0}")]
    SharingRefused(streamgate_gpu::Error),
    /// The stack lacks something that the workload needs, which the text names.
    #[error("{0}")]
    Lacks(String),
    /// The workload has shown a defect after which it cannot safely go on.
    #[error("{1}")]
    Defect(Signature, String),
    /// The harness itself failed, which says nothing about the stack.
    #[error("{0}")]
    Harness(String),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Harness(format!("cannot use the run's files: {error}"))
    }
}
