//! The libamdhip64 stand-in.
#![allow(non_snake_case, non_upper_case_globals)]

mod engine;
mod event;
mod exports;
mod graph;
mod handle;
mod hook;
mod intercept;
mod kernel;
mod memory;
mod module;
mod packet;
mod settings;
mod stale;
mod state;
mod stream;
mod tools;

pub use exports::NAMES;
pub use settings::device_count;

/// The result of a HIP call: a value, or the `hipError_t` to return instead.
type Status<T = ()> = Result<T, streamgate_gpu::bindings::hip::hipError_t>;
