//! One safe layer over HIP, the CUDA driver and RCCL or NCCL, all loaded at run time.
//!
//! Symbols are resolved through the process's global scope, so an `LD_PRELOAD` swap reaches them.
//! Calls act on the thread's current device, as in the vendors' APIs; see [`Runtime::set_device`].

pub mod bindings;
mod collective;
mod cuda;
mod driver;
mod dtype;
mod error;
mod flags;
mod graph;
mod hip;
mod kernels;
pub mod loader;
mod memory;
mod runtime;
mod stream;

pub use collective::{AllReduce, Collectives, Communicator, UniqueId};
pub use dtype::DataType;
pub use error::{Error, Result};
pub use flags::{Hold, HoldState, Mark};
pub use graph::{Graph, Replay};
pub use kernels::{Epilogue, Kernel, Kernels, Matmul};
pub use memory::{Buffer, Pinned, Registered};
pub use runtime::{Api, Runtime};
pub use stream::{Event, Stream, StreamHandle};
