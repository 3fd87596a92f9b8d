//! Training of a small network on several ranks, with the streams that PyTorch's DDP and FSDP use.
//!
//! Layers are square, with softsign between them. The loss is half the mean squared output.

mod model;
mod network;
mod reference;
mod sharded;
mod training;

pub use model::Shape;
pub(crate) use sharded::train_sharded;
pub(crate) use training::train;
