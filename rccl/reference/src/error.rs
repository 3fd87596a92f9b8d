//! The library's errors, and the `ncclResult_t` that each becomes.

use streamgate_gpu::bindings::nccl::*;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Runtime(#[from] streamgate_gpu::Error),
    #[error("cannot {action} shared memory /dev/shm{name} ({bytes} bytes): {cause}")]
    SharedMemory { action: &'static str, name: String, bytes: usize, cause: nix::Error },
    #[error("{0}")]
    System(String),
    #[error("{0}")]
    InvalidArgument(String),
    #[error("{0}")]
    InvalidUsage(String),
    #[error("a peer aborted, or did not reach a collective in time")]
    PeerLost,
    /// A non-blocking communicator is still being made. This is a status, and no failure.
    #[error("in progress")]
    InProgress,
}

impl Error {
    pub fn code(&self) -> ncclResult_t {
        match self {
            Self::Runtime(_) => ncclUnhandledCudaError,
            Self::SharedMemory { .. } | Self::System(_) => ncclSystemError,
            Self::InvalidArgument(_) => ncclInvalidArgument,
            Self::InvalidUsage(_) => ncclInvalidUsage,
            Self::PeerLost => ncclRemoteError,
            Self::InProgress => ncclInProgress,
        }
    }
}
