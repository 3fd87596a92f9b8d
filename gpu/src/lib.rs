//! One safe layer over HIP, the CUDA driver and RCCL or NCCL, all loaded at run time.
//!
//! Symbols are resolved through the process's global scope, so an `LD_PRELOAD` swap reaches them.
//! Calls act on the thread's current device, as in the vendors' APIs; see [`Runtime::set_device`].

mod api;
pub mod bindings;
mod collective;
mod communicators;
mod cuda;
mod driver;
mod dtype;
mod error;
mod flags;
mod graph;
mod handle;
mod hip;
mod kernels;
pub mod loader;
mod memory;
mod non_blocking;
mod open_groups;
mod operation;
mod runtime;
mod stream;

pub use api::Api;
pub use collective::{AllReduce, CollectiveCall, Collectives, Communicator, Group, UniqueId};
pub use driver::StreamClass;
pub use dtype::DataType;
pub use error::{Error, Result};
pub use flags::{Hold, HoldState, Mark};
pub use graph::{Graph, Replay};
pub use handle::StreamHandle;
pub use kernels::{Epilogue, Kernel, Kernels, Matmul};
pub use memory::{Buffer, Pinned, Registered};
pub use operation::{Collective, CollectiveKind, ReduceOp};
pub use runtime::Runtime;
pub use stream::{Event, Stream};
