//! Finds races on memory. This module has the terms in which a caller describes accesses, and the
//! state. The `Model` methods that take them are in `races`.

mod access;
mod allocations;
mod message;
mod pinned;
mod shadow;
mod state;

pub use access::{Access, Evidence, Execution, Mode, Operation};
pub(crate) use allocations::Allocation;
pub use allocations::Location;
pub use pinned::Hasher;
pub(crate) use state::{Issue, Memory};
