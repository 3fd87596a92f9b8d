//! Data-parallel training of a small network, with the streams that PyTorch's DDP uses.
//!
//! Layers are square, with softsign between them. The loss is half the mean squared output.

mod model;
mod reference;
mod training;

pub use model::Shape;
pub(crate) use training::train;
